#include "orchestrator/support/openssl.hpp"

#include <dlfcn.h>

#include "orchestrator/support/failure.hpp"
#include "orchestrator/support/platform.hpp"

namespace cordon {
namespace {

void* symbol_in(void* library, const char* name) {
    void* found = ::dlsym(library, name);
    if (found == nullptr) throw Failure("this OpenSSL lacks ", name, "; cordon needs version 3");
    return found;
}

#define FROM(library, function) reinterpret_cast<decltype(&(function))>(symbol_in(library, #function))

Result<void*> started_library() {
    const std::string name = platform::tls_library(OPENSSL_SHLIB_VERSION);
    void* library = ::dlopen(name.c_str(), RTLD_NOW);
    if (library == nullptr) return error("TLS, secrets and signatures need OpenSSL: ", ::dlerror());
    // Settings can load a module into this process, and $OPENSSL_CONF may name a file that a command can
    // write.
    const std::string systems = concat(FROM(library, OPENSSL_info)(OPENSSL_INFO_CONFIG_DIR), "/openssl.cnf");
    const Owned<OPENSSL_INIT_SETTINGS> settings(FROM(library, OPENSSL_INIT_new)(),
                                                FROM(library, OPENSSL_INIT_free));
    // Its clean-up at exit would race other threads.
    constexpr uint64_t options = OPENSSL_INIT_LOAD_CONFIG | OPENSSL_INIT_NO_ATEXIT;
    if (!settings || FROM(library, OPENSSL_INIT_set_config_filename)(settings.get(), systems.c_str()) != 1 ||
        FROM(library, OPENSSL_init_ssl)(options, settings.get()) != 1) {
        return error("OpenSSL cannot start");
    }
    return library;
}

}  // namespace

void forget_openssl_variables() {
    for (const char* name : {"OPENSSL_MODULES", "OPENSSL_ENGINES", "OPENSSL_CONF_INCLUDE"}) ::unsetenv(name);
}

// A failure is not remembered, as it may be for want of a descriptor.
Status load_openssl() {
    TRY(started_library());
    return {};
}

void* openssl_symbol(const char* name) {
    static void* const library = or_throw(started_library());
    return symbol_in(library, name);
}

}  // namespace cordon

#include "orchestrator/support/openssl.hpp"

#include <dlfcn.h>

#include "orchestrator/support/failure.hpp"
#include "orchestrator/support/platform.hpp"

namespace cordon {
namespace {

Result<void*> started_library() {
    const std::string name = platform::tls_library(OPENSSL_SHLIB_VERSION);
    void* library = ::dlopen(name.c_str(), RTLD_NOW);
    void* start = library != nullptr ? ::dlsym(library, "OPENSSL_init_ssl") : nullptr;
    if (start == nullptr) return error("TLS, secrets and signatures need OpenSSL: ", ::dlerror());
    // Its settings could load a module into this process, and its clean-up at exit would race other threads.
    constexpr uint64_t options = OPENSSL_INIT_NO_LOAD_CONFIG | OPENSSL_INIT_NO_ATEXIT;
    if (reinterpret_cast<decltype(&OPENSSL_init_ssl)>(start)(options, nullptr) != 1) {
        return error("OpenSSL cannot start");
    }
    return library;
}

}  // namespace

// A failure is not remembered, as it may be for want of a descriptor.
Status load_openssl() {
    TRY(started_library());
    return {};
}

void* openssl_symbol(const char* name) {
    static void* const library = or_throw(started_library());
    void* found = ::dlsym(library, name);
    if (found == nullptr) throw Failure("this OpenSSL lacks ", name, "; cordon needs version 3");
    return found;
}

}  // namespace cordon

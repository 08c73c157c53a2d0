#include "orchestrator/proxy/openssl.hpp"

#include <dlfcn.h>

#include "orchestrator/proxy/refusal.hpp"
#include "orchestrator/support/platform.hpp"

namespace cordon::proxy {

void* openssl_symbol(const char* name) {
    static void* const library = ::dlopen(platform::tls_library(OPENSSL_SHLIB_VERSION).c_str(), RTLD_NOW);
    void* found = library != nullptr ? ::dlsym(library, name) : nullptr;
    if (found == nullptr) {
        throw Refusal(Cause::other, "TLS needs OpenSSL's ", platform::tls_library(OPENSSL_SHLIB_VERSION),
                      ", which is not installed");
    }
    return found;
}

}  // namespace cordon::proxy

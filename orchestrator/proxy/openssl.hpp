// The system's OpenSSL, loaded on first use. Linking it would add milliseconds to every run, or if static,
// miss the system's security updates.
//
// The programs also hold a static libcrypto. No object of one copy may reach the other, so a file that
// includes this calls OpenSSL through OPENSSL alone.
#pragma once

#include <openssl/err.h>
#include <openssl/ssl.h>
#include <openssl/x509v3.h>

#include <memory>

namespace cordon::proxy {

// Throws Refusal.
void* openssl_symbol(const char* name);

template <typename Object>
using Owned = std::unique_ptr<Object, void (*)(Object*)>;

}  // namespace cordon::proxy

#define OPENSSL(function)                                                                              \
    ([] {                                                                                              \
        static const auto loaded = reinterpret_cast<decltype(&(function))>(openssl_symbol(#function)); \
        return loaded;                                                                                 \
    }())

// The system's OpenSSL, loaded on first use. Linking it would add a millisecond or more to every run, and if
// static, miss the system's security updates. Only SHA-256 and the plainest functions on bytes are linked.
#pragma once

#include <openssl/err.h>
#include <openssl/ssl.h>
#include <openssl/x509v3.h>

#include <memory>

#include "proto/base/result.hpp"

namespace cordon {

// Before any thread starts. These variables choose code for OpenSSL to load, which a command might have
// written.
void forget_openssl_variables();

Status load_openssl();
// Throws Failure.
void* openssl_symbol(const char* name);

template <typename Object>
using Owned = std::unique_ptr<Object, void (*)(Object*)>;

}  // namespace cordon

#define OPENSSL(function)                                                                              \
    ([] {                                                                                              \
        static const auto loaded = reinterpret_cast<decltype(&(function))>(openssl_symbol(#function)); \
        return loaded;                                                                                 \
    }())

#include "orchestrator/support/digest.hpp"

// The one-shot interface loads OpenSSL's providers first, which takes longer than starting a sandbox.
#define OPENSSL_SUPPRESS_DEPRECATED
#include <openssl/sha.h>

#include "proto/base/text.hpp"

namespace cordon {

std::string sha256_hex(std::string_view bytes) {
    std::string digest(SHA256_DIGEST_LENGTH, '\0');
    SHA256_CTX context;
    SHA256_Init(&context);
    SHA256_Update(&context, bytes.data(), bytes.size());
    SHA256_Final(reinterpret_cast<unsigned char*>(digest.data()), &context);
    return to_hex(digest);
}

}  // namespace cordon

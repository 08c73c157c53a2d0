// The cryptography of the vault and of signatures. OpenSSL is loaded by the first call, so a run that makes
// none does not pay for it.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace cordon {

// Bytes that are wiped when they go. They never grow, so no copy is left behind.
class Sensitive {
public:
    explicit Sensitive(size_t size = 0) : bytes_(size, '\0') {}
    explicit Sensitive(std::string_view bytes) : bytes_(bytes) {}
    Sensitive(const Sensitive&) = default;
    Sensitive& operator=(const Sensitive&) = delete;
    ~Sensitive();

    char* data() { return bytes_.data(); }
    std::string_view view() const { return bytes_; }

private:
    std::string bytes_;
};

// All of these throw if OpenSSL fails.
namespace crypto {

inline constexpr size_t key_size = 32;  // of AES-256, and of an Ed25519 public key
inline constexpr size_t iv_size = 12;
inline constexpr size_t tag_size = 16;
inline constexpr size_t signature_size = 64;

inline constexpr uint64_t scrypt_n = uint64_t{1} << 17U;
inline constexpr uint64_t scrypt_r = 8;
inline constexpr uint64_t scrypt_p = 1;

Sensitive random_bytes(size_t count);
// Takes 128 MiB and some tenths of a second.
Sensitive scrypt(std::string_view passphrase, std::string_view salt);

// AES-256-GCM, with a fresh IV each time. `label` is authenticated.
struct Sealed {
    std::string iv;
    std::string ciphertext;
    std::string tag;
};
Sealed seal(const Sensitive& key, std::string_view label, std::string_view plaintext);
// Nothing unless the key, the label and all of `sealed` are what they were.
std::optional<Sensitive> unseal(const Sensitive& key, std::string_view label, const Sealed& sealed);

// Ed25519. A private key is PKCS #8 in PEM, and a public key its raw bytes.
Sensitive new_private_key();
// Nothing if it is no such key.
std::optional<std::string> public_key_of(const Sensitive& private_key);
std::string sign(const Sensitive& private_key, std::string_view message);
bool verify(std::string_view public_key, std::string_view message, std::string_view signature);

// In either case; nothing if it is not hex.
std::optional<Sensitive> from_hex(std::string_view text);
Sensitive in_hex(const Sensitive& bytes);

}  // namespace crypto
}  // namespace cordon

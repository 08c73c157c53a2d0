#include "orchestrator/trust/crypto.hpp"

#include <openssl/crypto.h>
#include <openssl/err.h>
#include <openssl/evp.h>
#include <openssl/pem.h>
#include <openssl/rand.h>

#include <memory>

#include "orchestrator/support/failure.hpp"

namespace cordon {

Sensitive::~Sensitive() {
    OPENSSL_cleanse(bytes_.data(), bytes_.size());
}

namespace crypto {
namespace {

template <auto Free>
struct Freeing {
    void operator()(auto* object) const { Free(object); }
};
using Cipher = std::unique_ptr<EVP_CIPHER_CTX, Freeing<EVP_CIPHER_CTX_free>>;
using Signer = std::unique_ptr<EVP_MD_CTX, Freeing<EVP_MD_CTX_free>>;
using Key = std::unique_ptr<EVP_PKEY, Freeing<EVP_PKEY_free>>;
using Buffer = std::unique_ptr<BIO, Freeing<BIO_free>>;

const unsigned char* in(std::string_view bytes) {
    return reinterpret_cast<const unsigned char*>(bytes.data());
}

unsigned char* out(char* bytes) {
    return reinterpret_cast<unsigned char*>(bytes);
}

int length_of(std::string_view bytes) {
    return static_cast<int>(bytes.size());
}

void require(bool worked, std::string_view what) {
    if (worked) return;
    const char* reason = ERR_reason_error_string(ERR_peek_last_error());
    ERR_clear_error();
    throw Failure("OpenSSL cannot ", what, ": ", reason != nullptr ? reason : "it gives no reason");
}

// Its settings could load a module into this process, and its clean-up at exit would race other threads.
void start() {
    require(OPENSSL_init_crypto(OPENSSL_INIT_NO_LOAD_CONFIG | OPENSSL_INIT_NO_ATEXIT, nullptr) == 1, "start");
}

// Leaves the result in `output`, which is as long as `input`.
Cipher run_gcm(bool encrypts, const Sensitive& key, std::string_view iv, std::string_view label,
               std::string_view input, char* output) {
    start();
    Cipher cipher(EVP_CIPHER_CTX_new());
    int count = 0;
    require(cipher && key.view().size() == key_size &&
                EVP_CipherInit_ex(cipher.get(), EVP_aes_256_gcm(), nullptr, in(key.view()), in(iv),
                                  encrypts ? 1 : 0) == 1 &&
                EVP_CipherUpdate(cipher.get(), nullptr, &count, in(label), length_of(label)) == 1 &&
                EVP_CipherUpdate(cipher.get(), out(output), &count, in(input), length_of(input)) == 1,
            "use AES-GCM");
    return cipher;
}

bool finish_gcm(const Cipher& cipher) {
    unsigned char nothing = 0;
    int count = 0;
    return EVP_CipherFinal_ex(cipher.get(), &nothing, &count) == 1;
}

Key read_private_key(const Sensitive& pem) {
    start();
    const Buffer text(BIO_new_mem_buf(pem.view().data(), length_of(pem.view())));
    const auto no_password = [](char*, int, int, void*) { return -1; };
    Key key(PEM_read_bio_PrivateKey(text.get(), nullptr, no_password, nullptr));
    ERR_clear_error();
    return key && EVP_PKEY_id(key.get()) == EVP_PKEY_ED25519 ? std::move(key) : nullptr;
}

}  // namespace

Sensitive random_bytes(size_t count) {
    start();
    Sensitive bytes(count);
    require(RAND_priv_bytes(out(bytes.data()), static_cast<int>(count)) == 1, "make random bytes");
    return bytes;
}

Sensitive scrypt(std::string_view passphrase, std::string_view salt) {
    constexpr uint64_t most_memory = uint64_t{256} << 20U;
    start();
    Sensitive key(key_size);
    require(EVP_PBE_scrypt(passphrase.data(), passphrase.size(), in(salt), salt.size(), scrypt_n, scrypt_r,
                           scrypt_p, most_memory, out(key.data()), key_size) == 1,
            "derive the key, which takes 128 MiB");
    return key;
}

Sealed seal(const Sensitive& key, std::string_view label, std::string_view plaintext) {
    Sealed sealed{std::string(random_bytes(iv_size).view()), std::string(plaintext.size(), '\0'),
                  std::string(tag_size, '\0')};
    const Cipher cipher = run_gcm(true, key, sealed.iv, label, plaintext, sealed.ciphertext.data());
    require(finish_gcm(cipher) &&
                EVP_CIPHER_CTX_ctrl(cipher.get(), EVP_CTRL_GCM_GET_TAG, tag_size, sealed.tag.data()) == 1,
            "encrypt");
    return sealed;
}

std::optional<Sensitive> unseal(const Sensitive& key, std::string_view label, const Sealed& sealed) {
    // OpenSSL would accept a shorter tag, which is easier to forge.
    if (sealed.iv.size() != iv_size || sealed.tag.size() != tag_size) return std::nullopt;
    Sensitive plaintext(sealed.ciphertext.size());
    const Cipher cipher = run_gcm(false, key, sealed.iv, label, sealed.ciphertext, plaintext.data());
    std::string tag = sealed.tag;
    require(EVP_CIPHER_CTX_ctrl(cipher.get(), EVP_CTRL_GCM_SET_TAG, tag_size, tag.data()) == 1, "decrypt");
    if (!finish_gcm(cipher)) return std::nullopt;
    return plaintext;
}

Sensitive new_private_key() {
    const Sensitive seed = random_bytes(key_size);
    const Key key(EVP_PKEY_new_raw_private_key(EVP_PKEY_ED25519, nullptr, in(seed.view()), key_size));
    const Buffer text(BIO_new(BIO_s_secmem()));
    require(key && text &&
                PEM_write_bio_PrivateKey(text.get(), key.get(), nullptr, nullptr, 0, nullptr, nullptr) == 1,
            "make a key");
    Sensitive pem(BIO_ctrl_pending(text.get()));
    require(BIO_read(text.get(), pem.data(), length_of(pem.view())) == length_of(pem.view()), "write a key");
    return pem;
}

std::optional<std::string> public_key_of(const Sensitive& private_key) {
    const Key key = read_private_key(private_key);
    if (!key) return std::nullopt;
    std::string bytes(key_size, '\0');
    size_t size = bytes.size();
    require(EVP_PKEY_get_raw_public_key(key.get(), out(bytes.data()), &size) == 1, "read a key");
    return bytes;
}

std::string sign(const Sensitive& private_key, std::string_view message) {
    const Key key = read_private_key(private_key);
    const Signer signer(EVP_MD_CTX_new());
    std::string signature(signature_size, '\0');
    size_t size = signature.size();
    require(key && signer && EVP_DigestSignInit(signer.get(), nullptr, nullptr, nullptr, key.get()) == 1 &&
                EVP_DigestSign(signer.get(), out(signature.data()), &size, in(message), message.size()) == 1,
            "sign");
    return signature;
}

bool verify(std::string_view public_key, std::string_view message, std::string_view signature) {
    start();
    const Key key(EVP_PKEY_new_raw_public_key(EVP_PKEY_ED25519, nullptr, in(public_key), public_key.size()));
    const Signer signer(EVP_MD_CTX_new());
    const bool holds =
        key && signer && EVP_DigestVerifyInit(signer.get(), nullptr, nullptr, nullptr, key.get()) == 1 &&
        EVP_DigestVerify(signer.get(), in(signature), signature.size(), in(message), message.size()) == 1;
    ERR_clear_error();
    return holds;
}

std::optional<Sensitive> from_hex(std::string_view text) {
    if (text.size() % 2 != 0) return std::nullopt;
    Sensitive bytes(text.size() / 2);
    for (size_t i = 0; i < text.size(); i += 2) {
        const int high = OPENSSL_hexchar2int(static_cast<unsigned char>(text[i]));
        const int low = OPENSSL_hexchar2int(static_cast<unsigned char>(text[i + 1]));
        if (high < 0 || low < 0) return std::nullopt;
        bytes.data()[i / 2] = static_cast<char>(high * 16 + low);
    }
    return bytes;
}

Sensitive in_hex(const Sensitive& bytes) {
    constexpr std::string_view digits = "0123456789abcdef";
    Sensitive text(2 * bytes.view().size());
    char* next = text.data();
    for (const unsigned char byte : bytes.view()) {
        *next++ = digits[byte >> 4U];
        *next++ = digits[byte & 0xfU];
    }
    return text;
}

}  // namespace crypto
}  // namespace cordon

#include "orchestrator/vault/crypto.hpp"

#include <openssl/pem.h>
#include <openssl/rand.h>

#include "orchestrator/support/failure.hpp"
#include "orchestrator/support/openssl.hpp"

namespace cordon {

Sensitive::~Sensitive() {
    OPENSSL_cleanse(bytes_.data(), bytes_.size());
}

namespace crypto {
namespace {

using Cipher = Owned<EVP_CIPHER_CTX>;
using Signer = Owned<EVP_MD_CTX>;
using Key = Owned<EVP_PKEY>;
using Buffer = Owned<BIO>;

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
    const char* reason = OPENSSL(ERR_reason_error_string)(OPENSSL(ERR_peek_last_error)());
    OPENSSL(ERR_clear_error)();
    throw Failure("OpenSSL cannot ", what, ": ", reason != nullptr ? reason : "it gives no reason");
}

Signer new_signer() {
    return {OPENSSL(EVP_MD_CTX_new)(), OPENSSL(EVP_MD_CTX_free)};
}

Key own(EVP_PKEY* key) {
    return {key, OPENSSL(EVP_PKEY_free)};
}

Buffer own(BIO* buffer) {
    return {buffer, OPENSSL(BIO_free_all)};
}

// Leaves the result in `output`, which is as long as `input`.
Cipher run_gcm(bool encrypts, const Sensitive& key, std::string_view iv, std::string_view label,
               std::string_view input, char* output) {
    Cipher cipher(OPENSSL(EVP_CIPHER_CTX_new)(), OPENSSL(EVP_CIPHER_CTX_free));
    int count = 0;
    require(
        cipher && key.view().size() == key_size &&
            OPENSSL(EVP_CipherInit_ex)(cipher.get(), OPENSSL(EVP_aes_256_gcm)(), nullptr, in(key.view()),
                                       in(iv), encrypts ? 1 : 0) == 1 &&
            OPENSSL(EVP_CipherUpdate)(cipher.get(), nullptr, &count, in(label), length_of(label)) == 1 &&
            OPENSSL(EVP_CipherUpdate)(cipher.get(), out(output), &count, in(input), length_of(input)) == 1,
        "use AES-GCM");
    return cipher;
}

bool finish_gcm(const Cipher& cipher) {
    unsigned char nothing = 0;
    int count = 0;
    return OPENSSL(EVP_CipherFinal_ex)(cipher.get(), &nothing, &count) == 1;
}

Key read_private_key(const Sensitive& pem) {
    const Buffer text = own(OPENSSL(BIO_new_mem_buf)(pem.view().data(), length_of(pem.view())));
    const auto no_password = [](char*, int, int, void*) { return -1; };
    Key key = own(OPENSSL(PEM_read_bio_PrivateKey)(text.get(), nullptr, no_password, nullptr));
    OPENSSL(ERR_clear_error)();
    if (key && OPENSSL(EVP_PKEY_get_id)(key.get()) != EVP_PKEY_ED25519) key.reset();
    return key;
}

}  // namespace

Sensitive random_bytes(size_t count) {
    Sensitive bytes(count);
    require(OPENSSL(RAND_priv_bytes)(out(bytes.data()), static_cast<int>(count)) == 1, "make random bytes");
    return bytes;
}

Sensitive scrypt(std::string_view passphrase, std::string_view salt) {
    constexpr uint64_t most_memory = uint64_t{256} << 20U;
    Sensitive key(key_size);
    require(OPENSSL(EVP_PBE_scrypt)(passphrase.data(), passphrase.size(), in(salt), salt.size(), scrypt_n,
                                    scrypt_r, scrypt_p, most_memory, out(key.data()), key_size) == 1,
            "derive the key, which takes 128 MiB");
    return key;
}

Sealed seal(const Sensitive& key, std::string_view label, std::string_view plaintext) {
    Sealed sealed{std::string(random_bytes(iv_size).view()), std::string(plaintext.size(), '\0'),
                  std::string(tag_size, '\0')};
    const Cipher cipher = run_gcm(true, key, sealed.iv, label, plaintext, sealed.ciphertext.data());
    require(finish_gcm(cipher) && OPENSSL(EVP_CIPHER_CTX_ctrl)(cipher.get(), EVP_CTRL_GCM_GET_TAG, tag_size,
                                                               sealed.tag.data()) == 1,
            "encrypt");
    return sealed;
}

std::optional<Sensitive> unseal(const Sensitive& key, std::string_view label, const Sealed& sealed) {
    // OpenSSL would accept a shorter tag, which is easier to forge.
    if (sealed.iv.size() != iv_size || sealed.tag.size() != tag_size) return std::nullopt;
    Sensitive plaintext(sealed.ciphertext.size());
    const Cipher cipher = run_gcm(false, key, sealed.iv, label, sealed.ciphertext, plaintext.data());
    std::string tag = sealed.tag;
    require(OPENSSL(EVP_CIPHER_CTX_ctrl)(cipher.get(), EVP_CTRL_GCM_SET_TAG, tag_size, tag.data()) == 1,
            "decrypt");
    if (!finish_gcm(cipher)) return std::nullopt;
    return plaintext;
}

Sensitive new_private_key() {
    const Sensitive seed = random_bytes(key_size);
    const Key key =
        own(OPENSSL(EVP_PKEY_new_raw_private_key)(EVP_PKEY_ED25519, nullptr, in(seed.view()), key_size));
    const Buffer text = own(OPENSSL(BIO_new)(OPENSSL(BIO_s_secmem)()));
    require(key && text &&
                OPENSSL(PEM_write_bio_PrivateKey)(text.get(), key.get(), nullptr, nullptr, 0, nullptr,
                                                  nullptr) == 1,
            "make a key");
    Sensitive pem(OPENSSL(BIO_ctrl_pending)(text.get()));
    require(OPENSSL(BIO_read)(text.get(), pem.data(), length_of(pem.view())) == length_of(pem.view()),
            "write a key");
    return pem;
}

std::optional<std::string> public_key_of(const Sensitive& private_key) {
    const Key key = read_private_key(private_key);
    if (!key) return std::nullopt;
    std::string bytes(key_size, '\0');
    size_t size = bytes.size();
    require(OPENSSL(EVP_PKEY_get_raw_public_key)(key.get(), out(bytes.data()), &size) == 1, "read a key");
    return bytes;
}

std::string sign(const Sensitive& private_key, std::string_view message) {
    const Key key = read_private_key(private_key);
    const Signer signer = new_signer();
    std::string signature(signature_size, '\0');
    size_t size = signature.size();
    require(key && signer &&
                OPENSSL(EVP_DigestSignInit)(signer.get(), nullptr, nullptr, nullptr, key.get()) == 1 &&
                OPENSSL(EVP_DigestSign)(signer.get(), out(signature.data()), &size, in(message),
                                        message.size()) == 1,
            "sign");
    return signature;
}

bool verify(std::string_view public_key, std::string_view message, std::string_view signature) {
    const Key key = own(
        OPENSSL(EVP_PKEY_new_raw_public_key)(EVP_PKEY_ED25519, nullptr, in(public_key), public_key.size()));
    const Signer signer = new_signer();
    const bool holds =
        key && signer &&
        OPENSSL(EVP_DigestVerifyInit)(signer.get(), nullptr, nullptr, nullptr, key.get()) == 1 &&
        OPENSSL(EVP_DigestVerify)(signer.get(), in(signature), signature.size(), in(message),
                                  message.size()) == 1;
    OPENSSL(ERR_clear_error)();
    return holds;
}

std::optional<Sensitive> from_hex(std::string_view text) {
    if (text.size() % 2 != 0) return std::nullopt;
    Sensitive bytes(text.size() / 2);
    for (size_t i = 0; i < text.size(); i += 2) {
        const int high = OPENSSL(OPENSSL_hexchar2int)(static_cast<unsigned char>(text[i]));
        const int low = OPENSSL(OPENSSL_hexchar2int)(static_cast<unsigned char>(text[i + 1]));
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

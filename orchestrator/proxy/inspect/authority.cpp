#include "orchestrator/proxy/inspect/authority.hpp"

#include <map>
#include <set>

#include "orchestrator/proxy/gate/refusal.hpp"
#include "orchestrator/proxy/inspect/injection.hpp"
#include "orchestrator/support/openssl.hpp"
#include "orchestrator/support/random.hpp"

namespace cordon::proxy {
namespace {

constexpr long day = 24L * 60 * 60;
// The longest that Apple's verifier takes.
constexpr long lifetime = 396 * day;
constexpr size_t most_kept = 256;

void require(bool holds) {
    if (!holds) throw Refusal(Cause::other, "OpenSSL cannot make a certificate");
}

Owned<EVP_PKEY> new_key() {
    Owned<EVP_PKEY> key(OPENSSL(EVP_PKEY_Q_keygen)(nullptr, nullptr, "EC", "P-256"), OPENSSL(EVP_PKEY_free));
    require(key != nullptr);
    return key;
}

using Pairs = std::vector<std::pair<const char*, std::string>>;

// Without an issuer it signs itself.
Owned<X509> new_certificate(EVP_PKEY* key, const Pairs& subject, const Pairs& extensions, X509* issuer,
                            EVP_PKEY* issuers_key) {
    Owned<X509> owned(OPENSSL(X509_new)(), OPENSSL(X509_free));
    X509* made = owned.get();
    require(made != nullptr);
    if (issuer == nullptr) issuer = made;
    for (const auto& [field, text] : subject) {
        require(OPENSSL(X509_NAME_add_entry_by_txt)(OPENSSL(X509_get_subject_name)(made), field, MBSTRING_ASC,
                                                    reinterpret_cast<const unsigned char*>(text.c_str()), -1,
                                                    -1, 0) == 1);
    }
    const uint64_t serial = std::stoull(random_hex(8), nullptr, 16) | 1U;
    require(OPENSSL(X509_set_version)(made, X509_VERSION_3) == 1 &&
            OPENSSL(ASN1_INTEGER_set_uint64)(OPENSSL(X509_get_serialNumber)(made), serial) == 1 &&
            OPENSSL(X509_gmtime_adj)(OPENSSL(X509_getm_notBefore)(made), -day) != nullptr &&
            OPENSSL(X509_gmtime_adj)(OPENSSL(X509_getm_notAfter)(made), lifetime) != nullptr &&
            OPENSSL(X509_set_issuer_name)(made, OPENSSL(X509_get_subject_name)(issuer)) == 1 &&
            OPENSSL(X509_set_pubkey)(made, key) == 1);
    X509V3_CTX context{};
    OPENSSL(X509V3_set_ctx)(&context, issuer, made, nullptr, nullptr, 0);
    for (const auto& [name, value] : extensions) {
        if (value.empty()) continue;
        const Owned<X509_EXTENSION> extension(
            OPENSSL(X509V3_EXT_nconf)(nullptr, &context, name, value.c_str()), OPENSSL(X509_EXTENSION_free));
        require(extension != nullptr && OPENSSL(X509_add_ext)(made, extension.get(), -1) == 1);
    }
    require(OPENSSL(X509_sign)(made, issuers_key, OPENSSL(EVP_sha256)()) > 0);
    return owned;
}

std::string with_mask(const AddressRange& range) {
    std::array<uint8_t, 16> mask{};
    for (unsigned bit = 0; bit < range.bits; ++bit)
        mask.at(bit / 8) |= static_cast<uint8_t>(0x80U >> (bit % 8));
    if (range.first.is_v4()) {
        return concat(range.first.text(), "/", Address::v4({mask[12], mask[13], mask[14], mask[15]}).text());
    }
    return concat(range.first.text(), "/", Address{mask}.text());
}

std::string names_of(const Host& host) {
    if (http::is_same_host(host, Host(Address::loopback_v4()))) return "DNS:localhost,IP:127.0.0.1,IP:::1";
    return concat(host.address() ? "IP:" : "DNS:", host.text());
}

}  // namespace

std::string name_constraints(std::span<const HostPattern> hosts) {
    std::set<std::string> names;
    std::set<std::string> ranges;
    for (const HostPattern& host : hosts) {
        if (host.kind == HostPattern::Kind::any) return {};
        if (host.kind == HostPattern::Kind::addresses) {
            ranges.insert(with_mask(host.range));
        } else {
            names.insert(host.name);
        }
        if (host.matches({Host(Address::loopback_v4()), host.port}) ||
            host.matches({Host(Address::loopback_v6()), host.port})) {
            names.insert("localhost");
            ranges.insert({with_mask({Address::loopback_v4()}), with_mask({Address::loopback_v6()})});
        }
    }
    // A kind of name that is not mentioned would not be constrained.
    if (names.empty()) names.insert("invalid");
    std::string text = "critical";
    for (const std::string& name : names) text += ",permitted;DNS:" + name;
    for (const std::string& range : ranges) text += ",permitted;IP:" + range;
    return ranges.empty() ? text + ",excluded;IP:0.0.0.0/0.0.0.0,excluded;IP:::/::" : text;
}

struct Authority::State {
    Owned<EVP_PKEY> key = new_key();
    Owned<EVP_PKEY> servers_key = new_key();
    Owned<X509> certificate{nullptr, OPENSSL(X509_free)};
    std::map<std::string, Owned<X509>> issued;
};

Authority::Authority(std::span<const HostPattern> hosts) : state_(std::make_unique<State>()) {
    state_->certificate =
        new_certificate(state_->key.get(), {{"O", "cordon"}, {"CN", "cordon sandbox " + random_hex(8)}},
                        {{"basicConstraints", "critical,CA:TRUE,pathlen:0"},
                         {"keyUsage", "critical,keyCertSign,cRLSign"},
                         {"subjectKeyIdentifier", "hash"},
                         {"nameConstraints", name_constraints(hosts)}},
                        nullptr, state_->key.get());
}

Authority::~Authority() = default;

std::string Authority::certificate() const {
    const Owned<BIO> text(OPENSSL(BIO_new)(OPENSSL(BIO_s_mem)()), OPENSSL(BIO_free_all));
    require(text != nullptr && OPENSSL(PEM_write_bio_X509)(text.get(), state_->certificate.get()) == 1);
    char* bytes = nullptr;
    const long size = OPENSSL(BIO_ctrl)(text.get(), BIO_CTRL_INFO, 0, static_cast<void*>(&bytes));
    return {bytes, static_cast<size_t>(size)};
}

void Authority::vouch_for(const Host& host, ssl_st* session) {
    State& state = *state_;
    const std::string names = names_of(host);
    if (!state.issued.contains(names)) {
        if (state.issued.size() == most_kept) state.issued.clear();
        // No common name, which some verifiers would hold against the constraints.
        state.issued.emplace(names, new_certificate(state.servers_key.get(), {{"O", "cordon"}},
                                                    {{"basicConstraints", "critical,CA:FALSE"},
                                                     {"keyUsage", "critical,digitalSignature"},
                                                     {"extendedKeyUsage", "serverAuth"},
                                                     {"subjectKeyIdentifier", "hash"},
                                                     {"authorityKeyIdentifier", "keyid:always"},
                                                     {"subjectAltName", names}},
                                                    state.certificate.get(), state.key.get()));
    }
    require(OPENSSL(SSL_use_certificate)(session, state.issued.at(names).get()) == 1 &&
            OPENSSL(SSL_use_PrivateKey)(session, state.servers_key.get()) == 1);
}

}  // namespace cordon::proxy

#include "orchestrator/proxy/inspect/tls.hpp"

#include "orchestrator/policy/network/certificates.hpp"
#include "orchestrator/proxy/gate/refusal.hpp"
#include "orchestrator/proxy/inspect/authority.hpp"
#include "orchestrator/support/openssl.hpp"

namespace cordon::proxy {
namespace {

void require(bool holds) {
    if (!holds) throw Refusal(Cause::other, "cannot set up TLS");
}

Owned<SSL_CTX> new_context() {
    if (const Status loaded = load_openssl(); !loaded) throw Refusal(Cause::other, loaded.failure().message);
    Owned<SSL_CTX> made(OPENSSL(SSL_CTX_new)(OPENSSL(TLS_method)()), OPENSSL(SSL_CTX_free));
    require(made != nullptr);
    const long systems = OPENSSL(SSL_CTX_ctrl)(made.get(), SSL_CTRL_GET_MIN_PROTO_VERSION, 0, nullptr);
    OPENSSL(SSL_CTX_ctrl)(made.get(), SSL_CTRL_SET_MIN_PROTO_VERSION, std::max<long>(systems, TLS1_2_VERSION),
                          nullptr);
    OPENSSL(SSL_CTX_ctrl)(made.get(), SSL_CTRL_MODE, SSL_MODE_RELEASE_BUFFERS, nullptr);
    // A context serves many sandboxes, so it remembers no session. Without renegotiation a write never reads.
    OPENSSL(SSL_CTX_ctrl)(made.get(), SSL_CTRL_SET_SESS_CACHE_MODE, SSL_SESS_CACHE_OFF, nullptr);
    OPENSSL(SSL_CTX_set_options)(made.get(), SSL_OP_NO_RENEGOTIATION | SSL_OP_NO_TICKET);
    OPENSSL(SSL_CTX_set_num_tickets)(made.get(), 0);
    return made;
}

// Not by OpenSSL's defaults, which obey variables that may name a file the command can write.
void trust(SSL_CTX* context, const Roots& roots) {
    OPENSSL(SSL_CTX_load_verify_file)(context, OPENSSL(X509_get_default_cert_file)());
    OPENSSL(SSL_CTX_load_verify_dir)(context, OPENSSL(X509_get_default_cert_dir)());
    for (const std::string& folder : roots.folders) OPENSSL(SSL_CTX_load_verify_dir)(context, folder.c_str());
    const Owned<BIO> text(
        OPENSSL(BIO_new_mem_buf)(roots.certificates.data(), static_cast<int>(roots.certificates.size())),
        OPENSSL(BIO_free_all));
    require(text != nullptr);
    while (X509* root = OPENSSL(PEM_read_bio_X509)(text.get(), nullptr, nullptr, nullptr)) {
        OPENSSL(X509_STORE_add_cert)(OPENSSL(SSL_CTX_get_cert_store)(context), root);
        OPENSSL(X509_free)(root);
    }
}

// Reading the system's roots is slow, so contexts are shared. A session holds on to its own.
SSL_CTX* client_context(const Roots* roots) {
    constexpr size_t most_kept = 8;
    // Never destroyed, as another thread may be in OpenSSL by then.
    static auto* const kept = new std::map<std::optional<Roots>, Owned<SSL_CTX>>();
    std::optional<Roots> key = roots != nullptr ? std::optional(*roots) : std::nullopt;
    if (const auto found = kept->find(key); found != kept->end()) return found->second.get();

    Owned<SSL_CTX> made = new_context();
    OPENSSL(SSL_CTX_set_verify)(made.get(), SSL_VERIFY_PEER, nullptr);
    if (roots != nullptr) {
        trust(made.get(), *roots);
    } else {
        require(OPENSSL(SSL_CTX_set_default_verify_paths)(made.get()) == 1);
    }
    if (kept->size() == most_kept) kept->clear();
    return kept->emplace(std::move(key), std::move(made)).first->second.get();
}

int choose_protocol(SSL* /*session*/, const unsigned char** chosen, unsigned char* chosen_size,
                    const unsigned char* offers, unsigned size, void* /*context*/) {
    constexpr std::string_view wanted = "\x08http/1.1";
    const std::string_view offered(reinterpret_cast<const char*>(offers), size);
    for (size_t at = 0; at < size; at += size_t{offers[at]} + 1) {
        if (!offered.substr(at).starts_with(wanted)) continue;
        *chosen = offers + at + 1;
        *chosen_size = offers[at];
        return SSL_TLSEXT_ERR_OK;
    }
    return SSL_TLSEXT_ERR_NOACK;
}

SSL_CTX* server_context() {
    static SSL_CTX* const context = [] {
        Owned<SSL_CTX> made = new_context();
        OPENSSL(SSL_CTX_set_alpn_select_cb)(made.get(), choose_protocol, nullptr);
        return made.release();
    }();
    return context;
}

// OpenSSL works on memory, so what is beneath may be TLS too, and may have been read from already. After the
// handshake only `write` sends, so that a reader never cuts into a writer's record.
class TlsStream final : public Stream {
public:
    TlsStream(Stream* plain, SSL_CTX* context)
        : plain_(plain),
          session_(OPENSSL(SSL_new)(context), OPENSSL(SSL_free)),
          input_(OPENSSL(BIO_new)(OPENSSL(BIO_s_mem)())),
          output_(OPENSSL(BIO_new)(OPENSSL(BIO_s_mem)())) {
        require(session_ != nullptr && input_ != nullptr && output_ != nullptr);
        OPENSSL(SSL_set_bio)(session(), input_, output_);
    }

    SSL* session() const { return session_.get(); }
    void own(std::unique_ptr<Stream> plain) { owned_ = std::move(plain); }

    // Why it failed; empty if it did not.
    Task<std::string> shake_hands() {
        for (;;) {
            take_input();
            const int result = OPENSSL(SSL_do_handshake)(session());
            const int state = OPENSSL(SSL_get_error)(session(), result);
            const char* reason = OPENSSL(ERR_reason_error_string)(OPENSSL(ERR_peek_error)());
            std::string failure = reason != nullptr ? reason : "the connection was closed";
            co_await plain_->write(take_output());
            if (result == 1) co_return std::string();
            if (state != SSL_ERROR_WANT_READ) co_return failure;
            const bool open = co_await plain_->fill();
            if (!open) co_return failure;
        }
    }

    Task<bool> fill() override {
        for (;;) {
            const size_t before = received.size();
            if (state_ == SSL_ERROR_WANT_READ) decrypt();
            if (received.size() > before) co_return true;
            if (state_ == SSL_ERROR_ZERO_RETURN) co_return false;
            if (state_ != SSL_ERROR_WANT_READ) throw Broken("the TLS connection failed");
            // Many servers just close. What is carried has its own way to notice truncation.
            const bool open = co_await plain_->fill();
            if (!open) co_return false;
        }
    }

    Task<> write(std::string bytes) override {
        if (bytes.empty()) co_return;
        OPENSSL(ERR_clear_error)();
        if (OPENSSL(SSL_write)(session(), bytes.data(), static_cast<int>(bytes.size())) <= 0) {
            throw Broken("the TLS connection failed");
        }
        co_await plain_->write(take_output());
    }

    Task<> finish_sending() override {
        OPENSSL(SSL_shutdown)(session());
        co_await plain_->write(take_output());
        co_await plain_->finish_sending();
    }

    Socket& socket() override { return plain_->socket(); }

private:
    void take_input() {
        OPENSSL(ERR_clear_error)();
        const std::string bytes = std::exchange(plain_->received, {});
        if (!bytes.empty())
            require(OPENSSL(BIO_write)(input_, bytes.data(), static_cast<int>(bytes.size())) > 0);
    }

    std::string take_output() {
        std::string bytes(OPENSSL(BIO_ctrl_pending)(output_), '\0');
        if (!bytes.empty()) OPENSSL(BIO_read)(output_, bytes.data(), static_cast<int>(bytes.size()));
        return bytes;
    }

    void decrypt() {
        take_input();
        std::array<char, SSL3_RT_MAX_PLAIN_LENGTH> record;
        int count = 0;
        while ((count = OPENSSL(SSL_read)(session(), record.data(), record.size())) > 0) {
            received.append(record.data(), static_cast<size_t>(count));
        }
        state_ = OPENSSL(SSL_get_error)(session(), count);
        // Answers to a peer that keeps asking for them pile up, as nothing sends them.
        constexpr size_t most_unsent = size_t{64} * 1024;
        if (OPENSSL(BIO_ctrl_pending)(output_) > most_unsent) state_ = SSL_ERROR_SSL;
    }

    Stream* plain_;
    std::unique_ptr<Stream> owned_;
    Owned<SSL> session_;
    BIO* input_;  // both are the session's
    BIO* output_;
    int state_ = SSL_ERROR_WANT_READ;
};

void expect_server(SSL* session, const Host& server) {
    std::string name = server.text();
    OPENSSL(SSL_set_connect_state)(session);
    if (server.address()) {
        return require(
            OPENSSL(X509_VERIFY_PARAM_set1_ip_asc)(OPENSSL(SSL_get0_param)(session), name.c_str()) == 1);
    }
    require(OPENSSL(SSL_set1_host)(session, name.c_str()) == 1 &&
            OPENSSL(SSL_ctrl)(session, SSL_CTRL_SET_TLSEXT_HOSTNAME, TLSEXT_NAMETYPE_host_name,
                              name.data()) == 1);
}

}  // namespace

Task<std::unique_ptr<Stream>> start_tls(std::unique_ptr<Stream> plain, Host server, const Roots* roots) {
    auto stream = std::make_unique<TlsStream>(plain.get(), client_context(roots));
    stream->own(std::move(plain));
    expect_server(stream->session(), server);
    const std::string failure = co_await stream->shake_hands();
    if (failure.empty()) co_return stream;
    const long verdict = OPENSSL(SSL_get_verify_result)(stream->session());
    if (verdict == X509_V_OK) throw Refusal(Cause::other, "the TLS handshake failed: ", failure);
    throw Refusal(Cause::other,
                  "its certificate is not trusted: ", OPENSSL(X509_verify_cert_error_string)(verdict));
}

Task<Accepted> accept_tls(Stream* plain, Host server, Authority* authority) {
    auto stream = std::make_unique<TlsStream>(plain, server_context());
    OPENSSL(SSL_set_accept_state)(stream->session());
    authority->vouch_for(server, stream->session());
    Accepted accepted;
    try {
        accepted.failure = co_await stream->shake_hands();
    } catch (const Broken& broken) {
        accepted.failure = broken.what();
    }
    const char* name = OPENSSL(SSL_get_servername)(stream->session(), TLSEXT_NAMETYPE_host_name);
    if (name != nullptr) accepted.server_name = name;
    if (accepted.failure.empty()) accepted.stream = std::move(stream);
    co_return accepted;
}

}  // namespace cordon::proxy

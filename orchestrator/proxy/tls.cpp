// A TLS client over a Socket.
#include <dlfcn.h>
#include <openssl/err.h>
#include <openssl/ssl.h>
#include <openssl/x509v3.h>

#include <boost/asio/post.hpp>

#include "orchestrator/proxy/stream.hpp"
#include "orchestrator/support/platform.hpp"

namespace cordon::proxy {
namespace {

// Loaded on first use. Linking it would add milliseconds to every run, or if static, miss the system's
// security updates.
void* symbol(const char* name) {
    static void* const library = ::dlopen(platform::tls_library(OPENSSL_SHLIB_VERSION).c_str(), RTLD_NOW);
    void* found = library != nullptr ? ::dlsym(library, name) : nullptr;
    if (found == nullptr) {
        throw Refusal(Cause::other, "TLS needs OpenSSL's ", platform::tls_library(OPENSSL_SHLIB_VERSION),
                      ", which is not installed");
    }
    return found;
}

#define OPENSSL(function)                                                                      \
    ([] {                                                                                      \
        static const auto loaded = reinterpret_cast<decltype(&(function))>(symbol(#function)); \
        return loaded;                                                                         \
    }())

SSL_CTX* client_context() {
    static SSL_CTX* const context = [] {
        SSL_CTX* made = OPENSSL(SSL_CTX_new)(OPENSSL(TLS_client_method)());
        if (made == nullptr || OPENSSL(SSL_CTX_set_default_verify_paths)(made) != 1) {
            throw Refusal(Cause::other, "cannot set up TLS");
        }
        OPENSSL(SSL_CTX_set_verify)(made, SSL_VERIFY_PEER, nullptr);
        OPENSSL(SSL_CTX_ctrl)(made, SSL_CTRL_SET_MIN_PROTO_VERSION, TLS1_2_VERSION, nullptr);
        // Many proxies just close. What is tunnelled has its own way to notice truncation.
        OPENSSL(SSL_CTX_set_options)(made, SSL_OP_IGNORE_UNEXPECTED_EOF);
        return made;
    }();
    return context;
}

class TlsStream final : public Stream {
public:
    TlsStream(std::unique_ptr<Stream> plain, const Host& server)
        : plain_(std::move(plain)), session_(OPENSSL(SSL_new)(client_context()), OPENSSL(SSL_free)) {
        SSL* session = session_.get();
        std::string name = server.text();
        bool ready = session != nullptr && OPENSSL(SSL_set_fd)(session, plain_->socket().fd()) == 1;
        if (ready && server.address()) {
            ready =
                OPENSSL(X509_VERIFY_PARAM_set1_ip_asc)(OPENSSL(SSL_get0_param)(session), name.c_str()) == 1;
        } else if (ready) {
            ready = OPENSSL(SSL_set1_host)(session, name.c_str()) == 1 &&
                    OPENSSL(SSL_ctrl)(session, SSL_CTRL_SET_TLSEXT_HOSTNAME, TLSEXT_NAMETYPE_host_name,
                                      name.data()) == 1;
        }
        if (!ready) throw Refusal(Cause::other, "cannot set up TLS");
    }

    Task<> shake_hands() {
        std::function<int()> step = [this] { return OPENSSL(SSL_connect)(session_.get()); };
        const int result = co_await complete(std::move(step));
        if (result > 0) co_return;
        const long verdict = OPENSSL(SSL_get_verify_result)(session_.get());
        if (verdict == X509_V_OK) throw Refusal(Cause::other, "the TLS handshake failed");
        throw Refusal(Cause::other,
                      "its certificate is not trusted: ", OPENSSL(X509_verify_cert_error_string)(verdict));
    }

    Task<bool> fill() override {
        std::function<int()> step = [this] {
            std::array<char, SSL3_RT_MAX_PLAIN_LENGTH> record;
            const int count = OPENSSL(SSL_read)(session_.get(), record.data(), record.size());
            if (count > 0) received.append(record.data(), static_cast<size_t>(count));
            return count;
        };
        const int result = co_await complete(std::move(step));
        if (result < 0) throw Broken("the TLS connection failed");
        co_return result > 0;
    }

    Task<> write(std::string bytes) override {
        if (bytes.empty()) co_return;
        std::function<int()> step = [&] {
            return OPENSSL(SSL_write)(session_.get(), bytes.data(), static_cast<int>(bytes.size()));
        };
        const int result = co_await complete(std::move(step));
        if (result <= 0) throw Broken("the TLS connection failed");
    }

    void finish_sending() override {
        if (socket().fd() >= 0) OPENSSL(SSL_shutdown)(session_.get());
        plain_->finish_sending();
    }

    Socket& socket() override { return plain_->socket(); }

private:
    // Positive on success, zero at the end of input, negative on failure.
    Task<int> complete(std::function<int()> step) {
        const asio::any_io_executor executor = co_await asio::this_coro::executor;
        co_await asio::post(executor, asio::use_awaitable);
        // OpenSSL knows the descriptor by a number, which a closed socket has given up.
        while (socket().fd() >= 0) {
            OPENSSL(ERR_clear_error)();
            const int result = step();
            if (result > 0) co_return result;
            const int reason = OPENSSL(SSL_get_error)(session_.get(), result);
            if (reason == SSL_ERROR_WANT_READ) {
                co_await socket().readable();
            } else if (reason == SSL_ERROR_WANT_WRITE) {
                co_await socket().writable();
            } else {
                co_return reason == SSL_ERROR_ZERO_RETURN ? 0 : -1;
            }
        }
        throw Broken("the connection was closed");
    }

    std::unique_ptr<Stream> plain_;
    std::unique_ptr<SSL, void (*)(SSL*)> session_;
};

}  // namespace

Task<std::unique_ptr<Stream>> start_tls(std::unique_ptr<Stream> plain, Host server) {
    if (&plain->socket() != plain.get() || !plain->received.empty()) {
        throw Refusal(Cause::other,
                      "cordon cannot speak TLS to it over this route; the client must use CONNECT");
    }
    auto stream = std::make_unique<TlsStream>(std::move(plain), server);
    co_await stream->shake_hands();
    co_return stream;
}

}  // namespace cordon::proxy

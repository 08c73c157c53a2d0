// TLS over another stream, as a client and as a server.
#pragma once

#include "orchestrator/proxy/stream.hpp"

namespace cordon {
struct Roots;
}

namespace cordon::proxy {

class Authority;

// Verifies the server's certificate against the system's roots and `roots`. If that is null, this process's
// $SSL_CERT_FILE counts. Throws Refusal.
Task<std::unique_ptr<Stream>> start_tls(std::unique_ptr<Stream> plain, Host server,
                                        const Roots* roots = nullptr);

struct Accepted {
    std::unique_ptr<Stream> stream;  // null if the handshake failed
    std::string server_name;         // that the client asked for, if any
    std::string failure;
};

// Answers a client as `server`, in HTTP/1.1 only. `plain` must outlive the stream.
Task<Accepted> accept_tls(Stream* plain, Host server, Authority* authority);

}  // namespace cordon::proxy

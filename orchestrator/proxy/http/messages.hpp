// What a proxy changes in the messages that it passes on, and what it says itself. Pure.
#pragma once

#include "orchestrator/policy/network/parent_proxy.hpp"
#include "orchestrator/proxy/gate/refusal.hpp"
#include "orchestrator/proxy/http/parser.hpp"

namespace cordon::proxy::http {

// The parts of an absolute-form target, as sent.
struct Url {
    bool is_https = false;
    std::string authority;
    std::string path;  // with the query

    static Url of(const Head& request);
    uint16_t default_port() const { return is_https ? 443 : 80; }
};

// The USER:PASSWORD that a request gives the proxy, or nothing.
std::string login_in(const Head& request);

// Whether the field is dropped or written anew on its way.
bool is_rewritten(std::string_view lower_name);
bool wants_to_stay_open(const Head& head);
bool asks_for_upgrade(const Head& request);
// Many servers leave such a body unread, and would take it for the next request. So it is the last on its
// connection.
bool has_unusual_body(const Head& request);

// `parent` is the proxy that will read it, or null if the origin will.
std::string request_for_upstream(const Head& request, const Url& url, const Target& target,
                                 const ParentProxy* parent);

// How a response's body is framed towards the client.
Framing framing_for_client(const Head& response, const Head& request);
std::string response_for_client(const Head& response, const Head& request, bool stays_open);

std::string chunk(std::string_view bytes);
std::string last_chunk(const std::vector<Header>& trailers);

std::string connect_request(const Target& target, const ParentProxy& parent);
inline constexpr std::string_view tunnel_open = "HTTP/1.1 200 Connection established\r\n\r\n";

// Ends the connection. The explanation is the body, and also a header, which is all that CONNECT shows.
std::string own_response(int status, std::string_view explanation);
int status_for(Cause cause);

}  // namespace cordon::proxy::http

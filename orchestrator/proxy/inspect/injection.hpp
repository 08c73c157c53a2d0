// What the proxy checks and changes in messages to and from an inspected host. Pure.
#pragma once

#include "orchestrator/policy/network/credentials.hpp"
#include "orchestrator/policy/network/requests.hpp"
#include "orchestrator/proxy/http/messages.hpp"

namespace cordon::proxy::http {

// localhost, 127.0.0.1 and ::1 are one host.
bool is_same_host(const Host& left, const Host& right);

// The URL of a request inside a tunnel, with the host as the client calls it. Fails unless all that the
// request says of its host agrees with `target`.
Result<Url> url_in_tunnel(const Head& request, const Target& target, bool is_https);

// Drops what would take the request elsewhere, or the connection out of sight: every upgrade but to a
// WebSocket, and the fields that some servers route by.
void confine_request(Head& request);
// They come after the request was judged, and some servers take them for headers.
std::vector<Header> confined_trailers(std::vector<Header> trailers);
RequestFacts facts_of(const Head& request, const Url& url);

// Asks for an answer that is whole and not compressed.
void ask_for_readable_answer(Head& request);
// Why the response could not be searched for secrets; empty if it can.
std::string_view obstacle_to_masking(const Head& response);

struct Injection {
    std::set<const Credential*> used;
    std::set<const Credential*> withheld;  // their placeholders were there, and stay
    std::vector<std::string> logins;       // the Basic ones that hold a value, as they are sent
};

// Replaces the placeholders of those credentials that may go to `target`. Throws BadMessage.
Injection inject(Head& request, std::span<const Credential> credentials, const Target& target, bool is_https);

// Of the logins that are meant for a request, the one with the longest path. Null if there is none, or if the
// request's Authorization holds a secret's placeholder.
const Credential* choose_login(const Head& request, std::span<const Credential> credentials,
                               const Target& target, std::string_view path);
// In place of any that the request has.
void add_login(Head& request, const AddedLogin& login);
// A session that a login opened would let the command write.
void drop_cookies(Head& response);

}  // namespace cordon::proxy::http

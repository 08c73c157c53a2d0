// Hosts, NO_PROXY, SOCKS5 and DNS.
#include "orchestrator/proxy/dns/dns.hpp"
#include "orchestrator/proxy/http/messages.hpp"
#include "orchestrator/proxy/socks/messages.hpp"
#include "orchestrator/tokens/bounds.hpp"
#include "tests/fuzz/fuzz.hpp"

namespace cordon::fuzz {
namespace {

void check_host(const Host& host) {
    const std::string& text = host.text();
    require(!text.empty() &&
                text.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789-_.:") == std::string::npos,
            "a host cannot break out of a URL or a header", text);
    require(Host::parse(text).value() == host && Host::parse(host.authority()).value() == host,
            "a host is canonical", text);
    require(host.address() == Address::parse(text), "no name reads as an address", text);
    const Result<HostPattern> rule = HostPattern::parse(text);
    require(rule && rule->matches({host, 1}), "a host's own name matches it", text);
}

std::optional<HostPattern> read_pattern(std::string_view text, const Target& target) {
    const Result<HostPattern> pattern = HostPattern::parse(text);
    if (!pattern) return std::nullopt;
    const Result<HostPattern> again = HostPattern::parse(pattern->text());
    require(again && again->text() == pattern->text() && again->matches(target) == pattern->matches(target),
            "a host rule means the same as it is shown", pattern->text());
    require(covers(*pattern, *again), "a host rule covers itself", pattern->text());
    return *pattern;
}

std::string socks_dialogue(const Pieces& pieces, bool needs_login) {
    using namespace proxy::socks;
    const auto greet = needs_login ? take_greeting_for_login : take_greeting;
    std::string buffer;
    std::optional<bool> greeting;
    std::optional<std::string> login;
    std::optional<Request> request;
    for (const std::string_view piece : pieces) {
        buffer += piece;
        if (!greeting) greeting = greet(buffer);
        if (greeting == false) return "refused";
        if (greeting && needs_login && !login) login = take_login(buffer);
        if (login && login->empty()) return "malformed login";
        if (greeting && (login || !needs_login) && !request) request = take_request(buffer);
    }
    if (!request) return concat("waiting with ", buffer);
    if (const Result<Host> host = Host::parse(request->host)) check_host(*host);
    return concat(answer(request->verdict), login.value_or(""), " ", request->host, ":", request->port, " ",
                  buffer);
}

}  // namespace

// Lines: a target, and two rules.
void hosts(std::string_view input) {
    const Result<Target> target = Target::parse(take_line(input), 443);
    if (!target) return require_printable(target.failure().message);
    check_host(target->host);
    require(Target::parse(target->text()).value() == *target, "a target is canonical", target->text());
    if (const std::optional<Address>& address = target->host.address()) {
        const std::optional<Address> inside = address->embedded_v4();
        require(!inside || classify(*inside) == classify(*address), "an address cannot hide in another");
    }
    const std::optional<HostPattern> inner = read_pattern(take_line(input), *target);
    const std::optional<HostPattern> outer = read_pattern(input, *target);
    if (inner && outer && covers(*outer, *inner) && inner->matches(*target)) {
        require(outer->matches(*target), "a rule matches all that a rule which it covers does");
    }
}

// Lines: a parent proxy's URL, a target, and NO_PROXY.
void no_proxy(std::string_view input) {
    const std::string_view url = take_line(input);
    const Result<ParentProxy> parent = ParentProxy::parse(url);
    if (!parent) return require_printable(parent.failure().message);
    const ParentProxy shown = ParentProxy::parse(parent->text()).value();
    require(shown.server == parent->server && shown.uses_tls == parent->uses_tls && shown.login.empty(),
            "a parent is shown as itself, less its login", parent->text());

    const Result<Target> target = Target::parse(take_line(input), 80);
    if (!target) return;
    std::string request = proxy::http::connect_request(*target, *parent);
    const std::optional<proxy::http::Head> head = proxy::http::Parser::for_request().take_head(request);
    require(head && request.empty() && proxy::http::login_in(*head) == parent->login,
            "a login reaches the parent whole, in one request");

    const auto is_direct = [&](std::string_view list) {
        const ParentProxies parents{*parent, std::nullopt, std::string(list)};
        return parents.route(*target, Traffic::tunnel) == nullptr;
    };
    const bool direct = is_direct(input);
    require(direct == (target->host.is_loopback() || std::ranges::any_of(split(input, ','), is_direct)),
            "each entry of NO_PROXY stands alone");
    require(direct == is_direct(ascii_lower(input)), "NO_PROXY ignores letter case");
    require(is_direct(concat(input, ",", target->text())), "no entry spoils the next");
}

// What a client sends.
void socks(std::string_view input) {
    for (const bool needs_login : {false, true}) {
        require_same_however_split(input,
                                   [&](const Pieces& pieces) { return socks_dialogue(pieces, needs_login); });
    }
}

// A query.
void dns(std::string_view input) {
    using namespace proxy::dns;
    const std::string stream = framed(input);
    require(framed_message(stream) == input && !framed_message(stream.substr(0, stream.size() - 1)),
            "a message over TCP is taken whole or not at all");
    const std::optional<Question> question = parse_query(input);
    if (!question) return;

    std::optional<Address> address;
    if (const Result<Host> host = Host::parse(question->name)) {
        check_host(*host);
        StandIns names;
        address = names.address_for(*host);
        require(address && names.host_at(*address) == *host, "a stand-in leads back to its name");
    }
    std::string reply = answer(input, *question, address ? Outcome::found : Outcome::no_such_name, address);
    require(reply.size() <= 512 && reply.starts_with(input.substr(0, 2)),
            "an answer fits, and has the query's id");
    require(!parse_query(reply), "an answer is not answered");
    reply[2] = input[2];
    const std::optional<Question> echoed = parse_query(reply);
    require(echoed && echoed->name == question->name && echoed->length == question->length,
            "an answer repeats the question");
}

}  // namespace cordon::fuzz

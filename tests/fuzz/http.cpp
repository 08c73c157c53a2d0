// What the HTTP proxy reads, rewrites and masks.
#include "orchestrator/proxy/inspect/injection.hpp"
#include "orchestrator/proxy/inspect/websocket.hpp"
#include "tests/fuzz/fuzz.hpp"

namespace cordon::fuzz {
namespace {

using namespace proxy::http;
using proxy::Masker;

struct Message {
    Head head;
    std::string body;
    std::vector<Header> trailers;
    std::string rest;  // the start of the next
};

// Nothing if it is refused or cut short.
std::optional<Message> read_message(Parser parser, const Pieces& pieces) {
    Message message;
    std::optional<Head> head;
    try {
        for (const std::string_view piece : pieces) {
            message.rest += piece;
            if (!head) head = parser.take_head(message.rest);
            if (head) message.body += parser.take_body(message.rest);
        }
        if (!head) return std::nullopt;
        if (!parser.is_done()) parser.end_of_input();
    } catch (const BadMessage& bad) {
        std::string refusal = own_response(bad.status(), bad.what());
        require(Parser::for_response(false).take_head(refusal)->status == bad.status(), "a refusal is HTTP");
        return std::nullopt;
    }
    message.head = std::move(*head);
    message.trailers = parser.trailers();
    return message;
}

std::string account_of(const std::optional<Message>& message) {
    if (!message) return "refused";
    const Head& head = message->head;
    std::vector lines{concat(head.method, " ", head.target, " ", head.status, " ", head.reason)};
    for (const auto* fields : {&head.headers, &message->trailers}) {
        for (const Header& field : *fields) lines.push_back(concat(field.name, ": ", field.value));
    }
    for (const std::string& line : lines) {
        require(line.find_first_of(std::string_view("\r\n\0", 3)) == std::string::npos,
                "a line stays one line", line);
    }
    return concat(join(lines, "\n"), "\n\n", message->body, "|", message->rest);
}

std::optional<Message> read_however_split(std::string_view input, const auto& make_parser) {
    require_same_however_split(
        input, [&](const Pieces& pieces) { return account_of(read_message(make_parser(), pieces)); });
    return read_message(make_parser(), {input});
}

// What the next reader makes of a message that is passed on.
Head passed_on(Parser parser, const std::string& head, const Message& message, Framing framing) {
    const std::string text =
        head +
        (framing == Framing::chunked ? chunk(message.body) + last_chunk(message.trailers) : message.body);
    const std::optional<Message> again = read_message(std::move(parser), {text});
    require(again && again->body == message.body && again->rest.empty(), "one message is passed on as one",
            text);
    require(!again->head.has("proxy-authorization"), "a proxy's login goes no further", text);
    return again->head;
}

void check_inspection(Head request, const Target& target) {
    const Result<Url> url = url_in_tunnel(request, target, true);
    if (!url) return;
    require(is_same_host(Target::parse(url->authority).value().host, target.host),
            "a request keeps to its tunnel");
    confine_request(request);
    const RequestFacts facts = facts_of(request, *url);
    const HostPattern host = HostPattern::parse(target.text()).value();
    const RequestRules rules{{{host, "/api/**"}, {host, "/*.json", {"read"}}}, {{{host, "/api/admin"}}}};
    if (const std::optional<RequestRefusal> refusal = judge_request(rules, target, facts)) {
        require_printable(refusal->rule + refusal->hint);
    } else {
        const std::string path = ascii_lower(without_escapes(facts.path)) + "/";
        require(!path.starts_with("/api/admin/") && path.find("/../") == std::string::npos,
                "a denied path stays denied", path);
    }
    const std::array credentials{
        Credential{"ours", "OURS", "value", {host}},
        Credential{"theirs", "THEIRS", "value", {HostPattern::parse("other.test").value()}}};
    require(!inject(request, credentials, target, true).used.contains(&credentials[1]),
            "a secret goes only to its hosts");
    require(inject(request, credentials, target, false).used.empty(), "no secret goes in the clear");
}

void check_request(std::string_view input) {
    const std::optional<Message> message = read_however_split(input, Parser::for_request);
    if (!message) return;
    const Head& request = message->head;
    std::ignore = login_in(request);
    if (!request.target.starts_with('/')) {
        const Url url = Url::of(request);
        if (const Result<Target> target = Target::parse(url.authority, url.default_port())) {
            const Head sent =
                passed_on(Parser::for_request(), request_for_upstream(request, url, *target, nullptr),
                          *message, request.framing);
            const std::vector<std::string> named = sent.tokens("host");
            require(sent.method == request.method && named.size() == 1 &&
                        Target::parse(named.front(), url.default_port()).value() == *target,
                    "the server is told of the host that was judged, and no other");
        }
    }
    check_inspection(request, Target::parse("example.test:443").value());
}

void check_response(std::string_view input, const Head& request) {
    const auto make_parser = [&] { return Parser::for_response(request.method == "HEAD"); };
    const std::optional<Message> message = read_however_split(input, make_parser);
    if (!message) return;
    const Head& response = message->head;
    std::ignore = obstacle_to_masking(response);
    const Framing framing = framing_for_client(response, request);
    const Head sent =
        passed_on(make_parser(), response_for_client(response, request, wants_to_stay_open(response)),
                  *message, framing);
    require(sent.status == response.status, "a status is passed on");
}

std::string unframed(std::string_view frames) {
    std::string messages;
    std::string message;
    while (!frames.empty()) {
        const auto first = static_cast<uint8_t>(frames.at(0));
        size_t size = static_cast<uint8_t>(frames.at(1));
        const size_t size_bytes = size < 126 ? 0 : size == 126 ? 2 : 8;
        if (size_bytes > 0) size = 0;
        for (const char byte : frames.substr(2, size_bytes)) size = size << 8U | static_cast<uint8_t>(byte);
        const bool is_control = (first & 0x08U) != 0;
        (is_control ? messages : message) += frames.substr(2 + size_bytes, size);
        if ((first & 0x80U) != 0) messages += (is_control ? "" : std::exchange(message, {})) + '\n';
        frames = frames.substr(2 + size_bytes + size);
    }
    return messages;
}

void check_masking(std::string_view input, bool is_websocket) {
    const std::string secret = ascii_lower(trim(take_line(input)));
    // Asterisks could spell a secret that holds one.
    const auto is_allowed = [](char letter) { return letter >= ' ' && letter <= '~' && letter != '*'; };
    if (secret.empty() || secret.size() > 64 || !std::ranges::all_of(secret, is_allowed)) return;
    Masker masker;
    masker.add(secret);
    const std::string shown = require_same_however_split(input, [&](const Pieces& pieces) {
        Masker stream = masker;
        proxy::WebSocketMasker frames(masker);
        std::string buffer;
        std::string out;
        for (const std::string_view piece : pieces)
            out += is_websocket ? frames.take(buffer += piece) : stream.feed(piece);
        return is_websocket ? unframed(out) : out + stream.finish();
    });
    require(ascii_lower(shown).find(secret) == std::string::npos, "a masked secret never appears", shown);
    if (is_websocket) return;
    require(shown.size() == input.size(), "masking changes no length");
    require_same(shown, masker.whole(std::string(input)), "a stream is masked as a whole text is");
}

}  // namespace

// A line that says what it is, then the bytes. For masking, a line with the secret comes between.
void http(std::string_view input) {
    const std::string_view kind = take_line(input);
    try {
        if (kind == "request") check_request(input);
        if (kind == "response") check_response(input, {.method = "GET"});
        if (kind == "response to HEAD") check_response(input, {.method = "HEAD"});
        if (kind == "response to 1.0") check_response(input, {.method = "GET", .is_http10 = true});
        if (kind == "tunnel") read_however_split(input, [] { return Parser::for_tunnel_answer(head_limit); });
        if (kind == "body" || kind == "frames") check_masking(input, kind == "frames");
    } catch (const BadMessage& bad) {
        require(bad.status() >= 400, "a refusal has an error's status");
    }
}

}  // namespace cordon::fuzz

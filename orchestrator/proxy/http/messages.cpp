#include "orchestrator/proxy/http/messages.hpp"

#include <charconv>

namespace cordon::proxy::http {
namespace {

// Host and the framing fields are written anew.
constexpr std::array<std::string_view, 10> not_passed_on{
    "connection",         "proxy-connection",  "keep-alive",     "te",  "upgrade", "proxy-authorization",
    "proxy-authenticate", "transfer-encoding", "content-length", "host"};

std::string line(std::string_view name, std::string_view value) {
    return concat(name, ": ", value, "\r\n");
}

std::string lines_named(const Head& head, std::string_view lower_name) {
    std::string lines;
    for (const Header& header : head.headers) {
        if (header.is(lower_name)) lines += line(header.name, header.value);
    }
    return lines;
}

// A field that Connection names is dropped, but that cannot remove the framing, which was settled before.
std::string end_to_end_lines(const Head& head, bool stays_chunked, std::string_view also_dropped = {}) {
    std::vector<std::string> named = head.tokens("connection");
    std::ranges::sort(named);
    std::string lines;
    bool has_length = false;
    for (const Header& header : head.headers) {
        const std::string name = ascii_lower(header.name);
        if (name == "content-length" && !std::exchange(has_length, true)) {
            lines +=
                line(header.name, trim(std::string_view(header.value).substr(0, header.value.find(','))));
        }
        if (contains(not_passed_on, name) || name == also_dropped ||
            std::ranges::binary_search(named, name)) {
            continue;
        }
        lines += line(header.name, header.value);
    }
    if (stays_chunked && head.has("transfer-encoding")) {
        lines += line("Transfer-Encoding", join(head.tokens("transfer-encoding"), ", "));
    }
    return lines + line("Via", head.is_http10 ? "1.0 cordon" : "1.1 cordon");
}

std::string login_line(const ParentProxy& parent) {
    return parent.login.empty() ? "" : line("Proxy-Authorization", "Basic " + to_base64(parent.login));
}

std::string_view reason_for(int status) {
    switch (status) {
    case 400: return "Bad Request";
    case 403: return "Forbidden";
    case 405: return "Method Not Allowed";
    case 407: return "Proxy Authentication Required";
    case 408: return "Request Timeout";
    case 431: return "Request Header Fields Too Large";
    case 502: return "Bad Gateway";
    case 503: return "Service Unavailable";
    case 504: return "Gateway Timeout";
    default: return "Error";
    }
}

}  // namespace

Url Url::of(const Head& request) {
    const std::string_view target = request.target;
    const size_t scheme_end = target.find("://");
    const std::string scheme = ascii_lower(target.substr(0, scheme_end));
    if (scheme_end == std::string_view::npos || !contains(std::array{"http", "https", "ws", "wss"}, scheme)) {
        throw BadMessage(400, "this is a proxy; a request must name a whole http:// or https:// URL");
    }
    const std::string_view rest = target.substr(scheme_end + 3);
    const size_t path_start = std::min(rest.find_first_of("/?#"), rest.size());
    Url url{scheme == "https" || scheme == "wss", std::string(rest.substr(0, path_start)),
            std::string(rest.substr(path_start))};
    if (contains(url.authority, '@')) throw BadMessage(400, "a URL must not hold a login");
    if (!url.path.starts_with('/')) {
        url.path.insert(0, url.path.empty() && request.method == "OPTIONS" ? "" : "/");
    }
    return url;
}

std::string login_in(const Head& request) {
    for (const Header& header : request.headers) {
        const std::vector<std::string_view> words = split(header.value, ' ');
        if (header.is("proxy-authorization") && words.size() == 2 && ascii_lower(words[0]) == "basic") {
            return from_base64(words[1]).value_or("");
        }
    }
    return {};
}

bool is_rewritten(std::string_view lower_name) {
    return contains(not_passed_on, lower_name);
}

bool wants_to_stay_open(const Head& head) {
    std::vector<std::string> options = head.tokens("connection");
    std::ranges::move(head.tokens("proxy-connection"), std::back_inserter(options));
    return !contains(options, "close") && (!head.is_http10 || contains(options, "keep-alive"));
}

bool asks_for_upgrade(const Head& request) {
    return !request.is_http10 && request.has("upgrade") && contains(request.tokens("connection"), "upgrade");
}

bool has_unusual_body(const Head& request) {
    return request.framing != Framing::none && !contains(std::array{"POST", "PUT", "PATCH"}, request.method);
}

std::string request_for_upstream(const Head& request, const Url& url, const Target& target,
                                 const ParentProxy* parent) {
    const std::string host = target.port == url.default_port() ? target.host.authority() : target.text();
    const std::string where = parent != nullptr  ? concat("http://", host, url.path)
                              : url.path.empty() ? "*"
                                                 : url.path;
    std::string text = concat(request.method, " ", where, " HTTP/1.1\r\n", line("Host", host),
                              end_to_end_lines(request, true, request.is_http10 ? "expect" : ""));
    if (parent != nullptr) {
        text += login_line(*parent) + line("Connection", "close");
    } else if (has_unusual_body(request)) {
        text += line("Connection", "close");
    } else if (asks_for_upgrade(request)) {
        text += line("Connection", "Upgrade") + lines_named(request, "upgrade");
    }
    return text + "\r\n";
}

Framing framing_for_client(const Head& response, const Head& request) {
    if (response.framing != Framing::chunked || !request.is_http10) return response.framing;
    if (response.tokens("transfer-encoding").size() > 1) {
        throw BadMessage(502, "HTTP/1.0 cannot carry the response's coding");
    }
    return Framing::until_close;
}

std::string response_for_client(const Head& response, const Head& request, bool stays_open) {
    std::string text = concat("HTTP/1.1 ", response.status, " ", response.reason, "\r\n",
                              end_to_end_lines(response, !request.is_http10));
    if (response.status == 101) {
        text += line("Connection", "Upgrade") + lines_named(response, "upgrade");
    } else if (response.status >= 200 && (!stays_open || request.is_http10)) {
        text += line("Connection", stays_open ? "keep-alive" : "close");
    }
    return text + "\r\n";
}

std::string chunk(std::string_view bytes) {
    if (bytes.empty()) return {};
    std::array<char, 16> digits{};
    const char* end = std::to_chars(digits.begin(), digits.end(), bytes.size(), 16).ptr;
    return concat(std::string_view(digits.data(), end), "\r\n", bytes, "\r\n");
}

std::string last_chunk(const std::vector<Header>& trailers) {
    std::string text = "0\r\n";
    for (const Header& trailer : trailers) {
        if (!contains(not_passed_on, ascii_lower(trailer.name))) text += line(trailer.name, trailer.value);
    }
    return text + "\r\n";
}

std::string connect_request(const Target& target, const ParentProxy& parent) {
    return concat("CONNECT ", target.text(), " HTTP/1.1\r\n", line("Host", target.text()), login_line(parent),
                  "\r\n");
}

std::string own_response(int status, std::string_view explanation) {
    const std::string safe = printable(explanation);
    const std::string body = concat("cordon: ", safe, "\n");
    return concat("HTTP/1.1 ", status, " ", reason_for(status), "\r\n", line("X-Cordon-Error", safe),
                  status == 407 ? line("Proxy-Authenticate", R"(Basic realm="cordon")") : "",
                  line("Content-Type", "text/plain; charset=utf-8"),
                  line("X-Content-Type-Options", "nosniff"), line("Content-Length", concat(body.size())),
                  line("Connection", "close"), "\r\n", body);
}

int status_for(Cause cause) {
    return cause == Cause::denied ? 403 : cause == Cause::timed_out ? 504 : 502;
}

}  // namespace cordon::proxy::http

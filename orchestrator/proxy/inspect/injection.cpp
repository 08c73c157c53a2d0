#include "orchestrator/proxy/inspect/injection.hpp"

namespace cordon::proxy::http {
namespace {

// Servers that pass fields on as variables cannot tell these apart.
std::string folded(std::string_view name) {
    std::string lower = ascii_lower(name);
    std::ranges::replace_if(lower, [](char letter) { return letter == '_' || letter == '.'; }, '-');
    return lower;
}

constexpr std::array method_fields{"x-http-method-override", "x-http-method", "x-method-override",
                                   "x-method"};
constexpr std::array method_parameters{"-method", "-httpmethod", "$httpmethod"};
constexpr std::array routing_fields{
    "forwarded",          "x-forwarded-host", "x-forwarded-path", "x-forwarded-prefix",
    "x-forwarded-server", "x-forwarded-uri",  "x-host",           "x-http-host-override",
    "x-original-host",    "x-original-uri",   "x-original-url",   "x-rewrite-url"};

void drop(std::vector<Header>& fields, std::span<const char* const> names) {
    std::erase_if(fields, [&](const Header& field) { return contains(names, folded(field.name)); });
}

// Only these are known to spell ASCII as it is. A client can ask some servers for any other, such as EBCDIC.
bool keeps_ascii(std::string_view charset) {
    constexpr std::array starts{"utf8",       "usascii",    "ascii",      "iso8859", "latin",
                                "windows125", "windows874", "windows31j", "iso2022", "cp125",
                                "koi8",       "tis620",     "shiftjis",   "sjis",    "euc",
                                "gb",         "big5",       "binary",     "none",    "ansix34"};
    std::string name(charset);
    std::erase_if(name, [](char letter) { return contains(std::string_view("-_.\"' \t"), letter); });
    return name.empty() ||
           std::ranges::any_of(starts, [&](std::string_view start) { return name.starts_with(start); });
}

bool hides_ascii(std::string_view content_type) {
    return std::ranges::any_of(split(content_type, ';'), [](std::string_view parameter) {
        const size_t equals = parameter.find('=');
        return equals != std::string_view::npos && trim(parameter.substr(0, equals)) == "charset" &&
               !keeps_ascii(parameter.substr(equals + 1));
    });
}

std::string in_capitals(std::string_view text) {
    std::string capitals(trim(text));
    for (char& letter : capitals) {
        if (letter >= 'a' && letter <= 'z') letter = static_cast<char>(letter - 'a' + 'A');
    }
    return capitals;
}

std::vector<std::string> other_methods(const Head& request, std::string query) {
    std::vector<std::string> methods;
    for (const Header& header : request.headers) {
        if (!contains(method_fields, folded(header.name))) continue;
        for (const std::string_view method : split(header.value, ',')) methods.push_back(in_capitals(method));
    }
    // Some servers part parameters by semicolons too, and PHP drops the blanks before a name.
    std::ranges::replace(query, ';', '&');
    std::ranges::replace(query, '+', ' ');
    for (const std::string_view parameter : split(query, '&')) {
        const std::string plain = without_escapes(parameter);
        const size_t equals = plain.find('=');
        const std::string name = folded(trim(std::string_view(plain).substr(0, equals)));
        if (contains(method_parameters, name) || contains(method_fields, name))
            methods.push_back(in_capitals(plain.substr(equals + 1)));
    }
    return methods;
}

Status check_names(const Target& target, std::string_view authority) {
    const Result<Target> named = Target::parse(authority, target.port);
    if (named && named->port == target.port && is_same_host(named->host, target.host)) return {};
    return error("a request on this connection names another host, ", quote(authority));
}

class Injector {
public:
    Injector(std::span<const Credential> credentials, const Target& target, bool is_https)
        : credentials_(credentials), target_(&target), is_https_(is_https) {}

    void fill_in(Header& header) {
        const size_t space = header.value.find(' ');
        std::optional<std::string> login;
        if (header.is("authorization") && ascii_lower(header.value.substr(0, space)) == "basic") {
            login = from_base64(trim(std::string_view(header.value).substr(space + 1)));
        }
        if (!login) {
            replace_in(header.value);
        } else if (replace_in(*login)) {
            done.logins.push_back(to_base64(*login));
            header.value = "Basic " + done.logins.back();
        }
    }

    Injection done;

private:
    bool replace_in(std::string& text) {
        constexpr size_t most_replacements = 16;
        const size_t before = replaced_;
        for (const Credential& each : credentials_) {
            size_t at = text.find(each.placeholder);
            if (at == std::string::npos || each.login) continue;
            const bool may_go = matches_any(each.hosts, *target_) && (is_https_ || each.allows_plain_http);
            (may_go ? done.used : done.withheld).insert(&each);
            for (; may_go && at != std::string::npos; at = text.find(each.placeholder, at)) {
                if (++replaced_ > most_replacements) {
                    throw BadMessage(400, "a request may hold ", most_replacements, " placeholders at most");
                }
                text.replace(at, each.placeholder.size(), each.value);
            }
        }
        return replaced_ > before;
    }

    std::span<const Credential> credentials_;
    const Target* target_;
    bool is_https_;
    size_t replaced_ = 0;
};

}  // namespace

bool is_same_host(const Host& left, const Host& right) {
    const HostPattern local{HostPattern::Kind::name, "localhost"};
    return left == right || (local.matches({left}) && local.matches({right}));
}

Result<Url> url_in_tunnel(const Head& request, const Target& target, bool is_https) {
    Url url{is_https, target.text(), request.target == "*" ? "" : request.target};
    if (!request.target.starts_with('/') && request.target != "*") {
        url = Url::of(request);
        if (url.is_https != is_https) return error("a request on this connection names another scheme");
        TRY(check_names(target, url.authority));
    }
    for (const Header& header : request.headers) {
        if (!header.is("host")) continue;
        TRY(check_names(target, header.value));
        url.authority = header.value;
    }
    url.authority = TRY(Target::parse(url.authority, target.port)).text();
    return url;
}

void confine_request(Head& request) {
    const bool is_websocket = asks_for_upgrade(request) && contains(request.tokens("upgrade"), "websocket");
    drop(request.headers, routing_fields);
    drop(request.headers, std::array{"upgrade"});
    if (is_websocket) request.headers.push_back({"Upgrade", "websocket"});
}

std::vector<Header> confined_trailers(std::vector<Header> trailers) {
    drop(trailers, routing_fields);
    drop(trailers, method_fields);
    return trailers;
}

RequestFacts facts_of(const Head& request, const Url& url) {
    const size_t query = std::min(url.path.find('?'), url.path.size());
    RequestFacts facts{other_methods(request, url.path.substr(std::min(query + 1, url.path.size()))),
                       url.path.substr(0, query)};
    facts.is_upgrade = asks_for_upgrade(request);
    facts.is_read = (request.method == "GET" || request.method == "HEAD") &&
                    request.framing == Framing::none && facts.methods.empty() && !facts.is_upgrade;
    facts.methods.insert(facts.methods.begin(), in_capitals(request.method));
    return facts;
}

void ask_for_readable_answer(Head& request) {
    drop(request.headers,
         std::array{"accept-encoding", "grpc-accept-encoding", "connect-accept-encoding", "accept-charset",
                    "range", "if-range", "request-range", "a-im", "sec-websocket-extensions"});
    request.headers.push_back({"Accept-Encoding", "identity"});
}

std::string_view obstacle_to_masking(const Head& response) {
    if (response.status == 101) return response.has("sec-websocket-extensions") ? "has extensions" : "";
    if (response.framing == Framing::none) return {};
    if (response.status == 206 || response.status == 226) return "is only a part";
    const auto is_coding = [](const std::string& name) { return !name.empty() && name != "identity"; };
    const auto names_coding = [&](const char* field) {
        return std::ranges::any_of(response.tokens(field), is_coding);
    };
    if (std::ranges::any_of(std::array{"content-encoding", "grpc-encoding", "connect-content-encoding"},
                            names_coding) ||
        response.tokens("transfer-encoding").size() > 1) {
        return "is compressed";
    }
    return std::ranges::any_of(response.tokens("content-type"), hides_ascii)
               ? "is in a character set unlike ASCII"
               : "";
}

Injection inject(Head& request, std::span<const Credential> credentials, const Target& target,
                 bool is_https) {
    Injector injector(credentials, target, is_https);
    for (Header& header : request.headers) {
        if (!is_rewritten(ascii_lower(header.name))) injector.fill_in(header);
    }
    return std::move(injector.done);
}

const Credential* choose_login(const Head& request, std::span<const Credential> credentials,
                               const Target& target, std::string_view path) {
    Injector trial(credentials, target, true);
    for (Header header : request.headers) {
        if (header.is("authorization")) trial.fill_in(header);
    }
    if (!trial.done.used.empty()) return nullptr;
    const Credential* best = nullptr;
    size_t longest = 0;
    for (const Credential& each : credentials) {
        if (!each.login || !matches_any(each.hosts, target) || !each.login->scope.is_for(target)) continue;
        const LoginScope& scope = each.login->scope;
        const size_t length = is_surely_beneath(path, scope.path) ? scope.path.size() : 0;
        if (length > longest || (best == nullptr && scope.covers_host)) {
            best = &each;
            longest = length;
        }
    }
    return best;
}

void add_login(Head& request, const AddedLogin& login) {
    drop(request.headers, std::array{"authorization"});
    request.headers.push_back({"Authorization", login.authorization});
}

void drop_cookies(Head& response) {
    drop(response.headers, std::array{"set-cookie"});
}

}  // namespace cordon::proxy::http

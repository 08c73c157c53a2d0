#include "orchestrator/policy/formats/formats.hpp"
#include "orchestrator/policy/network/certificates.hpp"
#include "orchestrator/policy/network/clients.hpp"
#include "orchestrator/policy/network/resolve_network.hpp"
#include "orchestrator/proxy/inspect/authority.hpp"
#include "orchestrator/proxy/inspect/injection.hpp"
#include "orchestrator/proxy/inspect/websocket.hpp"
#include "tests/unit/catch.hpp"

using namespace cordon;
using namespace cordon::proxy;

namespace {

const std::string key = "sk/Ab+9=Zq7Rm4xW";
const Target api = Target::parse("api.test:443").value();

Masker masker_for(std::string_view value) {
    Masker masker;
    masker.add(value);
    return masker;
}

std::string stars(size_t count) {
    return std::string(count, '*');
}

http::Head request_of(std::string_view line, std::string_view headers = {}) {
    std::string bytes = concat(line, " HTTP/1.1\r\n", headers, "\r\n");
    return http::Parser::for_request().take_head(bytes).value();
}

PolicySpec spec_of(std::string_view json) {
    return load_policy(or_throw(parse_json(json, "test")), "test", UserContext());
}

bool passes(std::string_view network, std::string_view line, std::string_view headers = {}) {
    http::Head request = request_of(line, headers);
    http::confine_request(request);
    const RequestFacts facts = http::facts_of(request, http::url_in_tunnel(request, api, true).value());
    return !judge_request(spec_of(concat(R"({"network": {)", network, "}}")).network.requests, api, facts);
}

}  // namespace

TEST_CASE("masking finds each spelling wherever the stream is cut") {
    const std::string spelling =
        GENERATE(as<std::string>(), key, "SK/AB+9=ZQ7RM4XW", "sk%2FAb%2b9%3DZq7Rm4xW", "%73k/Ab%2B9=Zq7Rm4xW",
                 R"(sk\/Ab\u002B9\u003dZq7Rm4xW)", "sk&#x2F;Ab&#43;9=Zq7Rm4xW");
    const std::string text = concat("sk ", spelling, spelling, "sk/A\n", spelling);
    const std::string wanted = concat("sk ", stars(2 * spelling.size()), "sk/A\n", stars(spelling.size()));
    for (size_t cut = 0; cut <= text.size(); ++cut) {
        Masker masker = masker_for(key);
        std::string shown = masker.feed(text.substr(0, cut));
        shown += masker.feed(text.substr(cut));
        REQUIRE(shown + masker.finish() == wanted);
    }
}

TEST_CASE("masking holds in a word longer than what is held back") {
    const std::string text = concat(std::string(1500, 'x'), key, std::string(1500, 'x'));
    Masker masker = masker_for(key);
    std::string shown;
    for (const char letter : text) shown += masker.feed(std::string(1, letter));
    CHECK(shown.size() > 1500 + key.size());
    CHECK(shown + masker.finish() ==
          concat(std::string(1500, 'x'), stars(key.size()), std::string(1500, 'x')));
}

TEST_CASE("masking finds base64 at every offset, and values that hold escapes") {
    for (const std::string before : {"", "a", "ab", "user:"}) {
        const std::string shown = masker_for(key).whole(to_base64(before + key + "!"));
        CHECK(std::ranges::count(shown, '*') >= 20);
    }
    const Masker odd = masker_for(R"(a\\b%41 "c)");
    CHECK(odd.whole(R"(a\\b%41 "c)") == stars(10));
    CHECK(odd.whole(R"(a\\\\b%41 \"c)") == stars(13));
    CHECK(odd.whole("a%5C%5Cb%2541+%22c") == stars(18));
}

TEST_CASE("masking finds the key of a value that has blanks, a scheme or a user") {
    for (const std::string& value : {key + " ", " " + key, "Bearer " + key, "someone:" + key}) {
        CAPTURE(value);
        CHECK(masker_for(value).whole(concat("<", key, ">")) == concat("<", stars(key.size()), ">"));
    }
    CHECK(masker_for("a long sentence").whole("a long sentence, a sentence") == stars(15) + ", a sentence");
}

TEST_CASE("masking refuses an answer that does not spell ASCII as it is") {
    const auto is_readable = [](std::string_view field) {
        std::string bytes = concat("HTTP/1.1 200 OK\r\n", field, "\r\n\r\n");
        return http::obstacle_to_masking(http::Parser::for_response(false).take_head(bytes).value()).empty();
    };
    for (const char* charset : {"UTF-8", "\"utf8\"", "ISO-8859-1", "windows-1252", "Shift_JIS", "binary"}) {
        CAPTURE(charset);
        CHECK(is_readable(concat("Content-Type: text/plain; charset=", charset)));
    }
    for (const char* charset :
         {"UTF-16LE", "utf_32", "UTF16", "unicode", "ucs-2", "IBM037", "cp500", "utf-7", "windows-1200"}) {
        CAPTURE(charset);
        CHECK_FALSE(is_readable(concat("Content-Type: text/plain; a=b;Charset=", charset)));
    }
    CHECK(is_readable("Grpc-Encoding: identity"));
    CHECK_FALSE(is_readable("Grpc-Encoding: gzip"));
    CHECK_FALSE(is_readable("Connect-Content-Encoding: br"));
    http::Head request = request_of("GET /", "Grpc-Accept-Encoding: gzip\r\nConnect-Accept-Encoding: br\r\n");
    http::ask_for_readable_answer(request);
    REQUIRE(request.headers.size() == 1);
    CHECK(request.headers[0].value == "identity");
}

TEST_CASE("masking holds back as much of a right guess as of a wrong one") {
    CHECK(masker_for(key).feed("data: sk/Ab") == "data: ");
    CHECK(masker_for(key).feed("data: no/pe") == "data: ");
    CHECK(masker_for(key).feed("data: sk/Ab\n\n") == "data: sk/Ab\n\n");
}

TEST_CASE("masking follows a WebSocket message across frames and reads") {
    const std::string ping = concat("\x89\x10", key);
    const std::string sent = concat("\x01\x05", key.substr(0, 5), ping, "\x80\x0b", key.substr(5));
    for (size_t cut = 0; cut <= sent.size(); ++cut) {
        WebSocketMasker masker(masker_for(key));
        std::string buffer = sent.substr(0, cut);
        std::string shown = masker.take(buffer);
        buffer += sent.substr(cut);
        REQUIRE(shown + masker.take(buffer) == concat("\x89\x10", stars(16), "\x81\x10", stars(16)));
    }
    std::string large = concat("\x82\x7e\x01\x01", std::string(257, '\n'));
    const std::string same = large;
    CHECK(WebSocketMasker(masker_for(key)).take(large) == same);
    std::string compressed = "\xc1\x01x";
    CHECK_THROWS_AS(WebSocketMasker(masker_for(key)).take(compressed), http::BadMessage);
}

TEST_CASE("injection fills in headers and Basic logins for the secret's own hosts") {
    const std::vector<Credential> credentials{
        {"mine", "P1", key, {HostPattern::parse("api.test").value()}},
        {"other", "P2", "theirs", {HostPattern::parse("other.test").value()}}};
    const std::string headers =
        concat("X-Key: P1 P2 P1\r\nAuthorization: basic ", to_base64("me:P1"), "\r\n");
    http::Head request = request_of("GET /P1", headers);
    const http::Injection done = http::inject(request, credentials, api, true);
    CHECK(request.target == "/P1");
    CHECK(request.headers[0].value == concat(key, " P2 ", key));
    CHECK(request.headers[1].value == "Basic " + to_base64("me:" + key));
    CHECK(done.used == std::set{credentials.data()});
    CHECK(done.withheld == std::set{&credentials[1]});

    request = request_of("GET /", headers);
    CHECK(http::inject(request, credentials, api, false).used.empty());
    CHECK(request.headers[0].value == "P1 P2 P1");
}

TEST_CASE("injection refuses a value that could end a header") {
    Policy policy;
    policy.network = spec_of(R"({"secrets": [{"name": "A", "hosts": ["api.test"]}]})").network;
    const std::vector<Credential> made = make_credentials(policy, {}, {{"A", key}});
    CHECK(made.at(0).placeholder == policy.stand_ins.at("A"));
    for (const char* value : {"a\r\nX: 1", "a\nb", ""}) {
        CHECK_THROWS_AS(make_credentials(policy, {}, {{"A", value}}), BadPolicy);
    }
}

TEST_CASE("injection masks only what is extracted from a variable") {
    const auto shown = [](std::string_view if_none, const char* value) {
        Policy policy;
        policy.network =
            spec_of(concat(R"({"secrets": [{"name": "A", "from": "env", "hosts": [],)",
                           R"("extract": ":(\\w+)@", "onExtractNoMatch": ")", if_none, R"("}]})"))
                .network;
        const std::vector<Credential> made = make_credentials(policy, {.environment = {{"A", value}}}, {});
        std::string text = policy.stand_ins.contains("A") ? policy.stand_ins["A"] : "unset";
        return made.empty() ? text
                            : text.replace(text.find(made[0].placeholder), made[0].placeholder.size(), "P");
    };
    CHECK(shown("error", "db://me:word@host") == "db://me:P@host");
    CHECK(shown("warn", "plain") == "plain");
    CHECK(shown("deny", "plain") == "unset");
    CHECK_THROWS_AS(shown("error", "plain"), BadPolicy);
}

TEST_CASE("requests: an allowance holds only however the path is read") {
    constexpr std::string_view rules = R"("allowRequests": [{"host": "api.test", "path": "/pub"},
        {"host": "api.test", "path": "/repos/*/issues"}, {"host": "other.test"}])";
    for (const char* path :
         {"/pub", "/pub/", "/pub/a?x=/../", "/%70ub//a", "/pub/@a%2Fb", "/repos/a/issues"}) {
        CAPTURE(path);
        CHECK(passes(rules, concat("GET ", path)));
    }
    for (const char* path :
         {"/", "/public", "/pub%2Fa", "/pub/../a", "/pub/%2e%2E/a", "/pub/..%2Fa", "/pub/%252e", "/pub/..;/a",
          "/pub/a\\b", "/pub/%5c", "//pub", "/pub/%00", "/pub/%c0%ae", "/pub/.. /", "/pub/#",
          "/repos/a%2Fissues", "/repos/a/b/issues", "/repos/a/issues/1"}) {
        CAPTURE(path);
        RequestFacts facts{{"GET"}, path};
        CHECK(judge_request(spec_of(concat(R"({"network": {)", rules, "}}")).network.requests, api, facts));
    }
}

TEST_CASE("requests: a denial holds if any server could take the path for it") {
    constexpr std::string_view rules = R"("denyRequests": [{"host": "*", "path": "/admin"},
        {"host": "api.test", "path": "/**/push", "methods": ["write"], "unless": [{"path": "/mine"}]}])";
    for (const char* line :
         {"GET /admin", "GET /ADMIN/a", "GET /%61dmin", "GET /admin.json", "GET /admin%2Fa", "GET /admin;a",
          "POST /push", "POST /a/b/push", "POST /mine%2Fa/push"}) {
        CAPTURE(line);
        CHECK_FALSE(passes(rules, line));
    }
    for (const char* line :
         {"GET /administer", "GET /a/admin", "GET /a/push", "POST /mine/a/push", "POST /apush"}) {
        CAPTURE(line);
        CHECK(passes(rules, line));
    }
}

TEST_CASE("requests: a write cannot pass for a read") {
    constexpr std::string_view reads = R"("allowRequests": [{"host": "api.test", "methods": ["read"]}])";
    constexpr std::string_view no_delete = R"("denyRequests": [{"host": "api.test", "methods": ["DELETE"]}])";
    CHECK(passes(reads, "HEAD /", "Content-Length: 0\r\n"));
    CHECK(passes(reads, "GET /", "Connection: Upgrade\r\nUpgrade: h2c\r\n"));
    CHECK_FALSE(passes(reads, "GET /", "Content-Length: 1\r\n"));
    CHECK_FALSE(passes(reads, "GET /", "Connection: Upgrade\r\nUpgrade: websocket\r\n"));
    CHECK(passes(no_delete, "POST /?method=DELETE"));
    for (const std::string_view rules : {reads, no_delete}) {
        CHECK_FALSE(passes(rules, "delete /"));
        for (const char* query : {"a&%5Fmethod", "a;_method", "+_method", "%24httpMethod", "_HttpMethod"}) {
            CAPTURE(query);
            CHECK_FALSE(passes(rules, concat("GET /?", query, "=delete")));
        }
        CHECK_FALSE(passes(rules, "GET /", "X_HTTP_Method_Override: DELETE\r\n"));
    }
}

TEST_CASE("requests: a path that no request could have is refused") {
    const auto denying = [](std::string_view path) {
        return spec_of(
            concat(R"({"network": {"denyRequests": [{"host": "a.test", "path": ")", path, R"("}]}})"));
    };
    for (const char* path : {"/info/refs?service=git-receive-pack", "/a#b", "/a/../b", "/./a"}) {
        CAPTURE(path);
        CHECK_THROWS_AS(denying(path), Failure);
    }
    CHECK_NOTHROW(denying("/v?/.git"));
    CHECK_NOTHROW(denying("/year=20??"));
}

TEST_CASE("requests: Seatbelt refuses rules for the loopback, which it reaches directly") {
    const NetworkPolicy local =
        spec_of(R"({"network": {"allowedDomains": ["127.0.0.1:80"], "denyRequests": [{"host": "*"}]}})")
            .network;
    const NetworkPolicy far =
        spec_of(
            R"({"network": {"allowedDomains": ["localhost:80", "a.test"], "denyRequests": [{"host": "a.test"}]}})")
            .network;
    CHECK_THROWS_AS(check_inspection_can_hold(local, BackendKind::seatbelt), BadPolicy);
    CHECK_NOTHROW(check_inspection_can_hold(local, BackendKind::bwrap));
    CHECK_NOTHROW(check_inspection_can_hold(far, BackendKind::seatbelt));
}

TEST_CASE("the authority is constrained in every kind of name") {
    const std::vector hosts{HostPattern::parse("10.0.0.0/8").value(),
                            HostPattern::parse("2001:db8::/32").value()};
    CHECK(
        name_constraints(hosts) ==
        "critical,permitted;DNS:invalid,permitted;IP:10.0.0.0/255.0.0.0,permitted;IP:2001:db8::/ffff:ffff::");
    const std::string certificate = Authority(hosts).certificate();
    CHECK(certificates_in(concat("-----BEGIN PRIVATE KEY-----\nA\n-----END PRIVATE KEY-----\n",
                                 certificate)) == certificate);
}

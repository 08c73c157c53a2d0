#include "orchestrator/agents/documents.hpp"
#include "orchestrator/agents/login_url.hpp"
#include "tests/unit/catch.hpp"

namespace cordon::agents {
namespace {

Json json(std::string_view text) {
    return parse_json(text, "test").value();
}

bool merges_to(std::string_view base, std::string_view stored, std::string_view found,
               std::string_view wanted) {
    return is_same(merged(json(base), json(stored), json(found), Depth::top_level), json(wanted));
}

TEST_CASE("whoever has changed a login wins, and a removal never beats a change") {
    CHECK(merges_to(R"({"a":1})", R"({"a":1})", R"({"a":2})", R"({"a":2})"));
    CHECK(merges_to(R"({"a":1})", R"({"a":2})", R"({"a":1})", R"({"a":2})"));
    CHECK(merges_to(R"({"a":1})", R"({"a":2})", R"({"a":3})", R"({"a":2})"));
    CHECK(merges_to(R"({"a":1})", R"({"a":1})", "{}", "{}"));
    CHECK(merges_to(R"({"a":1})", "{}", R"({"a":1})", "{}"));
    CHECK(merges_to(R"({"a":1})", "{}", R"({"a":2})", R"({"a":2})"));
    CHECK(merges_to(R"({"a":1})", R"({"a":2})", "{}", R"({"a":2})"));
}

TEST_CASE("the parts of two logins are never mixed") {
    CHECK(merges_to(R"({"a":{"x":1,"y":1}})", R"({"a":{"x":2,"y":1}})", R"({"a":{"y":3,"x":1}})",
                    R"({"a":{"x":2,"y":1}})"));
}

TEST_CASE("a list of accounts is shared with only its known keys") {
    const LoginParts parts = split_login(json(R"({"users":[{"host":"a","run":"sh"},{"host":"b"},"c",[1]]})"),
                                         json(R"({"users":{"host":["a"]}})"));
    CHECK(is_same(parts.shared, json(R"({"users":[{"host":"a"}]})")));
}

TEST_CASE("a setting without its value is left out, with what it leaves empty") {
    const Json pattern = json(R"({"a":{"b":["{none}"]},"c":{"{one}":"{one}"},"d":{}})");
    CHECK(is_same(filled_in(pattern, {{"{none}", ""}, {"{one}", "1"}}), json(R"({"c":{"1":"1"},"d":{}})")));
}

TEST_CASE("a callback's port counts only on the loopback") {
    const auto port_of = [](std::string_view query) {
        return parse_login_url(concat("https://a.test/", query)).value().callback_port;
    };
    CHECK(port_of("?a=b&redirect_uri=http%3A%2F%2Flocalhost%3A1455%2Fx&c") == 1455);
    CHECK(port_of("?redirect_uri=http://127.0.0.1:5000") == 5000);
    CHECK(port_of("?redirect_uri=http://[::1]:5000/") == 5000);
    CHECK(port_of("?redirect_uri=http://b.test:5000/") == 0);
    CHECK(port_of("?redirect_uri=http://localhost/") == 0);
    CHECK(port_of("?redirect_uri=http://localhost:70000/") == 0);
    CHECK(port_of("?other_redirect_uri=http://localhost:5000/&x=%&y=%4") == 0);
    CHECK(port_of("#?redirect_uri=http://localhost:5000/") == 0);
}

}  // namespace
}  // namespace cordon::agents

#include "proto/json/field.hpp"
#include "tests/unit/catch.hpp"

using namespace cordon;

namespace {

std::string reread(std::string_view text) {
    const Result<Json> parsed = parse_json(text, "f");
    return parsed ? to_text(*parsed) : parsed.failure().message;
}

}  // namespace

TEST_CASE("comments, a byte order mark and trailing commas change nothing") {
    const std::string clean = R"({"a":[1,-2.5e3,true,null],"b":"// , ] /* \" \\"})";
    CHECK(reread(clean) == clean);
    CHECK(reread("\xef\xbb\xbf/* \" */{\"a\" : [1 , -2.5e3,true,null, // x\r\n],\r\n"
                 R"("b":"// , ] /* \" \\" , /**/ } // end)") == clean);
}

TEST_CASE("broken JSON is refused with its line") {
    const std::vector<std::pair<std::string, std::string>> cases{
        {"{\n\"a\": tru}", "f:2: expected a value"},
        {"{\n\"a\": 01}", "f:2: expected a value"},
        {"{\n\"a\": \"x\n\"}", "f:2: a string is not closed"},
        {"{\n\"a\": \"\xe9\"}", "f:2: a string is not UTF-8"},
        {"{\n\"a\": \"\\q\"}", "f:2: a string has a bad"},
        {"{\n\u201ca\u201d: 1}", "f:2: a character that is not ASCII"},
        {"{}\n{}", "f:2: text follows"},
        {"{\n/* ", "f:2: a comment is not closed"},
        {"{\"a\": [\n", "f:1: ends before"},
        {"{\"a\": 1,\n\"\\u0061\": 2}", "f:2: duplicate key"},
        {"[,]", "f:1:"},
        {"[1,,]", "f:1:"},
        {"{\"a\": [1}]", "f:1:"},
        {"{\"a\": }", "f:1:"},
        {"7", "f:1: is not a JSON object"},
    };
    for (const auto& [text, start] : cases) CHECK(reread(text).substr(0, start.size()) == start);
}

TEST_CASE("no prefix of a document is taken for one") {
    const std::string whole = R"({"a": [1, {"b": "c\\"}], "d": null})";
    for (size_t length = 0; length < whole.size(); ++length) {
        CHECK_FALSE(parse_json(whole.substr(0, length), "f"));
    }
    CHECK(parse_json(whole, "f"));
}

TEST_CASE("any bytes but NUL survive being written and read") {
    std::string bytes;
    for (int code = 1; code < 256; ++code) {
        bytes += static_cast<char>(code);
        Document document(parse_json(to_text(Json::object().set("k", Json::bytes(bytes))), "f").value(), "f");
        REQUIRE(document.root()["k"].text() == bytes);
    }
    Document with_nul(parse_json(R"({"k": "a\u0000b"})", "f").value(), "f");
    with_nul.root()["k"].text();
    CHECK(mentions(with_nul.status().failure().message, "NUL"));
}

TEST_CASE("base64 follows RFC 4648 and refuses the rest") {
    CHECK(to_base64("fooba") == "Zm9vYmE=");
    CHECK(from_base64("Zm9vYg==").value_or("") == "foob");
    for (const char* bad : {"Zm9vYg", "Zm9v*g==", "Zg==Zg=="}) CHECK_FALSE(from_base64(bad).has_value());
}

TEST_CASE("printable text cannot steer a terminal") {
    CHECK(printable("caf\u00e9 \\") == "caf\u00e9 \\");
    CHECK(printable("\x1b[2J\n\xc2\x9b\xff") == R"(\x1b[2J\x0a\xc2\x9b\xff)");
    CHECK(printable(std::string{'\xe2', '\x80', '\xae'}) == R"(\xe2\x80\xae)");
}

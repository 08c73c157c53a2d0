#include "orchestrator/rpc/handover.hpp"
#include "orchestrator/rpc/messages.hpp"
#include "orchestrator/rpc/owner.hpp"
#include "orchestrator/support/lines.hpp"
#include "tests/unit/catch.hpp"

namespace cordon::rpc {
namespace {

std::string code_for(std::string_view line) {
    const Parcel parcel = parse_parcel(line);
    return parcel.rejections.empty() ? "" : parcel.rejections.front().find("error")->find("code")->text;
}

TEST_CASE("lines come out the same wherever the stream is cut") {
    const std::string stream = "one\n\n \r\n123456789\n12345678\nlast\nhalf";
    for (size_t step = 1; step <= stream.size(); ++step) {
        LineBuffer buffer(8);
        std::vector<std::string> lines;
        for (size_t at = 0; at < stream.size(); at += step) {
            buffer.add(std::string_view(stream).substr(at, step));
            while (const std::optional<Line> line = buffer.take()) {
                lines.push_back(line->is_too_long ? "!" : line->text);
            }
        }
        CHECK(join(lines, ",") == "one,!,12345678,last");
        CHECK(buffer.is_midway());
    }
}

TEST_CASE("what is not JSON is told from what is no request") {
    CHECK(code_for(R"({"jsonrpc": "2.0", "id": 1, "method": "m"})").empty());
    for (const char* line : {"{nope", "1, 2", "1] [2", "\xff", R"({"a": 1, "a": 2})"}) {
        CHECK(code_for(line) == "-32700");
    }
    for (const char* line :
         {"1", "\"a\"", "[]", "[1]", R"({"id": 1, "method": "m"})", R"({"jsonrpc": "2.0", "id": 1})",
          R"({"jsonrpc": "2.0", "id": {}, "method": "m"})"}) {
        CHECK(code_for(line) == "-32600");
    }
}

TEST_CASE("a message of too many values is refused before it fills memory") {
    const auto zeros = [](size_t count) {
        return concat(R"({"jsonrpc": "2.0", "method": "m", "params": [)",
                      join(std::vector<std::string>(count, "0"), ","), "]}");
    };
    CHECK(code_for(zeros(json_value_limit - 10)).empty());
    CHECK(code_for(zeros(json_value_limit)) == "-32700");
}

TEST_CASE("a process's standing is read from its status, or not at all") {
    const auto standing =
        Standing::parse("Name:\tNSpid:\nState:\tS (sleeping)\nNSpid:\t9\t2\nSeccomp_filters:\t3\n");
    REQUIRE(standing);
    CHECK(standing->pid_namespaces == 2);
    CHECK(standing->seccomp_filters == 3);
    CHECK_FALSE(Standing::parse("State:\tS (sleeping)\nNSpid:\t9\n"));
    CHECK_FALSE(Standing::parse("State:\tZ (zombie)\nNSpid:\t9\nSeccomp_filters:\t0\n"));
}

TEST_CASE("a handover arrives whole") {
    Handover sent;
    sent.policy = {"p\xff", Format::settings, {"a"},  {"b"}, {"c"},   {"d"},
                   {"E=1"}, {"f.test"},       {"80"}, "1s",  "bwrap", 2};
    sent.files = {{"/p\xff", std::string("a\0b", 3)}};
    sent.caller = {"/w", "/h", {{"\xfe", "v"}}, "/bin", {"E"}};
    sent.request.niceness = -3;
    sent.request.resource_limits = {UINT64_MAX, 1};
    sent.quiet = true;
    Document document(parse_json(to_text(to_json(sent)), "cli").value(), "cli");
    const Handover got = read_handover(document.root());
    CHECK(static_cast<bool>(document.status()));
    CHECK(got.policy == sent.policy);
    CHECK(got.files == sent.files);
    CHECK(got.request == sent.request);
    CHECK(got.caller.environment == sent.caller.environment);
    CHECK(to_text(to_json(got)) == to_text(to_json(sent)));
}

TEST_CASE("text is cut only between characters") {
    const std::string text = "aé€😀";
    for (size_t length = 0; length <= text.size(); ++length) {
        const std::string_view whole = whole_characters(std::string_view(text).substr(0, length));
        CHECK(is_utf8(whole));
        CHECK((whole.size() == length) == is_utf8(text.substr(0, length)));
    }
}

}  // namespace
}  // namespace cordon::rpc

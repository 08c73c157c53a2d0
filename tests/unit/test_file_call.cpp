#include "proto/wire/file_call.hpp"
#include "tests/unit/catch.hpp"

using namespace cordon;

namespace {

bool is_fitting_answer(const file_call::Answer& answer, const file_call::Request& request) {
    return static_cast<bool>(decode_answer(encode(answer) + answer.data, request));
}

bool is_fitting_page(std::initializer_list<std::string_view> names, std::string after = {}) {
    file_call::Answer answer;
    for (const std::string_view name : names) answer.entries.push_back({.name = std::string(name)});
    return is_fitting_answer(answer, {.verb = file_call::Verb::list, .after = std::move(after)});
}

}  // namespace

TEST_CASE("what is read must be whole, and no more than was asked for") {
    const file_call::Answer answer{.data = "abc"};
    CHECK(file_call::decode_answer(encode(answer) + "abc", {}).value().data == "abc");
    CHECK_FALSE(file_call::decode_answer(encode(answer) + "ab", {}));
    CHECK_FALSE(file_call::decode_answer(encode(answer) + "abcd", {}));
    CHECK_FALSE(file_call::decode_answer("", {}));
    CHECK_FALSE(file_call::decode_answer("{}\n", {}));
    CHECK_FALSE(is_fitting_answer(answer, {.length = 2}));
    CHECK_FALSE(is_fitting_answer(answer, {.verb = file_call::Verb::stat}));
}

TEST_CASE("only a full answer can promise more") {
    CHECK(is_fitting_answer({.has_more = true, .data = "abc"}, {.length = 3}));
    CHECK_FALSE(is_fitting_answer({.has_more = true, .data = "abc"}, {.length = 4}));
    CHECK_FALSE(is_fitting_answer({.has_more = true}, {}));
    CHECK_FALSE(is_fitting_answer({.has_more = true}, {.verb = file_call::Verb::list}));
}

TEST_CASE("a page has plain names, in order, after the one that was given") {
    CHECK(is_fitting_page({"b", "c", "\xff"}, "a"));
    CHECK_FALSE(is_fitting_page({"b"}, "b"));
    CHECK_FALSE(is_fitting_page({"c", "b"}));
    for (const std::string_view name : {"", ".", "..", "../a"}) CHECK_FALSE(is_fitting_page({name}));
    CHECK_FALSE(is_fitting_page({std::string_view("a\0b", 3)}));
}

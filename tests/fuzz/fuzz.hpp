// The targets, and what they share. Each takes any bytes, and aborts if a property does not hold.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "proto/json/value.hpp"

namespace cordon::fuzz {

void broker(std::string_view input);
void policy(std::string_view input);
void glob(std::string_view input);
void git_config(std::string_view input);
void settings_of_tools(std::string_view input);
void hosts(std::string_view input);
void no_proxy(std::string_view input);
void socks(std::string_view input);
void agent_requests(std::string_view input);
void dns(std::string_view input);
void http(std::string_view input);
void control(std::string_view input);
void rpc(std::string_view input);

// `property` is what should have been true.
void require(bool holds, std::string_view property, std::string_view evidence = {});
void require_same(std::string_view left, std::string_view right, std::string_view property);
// Fit for a terminal or a log line.
void require_printable(std::string_view text);
// Written and read again, it is the same.
void require_round_trip(const Json& value);

// An input's first lines choose what is done with the rest.
std::string_view take_line(std::string_view& input);

using Pieces = std::vector<std::string_view>;
// Other ways for it to arrive than whole: a byte at a time, and in pieces whose sizes depend on it.
std::vector<Pieces> ways_to_split(std::string_view input);

// `read` turns pieces into an account of what it found. Returns that account.
std::string require_same_however_split(std::string_view input, const auto& read) {
    std::string whole = read(Pieces{input});
    for (const Pieces& pieces : ways_to_split(input)) {
        require_same(whole, read(pieces), "the result does not depend on how the bytes arrive");
    }
    return whole;
}

}  // namespace cordon::fuzz

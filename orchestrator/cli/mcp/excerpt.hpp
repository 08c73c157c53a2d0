// Turns any bytes into text that fits a model's context. Pure.
#pragma once

#include <string>
#include <string_view>

namespace cordon::cli::mcp {

// Bytes of output or of a file in one answer. That is under Claude Code's limit of 25,000 tokens, whatever
// they are.
inline constexpr size_t page_size = 24'000;

// Without colours and cursor movements. Other controls, but for tabs and line ends, and stray bytes become
// \xNN.
std::string legible(std::string_view bytes);

// The longest start or end of `bytes` whose legible form has at most `room` bytes. It stops at a line break
// if one is near, and else between characters.
std::string_view fitting_start(std::string_view bytes, size_t room);
std::string_view fitting_end(std::string_view bytes, size_t room);

// Unless the text is empty or has one.
void end_line(std::string& text);
// A line of cordon's own, made safe and cut short.
void add_remark(std::string& text, std::string_view remark);

}  // namespace cordon::cli::mcp

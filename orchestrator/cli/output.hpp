// Long text for people: in colour and through a pager on a terminal, and plain elsewhere.
#pragma once

#include <chrono>
#include <cstdint>
#include <cstdio>

#include "orchestrator/policy/spec/user_context.hpp"

namespace cordon::cli {

enum class Colour : uint8_t { plain, bold, faint, red, green, yellow, cyan };

// Of a line of a unified diff's hunks.
Colour colour_of_diff_line(std::string_view line);

class Output {
public:
    enum class Paging : uint8_t { never, on_a_terminal };

    Output(const UserContext& caller, Paging paging);
    Output(const Output&) = delete;
    Output& operator=(const Output&) = delete;
    // Waits for the pager.
    ~Output();

    // `text` must be safe for a terminal.
    std::string paint(Colour colour, std::string_view text) const;
    // False once nobody reads any more. Throws on other trouble.
    bool write(std::string_view text);
    bool line(Colour colour, std::string_view text) { return write(paint(colour, text) + "\n"); }

private:
    bool has_colour_;
    std::string pager_command_;  // until it is started
    std::FILE* pager_ = nullptr;
};

// On stderr, if that is a terminal and the work takes a while.
class ProgressBar {
public:
    explicit ProgressBar(std::string label) : label_(std::move(label)) {}
    ProgressBar(const ProgressBar&) = delete;
    ProgressBar& operator=(const ProgressBar&) = delete;
    ~ProgressBar();

    void show(uint64_t done, uint64_t total);

private:
    std::string label_;
    std::chrono::steady_clock::time_point next_ =
        std::chrono::steady_clock::now() + std::chrono::milliseconds(300);
    bool is_shown_ = false;
};

}  // namespace cordon::cli

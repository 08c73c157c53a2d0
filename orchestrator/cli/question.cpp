#include "orchestrator/cli/question.hpp"

#include <sys/ioctl.h>
#include <termios.h>

#include <boost/asio/use_awaitable.hpp>

#include "orchestrator/support/random.hpp"
#include "orchestrator/support/scope.hpp"

namespace cordon::cli {
namespace {

using Clock = std::chrono::steady_clock;

// Ends any sequence that the command has begun, and undoes what could cut the question short or disguise it:
// colours, another character set, lines that do not wrap, and a scrolling region.
constexpr std::string_view plain_state =
    "\x18\x1b\\\x1b[0m\x1b(B\x0f\x1b[?7h\x1b"
    "7\x1b[r\x1b"
    "8\r\n\x1b[J";

Task<> wait_a_moment(asio::io_context* loop) {
    asio::steady_timer timer(*loop, std::chrono::milliseconds(30));
    co_await timer.async_wait(asio::use_awaitable);
}

std::vector<std::string> new_numbers(size_t count) {
    std::vector<std::string> numbers;
    while (numbers.size() < count) {
        std::string number = concat(100 + std::stoul(random_hex(3), nullptr, 16) % 900);
        if (!contains(numbers, number)) numbers.push_back(std::move(number));
    }
    return numbers;
}

// Nothing if none came while the terminal was ours.
Task<std::optional<std::string>> read_line(asio::io_context* loop, const Terminal* terminal,
                                           Clock::time_point deadline) {
    std::string line;
    while (terminal->is_lent() && Clock::now() < deadline) {
        std::array<char, 256> typed{};
        int waiting = 0;
        const bool has_some = ::ioctl(terminal->users(), FIONREAD, &waiting) == 0 && waiting > 0;
        const ssize_t count = has_some ? ::read(terminal->users(), typed.data(), typed.size()) : 0;
        line.append(typed.data(), static_cast<size_t>(std::max<ssize_t>(count, 0)));
        if (const size_t end = line.find_first_of("\r\n"); end != std::string::npos)
            co_return line.substr(0, end);
        co_await wait_a_moment(loop);
    }
    co_return std::nullopt;
}

}  // namespace

Task<std::optional<size_t>> put_question(asio::io_context* loop, Terminal* terminal, std::string text,
                                         std::vector<std::string> choices, std::chrono::seconds patience) {
    const Clock::time_point deadline = Clock::now() + patience;
    while (terminal != nullptr && terminal->is_lent() && Clock::now() < deadline)
        co_await wait_a_moment(loop);
    if (terminal == nullptr || terminal->is_lent() || !terminal->in_foreground()) co_return std::nullopt;
    terminal->lend();
    const Deferred give_back([terminal] { terminal->take_back(); });

    const std::vector<std::string> numbers = new_numbers(choices.size());
    std::string question = concat(plain_state, "cordon: ", printable(text), "\r\n");
    for (size_t i = 0; i < choices.size(); ++i)
        question += concat("  ", numbers[i], "  ", choices[i], "\r\n");
    // What was typed ahead was no answer to this.
    ::tcflush(terminal->users(), TCIFLUSH);
    if (!write_all(terminal->users(), question + "Type a number, or only Enter for no: "))
        co_return std::nullopt;
    const std::optional<std::string> line = co_await read_line(loop, terminal, deadline);
    if (!line) {
        ::tcflush(terminal->users(), TCIFLUSH);
        std::ignore = write_all(terminal->users(), "no answer\r\n");
        co_return std::nullopt;
    }
    // The terminal may have put reports of its own before it, as of a change of focus.
    const auto chosen = std::ranges::find_if(
        numbers, [&](const std::string& number) { return trim(*line).ends_with(number); });
    co_return chosen == numbers.end() ? std::nullopt
                                      : std::optional(static_cast<size_t>(chosen - numbers.begin()));
}

}  // namespace cordon::cli

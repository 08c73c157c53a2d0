#include "orchestrator/cli/output.hpp"

#include <csignal>

#include "orchestrator/support/failure.hpp"
#include "proto/base/fd.hpp"

namespace cordon::cli {

Colour colour_of_diff_line(std::string_view line) {
    constexpr std::array colours{Colour::red, Colour::green, Colour::cyan, Colour::yellow};
    const size_t at = line.empty() ? colours.size() : std::string_view("-+@\\").find(line.front());
    return at < colours.size() ? colours.at(at) : Colour::plain;
}

Output::Output(const UserContext& caller, Paging paging) {
    const bool is_terminal = ::isatty(STDOUT_FILENO) != 0 && caller.variable("TERM") != "dumb";
    has_colour_ = is_terminal && !caller.variable("NO_COLOR");
    if (!is_terminal || paging == Paging::never) return;
    // As git chooses. The system's own less, since the project may be on PATH.
    const std::string usual = ::access("/usr/bin/less", X_OK) == 0 ? "/usr/bin/less" : "cat";
    const std::string pager =
        caller.variable("CORDON_PAGER").value_or(caller.variable("PAGER").value_or(usual));
    if (pager != "cat") pager_command_ = "export LESS=\"${LESS-FRX}\"; " + pager;
}

Output::~Output() {
    if (pager_ != nullptr) ::pclose(pager_);
}

std::string Output::paint(Colour colour, std::string_view text) const {
    constexpr std::array<std::string_view, 7> codes{"", "1", "2", "31", "32", "33", "36"};
    if (!has_colour_ || colour == Colour::plain) return std::string(text);
    return concat("\x1b[", codes.at(static_cast<size_t>(colour)), "m", text, "\x1b[m");
}

bool Output::write(std::string_view text) {
    if (!pager_command_.empty()) {
        // NOLINTNEXTLINE(cert-env33-c,bugprone-command-processor): a pager is a shell command of the user's
        pager_ = ::popen(std::exchange(pager_command_, {}).c_str(), "w");
        // The user may leave the pager early, and Ctrl-C is the pager's to act on.
        for (const int number : {SIGPIPE, SIGINT}) std::ignore = std::signal(number, SIG_IGN);
    }
    const Status written = write_all(pager_ != nullptr ? ::fileno(pager_) : STDOUT_FILENO, text);
    if (!written && written.failure().number != EPIPE) throw Failure(written.failure());
    return static_cast<bool>(written);
}

ProgressBar::~ProgressBar() {
    if (is_shown_) std::ignore = write_all(STDERR_FILENO, "\r\x1b[K");
}

void ProgressBar::show(uint64_t done, uint64_t total) {
    constexpr uint64_t width = 30;
    const auto now = std::chrono::steady_clock::now();
    if (now < next_ || total == 0) return;
    next_ = now + std::chrono::milliseconds(100);
    if (::isatty(STDERR_FILENO) == 0) return;
    is_shown_ = true;
    const uint64_t filled = width * std::min(done, total) / total;
    std::ignore =
        write_all(STDERR_FILENO, concat("\rcordon: ", label_, " [", std::string(filled, '#'),
                                        std::string(width - filled, ' '), "] ", 100 * done / total, "%"));
}

}  // namespace cordon::cli

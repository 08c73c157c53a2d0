#include "orchestrator/vault/secret_input.hpp"

#include <fcntl.h>
#include <termios.h>

#include <csignal>
#include <tuple>

#include "orchestrator/support/failure.hpp"
#include "orchestrator/support/platform.hpp"

namespace cordon {
namespace {

volatile std::sig_atomic_t caught = 0;  // NOLINT(cppcoreguidelines-avoid-non-const-global-variables)

std::string_view without_line_ends(std::string_view text) {
    return text.substr(0, text.find_last_not_of("\r\n") + 1);
}

// Turns echo off. A signal that would leave it so only interrupts, and takes effect afterwards.
class Hush {
public:
    explicit Hush(int terminal) : terminal_(terminal) {
        if (::tcgetattr(terminal, &modes_) != 0) throw Failure(os_error("cannot examine the terminal"));
        struct sigaction note{};
        note.sa_handler = [](int number) { caught = number; };
        caught = 0;
        for (size_t i = 0; i < signals.size(); ++i) ::sigaction(signals.at(i), &note, &actions_.at(i));
        termios silent = modes_;
        silent.c_lflag = (silent.c_lflag | ICANON) & ~static_cast<tcflag_t>(ECHO | ECHONL);
        silent.c_iflag |= ICRNL;
        is_silent_ = ::tcsetattr(terminal, TCSAFLUSH, &silent) == 0;
    }
    Hush(const Hush&) = delete;
    Hush& operator=(const Hush&) = delete;
    ~Hush() {
        // Flushed, or the rest of a paste would go to the shell.
        ::tcsetattr(terminal_, TCSAFLUSH, &modes_);
        std::ignore = write_all(terminal_, "\n");
        for (size_t i = 0; i < signals.size(); ++i) ::sigaction(signals.at(i), &actions_.at(i), nullptr);
        if (caught != 0) std::ignore = ::raise(caught);
    }

    bool is_silent() const { return is_silent_; }

private:
    static constexpr std::array signals{SIGINT, SIGQUIT, SIGTERM, SIGHUP, SIGTSTP};

    int terminal_;
    termios modes_{};
    std::array<struct sigaction, signals.size()> actions_{};
    bool is_silent_ = false;
};

// Nothing if a signal came.
std::optional<Sensitive> read_line(int terminal, std::string_view prompt) {
    // The terminal silently drops what goes beyond its own limit.
    const size_t longest = platform::is_macos ? 1023 : 4095;
    const Hush hush(terminal);
    if (!hush.is_silent()) throw Failure(os_error("cannot turn the terminal's echo off"));
    or_throw(write_all(terminal, prompt));
    Sensitive line(longest + 1);
    const ssize_t count = caught != 0 ? -1 : ::read(terminal, line.data(), line.view().size());
    if (caught != 0) return std::nullopt;
    if (count < 0) throw Failure(os_error("cannot read from the terminal"));
    std::array more{pollfd{terminal, POLLIN, 0}};
    if (std::cmp_greater_equal(count, longest) || platform::poll_terminals(more, 0) > 0) {
        throw Failure("that is more than a terminal takes as one line; give it through a pipe or a file");
    }
    return Sensitive(without_line_ends(line.view().substr(0, static_cast<size_t>(count))));
}

}  // namespace

Sensitive read_sensitive(int fd, size_t limit, std::string_view what) {
    constexpr std::string_view byte_order_mark = "\xef\xbb\xbf";
    constexpr size_t room_for_mark_and_line_ends = 64;
    Sensitive buffer(limit + room_for_mark_and_line_ends);
    size_t filled = 0;
    while (filled < buffer.view().size()) {
        const ssize_t count = ::read(fd, buffer.data() + filled, buffer.view().size() - filled);
        if (count == 0) break;
        if (count < 0 && errno != EINTR) throw Failure(os_error("cannot read ", what));
        if (count > 0) filled += static_cast<size_t>(count);
    }
    std::string_view text = without_line_ends(buffer.view().substr(0, filled));
    if (text.starts_with(byte_order_mark)) text.remove_prefix(byte_order_mark.size());
    if (text.starts_with("\xff\xfe") || text.starts_with("\xfe\xff"))
        throw Failure(what, " is UTF-16; save it as UTF-8");
    if (text.size() > limit || filled == buffer.view().size())
        throw Failure(what, " has more than ", limit, " bytes");
    return Sensitive(text);
}

std::optional<Sensitive> ask_unseen(std::string_view prompt) {
    const Fd terminal(::open("/dev/tty", O_RDWR | O_NOCTTY | O_CLOEXEC));
    if (!terminal) return std::nullopt;
    for (;;) {
        if (std::optional<Sensitive> line = read_line(terminal.get(), prompt)) return line;
    }
}

}  // namespace cordon

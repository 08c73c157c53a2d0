#include "orchestrator/cli/terminal.hpp"

#include <fcntl.h>
#include <sys/ioctl.h>

#include <chrono>

#include "orchestrator/support/failure.hpp"
#include "orchestrator/support/platform.hpp"

namespace cordon::cli {
namespace {

// No event tells of a change in modes or of being moved to the foreground, so a shared terminal is
// looked at this often.
constexpr std::chrono::milliseconds look_interval(40);
constexpr tcflag_t cooked = ICANON | ECHO | ISIG;

using platform::terminal_device;

bool shows(int fd, short event, int milliseconds = 0) {
    pollfd watched{fd, event, 0};
    return platform::poll_terminals({&watched, 1}, milliseconds) > 0;
}

termios modes_of(int fd) {
    termios modes{};
    ::tcgetattr(fd, &modes);
    return modes;
}

bool is_cooked(const termios& modes) {
    return (modes.c_lflag & cooked) == cooked;
}

bool adds_returns(const termios& modes) {
    return (modes.c_oflag & (OPOST | ONLCR)) == (OPOST | ONLCR);
}

// A description of our own, so that making it non-blocking disturbs nobody.
Fd reopen(int fd) {
    for (const std::string& path : {std::string("/dev/tty"), platform::terminal_path(fd)}) {
        Fd own(::open(path.c_str(), O_RDWR | O_NONBLOCK | O_NOCTTY | O_CLOEXEC));
        if (own && terminal_device(own.get()) == terminal_device(fd)) return own;
    }
    return Fd(::fcntl(fd, F_DUPFD_CLOEXEC, 3));
}

void write_patiently(int fd, std::string_view bytes) {
    while (!bytes.empty()) {
        const ssize_t count = ::write(fd, bytes.data(), bytes.size());
        if (count < 0 && (errno != EAGAIN || !shows(fd, POLLOUT, -1))) return;
        bytes.remove_prefix(static_cast<size_t>(std::max<ssize_t>(count, 0)));
    }
}

}  // namespace

std::unique_ptr<Terminal> Terminal::find() {
    std::vector<int> fds;
    for (const int fd : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}) {
        const std::optional<uint64_t> device = terminal_device(fd);
        if (device && (fds.empty() || device == terminal_device(fds.front()))) fds.push_back(fd);
    }
    if (fds.empty()) {
        // Password prompts and pagers open it by name.
        Fd controlling(::open("/dev/tty", O_RDWR | O_NONBLOCK | O_NOCTTY | O_CLOEXEC));
        return controlling ? std::make_unique<Terminal>(std::move(controlling), std::move(fds)) : nullptr;
    }
    Fd user = reopen(fds.back());
    if (!user) throw Failure(os_error("cannot open the terminal"));
    return std::make_unique<Terminal>(std::move(user), std::move(fds));
}

void Terminal::describe(control::Request& request) {
    request.terminal_fds = fds_;
    winsize size{};
    ::ioctl(user_.get(), TIOCGWINSZ, &size);
    request.terminal_size.assign(reinterpret_cast<const char*>(&size), sizeof size);

    termios modes = modes_of(user_.get());
    // In the background or in a pipeline, odd modes are those of the shell's prompt or of a pager.
    if (!in_foreground() || !contains(fds_, STDOUT_FILENO) || !contains(fds_, STDIN_FILENO)) {
        modes.c_lflag |= cooked;
        modes.c_iflag |= ICRNL;
        modes.c_oflag |= OPOST | ONLCR;
    }
    request.terminal_modes.assign(reinterpret_cast<const char*>(&modes), sizeof modes);
}

void Terminal::connect(Fd master) {
    master_ = std::move(master);
    wake_ = or_throw(make_pipe());
    if (::fcntl(master_.get(), F_SETFL, O_NONBLOCK) != 0) {
        throw Failure(os_error("cannot relay the terminal"));
    }
    command_group_ = ::tcgetpgrp(master_.get());
    took_over_ = contains(fds_, STDIN_FILENO) && contains(fds_, STDOUT_FILENO) && ::getpgrp() == ::getpid();
}

void Terminal::resume() {
    resumes_after_loan_ = true;
    if (thread_.joinable() || is_lent_) return;
    copy_size();
    thread_ = std::thread([this] { relay(); });
}

void Terminal::lend() {
    const bool was_relaying = thread_.joinable();
    pause();
    is_lent_ = true;
    resumes_after_loan_ = was_relaying;
}

void Terminal::take_back() {
    if (!std::exchange(is_lent_, false) || !resumes_after_loan_) return;
    // A change of size is the one way to have any program draw its screen anew. `resume` puts it right.
    if (winsize size{}; is_drawn_on() && ::ioctl(master_.get(), TIOCGWINSZ, &size) == 0 && size.ws_col > 1) {
        --size.ws_col;
        ::ioctl(master_.get(), TIOCSWINSZ, &size);
        std::this_thread::sleep_for(look_interval);
    }
    resume();
}

bool Terminal::is_drawn_on() const {
    return master_ && !is_cooked(modes_of(master_.get()));
}

void Terminal::pause() {
    is_lent_ = false;
    if (!thread_.joinable()) return;
    std::ignore = write_all(wake_.writer.get(), "!");
    thread_.join();
    char taken = 0;
    std::ignore = ::read(wake_.reader.get(), &taken, 1);
    // Bounded, since what the command left running may never stop writing.
    constexpr int most_reads = 64;
    for (int reads = 0; reads < most_reads && show_output(); ++reads) {
    }
    if (saved_modes_) ::tcsetattr(user_.get(), TCSANOW, &*saved_modes_);
    saved_modes_.reset();
}

void Terminal::copy_size() {
    winsize size{};
    if (::ioctl(user_.get(), TIOCGWINSZ, &size) == 0) ::ioctl(master_.get(), TIOCSWINSZ, &size);
}

bool Terminal::in_foreground() const {
    const pid_t foreground = ::tcgetpgrp(user_.get());
    // A terminal that is not our controlling one has no say.
    return foreground < 0 || foreground == ::getpgrp();
}

bool Terminal::command_takes_over() const {
    const termios modes = modes_of(master_.get());
    const pid_t foreground = ::tcgetpgrp(master_.get());
    return !is_cooked(modes) || (foreground > 0 && foreground != command_group_);
}

void Terminal::go_raw_if_due() {
    if (saved_modes_ || hung_up_) return;
    took_over_ = took_over_ || command_takes_over();
    if (!took_over_ || !in_foreground()) return;

    const termios before = modes_of(user_.get());
    termios raw = before;
    ::cfmakeraw(&raw);
    // What the rest of a pipeline prints still needs its returns.
    if (!contains(fds_, STDOUT_FILENO)) raw.c_oflag = before.c_oflag;
    // Lines and ends of input that were typed ahead keep their meaning only if they are read now.
    while (is_cooked(before) && shows(user_.get(), POLLIN) && read_input()) {
    }
    if (::tcsetattr(user_.get(), TCSANOW, &raw) == 0) saved_modes_ = before;
    copy_size();
}

// A line that another reader was waiting for is gone by the second look.
bool Terminal::line_is_unclaimed() {
    const bool may_be_reading = !fds_.empty() || has_written_;
    const bool waiting =
        may_be_reading && in_foreground() && is_cooked(modes_of(user_.get())) && shows(user_.get(), POLLIN);
    return std::exchange(line_was_waiting_, waiting) && waiting;
}

bool Terminal::read_input() {
    std::array<char, 4096> buffer;
    const ssize_t count = ::read(user_.get(), buffer.data(), buffer.size());
    termios modes{};
    hung_up_ = ::tcgetattr(user_.get(), &modes) != 0 || (count < 0 && errno != EAGAIN && errno != EIO);
    if (count < 0 || hung_up_) return false;

    const std::string_view typed(buffer.data(), static_cast<size_t>(count));
    input_ += typed;
    const termios commands = modes_of(master_.get());
    if (saved_modes_) {
        if (contains(typed, static_cast<char>(commands.c_cc[VSUSP]))) suspend_key_ = true;
        return true;
    }
    if (!typed.ends_with('\n')) input_ += static_cast<char>(commands.c_cc[VEOF]);
    if ((commands.c_lflag & ECHO) != 0) {
        echo_ = adds_returns(commands) ? replace_all(typed, "\n", "\r\n") : typed;
    }
    return true;
}

bool Terminal::show_output() {
    std::array<char, 16384> buffer;
    const ssize_t count = ::read(master_.get(), buffer.data(), buffer.size());
    if (count <= 0) return false;
    has_written_ = true;
    std::string output(buffer.data(), static_cast<size_t>(count));
    if (const size_t at = output.find(echo_); at != std::string::npos) {
        output.erase(at, std::exchange(echo_, {}).size());
    }
    if (adds_returns(modes_of(user_.get()))) output = replace_all(output, "\r\n", "\n");
    write_patiently(user_.get(), output);
    return true;
}

void Terminal::relay() {
    bool master_open = true;
    auto next_look = std::chrono::steady_clock::now();
    for (;;) {
        go_raw_if_due();
        if (!saved_modes_ && !hung_up_ && std::chrono::steady_clock::now() >= next_look) {
            const bool took_line = input_.empty() && line_is_unclaimed() && read_input();
            next_look = std::chrono::steady_clock::now() + (took_line ? look_interval / 10 : look_interval);
        }
        const bool wants_input = saved_modes_ && !hung_up_ && input_.empty();
        std::array<pollfd, 3> watched{{
            {wake_.reader.get(), POLLIN, 0},
            {master_open ? master_.get() : -1, static_cast<short>(input_.empty() ? POLLIN : POLLIN | POLLOUT),
             0},
            {wants_input ? user_.get() : -1, POLLIN, 0},
        }};
        const auto until_look =
            std::chrono::ceil<std::chrono::milliseconds>(next_look - std::chrono::steady_clock::now());
        platform::poll_terminals(
            watched, saved_modes_ || hung_up_ ? -1 : std::max(0, static_cast<int>(until_look.count())));
        if (watched[0].revents != 0) return;

        // Modes before output: a password prompt must not appear while the user's terminal still echoes.
        go_raw_if_due();
        if ((watched[1].revents & ~POLLOUT) != 0 && !show_output()) {
            master_open = (watched[1].revents & POLLHUP) == 0;
        }
        if ((watched[1].revents & POLLOUT) != 0) {
            input_.erase(0, static_cast<size_t>(
                                std::max<ssize_t>(::write(master_.get(), input_.data(), input_.size()), 0)));
        }
        if (watched[2].revents != 0 && !read_input() && !in_foreground()) saved_modes_.reset();
    }
}

}  // namespace cordon::cli

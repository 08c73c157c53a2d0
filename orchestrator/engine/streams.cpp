#include "orchestrator/engine/streams.hpp"

#include <fcntl.h>
#include <sys/ioctl.h>
#include <termios.h>

namespace cordon {
namespace {

using Buffer = std::array<char, size_t{64} * 1024>;

// Gives the command one end of a new pipe, and returns the other.
Fd connect(Command& command, int number) {
    Pipe pipe = or_throw(make_pipe());
    const bool is_input = number == STDIN_FILENO;
    command.request.passed_fds.push_back(number);
    command.fds.push_back(std::move(is_input ? pipe.reader : pipe.writer));
    return std::move(is_input ? pipe.writer : pipe.reader);
}

winsize window_of(TerminalSize size) {
    return {.ws_row = size.rows, .ws_col = size.columns};
}

// A terminal that nobody has open any more fails with EIO.
bool is_end_of_output(ssize_t count) {
    return count == 0 || (count < 0 && errno != EAGAIN && errno != EINTR);
}

// A server left running in a kept sandbox would die of a closed pipe.
Task<> discard(std::shared_ptr<Watched> pipe) {
    static Buffer waste;
    asio::steady_timer pause(co_await asio::this_coro::executor);
    for (;;) {
        const bool open = co_await pipe->readable();
        if (!open || is_end_of_output(::read(pipe->get(), waste.data(), waste.size()))) co_return;
        // The time that this takes is not counted against the sandbox.
        pause.expires_after(std::chrono::milliseconds(5));
        co_await pause.async_wait(asio::use_awaitable);
    }
}

}  // namespace

Streams::Streams(asio::io_context& loop, Command& command, Sink sink, std::optional<TerminalSize> terminal)
    : loop_(&loop),
      sink_(std::move(sink)),
      has_terminal_(terminal.has_value()),
      next_eof_(loop),
      outputs_{{{"stdout"}, {"stderr"}}},
      progress_(loop) {
    if (terminal) {
        const winsize window = window_of(*terminal);
        command.request.terminal_size.assign(reinterpret_cast<const char*>(&window), sizeof window);
        command.request.terminal_fds = {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO};
        return;
    }
    stdin_.emplace(loop, connect(command, STDIN_FILENO));
    outputs_[0].pipe = std::make_shared<Watched>(loop, connect(command, STDOUT_FILENO));
    outputs_[1].pipe = std::make_shared<Watched>(loop, connect(command, STDERR_FILENO));
}

void Streams::attach(Fd master) {
    Fd for_input(::fcntl(master.get(), F_DUPFD_CLOEXEC, 0));
    if (!for_input) throw Failure(os_error("cannot use the command's terminal"));
    stdin_.emplace(*loop_, std::move(for_input));
    outputs_[0].pipe = std::make_shared<Watched>(*loop_, std::move(master));
    if (early_size_) resize(*early_size_);
    write_input();
}

void Streams::resize(TerminalSize size) {
    early_size_ = size;
    const winsize window = window_of(size);
    if (outputs_[0].is_open()) ::ioctl(outputs_[0].pipe->get(), TIOCSWINSZ, &window);
}

void Streams::resume() {
    if (!std::exchange(is_paused_, false) || is_closed_) return;
    for (Output& output : outputs_) {
        if (output.is_open()) output.pipe->whenever_readable([this, &output] { take(output); });
    }
}

size_t Streams::take(Output& output) {
    Buffer buffer;
    const ssize_t count = ::read(output.pipe->get(), buffer.data(), buffer.size());
    if (is_end_of_output(count)) output.pipe->close();
    if (count <= 0) return 0;
    const std::string_view data(buffer.data(), static_cast<size_t>(count));
    if (!sink_) {
        const size_t room = limit_ - output.kept.size();
        output.kept += data.substr(0, room);
        output.is_cut = output.is_cut || data.size() > room;
        return data.size();
    }
    output.kept += data;
    const std::string_view whole = whole_characters(output.kept);
    if (!whole.empty() && !sink_(output.name, whole)) {
        is_paused_ = true;
        for (const Output& each : outputs_) {
            if (each.pipe) each.pipe->stop_calling_back();
        }
    }
    output.kept.erase(0, whole.size());
    return data.size();
}

void Streams::feed(std::string_view data, bool is_last) {
    const bool is_writing = unread_input() > 0;
    input_.erase(0, std::exchange(input_taken_, 0));
    input_ += data;
    total_fed_ += data.size();
    is_input_complete_ = is_last;
    if (!is_writing) write_input();
}

void Streams::write_input() {
    if (!stdin_) return;
    const ssize_t count =
        unread_input() > 0 ? ::write(stdin_->get(), &input_[input_taken_], unread_input()) : 0;
    const bool is_broken = count < 0 && errno != EAGAIN;
    input_taken_ += static_cast<size_t>(std::max<ssize_t>(count, 0));
    const bool is_over = unread_input() == 0 && is_input_complete_;
    if (is_over && has_terminal_) {
        keep_typing_eof();
    } else if (is_broken || is_over) {
        stdin_->close();
    } else if (unread_input() > 0) {
        stdin_->when_writable([this] { write_input(); });
    }
    progress_.announce();
}

// A terminal has no end. Its end-of-file key serves one read, and is lost on a program that changes modes.
void Streams::keep_typing_eof() {
    next_eof_.set(std::chrono::milliseconds(100), [this] {
        termios modes{};
        if (::tcgetattr(stdin_->get(), &modes) != 0) return;
        if (modes.c_cc[VEOF] != _POSIX_VDISABLE) std::ignore = ::write(stdin_->get(), &modes.c_cc[VEOF], 1);
        keep_typing_eof();
    });
}

Task<bool> Streams::fed() {
    const uint64_t wanted = total_fed_;
    while (total_fed_ - unread_input() < wanted) {
        if (!can_deliver()) co_return false;
        co_await progress_.wait();
    }
    co_return true;
}

void Streams::finish(Json& result) {
    for (Output& output : outputs_) {
        // Only what is there now, since leftovers may never stop writing.
        int waiting = 0;
        if (output.is_open()) ::ioctl(output.pipe->get(), FIONREAD, &waiting);
        // A terminal counts only the first of its buffers.
        constexpr int most_in_a_terminal = 256 * 1024;
        if (output.is_open() && has_terminal_) waiting = most_in_a_terminal;
        for (size_t taken = 1; waiting > 0 && taken > 0; waiting -= static_cast<int>(taken)) {
            taken = take(output);
        }
        if (sink_ && !output.kept.empty()) sink_(output.name, std::exchange(output.kept, {}));
        const std::string_view whole = whole_characters(output.kept);
        result.set(output.name, Json::bytes(output.is_cut && is_utf8(whole) ? whole : output.kept));
    }
    result.set("truncated", Json::boolean(std::ranges::any_of(outputs_, &Output::is_cut)));
}

void Streams::close() {
    is_closed_ = true;
    next_eof_.cancel();
    if (stdin_) stdin_->close();
    progress_.announce();
    for (const Output& output : outputs_) {
        if (output.pipe) output.pipe->stop_calling_back();
        if (output.is_open()) detach(*loop_, discard(output.pipe));
    }
}

}  // namespace cordon

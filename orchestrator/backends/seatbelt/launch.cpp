#include "orchestrator/backends/seatbelt/launch.hpp"

#include <fcntl.h>
#include <sys/ioctl.h>
#include <termios.h>

#include <charconv>
#include <climits>

#include "orchestrator/support/platform.hpp"
#include "proto/base/system.hpp"

namespace cordon::seatbelt {
namespace {

constexpr size_t longest_complaint = 4096;

// Up to its end.
Task<std::string> read_text(Watched* pipe) {
    std::string text;
    std::array<char, longest_complaint> buffer;
    while (text.size() < longest_complaint) {
        const bool open = co_await pipe->readable();
        if (!open) break;
        const ssize_t count = ::read(pipe->get(), buffer.data(), buffer.size());
        if (count < 0 && errno == EAGAIN) continue;
        if (count <= 0) break;
        text.append(buffer.data(), static_cast<size_t>(count));
    }
    co_return text;
}

// A reader that has left says why on another pipe.
Task<> send_all(Watched* socket, std::string bytes) {
    for (std::string_view rest = bytes; !rest.empty();) {
        const bool open = co_await socket->writable();
        const ssize_t count = open ? ::send(socket->get(), rest.data(), rest.size(), MSG_NOSIGNAL) : 0;
        if (!open || (count < 0 && errno != EAGAIN)) break;
        rest.remove_prefix(static_cast<size_t>(std::max<ssize_t>(count, 0)));
    }
    socket->close();
}

std::pair<Fd, Fd> stream_pair() {
    std::pair<Fd, Fd> ends;
    if (!make_socket_pair(SOCK_STREAM, ends.first, ends.second))
        throw Failure(os_error("cannot make a channel"));
    return ends;
}

class KeptProcess final : public Process {
public:
    KeptProcess(std::shared_ptr<Kept> kept, Launch plan, int exec_errno)
        : kept_(std::move(kept)), plan_(std::move(plan)), exec_errno_(exec_errno) {}

    const Enforcement& enforcement() const override { return plan_.enforcement; }
    Fd take_terminal() override { return std::move(plan_.terminal.master); }

    Task<ProcessEvent> next_event() override {
        using Kind = ProcessEvent::Kind;
        ProcessEvent event;
        if (exec_errno_ != 0) {
            event.kind = Kind::exec_failed;
            event.value = std::exchange(exec_errno_, 0);
            co_return event;
        }
        const std::optional<Note> note = co_await kept_->hear();
        if (!note) {
            // If the keeper was killed, what it kept is still there.
            kept_->end();
            co_return event;
        }
        event.value = note->value;
        event.usage = {std::chrono::microseconds(note->cpu_microseconds), note->peak_bytes};
        if (note->kind == Note::Kind::stopped) event.kind = Kind::stopped;
        if (note->kind == Note::Kind::exited) event.kind = Kind::exited;
        if (note->kind == Note::Kind::tree_ended) event.kind = Kind::tree_ended;
        if (event.kind != Kind::stopped && plan_.settle) co_await plan_.settle();
        co_return event;
    }

    void signal(int number, SignalTarget target) override {
        constexpr std::array kinds{Note::Kind::signal_command, Note::Kind::signal_group,
                                   Note::Kind::signal_foreground, Note::Kind::signal_group};
        kept_->tell({kinds.at(static_cast<size_t>(target)), number});
    }

    // The keeper cannot tell whether they are working.
    std::chrono::milliseconds await_leftovers() override { return std::chrono::seconds(1); }
    void kill_tree() override { kept_->tell({Note::Kind::kill_tree}); }
    void abandon() override { kept_->end(); }

private:
    std::shared_ptr<Kept> kept_;
    Launch plan_;
    int exec_errno_;
};

}  // namespace

Kept::Kept(asio::io_context& loop, const std::string& helper, std::vector<std::string> argv,
           std::vector<int> descriptors) {
    const Fd null(::open("/dev/null", O_RDWR | O_CLOEXEC));
    auto [near, far] = stream_pair();
    std::ranges::replace(descriptors, -1, null.get());
    descriptors.insert(descriptors.begin() + channel_fd, far.get());
    argv.insert(argv.begin(), {helper, "--keep", CORDON_VERSION});
    channel_ = std::make_unique<Watched>(loop, std::move(near));
    keeper_ = Child::spawn(loop, std::move(argv), descriptors);
}

// A keeper that does not listen any more shows when it is heard.
void Kept::tell(Note order) {
    ::send(channel_->get(), &order, sizeof order, MSG_NOSIGNAL);
}

Task<std::optional<Note>> Kept::hear() {
    Note note;
    const std::span bytes = std::as_writable_bytes(std::span(&note, 1));
    for (size_t filled = 0; filled < bytes.size();) {
        const bool open = co_await channel_->readable();
        const ssize_t count = open ? ::read(channel_->get(), &bytes[filled], bytes.size() - filled) : 0;
        if (count == 0 || (count < 0 && errno != EAGAIN)) co_return std::nullopt;
        filled += static_cast<size_t>(std::max<ssize_t>(count, 0));
    }
    co_return note;
}

void Kept::end() {
    channel_->close();
    if (!keeper_) return;
    // The keeper first, so that it starts nothing more. Until it is waited for, the session's number is ours.
    keeper_->kill();
    kill_session(keeper_->pid());
    keeper_.reset();
}

Terminal open_terminal(const control::Request& request) {
    Terminal terminal;
    if (request.terminal_size.empty()) return terminal;
    terminal.master.reset(::posix_openpt(O_RDWR | O_NOCTTY));
    const int master = terminal.master.get();
    std::array<char, PATH_MAX> path{};
    if (master < 0 || ::fcntl(master, F_SETFD, FD_CLOEXEC) != 0 || ::grantpt(master) != 0 ||
        ::unlockpt(master) != 0 || ::ptsname_r(master, path.data(), path.size()) != 0) {
        throw Failure(os_error("cannot make a terminal"));
    }
    terminal.path = path.data();
    terminal.slave.reset(::open(path.data(), O_RDWR | O_NOCTTY | O_CLOEXEC));

    termios modes{};
    winsize size{};
    request.terminal_modes.copy(reinterpret_cast<char*>(&modes), sizeof modes);
    request.terminal_size.copy(reinterpret_cast<char*>(&size), sizeof size);
    const int slave = terminal.slave.get();
    if (slave < 0 || ::ioctl(slave, TIOCSWINSZ, &size) != 0 ||
        (!request.terminal_modes.empty() && ::tcsetattr(slave, TCSANOW, &modes) != 0)) {
        throw Failure(os_error("cannot set up the terminal"));
    }
    return terminal;
}

Task<std::unique_ptr<Process>> Sessions::launch(Command command, Launch plan) {
    if (is_closed_) throw Failure("the sandbox is closed");
    std::pair<Fd, Fd> request = stream_pair();
    Pipe progress = or_throw(make_pipe());
    Pipe complaint = or_throw(make_pipe());
    std::vector descriptors{request.second.get(), progress.writer.get(), complaint.writer.get(),
                            plan.terminal.slave.get()};
    std::ranges::transform(command.fds, std::back_inserter(descriptors), &Fd::get);
    const auto kept = std::make_shared<Kept>(*loop_, helper_, std::move(plan.argv), std::move(descriptors));
    std::erase_if(runs_, std::mem_fn(&std::weak_ptr<Kept>::expired));
    runs_.push_back(kept);
    command.fds.clear();
    for (Fd* theirs : {&request.second, &progress.writer, &complaint.writer, &plan.terminal.slave})
        theirs->reset();

    Watched requests(*loop_, std::move(request.first));
    Watched steps(*loop_, std::move(progress.reader));
    Watched complaints(*loop_, std::move(complaint.reader));
    const Scope::Hook hook(command.starting, [&] {
        for (Watched* each : {&requests, &steps, &complaints}) each->close();
    });
    co_await send_all(&requests, control::encode(command.request));
    const std::string said = co_await read_text(&steps);
    if (said.starts_with(refused)) throw Failure("cannot start the command: ", said.substr(1));
    if (!said.starts_with(entered)) {
        const std::string cause = co_await read_text(&complaints);
        throw Failure("cannot start the sandbox: ", cause.empty() ? "it ended without a word" : trim(cause));
    }
    int exec_errno = 0;
    std::from_chars(said.data() + 1, said.data() + said.size(), exec_errno);
    co_return std::make_unique<KeptProcess>(kept, std::move(plan), exec_errno);
}

Task<Result<Fd>> Sessions::make_socket(int family, int type) {
    Fd socket = platform::new_socket(family, type);
    if (!socket) co_return os_error("cannot make a socket");
    co_return socket;
}

void Sessions::end_all() {
    for (const std::weak_ptr<Kept>& run : std::exchange(runs_, {})) {
        if (const std::shared_ptr<Kept> kept = run.lock()) kept->end();
    }
}

Task<> Sessions::close() {
    is_closed_ = true;
    end_all();
    closed_.announce();
    co_return;
}

Task<> Sessions::ended() {
    while (!is_closed_) co_await closed_.wait();
}

}  // namespace cordon::seatbelt

#include "orchestrator/backends/supervised.hpp"

#include <fcntl.h>
#include <sys/stat.h>

#include <charconv>

namespace cordon {
namespace {

using control::Type;

bool is_named_file(const Fd& fd) {
    struct stat status{};
    return ::fstat(fd.get(), &status) == 0 && S_ISREG(status.st_mode) && status.st_nlink > 0;
}

bool is_our_own(const Fd& namespace_fd, const char* own_path) {
    struct stat theirs{};
    struct stat ours{};
    return ::fstat(namespace_fd.get(), &theirs) != 0 || ::stat(own_path, &ours) != 0 ||
           theirs.st_ino == ours.st_ino;
}

// A supervisor that is pid 1 reads its policy after it has said that it is ready.
void throw_if_it_has_failed(Watched* channel) {
    const Result<std::optional<control::Message>> last = control::receive(channel->get());
    if (last && *last && (*last)->type == Type::failed) {
        throw Failure("cannot start the sandbox: ", (*last)->text);
    }
}

// A burst of requests can fill the channel.
Task<Status> send_patiently(Watched* channel, Type type, int number, std::vector<int> fds) {
    for (;;) {
        const bool open = co_await channel->writable();
        if (!open) co_return error("the sandbox is closed");
        Status sent = control::send(channel->get(), type, number, "", fds);
        if (sent.failure().number == EPIPE || sent.failure().number == ECONNRESET)
            throw_if_it_has_failed(channel);
        if (sent.failure().number != EAGAIN) co_return sent;
    }
}

class SupervisedProcess final : public Process {
public:
    SupervisedProcess(asio::io_context& loop, Fd channel, Enforcement outer, BrokerEvents events)
        : channel_(loop, std::move(channel)), enforcement_(std::move(outer)), events_(std::move(events)) {}

    Task<> await_start(Scope starting, Watched* supervisor) {
        const Scope::Hook hook(starting, [this] { channel_.close(); });
        std::optional<control::Message> first = co_await hear(&channel_, Stage::starting);
        if (first && first->type == Type::failed) throw Failure("cannot start the command: ", first->text);
        if (!first) {
            throw_if_it_has_failed(supervisor);
            throw Failure("the sandbox ended before the command started");
        }
        if (enforcement_.backend != no_backend) record_layers(*first);
        if (!first->fds.empty()) terminal_ = std::move(first->fds.front());
    }

    const Enforcement& enforcement() const override { return enforcement_; }
    Fd take_terminal() override { return std::move(terminal_); }

    Task<ProcessEvent> next_event() override {
        using Kind = ProcessEvent::Kind;
        std::optional<control::Message> message = co_await hear(&channel_, stage_);
        while (message && pass_on(*message)) {
            co_await give_way();
            message = co_await hear(&channel_, stage_);
        }
        ProcessEvent event;
        if (!message) co_return event;
        if (message->type != Type::stopped) stage_ = Stage::ended;
        event.value = message->number;
        event.usage = parse_usage(message->text);
        if (message->type == Type::lingering)
            event = {.kind = Kind::lingering, .names = std::move(message->text)};
        if (message->type == Type::exec_failed) event.kind = Kind::exec_failed;
        if (message->type == Type::stopped) event.kind = Kind::stopped;
        if (message->type == Type::exited) event.kind = Kind::exited;
        if (message->type == Type::tree_ended) event.kind = Kind::tree_ended;
        co_return event;
    }

    void signal(int number, SignalTarget target) override {
        constexpr std::array types{Type::signal_command, Type::signal_group, Type::signal_foreground,
                                   Type::signal_tree};
        tell(types.at(static_cast<size_t>(target)), number);
    }

    std::chrono::milliseconds await_leftovers() override {
        tell(Type::await_leftovers, 0);
        // The reaper answers well before that, unless it has been stopped.
        return std::chrono::seconds(5);
    }

    void kill_tree() override { tell(Type::kill_tree, 0); }
    void abandon() override { channel_.close(); }

private:
    // Whether it was the broker's.
    bool pass_on(control::Message& message) const {
        Address address;
        if (message.type == Type::denied && events_.denied) {
            const Result<control::Denial> denial = control::decode_denial(message.text);
            if (denial) events_.denied(*denial, static_cast<size_t>(message.number));
        } else if (message.type == Type::dial && events_.dial) {
            // Or a channel that is full would stop the loop.
            ::fcntl(message.fds[1].get(), F_SETFL, O_NONBLOCK);
            std::copy_n(message.text.begin(), address.bytes.size(), address.bytes.begin());
            events_.dial(std::move(message.fds[0]), address, static_cast<uint16_t>(message.number),
                         message.text.substr(address.bytes.size()), std::move(message.fds[1]));
        } else if (message.type == Type::may_reach && events_.may_reach) {
            ::fcntl(message.fds[0].get(), F_SETFL, O_NONBLOCK);
            events_.may_reach(std::move(message.text), std::move(message.fds[0]));
        } else if (message.type == Type::hold && events_.hold) {
            ::fcntl(message.fds[0].get(), F_SETFL, O_NONBLOCK);
            events_.hold(std::move(message.fds[0]),
                         message.fds.size() > 1 ? std::move(message.fds[1]) : Fd());
        } else if (message.type == Type::record && events_.record) {
            events_.record(std::move(message.fds[0]), std::move(message.fds[1]));
        }
        return contains(std::array{Type::denied, Type::dial, Type::may_reach, Type::hold, Type::record},
                        message.type);
    }

    // A reaper that does not listen any more shows as `gone`.
    void tell(Type type, int number) { std::ignore = control::send(channel_.get(), type, number); }

    void record_layers(const control::Message& started) {
        const auto layers = static_cast<uint32_t>(started.number);
        enforcement_.landlock = (layers & control::landlock) != 0;
        enforcement_.seccomp = (layers & control::seccomp) != 0;
        enforcement_.capability_drop = (layers & control::no_capabilities) != 0;
        std::from_chars(started.text.data(), started.text.data() + started.text.size(),
                        enforcement_.landlock_abi);
        if (!enforcement_.landlock) {
            enforcement_.gaps.push_back({Gap::no_landlock});
        } else if (enforcement_.landlock_abi == 1 && (layers & control::listener) == 0) {
            enforcement_.gaps.push_back({Gap::abi_1_moves});
        }
        if (enforcement_.guard == "broker" && enforcement_.landlock_abi == 1) {
            enforcement_.gaps.push_back({Gap::abi_1_broker});
        }
        if ((layers & control::calls_can_repeat) != 0) {
            enforcement_.gaps.push_back({Gap::calls_can_repeat});
        }
        if ((layers & control::truncate_refused) != 0) {
            enforcement_.gaps.push_back({Gap::truncate_refused});
        }
    }

    Watched channel_;
    Enforcement enforcement_;
    BrokerEvents events_;
    Fd terminal_;
    Stage stage_ = Stage::running;
};

}  // namespace

Task<std::optional<control::Message>> receive(Watched* channel) {
    const bool open = co_await channel->readable();
    if (!open) co_return std::nullopt;
    co_return or_throw(control::receive(channel->get()));
}

Task<std::optional<control::Message>> hear(Watched* channel, Stage stage) {
    std::optional<control::Message> message = co_await receive(channel);
    if (message) or_throw(check_message(*message, stage));
    co_return message;
}

int new_mount_namespace(const control::Message& first, bool own_network) {
    if (first.type != Type::ready) throw Failure("cannot start the sandbox: ", first.text);
    if (is_our_own(first.fds[0], "/proc/self/ns/mnt") ||
        (own_network && is_our_own(first.fds[1], "/proc/self/ns/net"))) {
        throw Failure("cannot start the sandbox: it did not get the namespaces that were asked for");
    }
    return first.fds[0].get();
}

Fd open_brokers_lock(const Policy& policy) {
    if (!policy.broker.mode.is_present()) return {};
    if (policy.broker_lock.empty()) return or_throw(memory_file("cordon-lock", ""));
    Fd lock(::open(policy.broker_lock.c_str(), O_RDWR | O_CREAT | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC, 0600));
    if (!lock) throw Failure(os_error("cannot open ", quote(policy.broker_lock)));
    return lock;
}

Task<Result<Fd>> request_socket(asio::io_context* loop, Watched* channel, int family, int type) {
    control::ChannelPair pair = or_throw(control::make_channel());
    std::vector passed{pair.far.get()};
    const Status asked = co_await send_patiently(
        channel, Type::make_socket, family | type << control::socket_type_shift, std::move(passed));
    if (!asked) co_return asked.failure();
    pair.far.reset();
    Watched answers(*loop, std::move(pair.near));
    std::optional<control::Message> answer = co_await hear(&answers, Stage::making_socket);
    if (answer && answer->fds.size() == 1) co_return std::move(answer->fds.front());
    if (!answer) throw_if_it_has_failed(channel);
    errno = answer ? answer->number : ECONNREFUSED;
    co_return os_error("cannot make a socket in the sandbox");
}

Task<std::unique_ptr<Process>> start_supervised(asio::io_context* loop, Watched* channel, Command command,
                                                Enforcement outer) {
    if (std::ranges::any_of(std::span(command.fds).first(command.request.passed_fds.size()), is_named_file)) {
        outer.gaps.push_back({Gap::inherited_file});
    }
    control::ChannelPair pair = or_throw(control::make_channel());
    Fd request = or_throw(memory_file("cordon-request", control::encode(command.request)));
    std::vector passed{pair.far.get(), request.get()};
    std::ranges::transform(command.fds, std::back_inserter(passed), &Fd::get);
    const int more_will_come = command.request.may_signal_other_runs ? 1 : 0;
    or_throw(co_await send_patiently(channel, Type::run, more_will_come, std::move(passed)));
    command.fds.clear();
    pair.far.reset();
    request.reset();

    auto process = std::make_unique<SupervisedProcess>(*loop, std::move(pair.near), std::move(outer),
                                                       std::move(command.events));
    co_await process->await_start(command.starting, channel);
    co_return process;
}

}  // namespace cordon

// All that the engine knows of a way to confine commands.
#pragma once

#include "orchestrator/backends/enforcement.hpp"
#include "orchestrator/backends/held_mount.hpp"
#include "orchestrator/policy/policy.hpp"
#include "orchestrator/support/async.hpp"
#include "orchestrator/support/failure.hpp"
#include "proto/wire/control.hpp"

namespace cordon {

// What a broker passes on, for as long as the run's processes live. Any may be null.
struct BrokerEvents {
    std::function<void(const control::Denial&, size_t count)> denied;
    // `verdicts` is as control::Type::dial describes.
    std::function<void(Fd connection, const Address&, uint16_t port, std::string process, Fd verdicts)> dial;
    // As control::Type::may_reach describes.
    std::function<void(std::string place, Fd answer)> may_reach;
    // As control::Type::hold describes.
    std::function<void(Fd answer, Fd order)> hold;
    // As control::Type::record describes.
    std::function<void(Fd requests, Fd notes)> record;
};

struct Command {
    control::Request request;
    std::vector<Fd> fds;  // one for each of request.passed_fds, then the cgroup
    Scope starting;       // aborting it gives up on a start that hangs
    BrokerEvents events;
};

// Only the engine signals the tree, which is all that the run has started.
enum class SignalTarget : uint8_t { command, group, foreground, tree };
inline constexpr std::array<Named<SignalTarget>, 3> signal_target_names{{
    {"command", SignalTarget::command},
    {"group", SignalTarget::group},
    {"foreground", SignalTarget::foreground},
}};

struct ProcessEvent {
    enum class Kind : uint8_t {
        exec_failed,  // value is errno
        stopped,      // value is the signal
        exited,       // value is the raw wait status; what the command started lives on
        tree_ended,   // like exited, and nothing is left
        lingering,    // what it left has had its time
        gone,         // no more will be heard
    };
    Kind kind = Kind::gone;
    int value = 0;
    Usage usage;        // with an exit
    std::string names;  // of what lingers
};

// One confined command and all that it starts. Destroying it kills them.
class Process : public Interface {
public:
    virtual const Enforcement& enforcement() const = 0;
    // The master side, if the command asked for a terminal.
    virtual Fd take_terminal() = 0;

    virtual Task<ProcessEvent> next_event() = 0;
    virtual void signal(int number, SignalTarget target) = 0;
    // Asks for a `lingering` event, and returns how long to wait for it.
    virtual std::chrono::milliseconds await_leftovers() = 0;
    virtual void kill_tree() = 0;
    // Gives up on hearing more: `next_event` answers `gone`.
    virtual void abandon() = 0;
};

// A place where commands run under one policy. Destroying it kills them all.
class Enclosure : public Interface {
public:
    // Throws if nothing ran.
    virtual Task<std::unique_ptr<Process>> start(Command command) = 0;
    // For a backend that makes its rules anew for each run. `policy` differs only in its network from the one
    // that this was opened with, and lives until the next call.
    virtual void adopt(const Policy* /*policy*/) {}
    // Shows exactly these, and returns each one's mount number, or 0 if it could not be mounted. One call at
    // a time.
    virtual Task<std::vector<uint64_t>> show_held(
        std::vector<HeldMount> /*mounts*/) {  // NOLINT(performance-unnecessary-value-param)
        throw Failure("this backend has no mounts");
    }
    // A socket of the network that the commands see.
    virtual Task<Result<Fd>> make_socket(int family, int type) = 0;
    // In place of `close`, for one in which no command is left, when this process is about to end.
    virtual void begin_to_close() {}
    // Returns once every process inside is gone.
    virtual Task<> close() = 0;
    // Returns once it has closed or died.
    virtual Task<> ended() = 0;
    // How it was set up, a line for each step.
    virtual std::vector<std::string> describe() const = 0;
};

// Files changed between resolving a policy and enforcing it. Resolving again may well work.
class StalePolicy : public Failure {
public:
    using Failure::Failure;
};

class Backend : public Interface {
public:
    // The policy must outlive the enclosure. Throws if any layer cannot be set up.
    virtual Task<std::unique_ptr<Enclosure>> open(const Policy* policy) = 0;
};

// For an excluded command. `policy` only says which helper can be trusted.
Task<std::unique_ptr<Enclosure>> open_unconfined(asio::io_context* loop, const Policy* policy,
                                                 const UserContext* caller);

// Those to try, strongest first. Throws if the policy contradicts itself.
std::vector<BackendKind> backends_for(const PolicySpec& spec);

// The one that `spec` names. Throws Unavailable if it would enforce less than `spec` requires.
std::unique_ptr<Backend> make_backend(asio::io_context& loop, const PolicySpec& spec,
                                      const UserContext& caller);

}  // namespace cordon

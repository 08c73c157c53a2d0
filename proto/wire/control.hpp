// What the engine and the supervisor say to each other, over SOCK_SEQPACKET pairs.
//
// A sandbox has one channel, and each run gets a channel of its own. Closing a channel ends what it
// stands for, so a dead engine needs to send nothing.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "proto/base/fd.hpp"
#include "proto/rules/reason.hpp"

namespace cordon::control {

// Both ends must come from the same release.
inline constexpr std::string_view protocol = "8";

// The supervisor's descriptors.
inline constexpr int policy_fd = 3;
inline constexpr int channel_fd = 4;
inline constexpr size_t policy_limit = size_t{16} << 20U;

enum class Type : uint32_t {
    // On the sandbox's channel.
    ready,  // to the engine: passes the mount and network namespaces
    run,  // to the supervisor: passes the run's channel, the Request, its descriptors, its cgroup, its lock;
          // or nothing, to say that a run will come. number is 1 if others will follow it
    make_socket,  // to the supervisor: number is the family, with the type above it; passes a channel for the
                  // answer

    // On that channel, to the engine.
    socket,  // passes a socket of the sandbox's network; or else number is errno

    // On any, to the engine.
    failed,  // set-up failed and nothing ran: text says why

    // On a run's channel, to the engine.
    started,      // number is Layer bits and text the Landlock ABI; passes the terminal's master, if any
    exec_failed,  // number is errno
    stopped,      // number is the signal
    denied,       // number is how often; text is a Denial
    dial,         // number is the port and text the 16 bytes of the address, then the process; passes the
                  // connection, and a
                  // channel for the answers: `ready` if it is allowed, then `socket`, or `failed` with errno
    may_reach,    // text is HOST:PORT, or a path of the host's that must not exist; passes a channel for the
                  // answer, which is `ready` or `failed`
    hold,       // passes a channel for the answer and, unless it is `list`, a file with a holding::Order. The
                // answer is `ready`, and passes a file with a holding::Answer unless that is empty
    record,     // passes the two channels that wire/recording.hpp describes, for a new recorder
    lingering,  // answers `await_leftovers`: text names those that are still there
    exited,     // number is the raw wait status; text is CPU microseconds and peak bytes
    tree_ended,  // like exited, and nothing that the command started is left

    // On a run's channel, to the run.
    signal_command,     // number is the signal
    signal_group,       // the same, for the command's process group
    signal_foreground,  // the same, for whichever group has the terminal
    signal_tree,        // the same, for all that the run has started
    await_leftovers,    // once the command has exited: let what it left finish, while that is working
    kill_tree,
};

// Measured by the process that applied them.
enum Layer : uint32_t {
    landlock = 1U << 0U,
    seccomp = 1U << 1U,
    no_capabilities = 1U << 2U,
    listener = 1U << 3U,
    truncate_refused = 1U << 4U,
    calls_can_repeat = 1U << 5U,
};

struct Message {
    Type type = Type::failed;
    int32_t number = 0;
    std::string text;
    std::vector<Fd> fds;
};

inline constexpr size_t text_limit = 4096;
inline constexpr unsigned socket_type_shift = 16;

struct ChannelPair {
    Fd near;
    Fd far;
};
Result<ChannelPair> make_channel();

Status send(int channel, Type type, int32_t number = 0, std::string_view text = {},
            std::span<const int> fds = {});

// Nothing once the other end has closed.
Result<std::optional<Message>> receive(int channel);

// One command to start. It travels in a memory file, since arguments can run to megabytes.
struct Request {
    std::vector<std::string> argv;
    std::vector<std::string> environment;  // NAME=VALUE
    std::string folder;
    uint32_t umask = 022;
    uint64_t ignored_signals = 0;   // bit n - 1 for signal n
    std::vector<int> passed_fds;    // the number that each passed descriptor gets
    std::vector<int> terminal_fds;  // the numbers that get a new terminal
    std::string terminal_modes;     // a struct termios, which glibc and musl lay out alike
    std::string terminal_size;      // a struct winsize; empty if the command gets no terminal

    std::vector<uint64_t> resource_limits;  // soft and hard, for each resource in turn
    int32_t niceness = 0;
    std::string affinity;  // a cpu_set_t

    // The policy's limits where no cgroup holds them; 0 for none.
    uint64_t most_memory = 0;
    uint64_t most_processes = 0;
    uint64_t most_cpu_seconds = 0;
    uint64_t usual_most_processes = 0;         // where the policy sets no limit on them
    std::vector<std::string> private_folders;  // those that are in memory
    bool has_cgroup = false;                   // an open cgroup.procs is passed
    bool has_lock = false;                     // the brokers' lock is passed last
    bool may_signal_other_runs = false;
    bool is_helper = false;  // argv names the helper as it is where the sandbox has mounts of its own

    bool operator==(const Request&) const = default;
};

inline constexpr size_t request_limit = size_t{64} << 20U;

std::string encode(const Request& request);
Result<Request> decode_request(std::string_view bytes);

struct Denial {
    DenialKind kind = DenialKind::write;
    std::string target;
    Reason reason;
    std::string process;
    bool can_be_allowed = false;
    bool is_absent = false;     // inside; only the engine can tell whether it is hidden or missing
    bool needs_folder = false;  // a name was to change, not a file
};

std::string encode(const Denial& denial);
Result<Denial> decode_denial(std::string_view bytes);

}  // namespace cordon::control

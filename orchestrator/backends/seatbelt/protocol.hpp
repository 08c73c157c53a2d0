// What the engine and macOS's sandbox-helper agree on.
//
//   engine ── spawns ──► sandbox-helper --keep ──► sandbox-exec ──► sandbox-helper --enter ──► the command
//
// The keeper is outside the sandbox and confines nothing. It leads the run's session, so that job control
// works, and kills the session when its channel closes, so that a dead engine leaves nothing. The three after
// it are one process. The variables and arguments of the command reach it only once it is confined.
#pragma once

#include <sys/types.h>

#include <cstdint>

namespace cordon::seatbelt {

// The descriptors that the keeper gets, and passes on but for its channel.
inline constexpr int request_fd = 0;    // a control::Request, up to its end
inline constexpr int progress_fd = 1;   // closes at the exec; see below
inline constexpr int complaint_fd = 2;  // sandbox-exec's stderr
inline constexpr int channel_fd = 3;
inline constexpr int terminal_fd = 4;  // /dev/null if there is none
inline constexpr int first_passed_fd = 5;

// Progress is `refused` and why; or `entered`, and then errno if the exec failed.
inline constexpr char entered = '+';
inline constexpr char refused = '-';

// On the channel, which is a stream.
struct Note {
    enum class Kind : uint32_t {
        // To the keeper; value is the signal.
        signal_command,
        signal_group,
        signal_foreground,
        kill_tree,
        // To the engine; as in ProcessEvent.
        stopped,
        exited,
        tree_ended,
    };
    Kind kind = Kind::kill_tree;
    int32_t value = 0;
    uint64_t cpu_microseconds = 0;
    uint64_t peak_bytes = 0;
};

// All but its leader, whose pid must not have been waited for. False if some would not die.
bool kill_session(pid_t session);

}  // namespace cordon::seatbelt

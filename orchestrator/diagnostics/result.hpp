// How a run ended.
#pragma once

#include <chrono>
#include <optional>

#include "orchestrator/backends/enforcement.hpp"
#include "orchestrator/policy/remedy.hpp"
#include "orchestrator/workspace/undo/outcome.hpp"
#include "proto/rules/reason.hpp"

namespace cordon {

namespace exit_codes {
inline constexpr int timeout = 124;
inline constexpr int own_failure = 125;
inline constexpr int not_executable = 126;
inline constexpr int not_found = 127;
inline constexpr int signalled = 128;
}  // namespace exit_codes

enum class KillReason : uint8_t { timeout, oom, signal, cancelled };

struct Violation {
    DenialKind kind = DenialKind::write;
    std::string target;
    Reason reason;
    Remedy remedy;
    size_t count = 1;
    std::string process;  // if it is known
};

struct RunResult {
    int exit_code = 0;
    int signal = 0;      // that ended the command
    int exec_errno = 0;  // if it never started
    std::chrono::steady_clock::duration duration{};
    std::optional<std::chrono::milliseconds> timeout;
    Usage usage;
    std::optional<KillReason> kill_reason;
    Enforcement enforcement;
    std::vector<Violation> violations;
    std::vector<std::string> held;  // the paths that this run has left waiting, relative to the workspace
    undo::Outcome changes;
    std::vector<std::string> observed;  // the kinds of violation that were watched for
    std::vector<std::string> warnings;  // trouble that is no denial, such as a dead parent proxy
    // For the summary alone.
    std::vector<std::string> withheld;  // variables, if the command has failed; the likeliest cause first
    bool takes_saved_rules = false;
};

std::string signal_name(int number);
Json to_json(const Violation& violation);
Json to_json(const RunResult& result);

// With nothing put into words, for cordond to send to the cordon of its own release.
Json typed_form(std::span<const Violation> violations);
std::vector<Violation> read_typed_violations(const Field& list);

}  // namespace cordon

// For subcommands that change what is trusted.
#pragma once

#include <fcntl.h>
#include <termios.h>

#include <functional>

#include "orchestrator/audit/audit.hpp"
#include "orchestrator/cli/ask.hpp"
#include "orchestrator/policy/resolve/files.hpp"
#include "orchestrator/support/failure.hpp"
#include "orchestrator/support/log.hpp"

namespace cordon::cli {

inline bool user_agrees(std::string_view question) {
    // What was typed ahead was no answer to this.
    ::tcflush(STDIN_FILENO, TCIFLUSH);
    or_throw(write_all(STDERR_FILENO, concat(question, " [y/N] ")));
    std::string answer;
    for (char letter = 0; answer.size() < 80 && ::read(STDIN_FILENO, &letter, 1) == 1 && letter != '\n';) {
        answer += letter;
    }
    if (::isatty(STDIN_FILENO) == 0) or_throw(write_all(STDERR_FILENO, "\n"));
    return contains(std::array{"y", "yes"}, ascii_lower(trim(answer)));
}

// Does the work, and audits it as done or refused, with `words` as they are by then.
inline void audited(const UserContext& caller, const std::string& event,
                    const std::vector<std::string>& words, const std::function<void()>& work) {
    const auto record = [&](const char* refusal) {
        const Status recorded =
            audit_decision(caller, event, describe_requester("cli", ::getpid()), words, refusal);
        if (!recorded) log::notice(recorded.failure().message);
    };
    try {
        work();
    } catch (const Failure& cause) {
        record(cause.what());
        throw;
    }
    record("");
}

inline bool is_inside_a_sandbox() {
    const Fd marker(::open(std::string(inside_marker).c_str(), O_RDONLY | O_CLOEXEC));
    return marker || exists(std::string(helper_inside));
}

// The stores are hidden in a sandbox, so it would seem that they are empty.
inline void require_owner(const UserContext& caller, std::string_view rule) {
    if (is_inside_a_sandbox() || holds_token(caller))
        throw Failure(rule, ", outside every sandbox and with no token");
}

}  // namespace cordon::cli

// For subcommands that change what is trusted.
#pragma once

#include <functional>

#include "orchestrator/audit/audit.hpp"
#include "orchestrator/support/failure.hpp"
#include "orchestrator/support/log.hpp"

namespace cordon::cli {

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

}  // namespace cordon::cli

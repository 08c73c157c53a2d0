// The last stage: the audit log.
#include "orchestrator/engine/stages.hpp"

namespace cordon {

Task<Status> audit(Engine* engine, AuditRecord record, UserContext owner, Environment known) {
    auto work = [line = std::move(record), whose = std::move(owner), variables = std::move(known)] {
        const Result<AuditLog> log = AuditLog::open(whose);
        return log ? log->append(line, variables) : Status(log.failure());
    };
    try {
        co_return co_await engine->compute(std::move(work));
    } catch (const std::exception& failure) {
        co_return error(failure.what());
    }
}

Task<Status> record(const Assignment* assignment, const Admission* admission, AuditRecord entry) {
    const Requester& asking = assignment->order.blueprint.requester;
    const Sandbox* sandbox = admission->sandbox.get();
    entry.caller = asking.description;
    if (sandbox != nullptr && !sandbox->policy().tool.empty())
        entry.caller.set("tool", Json::bytes(sandbox->policy().tool));
    entry.argv = assignment->argv;
    entry.folder = asking.user.workspace;
    entry.sandbox = assignment->order.kept_name;
    entry.policy_digest = sandbox != nullptr ? sandbox->digest() : "";

    const Requester& opener = sandbox != nullptr ? sandbox->blueprint().requester : asking;
    co_return co_await audit(assignment->engine, std::move(entry), opener.owner,
                             known_secrets(asking, sandbox));
}

Environment known_secrets(const Requester& asking, const Sandbox* sandbox) {
    const Requester& opener = sandbox != nullptr ? sandbox->blueprint().requester : asking;
    // Not a holder's, who could blank out its command by making a secret of each word.
    Environment known = (opener.holds_token() ? opener.owner : asking.user).environment;
    if (sandbox != nullptr && !opener.holds_token()) {
        known.insert(sandbox->policy().environment.begin(), sandbox->policy().environment.end());
    }
    return known;
}

}  // namespace cordon

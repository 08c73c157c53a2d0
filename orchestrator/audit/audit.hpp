// The record of what ran: one JSON line for each run, in the user's state folder.
#pragma once

#include "orchestrator/policy/policy.hpp"
#include "proto/base/fd.hpp"

namespace cordon {

struct AuditRecord {
    // "run" once it has ended, "refused" if nothing ran, "unsandboxed" before an excluded command starts.
    // "file" is like "run", for a file method.
    // "update" has a kept sandbox's new host rules in place of a command, and "ask" the answer and its host.
    std::string event;
    Json caller;  // {"via": "cli" | "rpc" | "mcp", "pid", "uid"}
    std::vector<std::string> argv;
    std::string folder;
    std::string sandbox;        // a kept one's name
    std::string policy_digest;  // empty if the policy did not resolve
    Json result;                // as --report writes it; null unless the event is "run" or "file"
    std::string error;          // why it was refused
};

// The same for policies that enforce the same, whatever the caller's variables hold.
std::string policy_digest(const Policy& policy);

Json describe_requester(std::string_view via, pid_t pid);

// A line for a decision about trust. `event` is "tool", "token", "secret" or "undo", and `words` say what was
// asked, such as {"revoke", ID}. `refusal` is empty if it was granted.
Status audit_decision(const UserContext& owner, std::string event, Json requester,
                      std::vector<std::string> words, std::string refusal = {});

// A line for held changes that were approved or discarded, as `verb` says. None if there are no `paths`.
Status audit_held(const UserContext& owner, Json requester, std::string folder, std::string verb,
                  std::vector<std::string> paths);

class AuditLog {
public:
    // Makes the folder, so that a policy resolved afterwards hides it.
    static Result<AuditLog> open(const UserContext& caller);

    // Leaves out what looks secret, and the values of secret variables in `known`.
    // May wait briefly for other writers; safe on any thread.
    Status append(const AuditRecord& record, const Environment& known) const;

private:
    Fd folder_;
};

}  // namespace cordon

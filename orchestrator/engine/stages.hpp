// The stages of one command: admit, launch, attend and record. Execution calls them in turn.
#pragma once

#include "orchestrator/audit/audit.hpp"
#include "orchestrator/engine/recording.hpp"
#include "orchestrator/engine/sandbox.hpp"
#include "orchestrator/policy/commands/commands.hpp"

namespace cordon {

class ToolRun;

// For callers that cannot be relied on to interrupt a command.
inline constexpr std::chrono::milliseconds unattended_timeout = std::chrono::minutes(2);

// A job for cordon's helper, which runs in a command's place. It gets no variables, and no command rule
// applies. Once it has started, it is for whoever gave it to audit.
struct Errand {
    std::vector<std::string> words;  // what the audit log and the history call it
    uint64_t continued_step = 0;     // of undo, which is to take in its write if it can
};

struct Order {
    Command command;
    Blueprint blueprint;            // in a kept sandbox only its requester counts
    std::shared_ptr<Sandbox> kept;  // null for a one-off run
    // If set, the command is one step of undo however it pauses, and the history lists it as this.
    std::string only_step;
    bool names_withheld = true;  // the variables, after a failure
    std::string kept_name;
    std::optional<std::chrono::milliseconds> timeout;  // can only shorten the policy's
    bool is_unattended = false;
    std::optional<Errand> errand;  // only in a kept sandbox
};

// Any may be null.
struct RunObserver {
    std::function<void(const std::string&)> notice;  // without it, notices become warnings
    std::function<void(const std::string&)> debug;
    std::function<void(const Policy&)> starting;
    std::function<void(Fd terminal, std::optional<std::chrono::milliseconds> timeout)> started;
    std::function<void(const Violation&)> violation;
    std::function<void()> stopped;
    std::function<void()> exited;
};

// What was asked for, and whom to tell how it goes.
struct Assignment {
    Engine* engine;
    Order order;
    RunObserver observer;
    std::vector<std::string> argv;  // as it was asked for
    Scope preparing;                // aborted if it is told to end before it starts
    std::vector<std::string> notices;

    void notify(const std::string& text) {
        if (observer.notice) return observer.notice(text);
        notices.push_back(text);
    }
};

// A stage fills its result in as it goes, since what it had set up when it threw must still be wound up.

struct Admission {
    std::shared_ptr<Sandbox> sandbox;
    std::shared_ptr<const Policy> policy;
    std::shared_ptr<ViolationLog> log;
    std::shared_ptr<ToolRun> tool;  // null unless the policy is a tool's
    std::optional<std::chrono::milliseconds> timeout;
    CommandVerdict verdict;
};

// Opens the sandbox unless it is a kept one, and judges the command line.
Task<> admit(Assignment* assignment, Admission* admission);

struct Launched {
    std::shared_ptr<Run> run;            // null if there was nothing to start
    int exec_errno = 0;                  // then why
    std::unique_ptr<Enclosure> outside;  // for an excluded command
    HeldMark held_before;
    std::shared_ptr<Recording> recording;  // null unless changes are recorded
};

// `on_starting` is called just before any process is started, and throws to prevent that.
Task<> launch(Assignment* assignment, const Admission* admission, std::function<void()> on_starting,
              Launched* launched);

// Waits for the command and what it leaves behind.
Task<> attend(Assignment* assignment, const Admission* admission, const Launched* launched,
              RunResult* result);
// Closes what the stages opened, however far they got, and completes the result.
Task<> wind_up(Assignment* assignment, Admission* admission, const Launched* launched, RunResult* result);

// `entry` says what happened, and gets the rest.
Task<Status> record(const Assignment* assignment, const Admission* admission, AuditRecord entry);

// The variables whose secret values are kept out of what is stored of a run.
Environment known_secrets(const Requester& asking, const Sandbox* sandbox);

// Adds those that no backend knows of.
void complete_gaps(const Policy& policy, Enforcement& enforcement);

// Off the loop where that could take long.
Task<CommandVerdict> judge(Engine* engine, std::vector<std::string> argv, const Policy* policy,
                           const UserContext* caller);

// Adds what it can to the audit log of `owner`, less the secrets among `known`.
Task<Status> audit(Engine* engine, AuditRecord record, UserContext owner, Environment known);

}  // namespace cordon

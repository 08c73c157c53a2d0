// One command, from the request for it to its line in the audit log. Every front end runs commands
// through this, which is why they behave alike.
#pragma once

#include "orchestrator/audit/audit.hpp"
#include "orchestrator/engine/sandbox.hpp"
#include "orchestrator/policy/commands/commands.hpp"

namespace cordon {

class ToolRun;

// For callers that cannot be relied on to interrupt a command.
inline constexpr std::chrono::milliseconds unattended_timeout = std::chrono::minutes(2);

struct Order {
    Command command;
    Blueprint blueprint;            // in a kept sandbox only its caller counts
    std::shared_ptr<Sandbox> kept;  // null for a one-off run
    std::string kept_name;
    std::optional<std::chrono::milliseconds> timeout;  // can only shorten the policy's
    bool is_unattended = false;
    Json requester;  // for the audit log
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

// Off the loop where that could take long.
Task<CommandVerdict> judge(Engine* engine, std::vector<std::string> argv, const Policy* policy,
                           const UserContext* caller);

// Adds what it can to the audit log of `owner`, less the secrets among `known`.
Task<Status> audit(Engine* engine, AuditRecord record, UserContext owner, Environment known);

class Execution {
public:
    Execution(Engine& engine, Order order, RunObserver observer);

    // Throws if nothing ran, unless that is because it was blocked or told to end.
    Task<RunResult> perform();

    // Both work at any stage.
    void signal(int number, SignalTarget target);
    void cancel(Haste haste);

private:
    Task<> carry_out();
    Task<> start_outside(CommandVerdict verdict);
    Task<> start_inside();
    Task<> refuse_gaps();
    Task<> admit_tool();
    Task<> store_tools_secrets();
    // False if it is no module, and the result then says why.
    Task<bool> hand_to_wasm_runtime();
    void list_gaps(Enforcement& enforcement) const;
    Task<> attend();
    Task<> wind_up();
    Task<Status> record(std::string event, std::string refusal);
    void choose_timeout();
    void begin_start();
    void give_start_up_after(std::chrono::milliseconds patience);
    void end_before_start(KillReason reason, int number);
    void notify(const std::string& text);

    Engine* engine_;
    Order order_;
    RunObserver observer_;
    std::vector<std::string> argv_;
    Scope preparing_;
    Scope starting_;
    Alarm patience_with_start_;
    bool is_starting_ = false;
    std::shared_ptr<Sandbox> sandbox_;
    std::unique_ptr<Enclosure> outside_;
    std::shared_ptr<ViolationLog> log_;
    std::shared_ptr<Run> run_;
    std::shared_ptr<ToolRun> tool_;
    std::optional<std::chrono::milliseconds> timeout_;
    std::vector<std::pair<int, SignalTarget>> early_signals_;
    std::vector<std::string> notices_;
    bool has_exited_ = false;
    RunResult result_;
};

}  // namespace cordon

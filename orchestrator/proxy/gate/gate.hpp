// The one way out of a sandbox. Every protocol validates, judges, routes and dials through here.
#pragma once

#include "orchestrator/proxy/gate/resolver.hpp"
#include "orchestrator/proxy/gate/verdict.hpp"
#include "orchestrator/proxy/http/parser.hpp"

namespace cordon::proxy {

struct Inspection;

struct Observer {
    std::function<void(DenialKind kind, const std::string& target, const Denial&)> denied;
    // Trouble that only the user can mend, and that most clients would hide.
    std::function<void(const std::string&)> warn;
    std::function<void(const std::string&)> trace;
    // Decides on hosts that no rule names. Nothing if no answer came.
    std::function<Task<std::optional<bool>>(std::string target)> ask;
    // Whether there is anyone to ask just now.
    std::function<bool()> can_ask = [] { return false; };
    // Called before each verdict, so that rules which have just changed can be set.
    std::function<void()> before_judging = [] {};
    // What the client is told of a denial.
    std::function<std::string(const std::string& target, const Denial&)> explain;
};

struct Route {
    Target target;
    const ParentProxy* parent = nullptr;  // null for a direct connection

    bool operator==(const Route&) const = default;
};

class Gate {
public:
    Gate(asio::io_context& loop, std::shared_ptr<const NetworkPolicy> policy, Observer observer,
         std::shared_ptr<Inspection> inspection)
        : loop_(&loop),
          policy_(std::move(policy)),
          hosts_(*policy_),
          observer_(std::move(observer)),
          inspection_(std::move(inspection)),
          resolver_(loop),
          answered_(loop) {}

    // All of these throw Refusal, and tell the observer of denials.

    // It may ask the client, and reports nothing.
    Task<std::optional<Denial>> judge(Target target);
    // `parsed` is what was made of the text that the client `asked` for. Looks nothing up.
    Task<Route> admit(Result<Target> parsed, std::string asked, Traffic traffic, std::string process);
    // To the route's parent if it has one, or else to a vetted address of its target.
    Task<std::unique_ptr<Stream>> connect(Route route, Scope scope);
    // To the target, through the parent if there is one.
    Task<std::unique_ptr<Stream>> tunnel(Route route, Scope scope);

    [[noreturn]] void deny(const std::string& target, const Denial& denial) const;
    // For a response from a parent that is the parent's own complaint.
    [[noreturn]] void blame_parent(const ParentProxy& parent, Cause cause, std::string_view complaint) const;
    void check_login_was_accepted(const ParentProxy& parent, const http::Head& response) const;

    // Forgets what was answered.
    void set_rules(HostRules hosts);
    // Those in force, with what the client has approved. `policy` has the ones that the sandbox opened with.
    const HostRules& hosts() const { return hosts_; }
    const NetworkPolicy& policy() const { return *policy_; }
    const Observer& observer() const { return observer_; }
    // Null unless the policy reads requests.
    Inspection* inspection() const { return inspection_.get(); }

private:
    Task<> consult(Target target);
    Task<std::unique_ptr<Stream>> connect_directly(Target target, Scope scope);
    Task<std::unique_ptr<Stream>> connect_to_parent(const ParentProxy* parent, Scope scope);

    asio::io_context* loop_;
    std::shared_ptr<const NetworkPolicy> policy_;
    HostRules hosts_;
    Observer observer_;
    std::shared_ptr<Inspection> inspection_;
    Resolver resolver_;
    std::set<std::string> being_asked_;
    std::set<std::string> declined_;
    Change answered_;
};

}  // namespace cordon::proxy

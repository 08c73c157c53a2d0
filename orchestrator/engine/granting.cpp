// The part of a sandbox that lets its user allow more hosts while it is open: by saving a rule, or by
// answering.
#include "orchestrator/engine/sandbox.hpp"
#include "orchestrator/engine/stages.hpp"
#include "orchestrator/policy/network/groups.hpp"
#include "orchestrator/workspace/saved_rules.hpp"

namespace cordon {
namespace {

// A connection to the sandbox's own loopback passes no gate, and an idle one must be cut too.
constexpr std::chrono::seconds look_interval(1);

// A web server's name is meant with all its ports, as in a denial's hint.
std::string rule_for(const std::string& target) {
    const Target parsed = Target::parse(target).or_empty();
    const bool is_web =
        (parsed.port == 80 || parsed.port == 443) && !parsed.host.address() && !parsed.host.is_localhost();
    return is_web ? parsed.host.text() : target;
}

}  // namespace

MoreHosts Sandbox::more_hosts() {
    const std::weak_ptr<Sandbox> place = weak_from_this();
    MoreHosts more{.are_possible = spec_.takes_saved_rules};
    more.take_in_saved = [place] {
        if (const std::shared_ptr<Sandbox> sandbox = place.lock()) sandbox->take_in_saved_hosts();
    };
    more.can_ask = [place] {
        const std::shared_ptr<Sandbox> sandbox = place.lock();
        return sandbox && (sandbox->blueprint_.ask || sandbox->blueprint_.ask_user ||
                           (sandbox->spec_.takes_saved_rules && can_watcher_answer(sandbox->workspace_)));
    };
    more.ask = blueprint_.ask ? blueprint_.ask
                              : [place](std::string target) { return ask_user(place, std::move(target)); };
    return more;
}

Task<std::optional<bool>> Sandbox::ask_user(std::weak_ptr<Sandbox> place, std::string target) {
    std::shared_ptr<Sandbox> sandbox = place.lock();
    if (!sandbox) co_return std::nullopt;
    Engine* engine = sandbox->engine_;
    const Requester requester = sandbox->blueprint_.requester;
    const Workspace workspace = sandbox->workspace_;
    const auto warn = sandbox->warner();
    const auto on_terminal = sandbox->blueprint_.ask_user;
    const HostQuestion question{target, sandbox->spec_.takes_saved_rules};
    sandbox.reset();
    // A watcher spoils no screen.
    std::optional<Answer> given = co_await ask_watcher(&engine->loop(), workspace, question);
    if (!given && on_terminal) given = co_await on_terminal(question);
    if (!given) co_return std::nullopt;
    const Answer answer = *given;

    AuditRecord record{.event = "ask",
                       .caller = requester.description,
                       .argv = {std::string(name_of(answer_names, answer)), target},
                       .folder = requester.user.workspace};
    const Status recorded = co_await audit(engine, std::move(record), requester.owner, Environment());
    if (!recorded) warn(concat("an answer is not in the audit log: ", recorded.failure().message));
    if (answer != Answer::always || !question.can_be_saved) co_return answer != Answer::no;
    try {
        auto work = [requester, workspace, target] {
            return change_saved_rules({SavedRule::Kind::host, rule_for(target)}, requester.user, workspace,
                                      requester.description);
        };
        co_await engine->compute(std::move(work));
    } catch (const Failure& cause) {
        warn(concat(target, " is allowed, but the rule was not saved: ", cause.what()));
        co_return true;
    }
    // The saved rule decides, so that removing it takes the host away again.
    if (const std::shared_ptr<Sandbox> still_open = place.lock()) still_open->take_in_saved_hosts();
    co_return std::nullopt;
}

void Sandbox::follow_saved_hosts() {
    if (!spec_.takes_saved_rules) return;
    next_look_.set(look_interval, [this] {
        take_in_saved_hosts();
        follow_saved_hosts();
    });
}

void Sandbox::take_in_saved_hosts() {
    const UserContext& user = blueprint_.requester.user;
    if (!spec_.takes_saved_rules || !network_) return;
    if (const std::string stamp = saved_rules_stamp(user);
        std::exchange(blueprint_.saved_stamp, stamp) == stamp)
        return;
    NetworkPolicy saved;
    try {
        // Its proxies' settings were not needed at the start, and must not be passed by now.
        if (!policy_->network.parents) ParentProxies::of(user);
        saved = saved_hosts(user, workspace_);
    } catch (const Failure& cause) {
        audience_->warn(concat("no saved host is allowed any more: ", cause.what()));
    }
    // A group that is still saved keeps its hosts. A new one takes a look at the user's settings.
    std::vector<HostRule> new_groups = saved.allowed_groups;
    for (const HostRule& rule : policy_->network.allowed) {
        const auto is_its_group = [&](const HostRule& group) {
            return group.group == rule.group && group.origin == rule.origin;
        };
        if (std::ranges::none_of(saved.allowed_groups, is_its_group)) continue;
        saved.allowed.push_back(rule);
        std::erase_if(new_groups, is_its_group);
    }
    set_saved_hosts(saved.allowed);
    detach(engine_->loop(),
           complete_saved_hosts(shared_from_this(), std::move(saved.allowed), std::move(new_groups)));
}

void Sandbox::set_saved_hosts(const std::vector<HostRule>& saved) {
    network_->set_saved_rules(saved);
    Policy updated = *policy_;
    std::vector<HostRule>& allowed = updated.network.allowed;
    std::erase_if(allowed, [](const HostRule& rule) { return rule.origin.is(Origin::saved); });
    allowed.insert(allowed.end(), saved.begin(), saved.end());
    replace_policy(std::move(updated));
    renew_digest();
}

Task<> Sandbox::complete_saved_hosts(std::shared_ptr<Sandbox> sandbox, std::vector<HostRule> saved,
                                     std::vector<HostRule> groups) {
    const std::string stamp = sandbox->blueprint_.saved_stamp;
    for (const HostRule& group : groups) {
        try {
            // With the folders that have been saved as writable since.
            auto work = [group, spec = sandbox->spec_, user = sandbox->blueprint_.requester.user] {
                NetworkPolicy one;
                one.allowed_groups.push_back(group);
                return with_groups_expanded(std::move(one), with_saved_rules(spec, user), user).allowed;
            };
            const std::vector<HostRule> hosts = co_await sandbox->engine_->compute(std::move(work));
            if (sandbox->blueprint_.saved_stamp != stamp || !sandbox->spec_.takes_saved_rules) co_return;
            saved.insert(saved.end(), hosts.begin(), hosts.end());
            sandbox->set_saved_hosts(saved);
        } catch (const std::exception& cause) {
            sandbox->audience_->warn(cause.what());
        }
    }
    try {
        if (sandbox->spec_.takes_saved_rules) co_await sandbox->network_->forward_ports();
    } catch (const std::exception& cause) {
        sandbox->audience_->warn(cause.what());
    }
}

}  // namespace cordon

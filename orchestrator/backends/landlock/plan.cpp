#include "orchestrator/backends/landlock/plan.hpp"

#include <unistd.h>

#include <cstring>

#include "orchestrator/backends/brokered.hpp"
#include "orchestrator/backends/preload/library.hpp"
#include "orchestrator/policy/network/clients.hpp"
#include "orchestrator/policy/resolve/broker.hpp"
#include "orchestrator/policy/resolve/discover/discover.hpp"
#include "orchestrator/policy/resolve/private_home.hpp"
#include "orchestrator/support/shortage.hpp"
#include "proto/base/folders.hpp"
#include "proto/rules/paths.hpp"

namespace cordon::landlock_backend {
namespace {

constexpr uint16_t dns_port = 53;

class Planner {
public:
    explicit Planner(const Policy& policy) : policy_(&policy), allow_(policy.rules.allow()) {
        plan_.broker = policy.broker;
    }

    Plan run(const std::string& scratch) {
        for (PathRule rule : policy_->rules.deny()) {
            if (rule.origin.is(Origin::private_folder)) {
                rule.origin = {Origin::internal, concat("the landlock backend, which has no private ",
                                                        rule.path, "; use $TMPDIR")};
            }
            deny_.push_back(std::move(rule));
        }
        replace_private_folders(scratch);
        replace_devices();
        replace_home();
        plan_.broker.shown_instead = {{std::string(inside_marker), {}}};
        if (plan_.broker.mode.preloads()) {
            plan_.broker.shown_instead.push_back(
                {std::string(preloaded_library), std::string(restart_calls_library())});
        }
        // The first for a path is the one that is shown.
        if (account_) plan_.broker.shown_instead.push_back({account_->path, account_->content});
        for (const Substitute& each : policy_->substitutes) {
            plan_.broker.shown_instead.push_back({each.path, each.content});
            deny_.push_back({each.path, Access::write, Origin::protection});
        }
        replace_network();
        BrokerPolicy& broker = plan_.broker;
        broker.mode.namespaces = BrokerMode::Namespaces::none;
        share_processes(*policy_, broker, plan_.gaps);
        allow_.push_back(broker.reach.back());
        broker.rules = PathRules(allow_, deny_);

        for (const PathRule& rule : broker.rules.allow()) {
            const Decision decision = broker.rules.decide(rule.path);
            if (decision.read) broker.reach.push_back({rule.path, Access::read, {}});
            if (decision.execute && names_executing(rule.access)) let_run(rule.path);
        }
        plan_.helper.syscalls = policy_->syscalls;
        plan_.helper.sockets = Sockets::internet_and_unix;
        plan_.helper.landlock_abi_cap = policy_->landlock_abi_cap;
        list_gaps();
        return std::move(plan_);
    }

private:
    // They are on the host, so git's rules hold there as they do in the package caches.
    void replace_private_folders(const std::string& scratch) {
        BrokerPolicy& broker = plan_.broker;
        for (const std::string& folder : std::exchange(broker.private_folders, {})) {
            std::erase(broker.brokered, folder);
            const auto variable = policy_->discovered_variables.find("XDG_RUNTIME_DIR");
            const bool is_runtime =
                variable != policy_->discovered_variables.end() && variable->second == folder;
            const size_t kind = is_runtime ? 2 : folder == locate("/dev/shm").path ? 1 : 0;
            std::string& own =
                *std::array{&plan_.temporary_folder, &broker.shared_memory, &plan_.runtime_folder}.at(kind);
            own = join_path(scratch, scratch_folders.at(kind));
            if (is_runtime) plan_.hosts_runtime_folder = folder;
            broker.scratch = scratch;
            broker.brokered.push_back(own);
            broker.caches.push_back(own);
            allow_.push_back({own, Access::readwriteexecute, Origin::private_folder});
        }
        broker.lock_ranges = lock_ranges_of(policy_->broker, *policy_, broker.scratch);
    }

    // Variables and the password file lead to it, and links lead on to what is granted in the real one.
    void replace_home() {
        BrokerPolicy& broker = plan_.broker;
        const std::string& folder = policy_->private_home.folder;
        if (folder.empty()) return;
        for (const PathRule& rule : policy_->rules.deny()) {
            if (is_meant_for_private_files(rule) && contains(broker.not_private, rule.path))
                deny_.push_back(
                    {join_path(folder, relative_to(rule.path, policy_->home)), rule.access, rule.origin});
        }
        for (std::string& path : broker.not_private)
            path = join_path(folder, relative_to(path, policy_->home));
        std::ranges::replace(broker.brokered, policy_->home, folder);
        broker.private_home = folder;
        broker.caches.push_back(folder);
        allow_.push_back({folder, Access::execute, {Origin::internal, "the private home"}});
        const std::optional<Substitute> account = account_at_home(folder, {});
        if (account && policy_->rules.decide(account->path).read) account_ = account;
    }

    void replace_devices() {
        std::vector<PathRule> devices = policy_->devices;
        for (const std::string_view path : standard_devices) {
            devices.push_back({std::string(path), Access::readwrite, {}});
        }
        deny_.push_back(
            {"/dev", Access::read, {Origin::internal, "the sandbox, which has only harmless devices"}});
        allow_.insert(allow_.end(), devices.begin(), devices.end());
        plan_.helper.allow = devices;
        for (const char* path : {"/dev/ptmx", "/dev/pts"})
            plan_.broker.reach.push_back({path, Access::readwrite, {}});
    }

    void replace_network() {
        const NetworkPolicy& network = policy_->network;
        BrokerPolicy& broker = plan_.broker;
        if (!broker.mode.has_own_network()) return;
        broker.mode.network = BrokerMode::Network::hosts_confined;
        broker.engine_ports = {dns_port, network.http_port, network.socks_port};
        std::erase(broker.engine_ports, 0);
        // Even where the policy hides them, as no resolver would try TCP by itself.
        for (Substitute& each : resolver_settings(network, policy_->backend)) {
            const bool is_shown =
                std::ranges::count(broker.shown_instead, each.path, &ShownInstead::path) > 0;
            if (is_shown || base_name(each.path) == "hosts") continue;
            broker.shown_instead.push_back({std::move(each.path), std::move(each.content)});
        }
    }

    bool hides_programs_beneath(std::string_view folder) const {
        return std::ranges::any_of(deny_, [&](const PathRule& rule) {
            return hides(rule.access) && is_beneath(rule.path, folder) &&
                   !policy_->missing.contains(rule.path) && ::access(rule.path.c_str(), X_OK) == 0;
        });
    }

    // Landlock has no denial inside an allowance, and the broker cannot perform an exec. So the way to what
    // is hidden is granted entry by entry, but for where the command makes new ones.
    void let_run(const std::string& path) {
        const Decision decision = plan_.broker.rules.decide(path);
        if (!decision.execute || is_kernel_path(path)) return;
        const bool hides_some = hides_programs_beneath(path);
        if (!hides_some || decision.write) {
            hidden_can_run_ = hidden_can_run_ || hides_some;
            return plan_.helper.allow.push_back({path, Access::execute, {}});
        }
        const Result<std::vector<FolderEntry>> entries = unless_shortage(list_folder(path));
        for (const FolderEntry& entry : entries.or_empty()) {
            if (!entry.is_link) let_run(join_path(path, entry.name));
        }
    }

    void list_gaps() {
        std::vector<Gap>& gaps = plan_.gaps;
        gaps.push_back({Gap::no_mount_namespace});
        if (policy_->limits.temporary_bytes && !plan_.broker.scratch.empty()) {
            gaps.push_back({Gap::temporary_folder_unbounded});
        }
        if (hidden_can_run_) gaps.push_back({Gap::hidden_program});
        gaps.push_back({Gap::no_ipc_namespace});
        if (plan_.broker.mode.confines_hosts_network()) {
            gaps.push_back({Gap::no_network_namespace});
        }
        std::ranges::move(gaps_of_any_broker(*policy_), std::back_inserter(gaps));
    }

    const Policy* policy_;
    std::vector<PathRule> allow_;
    std::vector<PathRule> deny_;
    std::optional<Substitute> account_;
    bool hidden_can_run_ = false;
    Plan plan_;
};

// In a list too, as PATH is.
void lead_to_private_home(const BrokerPolicy& broker, Environment& environment) {
    const auto home = environment.find("HOME");
    if (broker.private_home.empty() || home == environment.end() || locate(home->second).path != broker.home)
        return;
    const Guard guard(broker);
    const std::string written = home->second;
    const auto moved = [&](std::string_view path) {
        for (const std::string& real : {written, broker.home}) {
            const std::string own =
                is_beneath(path, real) ? join_path(broker.private_home, relative_to(path, real)) : "";
            if (guard.is_in_private_home(own)) return own;
        }
        return std::string(path);
    };
    for (auto& [name, value] : environment) {
        std::string changed;
        for (size_t start = 0; start <= value.size();) {
            const size_t end = std::min(value.find(':', start), value.size());
            changed +=
                concat(start > 0 ? ":" : "", moved(std::string_view(value).substr(start, end - start)));
            start = end + 1;
        }
        value = std::move(changed);
    }
    home->second = broker.private_home;
}

}  // namespace

Plan make_plan(const Policy& policy, const std::string& scratch) {
    return Planner(policy).run(scratch);
}

void adapt_environment(const Plan& plan, Environment& environment) {
    const auto runtime = environment.find("XDG_RUNTIME_DIR");
    if (runtime != environment.end() && runtime->second == plan.hosts_runtime_folder)
        runtime->second = plan.runtime_folder;
    lead_to_private_home(plan.broker, environment);
    if (plan.temporary_folder.empty()) return;
    const auto is_out_of_reach = [&](const std::string& path) {
        return is_within(path, "/tmp") && !plan.broker.rules.decide(path).read;
    };
    for (auto& [name, value] : environment) {
        const bool names_scratch_space = contains(std::array{"TMPDIR", "TMP", "TEMP"}, name);
        // Package caches go there if they have no better place.
        if (is_out_of_reach(value) && (names_scratch_space || is_within(value, "/tmp/cache"))) {
            value = plan.temporary_folder + (names_scratch_space ? "" : value.substr(std::strlen("/tmp")));
        }
    }
    environment.emplace("TMPDIR", plan.temporary_folder);
    // These take no notice of it.
    environment["JAVA_TOOL_OPTIONS"].insert(0, concat("-Djava.io.tmpdir='", plan.temporary_folder, "' "));
    environment.emplace("TMUX_TMPDIR", plan.temporary_folder);
    if (const auto maven = environment.find("MAVEN_OPTS"); maven != environment.end()) {
        constexpr std::string_view cache = "=/tmp/cache/";
        if (const size_t at = maven->second.find(cache); at != std::string::npos) {
            maven->second.replace(at + 1, std::strlen("/tmp"), plan.temporary_folder);
        }
    }
}

std::vector<std::string> describe(const Plan& plan) {
    std::vector<std::string> lines;
    lines.reserve(plan.helper.allow.size());
    for (const PathRule& rule : plan.helper.allow) {
        lines.push_back(concat(names_executing(rule.access) ? "run " : "device ", rule.path));
    }
    for (const std::string& tree : plan.broker.brokered) lines.push_back(concat("write ", tree));
    for (const ShownInstead& each : plan.broker.shown_instead)
        lines.push_back(concat("substitute ", each.path));
    return lines;
}

}  // namespace cordon::landlock_backend

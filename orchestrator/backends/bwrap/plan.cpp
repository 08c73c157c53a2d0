#include "orchestrator/backends/bwrap/plan.hpp"

#include "orchestrator/backends/brokered.hpp"
#include "orchestrator/backends/preload/library.hpp"
#include "orchestrator/policy/resolve/broker.hpp"
#include "orchestrator/policy/resolve/helper_form.hpp"
#include "orchestrator/policy/resolve/private_home.hpp"
#include "orchestrator/policy/resolve/special_paths.hpp"
#include "orchestrator/policy/spec/usual_limits.hpp"
#include "proto/rules/paths.hpp"

namespace cordon::bwrap {
namespace {

using Kind = Step::Kind;

// Behind a link, since ASan stops a program that has mapped a file with its name in it.
constexpr std::string_view library_file = "/dev/.cordon/restart-calls.so";

// Why a path needs a look.
struct Point {
    const Link* link = nullptr;
    const Substitute* substitute = nullptr;
    const PathRule* private_folder = nullptr;
    const TrackedFile* tracked = nullptr;
    bool is_device = false;
    bool ruled = false;
    bool needs_folder = false;
};

const std::array<Link, 5>& device_links() {
    static const std::array<Link, 5> links{{
        {"/dev/fd", "/proc/self/fd"},
        {"/dev/ptmx", "pts/ptmx"},
        {"/dev/stdin", "/proc/self/fd/0"},
        {"/dev/stdout", "/proc/self/fd/1"},
        {"/dev/stderr", "/proc/self/fd/2"},
    }};
    return links;
}

class Planner {
public:
    explicit Planner(const Policy& policy) : policy_(&policy), rules_(rules_for_mounts(policy)) {}

    Plan run() {
        plan_.own_network = policy_->network.mode != NetworkMode::unrestricted;
        plan_.root = wanted_at("/");
        add(Kind::terminals, "/dev/pts");
        if (policy_->broker.mode.guards()) add(Kind::file, inside_marker);
        if (policy_->broker.mode.preloads()) {
            add(Kind::file, library_file, restart_calls_library());
            add(Kind::link, preloaded_library, library_file);
        }
        std::vector<std::pair<std::string_view, View>> enclosing{{"/", plan_.root}};
        for (const auto& [path, point] : points()) {
            while (!is_within(path, enclosing.back().first)) enclosing.pop_back();
            enclosing.emplace_back(path, visit(path, point, enclosing.back().second));
        }
        pin();
        if (policy_->broker.mode.guards()) {
            list_brokers_gaps();
        } else {
            list_gaps();
        }
        std::ranges::move(gaps_of_any_broker(*policy_), std::back_inserter(plan_.gaps));
        return std::move(plan_);
    }

private:
    std::map<std::string_view, Point, TreeOrder> points() const {
        std::map<std::string_view, Point, TreeOrder> all{{"/dev", {}}, {"/proc", {}}};
        for (const PathRule& rule : rules_.allow()) all[rule.path].ruled = true;
        for (const PathRule& rule : rules_.deny()) {
            if (!policy_->missing.contains(rule.path)) all[rule.path].ruled = true;
        }
        for (const PathRule& folder : policy_->private_folders) all[folder.path].private_folder = &folder;
        for (const std::string_view device : standard_devices) all[device].is_device = true;
        for (const PathRule& device : policy_->devices) all[device.path].is_device = true;
        for (const Link& link : device_links()) all[link.path].link = &link;
        for (const Link& link : policy_->links) {
            if (!is_kernel_path(link.path)) all[link.path].link = &link;
        }
        for (const Substitute& each : policy_->substitutes) all[each.path].substitute = &each;
        for (const std::string* folder : {&policy_->workspace, &policy_->home}) {
            if (!folder->empty() && !is_kernel_path(*folder)) all[*folder].needs_folder = true;
        }
        for (const std::string& path : policy_->placeholders) all[path].needs_folder = true;
        for (const TrackedFile& file : policy_->tracked_files) all[file.path].tracked = &file;
        all.erase("/");
        return all;
    }

    void add(Kind kind, std::string_view path, std::string_view text = {}) {
        plan_.steps.push_back({kind, std::string(path), std::string(text)});
    }

    View wanted_at(std::string_view path) const {
        const Decision decision = rules_.decide(path);
        return decision.write ? View::writable : decision.read ? View::read_only : View::nothing;
    }

    uint64_t size_of(std::string_view private_folder) const {
        const UsualLimits& usual = usual_limits();
        return policy_->limits.temporary_bytes.value_or(
            base_name(private_folder) == "tmp" ? usual.temporary_bytes : usual.shared_memory_bytes);
    }

    // Returns what is shown at `path` and beneath it.
    View visit(std::string_view path, const Point& point, View shown) {
        if (point.private_folder != nullptr) {
            const bool writable = names_writing(point.private_folder->access);
            add(writable ? Kind::private_folder : Kind::hide, path, writable ? concat(size_of(path)) : "");
            return writable ? View::private_folder : View::nothing;
        }
        if (point.tracked != nullptr) return visit_tracked(*point.tracked, shown);
        if (path == policy_->home && !policy_->private_home.folder.empty()) {
            // Hidden first, so that the real one never shows.
            if (shown >= View::read_only) add(Kind::hide, path);
            add(Kind::home, path, policy_->private_home.folder);
            return View::private_home;
        }
        // The engine has made the links and folders there.
        if (shown == View::private_home && wanted_at(path) == View::nothing && !is_masked_in_home(path))
            return shown;
        // With the host's file beneath it, a save from outside would drop the copy and uncover that.
        const bool is_only_a_copy =
            point.substitute != nullptr && point.substitute->hides_secret && shown < View::read_only;
        if (is_only_a_copy) {
            shown = View::read_only;
        } else if (is_kernel_path(path)) {
            shown = visit_kernel_path(path, point, shown);
        } else if (point.ruled) {
            shown = change_view(path, shown, wanted_at(path));
        }
        if (point.substitute != nullptr) add(Kind::substitute, path, point.substitute->content);
        if (shown >= View::read_only) return shown;
        if (point.link != nullptr) {
            add(Kind::link, path, point.link->target);
        } else if (point.needs_folder) {
            add(Kind::folder, path);
        }
        return shown;
    }

    bool is_masked_in_home(std::string_view path) const {
        const PathRule* denial = rules_.decide(path).hidden_by;
        return denial != nullptr && denial->path == path && is_meant_for_private_files(*denial) &&
               contains(policy_->broker.not_private, path);
    }

    View visit_tracked(const TrackedFile& file, View shown) {
        if (file.look == TrackedFile::Look::unmasked || (shown != View::nothing && shown < View::read_only))
            return shown;
        plan_.steps.push_back({shown == View::nothing ? Kind::blank : Kind::hide, file.path,
                               file.look == TrackedFile::Look::link ? file.content : "", file.content.size(),
                               file.is_executable});
        return View::nothing;
    }

    View visit_kernel_path(std::string_view path, const Point& point, View shown) {
        if (path == "/dev") return View::nothing;
        if (path == "/proc") shown = View::read_only;
        // Root owns the kernel's settings, and bwrap leaves /proc/sys writable.
        if (path == "/proc" && policy_->is_root_inside()) add(Kind::freeze, path);
        if (point.is_device) {
            add(Kind::device, path);
            return View::read_only;
        }
        const Decision decision = rules_.decide(path);
        const PathRule* denial = decision.hidden_by;
        if (denial == nullptr && point.ruled && is_within(path, "/proc") && shown == View::read_only) {
            add(Kind::freeze, path);
        }
        return denial != nullptr && denial->path == path ? change_view(path, shown, View::nothing) : shown;
    }

    View change_view(std::string_view path, View shown, View wanted) {
        if (wanted == shown) return wanted;
        // In a private folder too, where writes would otherwise land and seem to succeed.
        if (wanted == View::nothing) add(Kind::hide, path);
        if (wanted == View::read_only) add(shown == View::writable ? Kind::freeze : Kind::read, path);
        if (wanted == View::writable) add(Kind::write, path);
        return wanted;
    }

    // `mv a b` must not carry a mount away from its name, leaving the name free.
    void pin() {
        std::set<std::string_view, TreeOrder> pins;
        const auto pin_upwards = [&](std::string_view path) {
            for (; path != "/" && !is_kernel_path(path); path = parent_of(path)) {
                if (rules_.decide(parent_of(path)).write && !pins.insert(path).second) break;
            }
        };
        for (const Step& step : plan_.steps) {
            if (step.is_guard()) pin_upwards(parent_of(step.path));
        }
        for (const std::string& link : policy_->fixed_links) pin_upwards(link);
        // Children first, since a pin covers what is beneath it.
        plan_.pins.assign(pins.rbegin(), pins.rend());
    }

    void list_gaps() {
        std::vector<Gap>& gaps = plan_.gaps;
        const auto is_writable = [&](const PathRule& rule) {
            return !rule.origin.is(Origin::cache) && rules_.decide(rule.path).write;
        };
        if (std::ranges::any_of(rules_.allow(), is_writable)) {
            gaps.push_back({Gap::new_protected_names, {concat(policy_->protected_depth)}});
        }
        if (policy_->has_writable_repository) {
            gaps.push_back({Gap::git_can_be_redirected});
        }
        const auto takes_away = [](const Step& step) {
            return (step.kind == Kind::hide || step.kind == Kind::freeze) && !is_kernel_path(step.path);
        };
        if (std::ranges::any_of(plan_.steps, takes_away) ||
            std::ranges::any_of(policy_->substitutes, &Substitute::hides_secret)) {
            gaps.push_back({Gap::replaced_file});
        }
        for (const std::string& glob : policy_->denied_globs) {
            gaps.push_back({Gap::glob_matched_once, {quote(glob)}});
        }
        for (const std::string& path : policy_->missing) {
            // If the parent is out of reach, so is whatever appears in it.
            const Decision around = rules_.decide(parent_of(path));
            if (around.write || (around.read && rules_.decide(path).hidden_by != nullptr)) {
                gaps.push_back({Gap::missing_path, {quote(path)}});
            }
        }
        gaps.push_back({Gap::no_broker, {policy_->why_no_broker}});
    }

    // Unless the broker opens files for reading, all that is hidden in a readable tree is cordon's own
    // folders.
    void list_brokers_gaps() {
        const auto is_in_hosts_folder = [&](const Step& step) {
            return step.kind == Kind::hide && !is_kernel_path(step.path) &&
                   rules_.decide(parent_of(step.path)).read;
        };
        if (!policy_->broker.mode.opens_for_reading() &&
            std::ranges::any_of(plan_.steps, is_in_hosts_folder)) {
            plan_.gaps.push_back({Gap::replaced_own_folder});
        }
    }

    const Policy* policy_;
    PathRules rules_;
    Plan plan_;
};

// A right on a folder reaches through every mount beneath it, and must add nothing to a rule that was
// written.
Access access_to_home(const Policy& policy) {
    const auto would_gain = [&](const PathRule& rule) {
        const Decision decision = policy.rules.decide(rule.path);
        return is_beneath(rule.path, policy.home) && decision.read && !decision.execute &&
               !rule.origin.is_any_of({Origin::git, Origin::variable, Origin::authority}) &&
               !contains(policy.broker.sockets, rule.path);
    };
    return std::ranges::any_of(policy.rules.allow(), would_gain) ? Access::read : Access::execute;
}

}  // namespace

Plan make_plan(const Policy& policy) {
    return Planner(policy).run();
}

HelperPolicy supervisor_policy(const Policy& policy) {
    HelperPolicy helper;
    helper.allow = provided_allowances(policy);
    helper.allow.push_back({"/dev/pts", Access::readwrite, {}});
    helper.allow.push_back({std::string(helper_inside), Access::execute, {}});
    if (policy.broker.mode.guards()) helper.allow.push_back({std::string(inside_marker), Access::read, {}});
    if (policy.broker.mode.preloads()) helper.allow.push_back({std::string(library_file), Access::read, {}});
    // Threads are named, and debuggers work, by writing here. Root also owns the kernel's own files.
    if (!policy.is_root_inside()) helper.allow.push_back({"/proc", Access::readwrite, {}});
    for (const PathRule& rule : policy.rules.allow()) {
        const Decision decision = policy.rules.decide(rule.path);
        if (!decision.read) continue;
        const Access without_writing = names_executing(rule.access) ? Access::execute : Access::read;
        helper.allow.push_back({rule.path, decision.write ? rule.access : without_writing, {}});
    }
    if (!policy.private_home.folder.empty())
        helper.allow.push_back({policy.home, access_to_home(policy), {}});
    for (PathRule& rule : helper.allow) {
        if (contains(policy.broker.brokered, rule.path)) {
            rule.access = names_executing(rule.access) ? Access::execute : Access::read;
        }
    }
    helper.syscalls = policy.syscalls;
    helper.sockets = sockets_for(policy.network, true);
    // The mounts confine files without Landlock too, and the result says when they had to.
    helper.best_effort = true;
    helper.landlock_abi_cap = policy.landlock_abi_cap;
    return helper;
}

}  // namespace cordon::bwrap

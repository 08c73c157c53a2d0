#include "orchestrator/backends/bwrap/plan.hpp"

#include "orchestrator/policy/show.hpp"
#include "orchestrator/policy/special_paths.hpp"
#include "proto/rules/paths.hpp"

namespace cordon::bwrap {
namespace {

enum class View : uint8_t { nothing, private_folder, read_only, writable };

// What holds at a path and beneath it, up to the next path that a rule names.
struct Region {
    std::string_view path;
    View laid_out = View::nothing;  // by bwrap
    View shown = View::nothing;     // after the seals
    bool sealed = false;            // a seal covers bwrap's mounts here
    bool in_mask = false;
};

// Why a path needs a look.
struct Point {
    const Link* link = nullptr;
    const Substitute* substitute = nullptr;
    const PathRule* private_folder = nullptr;
    bool ruled = false;
    bool needs_folder = false;
};

class Planner {
public:
    explicit Planner(const Policy& policy) : policy_(&policy) {}

    Plan run() {
        plan_.own_network = policy_->network.mode != NetworkMode::unrestricted;
        for (const PathRule& device : policy_->devices) add_device(device.path);
        std::vector<Region> enclosing{{}};
        const std::map<std::string_view, Point, TreeOrder> all = points();
        for (const auto& [path, point] : all) {
            while (enclosing.size() > 1 && !is_within(path, enclosing.back().path)) enclosing.pop_back();
            Region region = enclosing.back();
            region.path = path;
            visit(point, region);
            enclosing.push_back(region);
        }
        // Root owns these nodes, and an owner needs no capability to change their mode.
        for (const std::string_view device : standard_devices) {
            if (policy_->caller_is_root)
                plan_.seals.push_back({Seal::Kind::read_only, std::string(device), {}});
        }
        pin();
        list_gaps();
        return std::move(plan_);
    }

private:
    std::map<std::string_view, Point, TreeOrder> points() const {
        std::map<std::string_view, Point, TreeOrder> all;
        for (const PathRule& rule : policy_->rules.allow()) all[rule.path].ruled = true;
        for (const PathRule& rule : policy_->rules.deny()) {
            if (!policy_->missing.contains(rule.path)) all[rule.path].ruled = true;
        }
        for (const PathRule& folder : policy_->private_folders) all[folder.path].private_folder = &folder;
        for (const Link& link : policy_->links) {
            if (!is_kernel_path(link.path)) all[link.path].link = &link;
        }
        for (const Substitute& each : policy_->substitutes) all[each.path].substitute = &each;
        for (const std::string* folder : {&policy_->workspace, &policy_->home}) {
            if (!folder->empty() && !is_kernel_path(*folder)) all[*folder].needs_folder = true;
        }
        return all;
    }

    void mount(Mount::Kind kind, std::string_view path, std::string_view target = {}) {
        plan_.mounts.push_back({kind, std::string(path), std::string(target)});
    }

    void seal(Seal::Kind kind, Region& region, std::string_view text = {}) {
        plan_.seals.push_back({kind, std::string(region.path), std::string(text)});
        if (kind == Seal::Kind::folder || kind == Seal::Kind::link) return;
        region.sealed = true;
        region.in_mask = kind == Seal::Kind::hide;
    }

    void add_device(const std::string& path) {
        mount(Mount::Kind::device, path);
        if (policy_->caller_is_root) plan_.seals.push_back({Seal::Kind::read_only, path, {}});
    }

    void visit(const Point& point, Region& region) {
        if (is_kernel_path(region.path)) {
            if (policy_->rules.decide(region.path).hidden_by != nullptr && !region.in_mask)
                seal(Seal::Kind::hide, region);
            return;
        }
        if (point.private_folder != nullptr) return make_private(*point.private_folder, region);
        if (point.ruled) apply_rules(region);
        if (point.substitute != nullptr) seal(Seal::Kind::substitute, region, point.substitute->content);
        if (region.shown >= View::read_only) return;
        if (point.link != nullptr) {
            region.in_mask ? seal(Seal::Kind::link, region, point.link->target)
                           : mount(Mount::Kind::link, region.path, point.link->target);
        } else if (point.needs_folder && region.path != "/") {
            region.in_mask ? seal(Seal::Kind::folder, region) : mount(Mount::Kind::folder, region.path);
        }
    }

    void make_private(const PathRule& folder, Region& region) {
        mount(Mount::Kind::private_folder, region.path);
        region.laid_out = region.shown = View::private_folder;
        if (!names_writing(folder.access)) {
            seal(Seal::Kind::read_only, region);
        } else if (region.sealed) {
            seal(Seal::Kind::restore, region);
        }
    }

    void apply_rules(Region& region) {
        const Decision decision = policy_->rules.decide(region.path);
        if (!decision.read) return hide(region);
        const View wanted = decision.write ? View::writable : View::read_only;
        const bool bound = wanted > region.laid_out;
        if (bound) {
            mount(decision.write ? Mount::Kind::writable : Mount::Kind::read_only, region.path);
            region.laid_out = wanted;
        }
        if (wanted != region.shown && (region.sealed || !bound)) {
            seal(decision.write ? Seal::Kind::restore : Seal::Kind::read_only, region);
        }
        region.shown = wanted;
    }

    void hide(Region& region) {
        if (region.shown == View::nothing) return;
        // Without a mask, writes here would land in the private folder and seem to succeed.
        if (region.shown == View::private_folder) mount(Mount::Kind::folder, region.path);
        seal(Seal::Kind::hide, region);
        region.shown = View::nothing;
    }

    // `mv a b` must not carry a seal away from its name, leaving the name free.
    void pin() {
        std::set<std::string_view, TreeOrder> pins;
        const auto pin_upwards = [&](std::string_view path) {
            for (; path != "/"; path = parent_of(path)) {
                if (policy_->rules.decide(parent_of(path)).write && !pins.insert(path).second) break;
            }
        };
        for (const Seal& each : plan_.seals) pin_upwards(parent_of(each.path));
        for (const std::string& link : policy_->fixed_links) pin_upwards(link);
        // Children first, since a pin covers what is beneath it.
        plan_.pins.assign(pins.rbegin(), pins.rend());
    }

    void list_gaps() {
        std::vector<std::string>& gaps = plan_.gaps;
        const auto is_writable = [&](const PathRule& rule) {
            return rule.origin != origins::cache && policy_->rules.decide(rule.path).write;
        };
        if (std::ranges::any_of(policy_->rules.allow(), is_writable)) {
            gaps.push_back(concat("protected names are guarded only if they existed at the start, within ",
                                  policy_->protected_depth,
                                  " levels and outside node_modules; new ones can be made"));
        }
        const auto is_file_seal = [](const Seal& each) { return !is_kernel_path(each.path); };
        if (std::ranges::any_of(plan_.seals, is_file_seal)) {
            gaps.emplace_back(
                "a denied or protected file that is replaced from outside during the run loses its guard");
        }
        for (const std::string& glob : policy_->denied_globs) {
            gaps.push_back(concat("the denial of ", quote(glob), " covers only what matched at the start"));
        }
        for (const std::string& path : policy_->missing) {
            // If the parent is out of reach, so is whatever appears in it.
            const Decision around = policy_->rules.decide(parent_of(path));
            const bool hidden = policy_->rules.decide(path).hidden_by != nullptr;
            if (around.write || (around.read && hidden))
                gaps.push_back(concat(quote(path), " is denied but does not exist, so it is not guarded"));
        }
        for (const std::string& path : policy_->hard_linked) {
            gaps.push_back(concat(quote(path), " has other hard links, which are not guarded"));
        }
    }

    const Policy* policy_;
    Plan plan_;
};

}  // namespace

Plan make_plan(const Policy& policy) {
    return Planner(policy).run();
}

HelperPolicy supervisor_policy(const Policy& policy) {
    HelperPolicy helper;
    helper.allow = provided_allowances(policy);
    helper.allow.push_back({"/dev/pts", Access::readwrite, {}});
    for (const PathRule& rule : policy.rules.allow()) {
        const Decision decision = policy.rules.decide(rule.path);
        if (!decision.read) continue;
        const Access without_writing = names_executing(rule.access) ? Access::execute : Access::read;
        helper.allow.push_back({rule.path, decision.write ? rule.access : without_writing, {}});
    }
    helper.syscalls = policy.syscalls;
    helper.sockets = sockets_for(policy.network, true);
    // The mounts confine files without Landlock too, and the result says when they had to.
    helper.best_effort = true;
    helper.landlock_abi_cap = policy.landlock_abi_cap;
    return helper;
}

}  // namespace cordon::bwrap

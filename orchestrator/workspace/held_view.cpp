#include "orchestrator/workspace/held_view.hpp"

#include "orchestrator/support/failure.hpp"
#include "orchestrator/support/platform.hpp"
#include "orchestrator/workspace/held_host.hpp"
#include "proto/rules/git/repositories.hpp"

namespace cordon {
namespace {

using holding::Order;

std::string stand_in(std::string path, mode_t mode) {
    if (!is_there(path)) or_throw(put_node(path, {mode}));
    return path;
}

HeldMount mount_for(const HeldStore& store, const HeldEntry& entry, const Policy& policy) {
    const std::string& path = entry.name.path;

    const struct stat point = status_of(path);
    HeldMount mount{
        path, entry.copy(),
        (is_there(entry.copy()) || S_ISDIR(point.st_mode)) && policy.broker.rules.decide(path).write};
    if (!is_there(mount.source))
        mount.source = S_ISDIR(point.st_mode) ? stand_in(entry.stand_in(), S_IFDIR | 0755)
                                              : stand_in(store.folder() + "/empty-file", S_IFREG | 0444);
    const auto mask = [&](const std::string& hidden) {
        const mode_t mode =
            is_beneath(hidden, path) ? status_of(mount.source + hidden.substr(path.size())).st_mode : 0;
        const auto is_above = [&](const HeldMount::Mask& each) { return is_within(hidden, each.path); };
        if (mode != 0 && std::ranges::none_of(mount.masks, is_above))
            mount.masks.push_back({hidden, S_ISDIR(mode)
                                               ? stand_in(store.folder() + "/empty-folder", S_IFDIR | 0555)
                                               : stand_in(store.folder() + "/closed-file", S_IFREG)});
    };
    for (const PathRule& rule : policy.rules.deny()) {
        if (hides(rule.access)) mask(rule.path);
    }
    const timespec changed = platform::times_of(point).second;
    mount.stamp =
        concat(status_of(mount.source).st_ino, " ", point.st_ino, " ", changed.tv_sec, ".", changed.tv_nsec);
    return mount;
}

// Looking for the user's edits to every name at every order would take too long.
bool is_concerned(const Order& order, const std::string& path) {
    return order.kind == Order::Kind::list || is_within(order.path, path) ||
           (!order.target.empty() && is_beneath(path, order.target));
}

void add_entry(HeldStore& store, HeldEntry& entry, const Policy& policy, HeldView& view) {
    using State = holding::Entry::State;
    const bool has_place = !has_lost_its_folder(entry);
    const bool has_copy = is_there(entry.copy());
    if (has_place && has_copy) std::ignore = make_way_to(entry.name.path);
    const bool is_shown = has_place && fit_mount_point(store, entry) && is_there(entry.name.path);
    if (is_shown) view.mounts.push_back(mount_for(store, entry, policy));
    const State state = has_copy ? State::present : is_shown ? State::removed_inside : State::removed;
    view.answer.table.entries.push_back({entry.name, state, 0, is_there(entry.base())});
}

}  // namespace

HeldView view_after(const Order& order, const Workspace& workspace, const Policy& policy) {
    HeldStore store(workspace, order.only_looks() ? HeldStore::IfAbsent::leave : HeldStore::IfAbsent::create);
    HeldView view;
    forget_replaced_folders(store);
    if (order.kind != Order::Kind::list) view.answer = carry_out(order, store, policy);
    const Guard guard(policy.broker);
    std::vector<HeldEntry*> shown;
    for (HeldEntry& entry : store.entries) {
        if (!may_be_shown(entry.name.path, policy, guard)) continue;
        if (is_concerned(order, entry.name.path) && !has_lost_its_folder(entry)) bring_in_edits(entry);
        shown.push_back(&entry);
    }
    announce_placeholders(store, shown);
    for (HeldEntry* entry : shown) add_entry(store, *entry, policy, view);
    store.save(!order.only_looks());
    view.generation = store.generation();
    view.index = HeldStore::peek(workspace);
    return view;
}

GitTargets hosts_git_targets(const holding::Table& table, const BrokerPolicy& policy) {
    std::set<std::string_view> folders;
    for (const holding::Entry& entry : table.entries) {
        if (entry.name.tool != "git") continue;
        for (std::string_view folder = parent_of(entry.name.path);
             policy.rules.decide(folder).write && folders.insert(folder).second;)
            folder = parent_of(folder);
    }
    GitTargets targets;
    if (folders.empty()) return targets;
    std::vector<Repository> repositories = find_repositories(policy, Search::near);
    for (const std::string_view folder : folders) {
        const std::optional<Repository> repository = repository_at(folder, policy);
        if (repository && std::ranges::count(repositories, repository->folder, &Repository::folder) == 0)
            repositories.push_back(*repository);
    }
    for (const Repository& repository : repositories) add_targets(repository, policy, targets);
    return targets;
}

}  // namespace cordon

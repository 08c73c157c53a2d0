#include "orchestrator/workspace/held_host.hpp"

#include <fcntl.h>

#include "proto/rules/git/merge.hpp"

namespace cordon {
namespace {

bool fits(mode_t mount_point, mode_t mode) {
    return mount_point != 0 && mode != 0 && S_ISDIR(mount_point) == S_ISDIR(mode);
}

bool has_placeholder(const HeldEntry& entry) {
    return entry.has_placeholder && is_empty(entry.name.path);
}

std::string hosts_path(const HeldEntry& entry) {
    const bool is_in_place = is_there(entry.name.path) && !has_placeholder(entry);
    return is_in_place ? entry.name.path : entry.aside();
}

Status remove_placeholder(HeldEntry& entry) {
    if (has_placeholder(entry)) TRY(apply_node(entry.name.path, {}, "/"));
    entry.has_placeholder = false;
    return {};
}

Status make_placeholder(HeldStore& store, HeldEntry& entry, mode_t mode, bool is_announced) {
    // First, so that one that a crash leaves is known for what it is.
    entry.has_placeholder = true;
    if (!is_announced) store.save();
    const Place place = TRY(place_of(entry.name.path));
    const MadeWritable writable(place);
    const bool is_made = S_ISDIR(mode)
                             ? ::mkdirat(place.folder.get(), place.name.c_str(), 0755) == 0
                             : static_cast<bool>(Fd(::openat(place.folder.get(), place.name.c_str(),
                                                             O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0644)));
    if (is_made) return {};
    entry.has_placeholder = false;
    return os_error("cannot make ", quote(entry.name.path));
}

// The user has put something at a name that was set aside. Theirs wins, and gets the files that it lacks.
Status rejoin_host(HeldEntry& entry) {
    const Tree aside = TRY(read_tree(entry.aside()));
    for (const auto& [key, node] : aside) {
        const bool has_room = S_ISDIR(status_of(path_in(entry.name.path, parent_of(key))).st_mode);
        if (has_room && !is_there(path_in(entry.name.path, key)))
            TRY(apply_node(entry.name.path, aside, key, Saving::durably));
    }
    if (!is_there(entry.copy())) TRY(write_tree(entry.copy(), TRY(read_tree(entry.base()))));
    entry.may_set_aside = false;
    return remove_tree(entry.aside());
}

// Nothing if they cannot be told apart by key.
std::optional<Node> with_users_keys(const Tree& base, const Tree& host, const Tree& copy) {
    const auto is_file = [](const Tree& tree) { return !tree.empty() && S_ISREG(tree.at("/").mode); };
    if (!is_file(host) || !is_file(copy) || (!base.empty() && !is_file(base))) return std::nullopt;
    const std::string& hosts = host.at("/").bytes;
    const auto keys = changed_git_keys(base.empty() ? "" : base.at("/").bytes, hosts);
    if (!keys || !changed_git_keys(copy.at("/").bytes, hosts)) return std::nullopt;
    const bool has_own_mode = !base.empty() && base.at("/").mode != copy.at("/").mode;
    return Node{(has_own_mode ? copy : host).at("/").mode, with_git_values(copy.at("/").bytes, hosts, *keys)};
}

Status merge_edits(const HeldEntry& entry) {
    const Tree host = TRY(read_hosts_version(entry));
    const Tree base = TRY(read_tree(entry.base()));
    const Tree copy = TRY(read_tree(entry.copy()));
    for (const std::string& key : differing_keys(base, host)) {
        const Node* held = find_node(copy, key);
        Status done = error("both have changed it");
        if (are_same(held, find_node(host, key))) {
            done = {};
        } else if (held == nullptr || are_same(held, find_node(base, key), entry.name.is_settings)) {
            // A removal has nothing to lose.
            done = apply_node(entry.copy(), host, key);
        } else if (const auto merged =
                       entry.name.is_settings ? with_users_keys(base, host, copy) : std::nullopt) {
            done = put_node(entry.copy(), *merged);
        }
        const bool is_folder_in_use = held != nullptr && held->is_folder() && !host.contains(key);
        if (done || is_folder_in_use) std::ignore = apply_node(entry.base(), host, key);
    }
    return {};
}

}  // namespace

Result<Tree> read_hosts_version(const HeldEntry& entry) {
    return read_tree(hosts_path(entry));
}

bool is_host_unchanged(const HeldEntry& entry) {
    const Result<Tree> host = read_hosts_version(entry);
    const Result<Tree> base = read_tree(entry.base());
    return host && base && *host == *base;
}

void bring_in_edits(HeldEntry& entry) {
    entry.has_placeholder = has_placeholder(entry);
    const std::string path = hosts_path(entry);
    if (path == entry.name.path && is_there(entry.aside()) && !rejoin_host(entry)) return;
    std::string stamp = stamp_of(path);
    if (stamp != entry.host_stamp && merge_edits(entry)) entry.host_stamp = std::move(stamp);
}

Status make_way_to(const std::string& path) {
    const std::string parent(parent_of(path));
    if (parent == "/" || is_there(parent)) return {};
    TRY(make_way_to(parent));
    return put_node(parent, {S_IFDIR | 0755});
}

Status restore_host(HeldEntry& entry) {
    TRY(remove_placeholder(entry));
    if (!is_there(entry.aside())) return {};
    if (is_there(entry.name.path)) return rejoin_host(entry);
    TRY(make_way_to(entry.name.path));
    return move_tree(entry.aside(), entry.name.path);
}

Status fit_mount_point(HeldStore& store, HeldEntry& entry, mode_t mode) {
    const std::string& path = entry.name.path;
    const bool is_announced = entry.has_placeholder;
    if (fits(status_of(entry.aside()).st_mode, mode)) TRY(restore_host(entry));
    if (fits(status_of(path).st_mode, mode)) return {};
    TRY(remove_placeholder(entry));
    if (is_there(path) && entry.may_set_aside && is_host_unchanged(entry)) {
        store.save();
        std::ignore = move_tree(path, entry.aside());
    }
    if (mode == 0) return {};
    if (is_there(path))
        return error("the host's must stay, and is ", S_ISDIR(mode) ? "no folder" : "a folder");
    return make_placeholder(store, entry, mode, is_announced);
}

void forget_replaced_folders(HeldStore& store) {
    store.entries.remove_if([](HeldEntry& entry) {
        if (entry.lost_at == 0 || has_lost_its_folder(entry)) return false;
        entry.lost_at = 0;
        return !entry.folder_identity.empty() && entry.folder_identity != identity_of(holder_of(entry));
    });
}

void announce_placeholders(HeldStore& store, std::span<HeldEntry* const> entries) {
    for (HeldEntry* entry : entries) {
        if (!entry->has_placeholder && !is_there(entry->name.path) && is_there(entry->copy()) &&
            !has_lost_its_folder(*entry))
            entry->has_placeholder = true;
    }
    store.save();
}

void settle(HeldStore& store) {
    constexpr uint64_t patience_with_folders = uint64_t{7} * 24 * 3600;
    const auto now = static_cast<uint64_t>(::time(nullptr));
    forget_replaced_folders(store);
    store.entries.remove_if([&](HeldEntry& entry) {
        if (has_lost_its_folder(entry)) {
            if (entry.lost_at == 0) entry.lost_at = now;
            return entry.went_with_folder || now > entry.lost_at + patience_with_folders ||
                   read_versions(entry).changes.empty();
        }
        entry.went_with_folder = false;
        entry.folder_identity = identity_of(holder_of(entry));
        bring_in_edits(entry);
        std::ignore = remove_placeholder(entry);
        std::string stamps = stamp_of(entry.base()) + stamp_of(entry.copy());
        if (stamps != entry.stamps_with_changes && read_versions(entry).changes.empty())
            return static_cast<bool>(restore_host(entry));
        entry.stamps_with_changes = std::move(stamps);
        return false;
    });
    store.save();
    store.tidy();
}

}  // namespace cordon

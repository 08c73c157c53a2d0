#include "orchestrator/workspace/home/prepare.hpp"

#include <fcntl.h>

#include "orchestrator/policy/resolve/files.hpp"
#include "orchestrator/support/digest.hpp"
#include "orchestrator/support/failure.hpp"
#include "orchestrator/workspace/home/files.hpp"
#include "orchestrator/workspace/home/homes.hpp"
#include "orchestrator/workspace/home/store.hpp"
#include "orchestrator/workspace/trees.hpp"

namespace cordon::home {
namespace {

// As the record has them, with the folders above.
std::set<std::string> names_of(const std::vector<HomeEntry>& entries, std::string_view variant) {
    std::set<std::string> names;
    for (const HomeEntry& entry : entries) {
        for (std::string name = concat(variant, "/", entry.path); name != variant;
             name.resize(name.rfind('/')))
            names.insert(name);
    }
    return names;
}

// Children first. An empty folder in place of something that was once granted would mislead.
void remove_unneeded(const HomeStore& store, Record& record, const std::set<std::string>& needed,
                     std::string_view variant) {
    const std::vector<std::string> made(record.entries.rbegin(), record.entries.rend());
    for (const std::string& name : made) {
        if (!name.starts_with(concat(variant, "/")) || needed.contains(name)) continue;
        remove_entry(store.path(), name);
        record.entries.erase(name);
    }
}

class Copies {
public:
    Copies(const Policy& policy, const std::vector<HomeEntry>& entries) : home_(&policy.private_home) {
        for (const SettingsCopy& copy : home_->copies) {
            const std::string path = "/" + copy.path;
            const auto collides = [&](const HomeEntry& entry) {
                return is_within(path, "/" + entry.path) || is_within("/" + entry.path, path);
            };
            const bool is_for_home = copy.place == SettingsCopy::Place::home;
            const bool fits = is_for_home
                                  ? copy.path.starts_with('.') && std::ranges::none_of(entries, collides)
                                  : !home_->caches.empty();
            if (fits && path == normal_path(path)) wanted_[root_of(copy) + path] = &copy;
        }
    }

    // What the command has made of a copy stays, until the user changes the original.
    void write(Record& record) const {
        for (const auto& [path, copy] : wanted_) {
            const std::string digest = sha256_hex(copy->content);
            if (std::exchange(record.copies[path], digest) != digest || !is_there(path))
                or_throw(write_copy(root_of(*copy), *copy));
        }
    }

    void remove_others(Record& record) const {
        std::erase_if(record.copies, [&](const auto& known) {
            const auto& [path, digest] = known;
            if (wanted_.contains(path) || !(is_beneath(path, home_->folder) ||
                                            (!home_->caches.empty() && is_beneath(path, home_->caches))))
                return false;
            const std::optional<std::string> content = read_located_file(path);
            return !content || sha256_hex(*content) != digest || remove_tree(path);
        });
    }

private:
    const std::string& root_of(const SettingsCopy& copy) const {
        return copy.place == SettingsCopy::Place::home ? home_->folder : home_->caches;
    }

    const PrivateHome* home_;
    std::map<std::string, const SettingsCopy*> wanted_;  // by its path on the host
};

}  // namespace

Prepared prepare(Policy policy, const UserContext& owner, const std::string& token) {
    // A token has a path, which its holder may have turned into a link to another project.
    if (const Location start = locate(policy.private_home.workspace);
        start.kind != FileKind::folder || !start.links.empty())
        throw Failure(quote(policy.private_home.workspace), " is no longer the folder that it was");
    const Workspace workspace = find_workspace(owner, policy.private_home.workspace);
    expire(workspace.state);
    const HomeStore store =
        HomeStore::open(workspace.state, workspace.key, HomeStore::IfAbsent::create).value();
    const std::string variant =
        Variant{policy.backend == BackendKind::landlock, !policy.rules.decide(policy.workspace).write, token}
            .name();
    const std::string folder = join_path(store.path(), variant);
    or_throw(make_folders(folder));
    // Its time says when it was last used.
    if (!token.empty()) ::utimensat(AT_FDCWD, folder.c_str(), nullptr, AT_SYMLINK_NOFOLLOW);
    Prepared prepared{with_private_home(std::move(policy), folder)};
    const std::vector<HomeEntry> entries = home_entries(prepared.policy);
    const std::set<std::string> needed = names_of(entries, variant);
    const Copies copies(prepared.policy, entries);

    const Record before = store.read();
    Record record = before;
    // Caches go by path, so those of the old place may come to be another project's.
    if (std::exchange(record.workspace, workspace.path) != workspace.path) record.caches.clear();
    record.gone_since = 0;
    if (const std::string& caches = prepared.policy.private_home.caches; !caches.empty())
        record.caches.insert(caches);
    // Another sandbox may need them.
    if (!store.is_in_use()) {
        copies.remove_others(record);
        remove_unneeded(store, record, needed, variant);
    }
    record.entries.insert(needed.begin(), needed.end());
    copies.write(record);
    if (record != before) store.write(record);
    for (const HomeEntry& entry : entries) or_throw(make_entry(folder, entry));
    prepared.in_use = store.use();
    return prepared;
}

}  // namespace cordon::home

#include "orchestrator/workspace/home/homes.hpp"

#include <fcntl.h>

#include <chrono>
#include <ctime>
#include <filesystem>

#include "orchestrator/policy/resolve/files.hpp"
#include "orchestrator/support/failure.hpp"
#include "orchestrator/workspace/home/store.hpp"
#include "orchestrator/workspace/trees.hpp"

namespace cordon::home {
namespace {

constexpr uint64_t seconds_per_day = 86'400;

uint64_t bytes_in(const std::string& folder) {
    namespace fs = std::filesystem;
    constexpr uint64_t block = 512;
    uint64_t bytes = 0;
    std::error_code failure;
    for (fs::recursive_directory_iterator each(folder, fs::directory_options::skip_permission_denied,
                                               failure);
         !failure && each != fs::recursive_directory_iterator(); each.increment(failure)) {
        struct stat status{};
        // A share for each name, so that hard links count once.
        if (::lstat(each->path().c_str(), &status) == 0)
            bytes += static_cast<uint64_t>(status.st_blocks) * block /
                     (S_ISDIR(status.st_mode) ? 1 : std::max<uint64_t>(status.st_nlink, 1));
    }
    return bytes;
}

std::vector<std::string> all_keys(const std::string& state) {
    std::vector<std::string> keys;
    const Result<std::vector<FolderEntry>> entries = list_folder(homes_folder(state));
    for (const FolderEntry& entry : entries.or_empty()) {
        if (entry.is_folder) keys.push_back(entry.name);
    }
    return keys;
}

bool is_gone(const Record& record, const std::string& key) {
    return identity_of(record.workspace) != key;
}

// Caches go by path, so a new project in the old one's place has them by now.
void remove(const HomeStore& store, const Record& record, const std::string& key) {
    if (!is_gone(record, key) || !exists(record.workspace)) {
        for (const std::string& caches : record.caches) or_throw(remove_tree(caches));
    }
    store.remove();
}

std::vector<Summary> go_through(const Workspace& workspace, Scope scope, bool clears) {
    std::vector<Summary> homes;
    for (const std::string& key :
         scope == Scope::all ? all_keys(workspace.state) : std::vector{workspace.key}) {
        std::optional<HomeStore> store = HomeStore::open(workspace.state, key, HomeStore::IfAbsent::give_up);
        if (!store) continue;
        const Record record = store->read();
        Summary home{.workspace = record.workspace, .folder = store->path(), .is_gone = is_gone(record, key)};
        const std::vector<std::string> variants = store->variants();
        // No run is to wait for the counting.
        store.reset();
        for (const std::string& variant : variants) home.bytes += bytes_in(join_path(home.folder, variant));
        for (const std::string& caches : record.caches) home.cache_bytes += bytes_in(caches);
        store = HomeStore::open(workspace.state, key, HomeStore::IfAbsent::give_up);
        home.is_in_use = store && store->is_in_use();
        if (store && clears && !home.is_in_use) remove(*store, record, key);
        homes.push_back(std::move(home));
    }
    std::ranges::sort(homes, std::greater(),
                      [](const Summary& home) { return home.bytes + home.cache_bytes; });
    return homes;
}

// Tokens come and go while their workspace stays.
void expire_holders_homes(const HomeStore& store, Record& record, uint64_t now) {
    for (const std::string& variant : store.variants()) {
        const std::string folder = join_path(store.path(), variant);
        const auto used = static_cast<uint64_t>(status_of(folder).st_mtime);
        if (!Variant::is_a_holders(variant) || now < used + days_until_expiry * seconds_per_day ||
            store.is_in_use())
            continue;
        or_throw(remove_tree(folder));
        std::erase_if(record.entries,
                      [&](const std::string& entry) { return entry.starts_with(variant + "/"); });
        std::erase_if(record.copies, [&](const auto& copy) { return is_beneath(copy.first, folder); });
        store.write(record);
    }
}

// Whether it was removed.
bool expire_one(const std::string& state, const std::string& key, uint64_t now) {
    try {
        const std::optional<HomeStore> store = HomeStore::open(state, key, HomeStore::IfAbsent::give_up);
        if (!store) return false;
        Record record = store->read();
        expire_holders_homes(*store, record, now);
        const uint64_t since = !is_gone(record, key) ? 0 : record.gone_since != 0 ? record.gone_since : now;
        if (std::exchange(record.gone_since, since) != since) store->write(record);
        if (since == 0 || now < since + days_until_expiry * seconds_per_day || store->is_in_use())
            return false;
        remove(*store, record, key);
        return true;
    } catch (const Failure&) {
        // `cordon home --all` names the trouble.
        return false;
    }
}

}  // namespace

std::vector<Summary> list(const Workspace& workspace, Scope scope) {
    return go_through(workspace, scope, false);
}

std::vector<Summary> clear(const Workspace& workspace, Scope scope) {
    return go_through(workspace, scope, true);
}

Json to_json(const std::vector<Summary>& homes) {
    Json list = Json::array();
    for (const Summary& home : homes) {
        list.add(Json::object()
                     .set("workspace", Json::bytes(home.workspace))
                     .set("folder", Json::bytes(home.folder))
                     .set("bytes", Json::integer(static_cast<int64_t>(home.bytes)))
                     .set("cacheBytes", Json::integer(static_cast<int64_t>(home.cache_bytes)))
                     .set("inUse", Json::boolean(home.is_in_use))
                     .set("gone", Json::boolean(home.is_gone)));
    }
    return list;
}

void expire(const std::string& state) {
    const std::string stamp = join_path(homes_folder(state), "swept");
    const auto now = static_cast<uint64_t>(::time(nullptr));
    if (now - static_cast<uint64_t>(status_of(stamp).st_mtime) < seconds_per_day) return;
    // A command waits meanwhile, so the next goes on where this has left off.
    const auto deadline = std::chrono::steady_clock::now() + std::chrono::milliseconds(100);
    for (const std::string& key : all_keys(state)) {
        if (expire_one(state, key, now) && std::chrono::steady_clock::now() > deadline) return;
    }
    if (make_folders(homes_folder(state))) std::ignore = put_node(stamp, {S_IFREG | 0600});
}

}  // namespace cordon::home

#include "orchestrator/workspace/held_store.hpp"

#include <fcntl.h>
#include <sys/file.h>

#include "orchestrator/policy/resolve/files.hpp"
#include "orchestrator/state/folder.hpp"
#include "orchestrator/support/failure.hpp"
#include "orchestrator/support/random.hpp"
#include "proto/wire/holding.hpp"

namespace cordon {
namespace {

constexpr int format_version = 1;
constexpr const char* index_name = "index.json";
constexpr const char* reviewed_name = "reviewed.json";
constexpr size_t id_bytes = 8;
constexpr std::chrono::seconds patience(20);

bool is_id(std::string_view name) {
    return name.size() == 2 * id_bytes &&
           name.find_first_not_of("0123456789abcdef") == std::string_view::npos;
}

}  // namespace

HeldStore::HeldStore(Workspace workspace, IfAbsent if_absent)
    : workspace_(std::move(workspace)), folder_(workspace_.store() + "/held") {
    if (lock(if_absent)) load();
    saved_ = to_text(as_json());
    if (!move_) return;
    finish_move();
    save();
}

// Closing is not enough if another thread has forked meanwhile.
HeldStore::~HeldStore() {
    if (lock_) ::flock(lock_.get(), LOCK_UN);
}

std::string HeldStore::peek(const Workspace& workspace) {
    return read_small_file(concat(workspace.store(), "/held/", index_name)).value_or("");
}

// Whoever has the lock may remove the folder.
bool HeldStore::lock(IfAbsent if_absent) {
    const auto deadline = std::chrono::steady_clock::now() + patience;
    while (std::chrono::steady_clock::now() < deadline) {
        if (if_absent == IfAbsent::create) {
            const Result<Fd> made = make_folders(folder_);
            if (!made && made.failure().number != ENOENT) throw Failure(made.failure());
        }
        Fd folder(::open(folder_.c_str(), O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC));
        if (!folder && errno != ENOENT) throw Failure(os_error("cannot open ", quote(folder_)));
        if (!folder && if_absent == IfAbsent::leave) return false;
        if (!folder) continue;
        or_throw(lock_until(folder.get(), quote(folder_), deadline));
        struct stat status{};
        if (::fstat(folder.get(), &status) != 0 || status.st_nlink == 0 ||
            status.st_ino != status_of(folder_).st_ino)
            continue;
        lock_ = std::move(folder);
        return true;
    }
    throw Failure("cannot lock ", quote(folder_));
}

Store HeldStore::file(std::string name) const {
    return {folder_, or_throw(open_exact(lock_.get(), ".")), std::move(name), format_version};
}

void HeldStore::load() {
    const Store index = file(index_name);
    Document document(index.read(), printable(index.path()));
    const Field root = document.root();
    const auto absolute = [&](const std::string& path) {
        return normal_path(join_path(workspace_.path, path));
    };
    // From a random start, so that a new store is not taken for the one before it.
    generation_ = root["generation"] ? root["generation"].integer(1, INT64_MAX)
                                     : std::stoull(random_hex(2), nullptr, 16);
    for (const Field& each : root["entries"].elements()) {
        const Field id = each.required("id");
        if (!is_id(id.text())) id.reject("is not an entry's id");
        HeldEntry& entry = entries.emplace_back(
            holding::read_held_name(each), join_path(folder_, id.text()), each["hasPlaceholder"].boolean(),
            each["maySetAside"].boolean(), each["wentWithFolder"].boolean(), each["folderIdentity"].text(),
            each["lostAt"].integer(0, INT64_MAX), each["hostStamp"].text(), each["stampsWithChanges"].text());
        entry.name.path = absolute(entry.name.path);
    }
    if (const Field move = root["move"])
        move_ = {absolute(move["from"].text()), absolute(move["to"].text()), move["inode"].text()};
    or_throw(document.status());
}

Json HeldStore::as_json() const {
    // What lies in the workspace moves with it.
    const auto stored = [&](const std::string& path) {
        return is_beneath(path, workspace_.path) ? workspace_.relative(path) : path;
    };
    Json list = Json::array();
    for (const HeldEntry& entry : entries) {
        HeldName name = entry.name;
        name.path = stored(name.path);
        list.add(holding::to_json(name)
                     .set("id", Json::bytes(base_name(entry.folder)))
                     .set("hasPlaceholder", Json::boolean(entry.has_placeholder))
                     .set("maySetAside", Json::boolean(entry.may_set_aside))
                     .set("wentWithFolder", Json::boolean(entry.went_with_folder))
                     .set("folderIdentity", Json::bytes(entry.folder_identity))
                     .set("lostAt", Json::integer(static_cast<int64_t>(entry.lost_at)))
                     .set("hostStamp", Json::bytes(entry.host_stamp))
                     .set("stampsWithChanges", Json::bytes(entry.stamps_with_changes)));
    }
    Json json = Json::object().set("version", Json::integer(format_version)).set("entries", std::move(list));
    if (move_) {
        json.set("move", Json::object()
                             .set("from", Json::bytes(stored(move_->from)))
                             .set("to", Json::bytes(stored(move_->to)))
                             .set("inode", Json::bytes(move_->inode)));
    }
    return json;
}

void HeldStore::save(bool is_news) {
    Json json = as_json();
    std::string text = to_text(json);
    if (!lock_ || (text == saved_ && (!is_news || has_saved_))) return;
    const std::string marker = join_path(workspace_.store(), work_tree_marker);
    if (workspace_.is_work_tree && !exists(marker)) or_throw(put_node(marker, {S_IFREG | 0600}));
    json.set("generation", Json::integer(static_cast<int64_t>(++generation_)));
    file(index_name).write(json.set("workspace", Json::bytes(workspace_.path)));
    saved_ = std::move(text);
    has_saved_ = true;
}

HeldEntry* HeldStore::entry_at(std::string_view path) {
    const auto found =
        std::ranges::find_if(entries, [&](const HeldEntry& each) { return is_within(path, each.name.path); });
    return found != entries.end() ? &*found : nullptr;
}

std::vector<HeldEntry*> HeldStore::entries_beneath(std::string_view path) {
    std::vector<HeldEntry*> found;
    for (HeldEntry& each : entries) {
        if (is_beneath(each.name.path, path)) found.push_back(&each);
    }
    return found;
}

Result<HeldEntry> HeldStore::new_entry(HeldName name) {
    HeldEntry entry{std::move(name), join_path(folder_, random_hex(id_bytes))};
    TRY(put_node(entry.folder, {S_IFDIR | 0700}));
    return entry;
}

void HeldStore::drop(const HeldEntry& entry) {
    const std::string folder = entry.folder;
    entries.remove_if([&](const HeldEntry& each) { return each.folder == folder; });
    save();
    std::ignore = remove_tree(folder);
}

Status HeldStore::move_folder(const std::string& from, const std::string& to) {
    move_ = {from, to, concat(status_of(from).st_ino)};
    save();
    Status moved = move_tree(from, to);
    finish_move();
    save();
    return moved;
}

void HeldStore::finish_move() {
    const Move move = std::exchange(move_, std::nullopt).value();
    if (concat(status_of(move.to).st_ino) != move.inode) return;
    for (HeldEntry* entry : entries_beneath(move.from)) {
        const std::string path = join_path(move.to, relative_to(entry->name.path, move.from));
        // What was removed there went with its folder.
        entries.remove_if([&](const HeldEntry& each) {
            return !is_beneath(each.name.path, move.from) &&
                   (is_within(each.name.path, path) || is_within(path, each.name.path));
        });
        entry->name.path = path;
        entry->folder_identity.clear();
    }
}

void HeldStore::tidy() {
    if (!lock_) return;
    for (const FolderEntry& each : list_folder(folder_).or_empty()) {
        const std::string path = join_path(folder_, each.name);
        if (is_id(each.name) && std::ranges::count(entries, path, &HeldEntry::folder) == 0)
            std::ignore = remove_tree(path);
    }
    if (!entries.empty()) return;
    if (!exists(join_path(workspace_.store(), undo_folder)))
        std::ignore = remove_tree(join_path(workspace_.store(), work_tree_marker));
    std::ignore = remove_tree(folder_);
    ::rmdir(workspace_.store().c_str());
    ::rmdir(std::string(parent_of(workspace_.store())).c_str());
    ::flock(lock_.get(), LOCK_UN);
    lock_.reset();
}

HeldStore::Reviewed HeldStore::reviewed() const {
    if (!lock_) return std::nullopt;
    const Store record = file(reviewed_name);
    Document document(record.read(), printable(record.path()));
    if (!document.root()["changes"]) return std::nullopt;
    std::map<std::string, std::string> digests;
    for (const Field& each : document.root()["changes"].elements())
        digests[each["path"].text()] = each["digest"].text();
    or_throw(document.status());
    return digests;
}

void HeldStore::set_reviewed(const Reviewed& digests) const {
    if (!lock_) return;
    if (!digests) return void(or_throw(remove_tree(join_path(folder_, reviewed_name))));
    Json list = Json::array();
    for (const auto& [path, digest] : *digests)
        list.add(Json::object().set("path", Json::bytes(path)).set("digest", Json::bytes(digest)));
    file(reviewed_name)
        .write(Json::object().set("version", Json::integer(format_version)).set("changes", std::move(list)));
}

}  // namespace cordon

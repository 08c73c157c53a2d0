#include "orchestrator/workspace/home/store.hpp"

#include <fcntl.h>
#include <sys/file.h>

#include "orchestrator/policy/resolve/files.hpp"
#include "orchestrator/state/folder.hpp"
#include "orchestrator/state/store.hpp"
#include "orchestrator/support/failure.hpp"
#include "orchestrator/workspace/trees.hpp"

namespace cordon::home {
namespace {

constexpr int format_version = 1;
constexpr std::chrono::seconds lock_patience(10);

Store record_in(const std::string& path, const Fd& folder) {
    return {path, or_throw(open_exact(folder.get(), ".")), "home.json", format_version};
}

std::set<std::string> read_set(const Field& list) {
    const std::vector<std::string> texts = list.texts();
    return {texts.begin(), texts.end()};
}

}  // namespace

std::string homes_folder(const std::string& state) {
    return join_path(state, "homes");
}

HomeStore::Unlocking::~Unlocking() {
    ::flock(fd.get(), LOCK_UN);
}

std::optional<HomeStore> HomeStore::open(const std::string& state, const std::string& key,
                                         IfAbsent if_absent) {
    const std::string path = join_path(homes_folder(state), key);
    const auto deadline = std::chrono::steady_clock::now() + lock_patience;
    // Whoever had the lock may have removed it.
    for (;;) {
        if (if_absent == IfAbsent::create) or_throw(make_folders(path));
        Fd folder(::open(path.c_str(), O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC));
        if (!folder && errno == ENOENT && if_absent == IfAbsent::give_up) return std::nullopt;
        if (!folder) throw Failure(os_error("cannot open ", quote(path)));
        or_throw(lock_until(folder.get(), quote(path), deadline));
        struct stat status{};
        if (::fstat(folder.get(), &status) != 0 || status.st_nlink > 0)
            return HomeStore(path, std::move(folder));
    }
}

std::vector<std::string> HomeStore::variants() const {
    std::vector<std::string> names;
    for (const FolderEntry& entry : or_throw(list_folder(path_))) {
        if (entry.is_folder) names.push_back(entry.name);
    }
    return names;
}

Record HomeStore::read() const {
    const Store file = record_in(path_, folder_->fd);
    Document document(file.read(), printable(file.path()));
    const Field root = document.root();
    Record record{root["workspace"].text(), root["goneSince"].integer(0, INT64_MAX), read_set(root["caches"]),
                  read_set(root["entries"])};
    for (const Field& copy : root["copies"].elements())
        record.copies[copy["path"].text()] = copy["sha256"].text();
    or_throw(document.status());
    return record;
}

void HomeStore::write(const Record& record) const {
    Json copies = Json::array();
    for (const auto& [path, digest] : record.copies)
        copies.add(Json::object().set("path", Json::bytes(path)).set("sha256", Json::bytes(digest)));
    record_in(path_, folder_->fd)
        .write(Json::object()
                   .set("version", Json::integer(format_version))
                   .set("workspace", Json::bytes(record.workspace))
                   .set("goneSince", Json::integer(static_cast<int64_t>(record.gone_since)))
                   .set("caches", Json::list(record.caches))
                   .set("entries", Json::list(record.entries))
                   .set("copies", std::move(copies)));
}

Fd HomeStore::open_users_file() const {
    struct stat status{};
    return or_throw(open_own_file(folder_->fd.get(), "users", O_RDWR | O_CREAT, status));
}

bool HomeStore::is_in_use() const {
    const Fd file = open_users_file();
    return ::flock(file.get(), LOCK_EX | LOCK_NB) != 0 || ::flock(file.get(), LOCK_UN) != 0;
}

Fd HomeStore::use() const {
    Fd file = open_users_file();
    if (::flock(file.get(), LOCK_SH | LOCK_NB) != 0) throw Failure(os_error("cannot lock ", quote(path_)));
    return file;
}

// The record goes last, so that what is left after a failure can still be listed.
void HomeStore::remove() const {
    for (const std::string& variant : variants()) or_throw(remove_tree(join_path(path_, variant)));
    or_throw(remove_tree(path_));
}

}  // namespace cordon::home

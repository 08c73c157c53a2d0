#include "orchestrator/state/store.hpp"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/resource.h>

#include <cstdio>

#include "orchestrator/state/folder.hpp"
#include "orchestrator/support/failure.hpp"
#include "orchestrator/support/scope.hpp"
#include "proto/rules/paths.hpp"

namespace cordon {
namespace {

constexpr size_t largest_store = size_t{32} << 20U;
constexpr std::chrono::seconds patience_with_writers(10);

}  // namespace

Store::Store(const UserContext& owner, std::string name, int version)
    : name_(std::move(name)),
      path_(join_path(or_throw(state_folder(owner)), name_)),
      version_(version),
      folder_(or_throw(open_state_folder(owner))) {}

Store::Store(const std::string& folder_path, Fd folder, std::string name, int version)
    : name_(std::move(name)),
      path_(join_path(folder_path, name_)),
      version_(version),
      folder_(std::move(folder)) {}

Json Store::read() const {
    struct stat status{};
    const Result<Fd> file = open_own_file(folder_.get(), name_, O_RDONLY, status);
    if (!file && file.failure().number == ENOENT)
        return Json::object().set("version", Json::integer(version_));
    if (!file) throw Failure(file.failure(), concat("in ", quote(parent_of(path_)), ": "));
    if ((status.st_mode & 077U) != 0) {
        throw Failure(quote(path_), " is open to other users; if none can have changed it, chmod 600 it");
    }
    const Result<std::string> text = read_all(file->get(), largest_store);
    if (!text) throw Failure(text.failure(), concat(quote(path_), " "));
    Json content = or_throw(parse_json(*text, printable(path_)));
    Document head(content, printable(path_));
    const uint64_t version = head.root().required("version").integer(1, INT32_MAX);
    or_throw(head.status());
    if (std::cmp_greater(version, version_)) {
        throw Failure(quote(path_), " has format version ", version, ", which needs a newer cordon");
    }
    return content;
}

void Store::update(const std::function<void(Json&)>& change) const {
    struct stat status{};
    const Fd lock = or_throw(open_own_file(folder_.get(), name_ + ".lock", O_RDWR | O_CREAT, status));
    or_throw(lock_until(lock.get(), quote(path_), std::chrono::steady_clock::now() + patience_with_writers));
    // Closing is not enough if another thread has forked meanwhile.
    const Deferred unlock([&] { ::flock(lock.get(), LOCK_UN); });
    Json content = read();
    change(content);
    write(content);
}

void Store::write(const Json& content) const {
    if (const Status written = replace_with(to_text(content, JsonLayout::indented) + "\n"); !written) {
        throw Failure(written.failure(), concat("cannot save ", quote(path_), ": "));
    }
}

Status Store::replace_with(std::string_view text) const {
    // What is saved must open again.
    if (text.size() > largest_store) return error("it would have more than ", largest_store, " bytes");
    TRY(parse_json(text, name_));
    // A write beyond `ulimit -f` would kill the process.
    rlimit limit{};
    if (::getrlimit(RLIMIT_FSIZE, &limit) == 0 && text.size() > limit.rlim_cur) {
        return error("it would pass the file size limit");
    }
    const std::string draft = name_ + ".new";
    const auto discard = [&] { ::unlinkat(folder_.get(), draft.c_str(), 0); };
    discard();
    const Deferred unless_renamed(discard);
    struct stat status{};
    const Fd file = TRY(open_own_file(folder_.get(), draft, O_WRONLY | O_CREAT | O_EXCL, status));
    if (::fchmod(file.get(), 0600) != 0) return os_error("chmod");
    TRY(write_all(file.get(), text));
    if (::fsync(file.get()) != 0) return os_error("fsync");
    if (::renameat(folder_.get(), draft.c_str(), folder_.get(), name_.c_str()) != 0)
        return os_error("rename");
    // Otherwise a power cut could undo the rename, and with it a revocation.
    const Fd listing(::openat(folder_.get(), ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC));
    if (listing) ::fsync(listing.get());
    return {};
}

}  // namespace cordon

#include "native-helper/broker/core/resolve.hpp"

#include <fcntl.h>
#include <linux/magic.h>
#include <linux/openat2.h>
#include <sys/stat.h>
#include <sys/statfs.h>
#include <sys/syscall.h>

#include <climits>

#include "native-helper/broker/core/crew.hpp"
#include "native-helper/broker/no_namespaces/processes.hpp"
#include "proto/rules/paths.hpp"

namespace cordon::helper::broker {
namespace {

constexpr int most_links = 40;
constexpr uint64_t proc_root_inode = 1;

// struct statx, which this libc lacks.
struct Statx {
    uint32_t mask, block_size;
    uint64_t attributes;
    uint32_t names, user, group;
    uint16_t mode, spare;
    uint64_t inode, size, blocks, attributes_mask;
    struct Time {
        uint64_t seconds;
        uint32_t nanoseconds, spare;
    } accessed, born, changed, modified;
    uint64_t represented_device, device, mount;
    std::array<uint64_t, 13> more;
};
static_assert(sizeof(Statx) == 256);
constexpr uint32_t wants_birth = 0x800;
constexpr uint32_t wanted_details = 0x1 | 0x4 | 0x100 | wants_birth | 0x1000;

Error from_errno() {
    return {{}, errno};
}

Result<std::string> read_link(int folder, const std::string& name) {
    std::array<char, PATH_MAX> target;
    const ssize_t length = ::readlinkat(folder, name.c_str(), target.data(), target.size());
    if (length < 0) return from_errno();
    if (static_cast<size_t>(length) == target.size()) return Error{{}, ENAMETOOLONG};
    return std::string(target.data(), static_cast<size_t>(length));
}

Result<std::string> path_of(const Fd& handle) {
    return read_link(AT_FDCWD, own_descriptor(handle.get()));
}

Result<Fd> open_handle(int folder, const std::string& name, int flags) {
    Fd handle = open_quickly(folder, name, O_PATH | flags);
    if (!handle) return from_errno();
    return handle;
}

Fd open_without_links(int start, const std::string& folder) {
    const open_how how{O_PATH | O_DIRECTORY | O_CLOEXEC, 0, RESOLVE_NO_SYMLINKS};
    return Fd(static_cast<int>(::syscall(SYS_openat2, start, folder.c_str(), &how, sizeof how)));
}

// A file that was opened outside shows the host's path, which may be another file's here.
bool is_on_own_mount(const std::string& path, uint64_t mount) {
    thread_local std::vector<uint64_t> known;
    if (contains(known, mount)) return true;
    for (std::string_view at = path; at.starts_with('/'); at = parent_of(at)) {
        const Result<Fd> same_name = open_exact(AT_FDCWD, std::string(at));
        if (!same_name && at != "/") continue;
        if (FileStatus::of(same_name.or_empty().get()).mount != mount) break;
        known.push_back(mount);
        return true;
    }
    return false;
}

// The kernel lets a process into its own, so the broker must keep callers out of the broker's.
bool is_brokers_own(std::string_view path) {
    return crew::has_thread(process_named_by(path));
}

class Walk {
public:
    Walk(const CallingThread& caller, LastName last) : caller_(&caller), last_(last) {}

    Result<ResolvedPath> from(int start, std::string path) {
        rest_ = std::move(path);
        if (!rest_.starts_with('/') && !take_shortcut(start)) at_ = TRY(caller_->handle(start));
        for (;;) {
            TRY(cross_folders());
            const bool has_slash = rest_.ends_with('/');
            const std::string name = rest_.substr(0, rest_.find('/'));
            const bool follows = last_ == LastName::followed ||
                                 last_ == (has_slash ? LastName::unfollowed : LastName::creatable);
            if (name.empty() || name == "." || name == "..") {
                return arrive(resolve_handle(TRY(open_handle(at_.get(), name.empty() ? "." : name, 0))),
                              has_slash);
            }
            const FileStatus status = FileStatus::of(at_.get(), name);
            if (status.type == 0 && errno != ENOENT) return from_errno();
            if (!S_ISLNK(status.type) || !follows) {
                std::string found =
                    join_path(links_ == 0 && !shortcut_.empty() ? shortcut_ : TRY(path_of(at_)), name);
                if (is_brokers_own(found)) return Error{{}, EACCES};
                return arrive(ResolvedPath{std::move(at_), name, {}, std::move(found), status}, has_slash);
            }
            if (TRY(follow(name))) return arrive(resolve_handle(std::move(at_)), has_slash);
        }
    }

private:
    Result<ResolvedPath> arrive(Result<ResolvedPath> place, bool has_slash) const {
        if (!place) return place;
        place->has_slash = has_slash;
        if (has_slash && last_ != LastName::entry && last_ != LastName::creatable && place->exists() &&
            !S_ISDIR(place->status.type)) {
            return Error{{}, ENOTDIR};
        }
        return place;
    }

    // To the last folder in one call. It would follow links as the broker, so it counts only if it shows
    // none.
    bool take_shortcut(int start) {
        // After a link in /proc the kernel walks several times more slowly.
        constexpr size_t longest_worth_it = 256;
        const size_t slash = rest_.rfind('/');
        if (slash > longest_worth_it || slash + 1 == rest_.size()) return false;
        const std::string folders = concat("/", std::string_view(rest_).substr(0, slash));
        Fd folder = open_quickly(AT_FDCWD, caller_->descriptor_path(start) + folders, O_PATH | O_DIRECTORY);
        std::string path = folder ? path_of(folder).or_empty() : "";
        if (!path.ends_with(folders) || path.starts_with("/proc/")) return false;
        at_ = std::move(folder);
        shortcut_ = std::move(path);
        rest_.erase(0, slash + 1);
        return true;
    }

    // Until only the last name is left.
    Status cross_folders() {
        for (;;) {
            const size_t end = rest_.find_last_not_of('/');
            const size_t slash = end == std::string::npos ? rest_.size() - 1 : rest_.rfind('/', end);
            if (slash == std::string::npos) return {};
            if (Fd folder = open_without_links(at_ ? at_.get() : AT_FDCWD, rest_.substr(0, slash + 1))) {
                at_ = std::move(folder);
                rest_.erase(0, slash + 1);
                return {};
            }
            if (errno != ELOOP && errno != ENOENT) return from_errno();
            TRY(step_to_link());
        }
    }

    // Goes a name at a time, up to and through the first link.
    Status step_to_link() {
        if (rest_.starts_with('/')) at_ = TRY(open_handle(AT_FDCWD, "/", 0));
        for (;;) {
            rest_.erase(0, rest_.find_first_not_of('/'));
            const std::string name = rest_.substr(0, rest_.find('/'));
            // It has changed since we looked.
            if (rest_.find_first_not_of('/', name.size()) == std::string::npos) return {};
            Result<Fd> next = open_handle(at_.get(), name, O_NOFOLLOW);
            if (!next)
                return Error{normal_path(join_path(path_of(at_).or_empty(), rest_)), next.failure().number};
            if (S_ISLNK(FileStatus::of(next->get()).type)) {
                if (TRY(follow(name))) rest_.erase(0, rest_.find_first_not_of('/'));
                return {};
            }
            at_ = std::move(*next);
            rest_.erase(0, name.size());
        }
    }

    // Takes the link off the front of the rest. Returns whether it was a magic one, which leads straight to
    // an object.
    Result<bool> follow(const std::string& name) {
        if (++links_ > most_links) return Error{{}, ELOOP};
        rest_.erase(0, name.size());
        struct statfs system{};
        const bool is_in_proc = ::fstatfs(at_.get(), &system) == 0 && system.f_type == PROC_SUPER_MAGIC;
        if (is_in_proc && FileStatus::of(at_.get()).inode != proc_root_inode) {
            // Under another mount of it, the broker could not tell its own.
            const std::string folder = TRY(path_of(at_));
            if (is_brokers_own(folder) || !is_within(folder, "/proc")) return Error{{}, EACCES};
            at_ = TRY(open_handle(at_.get(), name, 0));
            return true;
        }
        if (is_in_proc && (name == "self" || name == "thread-self")) {
            const uint64_t process = caller_->status("Tgid");
            rest_.insert(0, name == "self" ? concat(process) : concat(process, "/task/", caller_->thread()));
        } else {
            rest_.insert(0, TRY(read_link(at_.get(), name)));
        }
        return false;
    }

    const CallingThread* caller_;
    LastName last_;
    Fd at_;
    std::string rest_;
    std::string shortcut_;  // where that led
    int links_ = 0;
};

}  // namespace

FileStatus FileStatus::of(int fd, const std::string& name) {
    Statx found{};
    if (::syscall(SYS_statx, fd, name.c_str(), AT_EMPTY_PATH | AT_SYMLINK_NOFOLLOW, wanted_details, &found) !=
        0) {
        return {};
    }
    const uint64_t born =
        (found.mask & wants_birth) != 0 ? found.born.seconds * 1'000'000'000 + found.born.nanoseconds : 0;
    // An eventfd and its kin have no type, and yet exist.
    const mode_t type = (found.mode & S_IFMT) != 0 ? found.mode & S_IFMT : S_IFMT;
    return {type, found.device, found.inode, found.mount, born, found.names, found.mode};
}

Result<Fd> ResolvedPath::handle() const {
    return object ? open_handle(AT_FDCWD, own_descriptor(object.get()), 0)
                  : open_handle(folder.get(), name, O_NOFOLLOW);
}

Result<ResolvedPath> resolve_path(const CallingThread& caller, int start, const std::string& path,
                                  LastName last) {
    if (path.empty()) return Error{{}, ENOENT};
    return Walk(caller, last).from(start, path);
}

Result<ResolvedPath> resolve_handle(Fd object) {
    constexpr std::string_view deleted = " (deleted)";
    ResolvedPath place;
    place.path = TRY(path_of(object));
    place.status = FileStatus::of(object.get());
    place.object = std::move(object);
    // It is judged by the name that it had.
    if (place.path.ends_with(deleted) && FileStatus::of(AT_FDCWD, place.path).inode != place.status.inode) {
        place.path.resize(place.path.size() - deleted.size());
        place.has_lost_its_name = true;
    }
    place.is_foreign = !is_on_own_mount(place.path, place.status.mount);
    if (is_brokers_own(place.path)) return Error{{}, EACCES};
    return place;
}

}  // namespace cordon::helper::broker

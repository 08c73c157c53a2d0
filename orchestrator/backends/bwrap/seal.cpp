#include "orchestrator/backends/bwrap/seal.hpp"

#include <fcntl.h>
#include <linux/mount.h>
#include <linux/nsfs.h>
#include <sched.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include "proto/fd.hpp"
#include "proto/rules/paths.hpp"

namespace cordon::bwrap {
namespace {

constexpr unsigned recursive = 0x8000;  // AT_RECURSIVE

// glibc has wrappers for these calls only from 2.36.
template <typename... Arguments>
Result<Fd> descriptor_call(std::string_view name, long number, Arguments... arguments) {
    Fd fd(static_cast<int>(::syscall(number, arguments...)));
    if (!fd) return os_error(name);
    return fd;
}

Result<Fd> clone_tree(int place) {
    return descriptor_call("open_tree", SYS_open_tree, place, "",
                           OPEN_TREE_CLONE | O_CLOEXEC | AT_EMPTY_PATH | recursive);
}

Status attach(int tree, int place) {
    const unsigned flags = MOVE_MOUNT_F_EMPTY_PATH | MOVE_MOUNT_T_EMPTY_PATH;
    return ::syscall(SYS_move_mount, tree, "", place, "", flags) == 0 ? Status() : os_error("move_mount");
}

Status bind(int source, int place, bool read_only) {
    const Fd tree = TRY(clone_tree(source));
    mount_attr attributes{};
    attributes.attr_set = MOUNT_ATTR_RDONLY;
    if (read_only && ::syscall(SYS_mount_setattr, tree.get(), "", AT_EMPTY_PATH | recursive, &attributes,
                               sizeof attributes) != 0) {
        return os_error("mount_setattr, which needs Linux 5.12");
    }
    return attach(tree.get(), place);
}

Result<Fd> new_tmpfs() {
    const Fd context = TRY(descriptor_call("fsopen", SYS_fsopen, "tmpfs", FSOPEN_CLOEXEC));
    if (::syscall(SYS_fsconfig, context.get(), FSCONFIG_CMD_CREATE, nullptr, nullptr, 0) != 0)
        return os_error("fsconfig");
    return descriptor_call("fsmount", SYS_fsmount, context.get(), FSMOUNT_CLOEXEC,
                           MOUNT_ATTR_NOSUID | MOUNT_ATTR_NODEV);
}

Result<Fd> open_beneath(int root, std::string_view path) {
    return open_exact(root, concat(".", path));
}

Result<struct statx> inspect(int fd) {
    struct statx status{};
    if (::statx(fd, "", AT_EMPTY_PATH, STATX_TYPE | STATX_INO, &status) != 0) return os_error("statx");
    return status;
}

bool has_vanished(const Error& failure) {
    return failure.number == ENOENT || failure.number == ENOTDIR;
}

Status enter(int mount_namespace) {
    const Fd owner(::ioctl(mount_namespace, NS_GET_USERNS));
    if (!owner || ::setns(owner.get(), CLONE_NEWUSER) != 0 || ::setns(mount_namespace, CLONE_NEWNS) != 0) {
        return os_error("cannot enter its mount namespace");
    }
    return {};
}

// bwrap mounts by path, and another process could have put a link on that path meanwhile.
bool is_bound_as_planned(int host, int sandbox, const std::string& path) {
    const Result<Fd> outside = open_beneath(host, path);
    const Result<Fd> inside = open_beneath(sandbox, path);
    if (!outside || !inside) return false;
    const Result<struct statx> wanted = inspect(outside->get());
    const Result<struct statx> got = inspect(inside->get());
    return wanted && got && (got->stx_attributes & STATX_ATTR_MOUNT_ROOT) != 0 &&
           got->stx_ino == wanted->stx_ino && got->stx_dev_major == wanted->stx_dev_major &&
           got->stx_dev_minor == wanted->stx_dev_minor;
}

// Works in a scratch file system, which holds the masks and a second view of bwrap's layout. Seals
// take their sources from that view. Pins are mounted in it: the kernel refuses to rename or remove a
// mount point wherever in the namespace it is one, so they hold without being seen.
class Sealer {
public:
    Status prepare(int root) {
        root_ = root;
        const Fd layout = TRY(clone_tree(root));
        const Fd staging = TRY(open_beneath(root, staging_folder));
        scratch_ = TRY(new_tmpfs());
        TRY(attach(scratch_.get(), staging.get()));
        const Fd layout_place = TRY(make_folder("layout"));
        TRY(attach(layout.get(), layout_place.get()));
        layout_ = TRY(open_exact(scratch_.get(), "layout"));
        empty_folder_ = TRY(make_folder("empty"));
        closed_file_ = TRY(make_file("closed", 0, ""));
        return {};
    }

    Status apply(const Seal& seal) {
        while (!masks_.empty() && !is_within(seal.path, masks_.back().path)) masks_.pop_back();
        if (seal.kind == Seal::Kind::folder || seal.kind == Seal::Kind::link) return furnish(seal, S_IFDIR);

        const Fd original = TRY(open_beneath(layout_.get(), seal.path));
        const mode_t type = TRY(inspect(original.get())).stx_mode & S_IFMT;
        if (type == S_IFLNK) return Error{"it has become a link", ELOOP};
        TRY(furnish(seal, type));
        const Fd place = TRY(open_beneath(root_, seal.path));
        const std::string name = concat(++made_);
        Fd made;
        if (seal.kind == Seal::Kind::substitute) made = TRY(make_file(name, 0444, seal.text));
        if (seal.kind == Seal::Kind::hide && type == S_IFDIR) made = TRY(make_folder(name));
        const int source = made                            ? made.get()
                           : seal.kind == Seal::Kind::hide ? closed_file_.get()
                                                           : original.get();
        TRY(bind(source, place.get(), seal.kind != Seal::Kind::restore));
        masks_.push_back({seal.path, seal.kind == Seal::Kind::hide && type == S_IFDIR ? name : ""});
        return {};
    }

    Status pin(const std::string& path) {
        const Fd place = TRY(open_beneath(layout_.get(), path));
        const bool is_folder = S_ISDIR(TRY(inspect(place.get())).stx_mode);
        return bind(is_folder ? empty_folder_.get() : closed_file_.get(), place.get(), false);
    }

    // The second view has no seals, so no command may reach it.
    Status cover() { return bind(empty_folder_.get(), scratch_.get(), true); }

private:
    struct Mask {
        std::string path;
        std::string name;  // of its folder in the scratch file system; empty for a seal of another kind
    };

    Result<Fd> make_folder(const std::string& name) {
        if (::mkdirat(scratch_.get(), name.c_str(), 0755) != 0 && errno != EEXIST) return os_error("mkdir");
        return open_exact(scratch_.get(), name);
    }

    Result<Fd> make_file(const std::string& name, mode_t mode, std::string_view content) {
        const Fd file(::openat(scratch_.get(), name.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode));
        if (!file) return os_error("cannot make a mask");
        TRY(write_all(file.get(), content));
        return open_exact(scratch_.get(), name);
    }

    // Gives a path inside a hidden folder something to be there.
    Status furnish(const Seal& seal, mode_t type) {
        if (masks_.empty() || masks_.back().name.empty()) return {};
        std::string name = masks_.back().name;
        for (const std::string_view part : split(relative_to(seal.path, masks_.back().path), '/')) {
            TRY(make_folder(name));
            name += concat("/", part);
        }
        if (seal.kind == Seal::Kind::link) {
            return ::symlinkat(seal.text.c_str(), scratch_.get(), name.c_str()) == 0 ? Status()
                                                                                     : os_error("symlink");
        }
        TRY(type == S_IFDIR ? make_folder(name) : make_file(name, 0, ""));
        return {};
    }

    int root_ = -1;
    Fd scratch_;
    Fd layout_;
    Fd empty_folder_;
    Fd closed_file_;
    std::vector<Mask> masks_;
    size_t made_ = 0;
};

// What has vanished needs no guard. What has turned into a link needs a new plan.
Status tolerate_vanishing(const Status& status, const std::string& path) {
    if (status || has_vanished(status.failure())) return {};
    const Error cause = status.failure();
    return Error{concat("cannot guard ", quote(path), ": ", cause.message),
                 cause.number == ELOOP ? ESTALE : cause.number};
}

}  // namespace

Status seal_namespace(int mount_namespace, const Plan& plan, std::vector<std::string>& changed) {
    const Fd host = TRY(open_exact(AT_FDCWD, "/"));
    TRY(enter(mount_namespace));
    const Fd root = TRY(open_exact(AT_FDCWD, "/"));
    for (const Mount& mount : plan.mounts) {
        const bool is_bind = mount.kind <= Mount::Kind::device;
        if (is_bind && !is_bound_as_planned(host.get(), root.get(), mount.path))
            changed.push_back(mount.path);
    }
    if (!changed.empty()) return Error{concat(quote(changed.front()), " keeps changing"), ESTALE};
    if (plan.seals.empty() && plan.pins.empty()) return {};

    ::umask(0);
    Sealer sealer;
    TRY(sealer.prepare(root.get()));
    for (const Seal& seal : plan.seals) TRY(tolerate_vanishing(sealer.apply(seal), seal.path));
    for (const std::string& pin : plan.pins) TRY(tolerate_vanishing(sealer.pin(pin), pin));
    return sealer.cover();
}

}  // namespace cordon::bwrap

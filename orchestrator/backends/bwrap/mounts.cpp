// By number, since glibc has wrappers for these calls only from 2.36.
#include "orchestrator/backends/bwrap/mounts.hpp"

#include <fcntl.h>
#include <linux/mount.h>
#include <linux/nsfs.h>
#include <sched.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>

namespace cordon::bwrap {
namespace {

constexpr unsigned recursive = 0x8000;  // AT_RECURSIVE

struct Option {
    const char* name;
    const char* value;
};

Status set_attributes(int mount, unsigned flags, uint64_t added) {
    mount_attr attributes{};
    attributes.attr_set = added;
    // What the host mounts later would otherwise arrive without these attributes.
    attributes.propagation = MS_PRIVATE;
    if (::syscall(SYS_mount_setattr, mount, "", AT_EMPTY_PATH | flags, &attributes, sizeof attributes) == 0) {
        return {};
    }
    return os_error("mount_setattr", errno == ENOSYS ? ", which needs Linux 5.12" : "");
}

Result<Fd> new_file_system(const char* type, std::initializer_list<Option> options, unsigned attributes) {
    const Fd context(static_cast<int>(::syscall(SYS_fsopen, type, FSOPEN_CLOEXEC)));
    const auto configure = [&](unsigned command, const Option& option) {
        return ::syscall(SYS_fsconfig, context.get(), command, option.name, option.value, 0) == 0;
    };
    const bool created =
        context &&
        std::ranges::all_of(options,
                            [&](const Option& each) { return configure(FSCONFIG_SET_STRING, each); }) &&
        configure(FSCONFIG_CMD_CREATE, {});
    Fd tree(created ? static_cast<int>(::syscall(SYS_fsmount, context.get(), FSMOUNT_CLOEXEC, attributes))
                    : -1);
    if (!tree) return os_error("cannot make a ", type);
    return tree;
}

}  // namespace

bool become_owner_of(int mount_namespace) {
    const Fd owner(::ioctl(mount_namespace, NS_GET_USERNS));
    // EINVAL says that we are in it already, as root can be.
    return owner && (::setns(owner.get(), CLONE_NEWUSER) == 0 || errno == EINVAL) &&
           ::unshare(CLONE_NEWNS) == 0;
}

Status switch_to(int mount_namespace) {
    return ::setns(mount_namespace, CLONE_NEWNS) == 0 ? Status() : os_error("cannot enter a mount namespace");
}

Result<Fd> clone_tree(int place, Restriction restriction) {
    Fd tree(static_cast<int>(
        ::syscall(SYS_open_tree, place, "", OPEN_TREE_CLONE | O_CLOEXEC | AT_EMPTY_PATH | recursive)));
    if (!tree) return os_error("open_tree");
    uint64_t added = MOUNT_ATTR_NOSUID;
    if (restriction != Restriction::writable) added |= MOUNT_ATTR_RDONLY;
    if (restriction != Restriction::device) added |= MOUNT_ATTR_NODEV;
    TRY(set_attributes(tree.get(), recursive, added));
    return tree;
}

Result<Fd> new_tmpfs(const char* mode) {
    return new_file_system("tmpfs", {{"mode", mode}}, MOUNT_ATTR_NOSUID | MOUNT_ATTR_NODEV);
}

Result<Fd> new_private_folder(const std::string& bytes, const char* mode) {
    // An empty file takes a kilobyte of the kernel's memory, which the size does not count.
    constexpr uint64_t bytes_per_file = 4096;
    const std::string files = concat(std::stoull(bytes) / bytes_per_file);
    return new_file_system("tmpfs", {{"mode", mode}, {"size", bytes.c_str()}, {"nr_inodes", files.c_str()}},
                           MOUNT_ATTR_NOSUID | MOUNT_ATTR_NODEV);
}

Result<Fd> new_devpts() {
    return new_file_system("devpts", {{"ptmxmode", "0666"}, {"mode", "0620"}},
                           MOUNT_ATTR_NOSUID | MOUNT_ATTR_NOEXEC);
}

Status attach(int tree, int place) {
    const unsigned flags = MOVE_MOUNT_F_EMPTY_PATH | MOVE_MOUNT_T_EMPTY_PATH;
    return ::syscall(SYS_move_mount, tree, "", place, "", flags) == 0 ? Status() : os_error("move_mount");
}

bool attach_beneath(int tree, int top) {
    constexpr unsigned beneath = 0x200;  // MOVE_MOUNT_BENEATH
    return ::syscall(SYS_move_mount, tree, "", top, "",
                     MOVE_MOUNT_F_EMPTY_PATH | MOVE_MOUNT_T_EMPTY_PATH | beneath) == 0;
}

Status make_private(int mount) {
    return set_attributes(mount, recursive, 0);
}

Status make_read_only(int mount) {
    return set_attributes(mount, 0, MOUNT_ATTR_RDONLY);
}

}  // namespace cordon::bwrap

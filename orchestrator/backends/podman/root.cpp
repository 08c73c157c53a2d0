// Until the plan is carried out no folder of the host's is in the container, and nothing runs there. So
// paths can be used as they stand.
#include "orchestrator/backends/podman/root.hpp"

#include <fcntl.h>
#include <linux/mount.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include "orchestrator/backends/bwrap/mounts.hpp"
#include "orchestrator/backends/bwrap/populate.hpp"
#include "orchestrator/backends/podman/plan.hpp"
#include "orchestrator/policy/resolve/files.hpp"
#include "orchestrator/policy/resolve/mount_table.hpp"
#include "proto/rules/paths.hpp"

namespace cordon::podman {
namespace {

using bwrap::Step;
using Kind = Step::Kind;

constexpr const char* closed_file = "/dev/.cordon/closed";

Status write_file(const std::string& path, mode_t mode, std::string_view content) {
    ::unlink(path.c_str());
    const Fd file(::open(path.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode));
    return file ? write_all(file.get(), content) : os_error("cannot make ", quote(path));
}

Status make_root_writable() {
    mount_attr attributes{};
    attributes.attr_clr = MOUNT_ATTR_RDONLY;
    if (::syscall(SYS_mount_setattr, AT_FDCWD, "/", 0, &attributes, sizeof attributes) == 0) return {};
    return os_error("cannot prepare the image's root");
}

// podman's settings can add volumes and secrets to every container, and no policy has granted those.
Status remove_podmans_mounts(int own_proc, bool own_network) {
    constexpr size_t limit = size_t{16} << 20U;
    constexpr int detach = 2;  // MNT_DETACH
    const Fd table(::openat(own_proc, "mountinfo", O_RDONLY | O_CLOEXEC));
    std::vector<std::string> points = MountTable(TRY(read_all(table.get(), limit))).points();
    std::ranges::sort(points, TreeOrder());
    std::string_view removed;
    for (const std::string& point : points) {
        if (point == "/" || is_within(point, "/proc") || (!removed.empty() && is_beneath(point, removed)))
            continue;
        if (contains(std::array{"/etc/passwd", "/etc/group", "/etc/hostname"}, point) ||
            (!own_network && contains(std::array{"/etc/hosts", "/etc/resolv.conf"}, point))) {
            TRY(bwrap::make_read_only(TRY(open_exact(AT_FDCWD, point)).get()));
            continue;
        }
        if (::syscall(SYS_umount2, point.c_str(), detach) != 0)
            return os_error("cannot unmount ", quote(point));
        removed = point;
    }
    return {};
}

Result<Fd> cover_folder(const std::string& path) {
    Fd tree = TRY(bwrap::new_tmpfs("0755"));
    TRY(bwrap::attach(tree.get(), TRY(open_exact(AT_FDCWD, path)).get()));
    return tree;
}

// As bwrap leaves it.
Status make_devices(std::string_view helper) {
    TRY(cover_folder("/dev"));
    for (const std::string_view folder : {parent_of(bwrap::staging_folder), bwrap::staging_folder}) {
        if (::mkdir(std::string(folder).c_str(), 0755) != 0) return os_error("cannot make ", folder);
    }
    TRY(write_file(closed_file, 0, ""));
    return write_file(std::string(helper_inside), 0555, helper);
}

// podman's would name the host's neighbours, and the image's a resolver that is out of reach.
Status point_lookups_inside() {
    if (locate("/etc").kind != FileKind::folder) return {};
    TRY(write_file("/etc/hosts", 0644, concat("127.0.0.1 localhost ", host_name, "\n::1 localhost\n")));
    return write_file("/etc/resolv.conf", 0644, "nameserver 127.0.0.1\n");
}

// Returns the masks of folders, which stay writable until the plan has made its mount points in them.
Result<std::vector<Fd>> hide(std::span<const Glob> hidden) {
    std::set<std::string, TreeOrder> paths;
    std::vector<Glob> globs;
    for (const Glob& each : hidden) {
        const std::string base = locate(each.base).path;
        if (each.pattern.empty()) paths.insert(base);
        if (!each.pattern.empty()) globs.push_back({base, each.pattern});
    }
    for (const GlobMatch& match : walk(globs, {.err_towards_matching = true}))
        paths.insert(locate(match.path).path);

    std::vector<Fd> masks;
    for (const std::string& path : paths) {
        const FileKind kind = locate(path).kind;
        if (kind == FileKind::missing || is_kernel_path(path)) continue;
        if (path == "/") return error("the policy hides \"/\", which is the image; remove that rule");
        if (kind == FileKind::folder) {
            masks.push_back(TRY(cover_folder(path)));
            continue;
        }
        const Fd mask = TRY(
            bwrap::clone_tree(TRY(open_exact(AT_FDCWD, closed_file)).get(), bwrap::Restriction::read_only));
        TRY(bwrap::attach(mask.get(), TRY(open_exact(AT_FDCWD, path)).get()));
    }
    return masks;
}

// What the image has on the way to `path` that is no folder; empty if there is nothing.
std::string clear_way_to(std::string_view path) {
    std::string at = "/";
    for (const std::string_view name : split(parent_of(path), '/')) {
        at = join_path(at, name);
        struct stat status{};
        if (::lstat(at.c_str(), &status) != 0) break;
        if (!S_ISDIR(status.st_mode)) return at;
        // Such as the home folder of an account of the image's, with the same name as the caller's.
        if (status.st_uid != 0) ::chmod(at.c_str(), (status.st_mode & 07777U) | S_IXOTH | S_IXGRP);
    }
    return {};
}

// The plan was made for an empty root. Returns whether the step is still needed.
Result<bool> make_room_for(const Step& step) {
    const bool is_convenience = step.kind == Kind::link || step.kind == Kind::folder;
    if (const std::string obstacle = clear_way_to(step.path); !obstacle.empty()) {
        if (is_convenience) return false;
        return error("cannot show the host's ", quote(step.path), ": in the image, ", quote(obstacle),
                     " is a link or a file; use another folder or another image");
    }
    if (step.kind == Kind::link) ::rmdir(step.path.c_str());
    if (is_convenience) return !exists(step.path);
    struct stat status{};
    // A mount would cover it anyway, but cannot be made on a link.
    if (::lstat(step.path.c_str(), &status) == 0 && S_ISLNK(status.st_mode)) ::unlink(step.path.c_str());
    return true;
}

Status fit_to_image(bwrap::Plan& plan) {
    std::vector<Step> needed;
    std::string covered = "/dev";
    for (Step& step : plan.steps) {
        if (!is_within(step.path, covered) && !is_within(step.path, "/dev") && !is_kernel_path(step.path)) {
            if (!TRY(make_room_for(step))) continue;
            if (step.is_mount()) covered = step.path;
        }
        needed.push_back(std::move(step));
    }
    plan.steps = std::move(needed);
    return {};
}

}  // namespace

Result<bwrap::PopulatedRoot> populate(int mount_namespace, bwrap::Plan plan, std::span<const Glob> hidden,
                                      std::string_view helper) {
    if (!bwrap::become_owner_of(mount_namespace)) return os_error("cannot enter podman's user namespace");
    const Fd own_proc(::open("/proc/self", O_PATH | O_CLOEXEC));
    if (own_proc.get() < 0) return os_error("cannot open /proc/self");
    const Fd hosts_mounts(::openat(own_proc.get(), "ns/mnt", O_RDONLY | O_CLOEXEC));
    TRY(bwrap::switch_to(mount_namespace));
    ::umask(0);
    TRY(bwrap::make_private(TRY(open_exact(AT_FDCWD, "/")).get()));
    TRY(remove_podmans_mounts(own_proc.get(), plan.own_network));
    TRY(make_root_writable());
    TRY(make_devices(helper));
    if (plan.own_network) TRY(point_lookups_inside());
    const std::vector<Fd> masks = TRY(hide(hidden));
    TRY(fit_to_image(plan));

    TRY(bwrap::switch_to(hosts_mounts.get()));
    // This makes the root read-only again, and leaves us inside.
    bwrap::PopulatedRoot populated{TRY(bwrap::populate(mount_namespace, plan))};
    for (const Fd& mask : masks) TRY(bwrap::make_read_only(mask.get()));
    populated.has_bash = locate("/bin/bash").kind == FileKind::file;
    return populated;
}

}  // namespace cordon::podman

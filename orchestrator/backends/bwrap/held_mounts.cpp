#include "orchestrator/backends/bwrap/held_mounts.hpp"

#include <fcntl.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include "orchestrator/backends/bwrap/mounts.hpp"
#include "orchestrator/policy/resolve/mount_table.hpp"
#include "proto/rules/paths.hpp"

namespace cordon::bwrap {
namespace {

struct Identity {
    uint64_t mount = 0;
    std::array<uint64_t, 3> file{};
    bool is_mount_root = false;
};

Identity identity_of(const Fd& handle) {
    struct statx status{};
    if (::statx(handle.get(), "", AT_EMPTY_PATH | AT_SYMLINK_NOFOLLOW, STATX_INO | STATX_MNT_ID, &status) !=
        0)
        return {};
    return {status.stx_mnt_id,
            {status.stx_dev_major, status.stx_dev_minor, status.stx_ino},
            (status.stx_attributes & STATX_ATTR_MOUNT_ROOT) != 0};
}

// For a forked child.
class Remounter {
public:
    explicit Remounter(std::set<uint64_t> made) : made_(std::move(made)) {}

    Result<std::vector<uint64_t>> run(int mount_namespace, std::span<const HeldMount> wanted) {
        // The sandbox's /proc does not show this process.
        self_.reset(::open("/proc/self", O_PATH | O_CLOEXEC));
        if (!self_ || !become_owner_of(mount_namespace)) return os_error("cannot enter its user namespace");
        hosts_namespace_.reset(::openat(self_.get(), "ns/mnt", O_RDONLY | O_CLOEXEC));
        hosts_root_ = TRY(open_exact(AT_FDCWD, "/"));
        namespace_ = mount_namespace;
        TRY(switch_to(namespace_));

        const Fd table(::openat(self_.get(), "mountinfo", O_RDONLY | O_CLOEXEC));
        for (const std::string& point : MountTable(TRY(read_all(table.get(), size_t{64} << 20U))).points()) {
            const auto covers = [&](const HeldMount& each) { return is_within(point, each.path); };
            while (std::ranges::none_of(wanted, covers) && unmount_ours(try_open_exact(AT_FDCWD, point))) {
            }
        }
        std::vector<uint64_t> numbers;
        for (const HeldMount& each : wanted) numbers.push_back(show(each).or_empty());
        return numbers;
    }

private:
    bool is_ours(const Fd& handle) const {
        const Identity identity = identity_of(handle);
        return identity.is_mount_root && made_.contains(identity.mount);
    }

    // By descriptor, since the command may be moving the folders on the way.
    bool unmount_ours(const Fd& handle) const {
        constexpr int detach = 2;  // MNT_DETACH
        return is_ours(handle) && ::fchdir(self_.get()) == 0 &&
               ::syscall(SYS_umount2, concat("fd/", handle.get()).c_str(), detach) == 0;
    }

    Result<Fd> clone_of(const std::string& source, bool is_writable) const {
        const Fd file = TRY(open_exact(hosts_root_.get(), source.substr(1)));
        TRY(switch_to(hosts_namespace_.get()));
        Result<Fd> tree =
            clone_tree(file.get(), is_writable ? Restriction::writable : Restriction::read_only);
        TRY(switch_to(namespace_));
        return tree;
    }

    Status mask(const HeldMount& mount) const {
        for (const HeldMount::Mask& each : mount.masks) {
            const Fd place = TRY(open_exact(AT_FDCWD, each.path));
            if (!identity_of(place).is_mount_root)
                TRY(attach(TRY(clone_of(each.source, false)).get(), place.get()));
        }
        return {};
    }

    Result<uint64_t> show(const HeldMount& mount) {
        const Identity source = identity_of(TRY(open_exact(hosts_root_.get(), mount.source.substr(1))));
        Fd top = TRY(open_exact(AT_FDCWD, mount.path));
        if (const Identity shown = identity_of(top); !shown.is_mount_root || shown.file != source.file) {
            Fd tree = TRY(clone_of(mount.source, mount.is_writable));
            // From Linux 6.5 there is no moment in which the host's file shows.
            const bool is_beneath = is_ours(top) && attach_beneath(tree.get(), top.get());
            if (is_beneath && !unmount_ours(top)) return os_error("umount");
            while (!is_beneath && unmount_ours(top)) top = TRY(open_exact(AT_FDCWD, mount.path));
            if (!is_beneath) TRY(attach(tree.get(), top.get()));
            top = std::move(tree);
        }
        const uint64_t number = identity_of(top).mount;
        made_.insert(number);
        if (mask(mount)) return number;
        unmount_ours(top);
        return error("it cannot be masked");
    }

    std::set<uint64_t> made_;
    Fd self_, hosts_namespace_, hosts_root_;
    int namespace_ = -1;
};

}  // namespace

HeldMounter::HeldMounter(asio::io_context& loop, int mount_namespace)
    : loop_(&loop), namespace_(::fcntl(mount_namespace, F_DUPFD_CLOEXEC, 0)) {
    if (!namespace_) throw Failure(os_error("cannot copy a descriptor"));
}

Task<std::vector<uint64_t>> HeldMounter::show(std::vector<HeldMount> wanted) {
    const MounterProcess::Work work = [this, &wanted](int mount_namespace) -> Result<PopulatedRoot> {
        const std::vector<uint64_t> numbers = TRY(Remounter(made_).run(mount_namespace, wanted));
        PopulatedRoot done;
        done.handles.push_back(
            TRY(memory_file("cordon-mounts", {reinterpret_cast<const char*>(numbers.data()),
                                              numbers.size() * sizeof(uint64_t)})));
        return done;
    };
    child_ = std::make_unique<MounterProcess>(*loop_, work);
    std::vector<Gap> no_gaps;
    const PopulatedRoot done = co_await child_->populate(namespace_.get(), &no_gaps);
    std::vector<uint64_t> numbers(wanted.size());
    const size_t size = numbers.size() * sizeof(uint64_t);
    or_throw(read_all(done.handles.at(0).get(), size)).copy(reinterpret_cast<char*>(numbers.data()), size);
    made_.insert(numbers.begin(), numbers.end());
    made_.erase(0);
    co_return numbers;
}

}  // namespace cordon::bwrap

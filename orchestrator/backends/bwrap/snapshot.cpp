#include "orchestrator/backends/bwrap/snapshot.hpp"

#include <fcntl.h>
#include <poll.h>
#include <sys/stat.h>

namespace cordon::bwrap {
namespace {

using Kind = Step::Kind;

// A mount keeps its inode from being used again, so the number is enough.
struct Identity {
    uint64_t mount, device, inode;
    bool is_mount_point;
};

std::optional<Identity> identify(int folder, const std::string& path) {
    const Result<Fd> handle = open_exact(folder, path);
    struct statx found{};
    if (!handle || ::statx(handle->get(), "", AT_EMPTY_PATH, STATX_INO | STATX_MNT_ID, &found) != 0 ||
        (found.stx_mask & STATX_MNT_ID) == 0) {
        return std::nullopt;
    }
    return Identity{found.stx_mnt_id, uint64_t{found.stx_dev_major} << 32U | found.stx_dev_minor,
                    found.stx_ino, (found.stx_attributes & STATX_ATTR_MOUNT_ROOT) != 0};
}

std::vector<uint64_t> versions_of(const std::vector<std::string>& programs) {
    std::vector<uint64_t> versions;
    for (const std::string& program : programs) {
        struct stat status{};
        ::stat(program.c_str(), &status);
        versions.insert(versions.end(), {status.st_ino, static_cast<uint64_t>(status.st_ctim.tv_sec),
                                         static_cast<uint64_t>(status.st_ctim.tv_nsec)});
    }
    return versions;
}

// Since it was opened. Replacing a file on the host unmounts what covers it, which shows here too.
bool is_unchanged(const Fd& mountinfo) {
    pollfd change{mountinfo.get(), POLLPRI, 0};
    return mountinfo && ::poll(&change, 1, 0) == 0;
}

bool shows_the_hosts(const Step& step) {
    return step.kind == Kind::read || step.kind == Kind::write || step.kind == Kind::device ||
           step.kind == Kind::home;
}

}  // namespace

Snapshot::Snapshot(std::vector<std::string> programs)
    : programs_(std::move(programs)),
      versions_(versions_of(programs_)),
      hosts_mounts_(::open("/proc/self/mountinfo", O_RDONLY | O_CLOEXEC)) {}

bool Snapshot::complete(std::vector<Fd> inside, const Plan& plan) {
    if (inside.size() != 2) return false;
    root_ = std::move(inside[0]);
    own_mounts_ = std::move(inside[1]);
    identities_ = identities(plan);
    return identities_.has_value();
}

bool Snapshot::holds(const Plan& plan) const {
    return identities_ && identities(plan) == identities_ && versions_of(programs_) == versions_ &&
           is_unchanged(hosts_mounts_) && is_unchanged(own_mounts_);
}

// A mount goes along when its mount point is renamed on the host, so each is looked for by its path.
std::optional<std::vector<uint64_t>> Snapshot::identities(const Plan& plan) const {
    std::vector<uint64_t> all;
    const auto note = [&](int folder, const std::string& path) {
        const std::optional<Identity> found = identify(folder, path);
        if (found) all.insert(all.end(), {found->mount, found->device, found->inode});
        return found;
    };
    for (auto step = plan.steps.begin(); step != plan.steps.end(); ++step) {
        if (!step->is_mount()) continue;
        const std::optional<Identity> inside = note(root_.get(), "." + step->path);
        if (!inside || !inside->is_mount_point) return std::nullopt;
        if (!shows_the_hosts(*step)) continue;
        const std::optional<Identity> outside =
            note(AT_FDCWD, step->kind == Kind::home ? step->text : step->path);
        const bool is_covered = step + 1 != plan.steps.end() && step[1].path == step->path;
        if (!outside ||
            (!is_covered && (outside->device != inside->device || outside->inode != inside->inode))) {
            return std::nullopt;
        }
    }
    for (const std::string& pin : plan.pins) {
        if (!note(root_.get(), "." + pin)) return std::nullopt;
    }
    return all;
}

}  // namespace cordon::bwrap

// A Plan as words.
#include "orchestrator/backends/bwrap/plan.hpp"

namespace cordon::bwrap {
namespace {

using Words = std::vector<std::string>;

// A source that vanishes is skipped here, and noticed when the mounts are verified.
Words words_for(const Mount& mount) {
    switch (mount.kind) {
    case Mount::Kind::read_only: return {"--ro-bind-try", mount.path, mount.path};
    case Mount::Kind::writable: return {"--bind-try", mount.path, mount.path};
    case Mount::Kind::device: return {"--dev-bind-try", mount.path, mount.path};
    case Mount::Kind::private_folder: return {"--perms", "1777", "--tmpfs", mount.path};
    case Mount::Kind::folder: return {"--dir", mount.path};
    case Mount::Kind::link: return {"--symlink", mount.target, mount.path};
    }
    return {};
}

}  // namespace

std::vector<std::string> arguments(const Plan& plan, int helper_fd) {
    Words all{"--unshare-user", "--unshare-pid", "--unshare-ipc", "--unshare-uts",    "--as-pid-1",
              "--new-session",  "--cap-drop",    "ALL",           "--die-with-parent"};
    const auto add = [&](const Words& words) { all.insert(all.end(), words.begin(), words.end()); };
    if (plan.own_network) add({"--unshare-net"});

    const auto root = std::ranges::find(plan.mounts, "/", &Mount::path);
    if (root != plan.mounts.end()) add(words_for(*root));
    add({"--proc", "/proc", "--dev", "/dev", "--dir", std::string(staging_folder)});
    // A copy, so that no command can reach the installed helper through /proc/self/exe.
    add({"--perms", "0555", "--file", concat(helper_fd), std::string(helper_inside)});
    for (const Mount& mount : plan.mounts) {
        if (mount.path != "/") add(words_for(mount));
    }
    add({"--remount-ro", "/dev", "--chdir", "/"});
    if (root == plan.mounts.end()) add({"--remount-ro", "/"});
    return all;
}

std::vector<std::string> describe(const Plan& plan) {
    constexpr std::array<std::string_view, 6> mounts{"read", "write", "device", "private", "folder", "link"};
    constexpr std::array<std::string_view, 6> seals{"hide",       "read-only", "restore",
                                                    "substitute", "folder",    "link"};
    std::vector<std::string> lines;
    lines.reserve(plan.mounts.size() + plan.seals.size() + plan.pins.size());
    for (const Mount& mount : plan.mounts)
        lines.push_back(concat("mount ", mounts.at(static_cast<size_t>(mount.kind)), " ", mount.path));
    for (const Seal& seal : plan.seals)
        lines.push_back(concat("seal ", seals.at(static_cast<size_t>(seal.kind)), " ", seal.path));
    for (const std::string& pin : plan.pins) lines.push_back(concat("pin ", pin));
    return lines;
}

}  // namespace cordon::bwrap

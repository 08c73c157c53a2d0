// A Plan as words.
#include "orchestrator/backends/bwrap/plan.hpp"

namespace cordon::bwrap {

std::vector<std::string> arguments(View root, bool own_network, bool own_processes, int helper_fd,
                                   int gate_fd) {
    std::vector<std::string> all;
    const auto add = [&](std::initializer_list<std::string_view> words) {
        all.insert(all.end(), words.begin(), words.end());
    };
    add({"--unshare-user", "--unshare-ipc", "--unshare-uts"});
    if (own_network) add({"--unshare-net"});
    // Not --die-with-parent, which can kill bwrap while its child waits for it. The supervisor exits as its
    // channel closes.
    if (own_processes) add({"--unshare-pid", "--as-pid-1"});
    add({"--new-session", "--cap-drop", "ALL"});
    if (root != View::nothing) add({root == View::writable ? "--bind" : "--ro-bind", "/", "/"});
    if (own_processes) {
        add({"--proc", "/proc"});
    } else {
        add({"--bind", "/proc", "/proc"});
    }
    add({"--tmpfs", "/dev", "--dir", staging_folder, "--chdir", "/"});
    // A copy, so that no command can reach the installed helper through /proc/self/exe.
    add({"--perms", "0555", "--file", concat(helper_fd), helper_inside});
    add({"--block-fd", concat(gate_fd)});
    return all;
}

std::vector<std::string> describe(const Plan& plan) {
    constexpr std::array<std::string_view, 13> verbs{"read", "write",  "device",     "terminals", "private",
                                                     "hide", "freeze", "substitute", "folder",    "file",
                                                     "link", "home",   "blank"};
    std::vector<std::string> lines;
    if (plan.root != View::nothing) lines.emplace_back(plan.root == View::writable ? "write /" : "read /");
    for (const Step& step : plan.steps) {
        lines.push_back(concat(verbs.at(static_cast<size_t>(step.kind)), " ", step.path));
    }
    for (const std::string& pin : plan.pins) lines.push_back(concat("pin ", pin));
    return lines;
}

}  // namespace cordon::bwrap

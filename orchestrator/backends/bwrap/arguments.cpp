// A Plan as words.
#include "orchestrator/backends/bwrap/plan.hpp"

namespace cordon::bwrap {

std::vector<std::string> arguments(View root, bool own_network, int helper_fd, int gate_fd) {
    std::vector<std::string> all;
    const auto add = [&](std::initializer_list<std::string_view> words) {
        all.insert(all.end(), words.begin(), words.end());
    };
    add({"--unshare-user", "--unshare-pid", "--unshare-ipc", "--unshare-uts"});
    if (own_network) add({"--unshare-net"});
    add({"--as-pid-1", "--new-session", "--die-with-parent", "--cap-drop", "ALL"});
    if (root != View::nothing) add({root == View::writable ? "--bind" : "--ro-bind", "/", "/"});
    add({"--proc", "/proc", "--tmpfs", "/dev", "--dir", staging_folder, "--chdir", "/"});
    // A copy, so that no command can reach the installed helper through /proc/self/exe.
    add({"--perms", "0555", "--file", concat(helper_fd), helper_inside});
    add({"--block-fd", concat(gate_fd)});
    return all;
}

std::vector<std::string> describe(const Plan& plan) {
    constexpr std::array<std::string_view, 10> verbs{"read", "write",  "device",     "terminals", "private",
                                                     "hide", "freeze", "substitute", "folder",    "link"};
    std::vector<std::string> lines;
    if (plan.root != View::nothing) lines.emplace_back(plan.root == View::writable ? "write /" : "read /");
    for (const Step& step : plan.steps) {
        lines.push_back(concat(verbs.at(static_cast<size_t>(step.kind)), " ", step.path));
    }
    for (const std::string& pin : plan.pins) lines.push_back(concat("pin ", pin));
    return lines;
}

}  // namespace cordon::bwrap

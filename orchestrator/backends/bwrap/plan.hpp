// From a Policy to the mounts that enforce it. Pure.
//
// bwrap makes the namespaces and an empty root. The steps then fill it by descriptor, so that they
// can neither create a file on the host nor follow a link that was planted meanwhile. bwrap's own
// mounts go by path and can do both, and each costs it a pass over the mount table.
#pragma once

#include "orchestrator/backends/gap.hpp"
#include "orchestrator/policy/policy.hpp"

namespace cordon::bwrap {

inline constexpr std::string_view staging_folder = "/dev/.cordon/staging";

struct Step {
    enum class Kind : uint8_t {
        read,            // the host's, read-only
        write,           // the host's
        device,          // the host's, usable but with its mode fixed
        terminals,       // a devpts of its own
        private_folder,  // empty and writable, with room for `text` bytes
        hide,            // behind an empty read-only folder, or a file that cannot be opened
        freeze,          // what is there, read-only
        substitute,      // behind a file that holds `text`
        folder,          // an empty one, where the host's is not shown
        file,            // one of the sandbox's own in /dev, which holds `text`
        link,            // to `text`, where the host's is not shown
        home,            // the host's folder `text`, writable
        blank,           // in a hidden folder, a file that cannot be opened, or else a link to `text`
    };
    Kind kind;
    std::string path;
    std::string text;
    // Of a file that cannot be opened.
    size_t size = 0;
    bool is_executable = false;

    bool is_guard() const { return kind == Kind::hide || kind == Kind::freeze || kind == Kind::substitute; }
    bool is_mount() const {
        return !contains(std::array{Kind::folder, Kind::file, Kind::link, Kind::blank}, kind);
    }
    bool operator==(const Step&) const = default;
};

enum class View : uint8_t { nothing, private_folder, private_home, read_only, writable };

struct Plan {
    View root = View::nothing;  // bwrap's to mount
    std::vector<Step> steps;    // parents first
    // Cannot be renamed or removed. Unlike a visible mount, a pin does not stop renames across it.
    std::vector<std::string> pins;
    bool own_network = true;
    std::vector<Gap> gaps;

    bool operator==(const Plan&) const = default;
};

Plan make_plan(const Policy& policy);

// bwrap's options. It copies the helper from `helper_fd`, and runs it once `gate_fd` is readable.
std::vector<std::string> arguments(View root, bool own_network, bool own_processes, int helper_fd,
                                   int gate_fd);

// What the supervisor applies to each command, on top of the mounts.
HelperPolicy supervisor_policy(const Policy& policy);

// A line for each step, for --debug and for tests.
std::vector<std::string> describe(const Plan& plan);

}  // namespace cordon::bwrap

// From a Policy to the mounts that enforce it. Pure.
//
// bwrap lays out what is granted. Seals then take away from that view: they are mounted by descriptor
// from inside the new namespace, so they cannot create a file on the host or follow a link out, as a
// bwrap mount inside a writable tree could.
#pragma once

#include "orchestrator/policy/policy.hpp"

namespace cordon::bwrap {

inline constexpr std::string_view helper_inside = "/dev/.cordon/sandbox-helper";
inline constexpr std::string_view staging_folder = "/dev/.cordon/staging";

struct Mount {
    enum class Kind : uint8_t { read_only, writable, device, private_folder, folder, link };
    Kind kind;
    std::string path;
    std::string target;  // of a link

    bool operator==(const Mount&) const = default;
};

struct Seal {
    enum class Kind : uint8_t {
        hide,        // behind an empty read-only folder, or a file that cannot be opened
        read_only,   // as bwrap laid it out, but read-only
        restore,     // as bwrap laid it out
        substitute,  // behind a file that holds `text`
        folder,      // an empty one, inside a hidden folder
        link,        // to `text`, inside a hidden folder
    };
    Kind kind;
    std::string path;
    std::string text;

    bool operator==(const Seal&) const = default;
};

struct Plan {
    std::vector<Mount> mounts;  // parents first
    std::vector<Seal> seals;    // parents first
    // Cannot be renamed or removed. Unlike a visible mount, a pin does not stop renames across it.
    std::vector<std::string> pins;
    bool own_network = true;
    std::vector<std::string> gaps;
};

Plan make_plan(const Policy& policy);

// bwrap's options. It copies the helper from `helper_fd`.
std::vector<std::string> arguments(const Plan& plan, int helper_fd);

// What the supervisor applies to each command, on top of the mounts.
HelperPolicy supervisor_policy(const Policy& policy);

// A line for each step, for --debug and for tests.
std::vector<std::string> describe(const Plan& plan);

}  // namespace cordon::bwrap

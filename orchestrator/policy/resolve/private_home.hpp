// What a policy makes of the workspace's private home. orchestrator/workspace/home/ keeps it on disk.
#pragma once

#include "orchestrator/policy/policy.hpp"

namespace cordon {

// Only the broker can let a command make dot-entries and nothing else, and only in place of a hidden home.
bool can_have_private_home(const Policy& policy);

// A preset's denials, and cordon's own, keep the user's files from the command and leave it its own.
bool is_meant_for_private_files(const PathRule& denial);
// What is granted or denied in the real home's dot-entries, and so is not the workspace's own. Of the
// allowances that were `wanted`, one for writing counts even if it grants nothing, as its files are meant for
// the real home.
std::vector<std::string> not_private(const Policy& policy, const UserContext& caller,
                                     std::span<const PathRule> wanted);

bool has_copy_in_home(const Policy& policy, std::string_view path);

// The policy as a sandbox gets it: with its private home at `folder`, and without the allowances for files
// that have copies there. A token is judged by the policy before this, since a copy tells as much as its
// file.
Policy with_private_home(Policy policy, std::string folder);

// A name that the private home needs, so that the policy's view of the real one can be laid over it.
struct HomeEntry {
    enum class Kind : uint8_t { folder, file, link, any };
    std::string path;  // relative to the home
    Kind kind = Kind::folder;
    std::string target;  // of a link
};

// Parents first, and none beneath another that is not a plain folder.
std::vector<HomeEntry> home_entries(const Policy& policy);

}  // namespace cordon

// The git settings that a command may change: those that cannot alter what the user's git runs, where it
// sends or gets data, or what it deletes or overwrites. Any other key is fixed.
#pragma once

#include <cstdint>

#include "proto/rules/git/config.hpp"

namespace cordon {

enum class GitFreedom : uint8_t {
    any_value,
    listed_values,  // may be set, changed among them, and removed
    cautious,       // likewise, but not removed: the default, or the user's global value, does more
    when_new,       // only in a repository that the sandbox made

    // git_settings.cpp has the rules for these.
    comment_sign,
    merge_options,
    merged_branch,
    remote_address,
    submodule_address,
    fetch_refspec,
    mirror,
    upstream,
    push_target,
};

struct GitKeyRule {
    GitFreedom freedom;
    std::string_view keys;    // between spaces; NAME stands for any subsection, and * for any key
    std::string_view values;  // between spaces; empty for any
};

// Null if the key is fixed.
const GitKeyRule* rule_for(const GitSetting& setting);

}  // namespace cordon

// The files of a git folder whose content can make git run something, and what content cannot.
#pragma once

#include <cstdint>

#include "proto/base/result.hpp"

namespace cordon {

enum class GitFile : uint8_t {
    other,
    settings,
    // What an interrupted rebase, cherry-pick or am goes on with.
    rebase_steps,
    merge_strategy,
    sequencer_options,
    apply_options,
    index,
    conflict_list,  // the files whose resolution git rerere has yet to record
    lfs_hook,       // one of those that git-lfs installs for itself
};

inline constexpr std::string_view cannot_be_checked =
    "git obeys it, and its content cannot be checked this way";
inline constexpr size_t git_file_limit = size_t{256} << 20U;

// By its last two names alone.
GitFile git_file_named(std::string_view path);
bool is_interrupted_work(GitFile kind);
bool is_hook_name(std::string_view name);

// `relative` is to a git folder. Whether git itself reads or writes there, and would follow a link.
bool is_gits_own(std::string_view relative);
// Likewise, whether it is a file that git obeys and that is not judged by its name alone.
bool steers_git(std::string_view relative);

// For the kinds that their text alone decides. The error says what git would do.
Status check_git_file(std::string_view path, std::string_view text);

// The path in one of the NUL-ended records of a conflict list. Empty if it could lead out of the work tree.
std::string_view conflicted_path(std::string_view record);

// Puts a test before each `exec` line that `before` lacks, so that it runs only inside a sandbox.
std::string with_exec_lines_guarded(std::string_view before, std::string_view steps);

}  // namespace cordon

// Puts the files that git obeys in place. Always as the broker's own copy, since the command may hold the
// original open.
//
// No other broker may be acting meanwhile.
#pragma once

#include <sys/stat.h>

#include "native-helper/broker/core/resolve.hpp"
#include "proto/rules/guard.hpp"
#include "proto/rules/objection.hpp"

namespace cordon::helper::broker {

struct Context;

struct FileContent {
    std::string text;
    mode_t mode = 0;  // 0 if there is no such file
    // git trusts an index's entries by how they compare with its own time.
    timespec modified{0, UTIME_OMIT};
};

Result<FileContent> read_git_file(const std::string& path);
Status replace_git_file(const std::string& target, const FileContent& content);

// `cwd` is the caller's.
Check install_git_file(Context& context, const std::string& source, const std::string& target,
                       const std::string& cwd);
Check check_index_at(Context& context, std::string_view path, std::string_view text);
// git rerere copies the files on this list into the repository, so the command must have them all. If not,
// the list is removed: git does without one, but takes a shorter one to mean that the rest are resolved.
bool keeps_conflict_list(Context& context, const std::string& target, std::string_view list);
// For a folder that is about to become a git folder, at `destination`.
Check secure_git_folder(Context& context, const std::string& folder, const std::string& destination);
// For a folder that is to be `name` in a git folder; with an empty name, that folder itself.
Check check_git_content(Context& context, const std::string& folder, std::string_view name);

bool is_submodule(std::string_view git_folder, const FileFacts& facts);

}  // namespace cordon::helper::broker

// Policy files and other tools' settings, read into a PolicySpec.
#pragma once

#include "orchestrator/policy/spec/spec.hpp"

namespace cordon {

enum class Format : uint8_t {
    native,    // a preset's name, or else a file, with all that it extends
    settings,  // another tool's, with that tool's meaning
    by_content,
};

bool is_preset(std::string_view name);
// "development, read-only, ...", for messages.
std::string preset_names();

// Files by path. What is here is not read again, and what is read is added, so that a policy can be
// loaded in one process as another saw it.
using PolicyFiles = std::map<std::string, std::string>;

PolicySpec load_policy(const std::string& name, Format format, const UserContext& caller, PolicyFiles& files);

// One in cordon's format that is not from a file. What it extends is relative to the workspace.
PolicySpec load_policy(Json document, const std::string& label, const UserContext& caller);

// What srt does without a settings file.
PolicySpec srt_defaults();

}  // namespace cordon

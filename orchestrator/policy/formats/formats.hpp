// Policy files and other tools' settings, read into a PolicySpec.
#pragma once

#include "orchestrator/policy/spec.hpp"

namespace cordon {

enum class Format : uint8_t {
    native,  // a preset's name, or else a file, with all that it extends
    srt,     // sandbox-runtime's settings, with its meaning
    by_content,
};

PolicySpec load_policy(const std::string& name, Format format, const Caller& caller);

// What srt does without a settings file.
PolicySpec srt_defaults();

}  // namespace cordon

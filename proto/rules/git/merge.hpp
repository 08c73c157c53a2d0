// Carries changes from one version of git's settings to another, key by key. Comments and layout stay.
#pragma once

#include "proto/rules/git/config.hpp"
#include "proto/rules/git/settings.hpp"

namespace cordon {

// Those whose values differ, each without a value. Nothing if git would not read both texts to their end.
std::optional<std::vector<GitSetting>> changed_git_keys(std::string_view before, std::string_view after);

// `text`, in which each of `keys` has the values that `source` gives it.
std::string with_git_values(std::string text, std::string_view source, std::span<const GitSetting> keys);

// `before`, with those of the changes towards `after` that are harmless. Fails only if undecided.
Result<std::string, Objection> with_harmless_changes(const std::string& before, const std::string& after,
                                                     const SettingsContext& context);

}  // namespace cordon

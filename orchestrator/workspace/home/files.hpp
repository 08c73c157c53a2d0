// Changes to a private home or a cache folder, made from outside. A command may be changing it too, so
// nothing here follows a link. Paths are relative to `root`, which is canonical.
#pragma once

#include "orchestrator/policy/resolve/private_home.hpp"

namespace cordon::home {

// What the command has put in the way gets this ending. It never gets its name back, since no broker would
// judge that, and the folder may be git's by then.
inline constexpr std::string_view aside_ending = ".cordon-aside";

// With the folders above it.
Status make_entry(const std::string& root, const HomeEntry& entry);
// Only a link, or what is empty.
void remove_entry(const std::string& root, const std::string& path);

Status write_copy(const std::string& root, const SettingsCopy& copy);

}  // namespace cordon::home

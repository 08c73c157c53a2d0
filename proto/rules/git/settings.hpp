// Whether a new version of a repository's settings may reach the host. keys.hpp has the principle.
#pragma once

#include "proto/rules/objection.hpp"

namespace cordon {

inline constexpr size_t git_settings_limit = size_t{1} << 20U;

// What that depends on, beside the text.
class SettingsContext {
public:
    bool is_new_repository = false;  // made in this sandbox
    bool is_called_dot_git = false;
    bool is_in_cache = false;
    bool is_worktrees = false;  // config.worktree, which adds to settings that are not at hand

    // Whether the command could itself fetch from there, or send there.
    virtual Check reach(std::string_view address, bool for_sending) const = 0;
    // Whether no push of the user's can have been meant for there. With no address: whether the name is free.
    virtual bool is_commands_own(std::string_view remote, std::string_view address) const = 0;
    // Whether this is a copy of a repository that had that address, which it may then keep.
    virtual bool is_users_address(std::string_view /*address*/) const { return false; }

protected:
    ~SettingsContext() = default;
};

// The error names the first key that may not change.
Check check_git_settings(std::string_view before, std::string_view after, const SettingsContext& context);

// For new settings that do not pass: those of them that do, and the rest as comments. Fails only if
// undecided.
Result<std::string, Objection> harmless_git_settings(std::string_view text, const SettingsContext& context);

using SpellOut = std::string (*)(std::string_view tree, const std::string& written);
// Puts each new address that is a relative path, or passes .., through `spell_out`.
std::string with_full_addresses(std::string_view before, std::string_view after, std::string_view tree,
                                SpellOut spell_out);

// git gives each submodule a core.worktree, and does as well without. With one, a checkout from outside would
// write wherever it had been made to lead.
std::string without_new_work_tree(std::string_view before, std::string after);

}  // namespace cordon

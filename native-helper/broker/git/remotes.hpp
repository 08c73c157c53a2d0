// What a change to one repository's settings is judged by: whose its remotes are, and where the command
// reaches.
#pragma once

#include "native-helper/broker/core/context.hpp"
#include "proto/rules/git/settings.hpp"

namespace cordon::helper::broker {

class Remotes final : public SettingsContext {
public:
    // `file` is the settings file. `folder` is its git folder, if that has yet to be moved there.
    Remotes(Context& context, const std::string& file, const std::string& folder = {});

    Check reach(std::string_view address, bool for_sending) const override;
    bool is_commands_own(std::string_view remote, std::string_view address) const override;
    bool is_users_address(std::string_view address) const override;

    // A relative address would mean another place in each worktree, so new ones are spelt out; `cwd` tells
    // which work tree was meant. A submodule's new core.worktree is left out, unless it can be held.
    std::string as_stored(std::string_view before, std::string_view after, const std::string& cwd = {}) const;

    // For once `after` is in place.
    void note_added(std::string_view before, std::string_view after) const;

private:
    // Empty if it cannot be told.
    std::string path_of(std::string_view written) const;
    Check reach_path(const std::string& path, bool for_sending) const;
    Check ask(const std::string& place, std::string_view refusal) const;
    bool is_included(std::string_view remote, const std::string& file, int depth) const;
    FileStatus record_of(std::string_view remote, std::string_view address) const;

    Context* context_;
    std::string folder_, tree_;
    FileStatus identity_;
    bool is_top_;
    bool holds_relative_paths_;  // as they are written, since in a scratch repository one may be an alias or
                                 // a test
};

}  // namespace cordon::helper::broker

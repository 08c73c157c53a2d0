// The facts for a ruling, as the file system has them now.
#pragma once

#include "proto/rules/git/repositories.hpp"

namespace cordon {

class Disk : public FileFacts {
public:
    std::optional<bool> exists(std::string_view path) const override;
    std::vector<std::string> obeyed_by_git(std::string_view folder,
                                           const BrokerPolicy& policy) const override;
    std::vector<std::string_view> possible_repositories(std::string_view folder) const override;
    const GitTargets& git_targets(Search search, const BrokerPolicy& policy) const override;
    std::string work_tree_of(std::string_view entry) const override;
    bool has_git_pointer(std::string_view folder) const override;
    bool is_empty(std::string_view folder) const override;

    // One that has been made since the search.
    void add_repository(Repository repository, const BrokerPolicy& policy) const;

    // What settings name on the host, where the sandbox shows held ones.
    void add_hosts_targets(const GitTargets& targets) const;

    // What was seen of folders, and of git's settings, is remembered for as long as these stay the same.
    void assume_unchanged_since(uint64_t folders_moment, uint64_t settings_moment) const;

protected:
    ~Disk() = default;

    // Before each look at the file system, for whoever has changes under way that a ruling must see.
    virtual void before_looking() const {}

private:
    // What has been seen of a folder and of all those above it.
    struct Way {
        std::string folder;
        std::vector<size_t> repositories;  // the lengths of the paths of those that may be one
    };

    Way known_part_of(std::string_view folder) const;
    void remember(const Way& way) const;

    // A build asks about the same folders for every file.
    mutable std::vector<Way> ways_;  // sorted
    mutable std::vector<std::pair<std::string, std::vector<std::string>>> obeyed_;
    mutable uint64_t folders_moment_ = 0;

    mutable std::optional<Search> searched_;
    mutable std::vector<Repository> repositories_;
    mutable std::optional<GitTargets> targets_;
    mutable GitTargets hosts_;
    mutable std::vector<std::string> addresses_;  // all that have been seen
    mutable uint64_t settings_moment_ = 0;
};

}  // namespace cordon

// Whether one change, read or connection is allowed. Pure: the broker enforces these rulings, and
// `cordon explain` prints them.
#pragma once

#include "proto/rules/glob.hpp"
#include "proto/rules/glob_set.hpp"
#include "proto/rules/held_name.hpp"
#include "proto/rules/reason.hpp"
#include "proto/wire/broker_policy.hpp"

namespace cordon {

// What is to happen to a name.
enum class Operation : uint8_t {
    write,           // to the file that is there, or giving it another name
    set_attributes,  // mode, owner, times, extended attributes
    probe_mode,      // only the owner's right to execute, as git init does to learn whether modes work
    create,          // an empty file, a FIFO or a socket
    make_folder,
    put_file,    // by renaming or linking, so with its content
    put_link,    // a symbolic one, however it gets there
    put_folder,  // by renaming
    remove,
    take_file,  // by renaming
    take_folder,
};

// What the settings of the repositories in the writable trees name, wherever that lies.
struct GitTargets {
    std::vector<std::string> obeyed;  // hook folders and included files
    std::vector<RelativeHooks> relative_hooks;
    std::vector<std::string> local_remotes;
    std::vector<std::string> users_addresses;  // of their remotes, as they are written
    std::vector<std::string> conflicted;       // files that git rerere will read
};

// How far down nested repositories are looked for.
enum class Search : uint8_t { near, everywhere };

// The facts that a ruling may depend on.
class FileFacts {
public:
    // Made in this sandbox.
    virtual bool is_own(std::string_view folder) const = 0;
    // Nothing if it cannot be told, as behind a folder that cannot be searched.
    virtual std::optional<bool> exists(std::string_view path) const = 0;
    // The hook folders and included files that the settings of the repository at `folder` name.
    virtual std::vector<std::string> obeyed_by_git(std::string_view folder,
                                                   const BrokerPolicy& policy) const = 0;
    // Of `folder` and those above it, the nearest first, at least all for which that is not empty.
    virtual std::vector<std::string_view> possible_repositories(std::string_view folder) const;
    virtual const GitTargets& git_targets(Search search, const BrokerPolicy& policy) const = 0;
    // The .git file that an entry of a git folder's `worktrees` stands for; empty if it does not say.
    virtual std::string work_tree_of(std::string_view entry) const = 0;
    // Whether `folder`/.git is a file or a link.
    virtual bool has_git_pointer(std::string_view folder) const = 0;
    // But for an entry called .git.
    virtual bool is_empty(std::string_view folder) const = 0;

protected:
    ~FileFacts() = default;
};

struct Ruling {
    enum class Kind : uint8_t {
        allowed,
        unlisted,         // an allowance would open it
        forbidden,        // none would
        only_by_copy,     // a folder's content cannot come here unseen
        if_harmless,      // a file of git's, whose content decides
        edited_aside,     // a rebase's steps or an index, of which only a checked copy may have the name
        if_same,          // a worktree's hook, which must equal the file that `model` names
        fixed_content,    // a worktree's commondir
        if_safe_for_git,  // this may make a git folder
        held,             // it is made in a copy, which waits for the user
    };
    Kind kind = Kind::allowed;
    Reason reason;
    std::string model;  // for if_same
    HeldName held;      // for held; and for if_harmless, should the content not pass

    bool denies() const { return kind == Kind::unlisted || kind == Kind::forbidden; }
};

// Through a link or a whole folder, names could appear beneath that nobody has judged.
Ruling refuse_unseen_content(Operation operation, Reason reason);
// Forbidden, unless the policy holds such changes.
Ruling holdable(Reason reason, HeldName name);
bool takes_away(Operation operation);

inline constexpr std::string_view commondir_content = "../..\n";

class Guard {
public:
    // The policy must outlive it.
    explicit Guard(const BrokerPolicy& policy);

    Ruling judge(Operation operation, std::string_view path, const FileFacts& facts) const;
    Ruling judge_reading(std::string_view path) const;
    // For a socket that was not made inside.
    Ruling judge_socket(std::string_view path) const;

    // Whether only the guard against hooks, and no rule of the policy's, could be against a new file there.
    bool takes_harmless_hook(std::string_view path) const;

    // By the table of protected names alone.
    Ruling judge_by_names(Operation operation, std::string_view path, const FileFacts& facts) const;
    // As .claude does.
    bool starts_two_part_name(std::string_view path) const;
    // The outermost, such as node_modules, that `path` is or lies in; or empty.
    std::string_view dependency_folder_of(std::string_view path) const;
    // Whether it lies in the work tree around the workspace, which is writable only so that git can change
    // it.
    bool is_left_to_git(std::string_view path) const;

    // Whether it is, or lies in, a dot-entry of the private home; and whether it is the workspace's own
    // there.
    bool is_in_dot_entry(std::string_view path) const;
    bool is_in_private_home(std::string_view path) const;
    Ruling judge_reading_in_private_home(std::string_view path) const;
    // What a path in the private home stands for, where that is not mounted over the real one.
    std::string as_in_real_home(std::string_view path) const;
    // Or in the private home. None of the user's tools works there.
    bool is_in_cache(std::string_view path) const;

    bool is_brokered(std::string_view path) const;
    // Where the policy's globs stand at a path, for a search beneath it. Their tags are their indexes.
    GlobSet::State glob_state(std::string_view path) const;
    const GlobSet& globs() const { return globs_; }
    const GlobRule* matching_glob(std::string_view path, bool for_reading) const;
    // Doubt must count as yes for what is forbidden there, and as no for a check that is skipped.
    static bool is_git_folder(std::string_view folder, const FileFacts& facts, bool in_doubt = true);
    // What it is called in the git folder that it lies in, if git itself reads or writes there.
    static std::optional<std::string_view> name_in_git_folder(std::string_view path, const FileFacts& facts);

private:
    struct NamePattern {
        const ProtectedName* entry;
        std::string_view first, second;  // the latter may be empty
        std::string_view start, end;     // of `first`, without wildcards
    };

    Ruling judge_name(Operation operation, std::span<const std::string_view> names, std::string_view path,
                      const FileFacts& facts) const;
    bool is_private(const Decision& decision) const;
    bool may_be_protected(std::string_view name) const;
    Ruling judge_way_to_denial(Operation operation, std::string_view path, const FileFacts& facts) const;
    Ruling judge_without_holding(Operation operation, std::string_view path, const FileFacts& facts) const;
    Ruling judge_in_private_home(Operation operation, std::string_view path, const FileFacts& facts) const;
    bool can_be_held(const Ruling& ruling, const FileFacts& facts) const;
    Ruling judge_found_path(Operation operation, std::string_view path) const;
    Ruling judge_first_part(Operation operation, const NamePattern& pattern, std::string_view path,
                            const FileFacts& facts) const;
    Ruling judge_hook(Operation operation, std::string_view path, std::string_view hooks,
                      const FileFacts& facts) const;
    Ruling judge_git(Operation operation, std::string_view path, const FileFacts& facts) const;
    Ruling judge_what_git_obeys(Operation operation, std::string_view path, const FileFacts& facts) const;
    Ruling judge_what_folder_obeys(Operation operation, std::string_view path, std::string_view folder,
                                   const FileFacts& facts) const;
    Ruling judge_git_settings(Operation operation, std::string_view path, const FileFacts& facts) const;
    Ruling judge_git_pointer(Operation operation, std::string_view path, const FileFacts& facts) const;
    Ruling judge_worktree_entry(Operation operation, std::string_view path, const FileFacts& facts) const;
    static Ruling judge_git_state(Operation operation, std::string_view path, const FileFacts& facts);
    Ruling judge_loss_of_worktree(std::string_view path, const FileFacts& facts) const;
    std::vector<RelativeHooks> relative_hooks(const FileFacts& facts) const;

    const BrokerPolicy* policy_;
    std::array<std::vector<NamePattern>, 2> patterns_;  // for names without a leading dot, and with
    std::bitset<256> first_letters_, last_letters_;     // of those; the last only of one that starts with *
    GlobSet globs_;
    GlobSet::State root_state_;
};

}  // namespace cordon

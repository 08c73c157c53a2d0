// Protected names and git. A profile sees only paths, not who made a folder or what a file will hold, so it
// refuses some of what the broker allows.
#include "orchestrator/backends/seatbelt/patterns.hpp"
#include "orchestrator/backends/seatbelt/profile.hpp"
#include "proto/rules/paths.hpp"

namespace cordon::seatbelt {
namespace {

std::string one_of(const std::vector<std::string_view>& names) {
    std::vector<std::string> patterns;
    std::ranges::transform(names, std::back_inserter(patterns), name_pattern);
    return concat("/(", join(patterns, "|"), ")");
}

class Tree {
public:
    Tree(Writer& writer, const BrokerPolicy& policy, const std::string& top, const Setting& setting)
        : writer_(&writer), policy_(&policy), top_(top), anywhere_(concat(starting_at(top), any_folders)) {
        std::vector<std::string> unseen = policy.caches;
        if (!setting.temporary.empty()) unseen.push_back(setting.temporary);
        for (const std::string& folder : unseen) {
            if (is_within(folder, top)) exempt_.push_back(writer.subpath(folder));
        }
    }

    void protect_names() {
        std::vector<std::string_view> whole;
        std::map<std::string_view, std::vector<std::string_view>> in_folders;
        for (const ProtectedName& name : policy_->protected_names) {
            const std::vector<std::string_view> parts = split(name.pattern, '/');
            (parts.size() == 1 ? whole : in_folders[parts.front()]).push_back(parts.back());
        }
        // Packages ship such names. But not beneath a dotted folder, which may be protected itself.
        const Writer::Filters packages{writer_->regex(starting_at(top_) + "(/[^./][^/]*)*/node_modules/")};
        // Several short expressions, since Seatbelt's limit on the length of one is not documented.
        constexpr ptrdiff_t names_at_once = 8;
        for (auto first = whole.begin(); first != whole.end();) {
            const auto last = first + std::min(names_at_once, whole.end() - first);
            deny(writing, concat(anywhere_, one_of({std::exchange(first, last), last}), and_beneath),
                 packages);
        }
        for (const auto& [folder, names] : in_folders) {
            deny(writing, concat(anywhere_, one_of({folder}), one_of(names), and_beneath), packages);
            // Making it cannot be told from renaming a full one into its place.
            deny("file-write-create file-write-unlink", concat(anywhere_, one_of({folder}), "$"), packages);
            if (is_named(folder)) deny(writing, concat(starting_at(top_), one_of(names), and_beneath));
        }
    }

    void protect_git() {
        protect_git_folders(anywhere_ + one_of({".git"}));
        if (is_named(".git")) protect_git_folders(starting_at(top_));
        deny("file-write-unlink", concat(starting_at(top_), one_of({".git"}), "$"));
        // With one of these the top itself could pass for a git folder, once .git is spoilt.
        const bool is_in_git_folder = contains(split(top_, '/'), ".git") || top_.ends_with(".git");
        if (!is_in_git_folder) deny("file-write-create", concat(starting_at(top_), one_of({"HEAD"}), "$"));
    }

private:
    bool is_named(std::string_view name) const { return ascii_lower(base_name(top_)) == name; }

    void deny(std::string_view operations, const std::string& pattern, Writer::Filters exceptions = {}) {
        exceptions.insert(exceptions.end(), exempt_.begin(), exempt_.end());
        writer_->deny(operations, {Writer::except(writer_->regex(pattern), exceptions)});
    }

    void protect_git_folders(const std::string& dot_git) {
        // A submodule's name may hold slashes.
        const std::string folder = concat(dot_git, "(", one_of({"modules"}), "(/[^/]+)+)?");
        const std::string hooks = folder + one_of({"hooks"});
        const std::string worktree = concat(folder, one_of({"worktrees"}), "/[^/]+");
        deny(writing, concat(folder, one_of({"commondir"}), "$"));
        deny(writing, concat(worktree, one_of({"commondir", "gitdir"}), "$"));
        deny("file-write-create", concat(folder, one_of({"worktrees"}), "(/[^/]+)?$"));
        // But for the one by which git init learns whether links work.
        Writer::Filters probe = exempt_;
        probe.push_back(writer_->regex(folder + "/t[^/][^/][^/][^/][^/][^/]$"));
        const std::string link =
            concat("(require-all (vnode-type SYMLINK) ", writer_->regex(dot_git + "/"), ")");
        writer_->deny("file-write-create", {Writer::except(link, probe)});
        if (policy_->mode.allows_any_git_setting()) {
            // Then git init works, and it copies the samples.
            deny(writing, hooks + "/", {writer_->regex(hooks + R"(/[^/]+\.sample$)")});
            deny("file-write-data file-link", dot_git + "$");
            return;
        }
        deny(writing, concat(hooks, and_beneath));
        deny(writing, concat(folder, one_of({"config"}), "$"));
        deny(writing, concat(dot_git, any_folders, one_of({"config.worktree"}), "$"));
        deny("file-write-create file-write-data file-link",
             concat(dot_git, "(", one_of({"modules"}), "(/[^/]+)?)?$"));
    }

    Writer* writer_;
    const BrokerPolicy* policy_;
    std::string top_;
    std::string anywhere_;
    Writer::Filters exempt_;  // nothing outside the sandbox reads these
};

}  // namespace

void write_name_rules(Writer& writer, const BrokerPolicy& policy, const Setting& setting) {
    writer.comment("Protected names and git");
    for (const std::string& top : std::set(policy.tops.begin(), policy.tops.end())) {
        Tree tree(writer, policy, top, setting);
        tree.protect_names();
        tree.protect_git();
    }
}

}  // namespace cordon::seatbelt

#include "orchestrator/policy/resolve/walk.hpp"

#include <map>

#include "orchestrator/policy/resolve/files.hpp"
#include "orchestrator/support/shortage.hpp"
#include "proto/rules/glob_set.hpp"
#include "proto/rules/paths.hpp"

namespace cordon {
namespace {

using State = GlobSet::State;

class Walker {
public:
    Walker(std::span<const Glob> globs, const WalkOptions& options) : options_(options) {
        for (size_t i = 0; i < globs.size(); ++i) by_base_[globs[i].base].push_back({globs[i].pattern, i});
        for (const auto& [base, patterns] : by_base_) enqueue(base, set_.add(patterns));
    }

    // Folders come up in tree order, so patterns with different bases meet and share one listing.
    std::vector<GlobMatch> run() {
        while (!pending_.empty()) {
            options_.deadline.check();
            auto next = pending_.extract(pending_.begin());
            search(next.key(), next.mapped());
        }
        return std::move(matches_);
    }

private:
    void enqueue(const std::string& folder, const State& state) {
        if (!set_.continues(state)) return;
        State& held = pending_[folder];
        held = GlobSet::merge(held, state);
    }

    // Steps straight to the allowances beneath a folder whose own entries are out of sight.
    void skip_to_allowances(const std::string& folder, const State& state) {
        if (options_.visible == nullptr || !options_.visible->allows_beneath(folder)) return;
        for (const PathRule& rule : options_.visible->allow()) {
            if (!is_beneath(rule.path, folder)) continue;
            consider(folder, {std::string(split(relative_to(rule.path, folder), '/').front()), true, false},
                     state);
        }
    }

    void search(const std::string& folder, const State& state) {
        if (folder == "/proc" || (options_.visible != nullptr && !options_.visible->decide(folder).read)) {
            return skip_to_allowances(folder, state);
        }
        const Result<std::vector<FolderEntry>> entries = unless_shortage(list_folder(folder));
        if (entries) {
            for (const FolderEntry& entry : *entries) consider(folder, entry, state);
        } else if (options_.err_towards_matching &&
                   !contains(std::array{ENOENT, ENOTDIR}, entries.failure().number)) {
            // A path too long to open is also too long to mount on.
            const bool too_long = entries.failure().number == ENAMETOOLONG;
            for (const size_t glob : set_.tags(state)) {
                matches_.push_back({glob, std::string(too_long ? parent_of(folder) : folder)});
            }
            skip_to_allowances(folder, state);
        }
    }

    void consider(const std::string& folder, const FolderEntry& entry, const State& state) {
        constexpr size_t between_checks = 256;
        if (++considered_ % between_checks == 0) options_.deadline.check();
        const State next = set_.step(state, entry.name);
        if (next.empty()) return;
        const std::vector<size_t> matched = set_.matches(next);
        if (matched.empty() && !entry.is_folder && !entry.is_link) return;

        const std::string path = join_path(folder, entry.name);
        for (const size_t glob : matched) matches_.push_back({glob, path});
        const bool reopened = options_.visible != nullptr && options_.visible->allows_beneath(path);
        const State onward = reopened ? next : set_.without(next, matched);
        if (entry.is_folder) enqueue(path, onward);
        if (entry.is_link && options_.err_towards_matching && set_.continues(onward)) follow(path, onward);
    }

    void follow(const std::string& link, const State& state) {
        const Location target = locate(link);
        if (target.kind != FileKind::folder) return;
        // Under `**`, a link to somewhere above the base would bring in the whole file system.
        GlobSet::Tags leading_up;
        for (auto base = by_base_.upper_bound(target.path);
             base != by_base_.end() && is_beneath(base->first, target.path); ++base) {
            for (const GlobSet::Pattern& pattern : base->second) leading_up.push_back(pattern.tag);
        }
        std::ranges::sort(leading_up);
        State& seen = followed_[target.path];
        State grown = GlobSet::merge(seen, set_.without(state, leading_up));
        if (grown == seen) return;
        seen = std::move(grown);
        enqueue(target.path, seen);
    }

    std::map<std::string, std::vector<GlobSet::Pattern>, TreeOrder> by_base_;
    WalkOptions options_;
    GlobSet set_;
    std::map<std::string, State, TreeOrder> pending_;
    std::map<std::string, State> followed_;
    std::vector<GlobMatch> matches_;
    size_t considered_ = 0;
};

}  // namespace

bool covers(const Glob& glob, std::string_view path) {
    if (!is_within(path, glob.base)) return false;
    GlobSet set;
    State state = set.add(glob.pattern, 0);
    for (const std::string_view name : split(relative_to(path, glob.base), '/')) {
        state = set.step(state, name);
        if (!set.matches(state).empty()) return true;
    }
    return false;
}

std::vector<GlobMatch> walk(std::span<const Glob> globs, const WalkOptions& options) {
    return Walker(globs, options).run();
}

}  // namespace cordon

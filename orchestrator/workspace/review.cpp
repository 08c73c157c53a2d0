#include "orchestrator/workspace/review.hpp"

#include <thread>

#include "orchestrator/support/digest.hpp"
#include "orchestrator/support/failure.hpp"
#include "orchestrator/workspace/diff.hpp"
#include "orchestrator/workspace/held_host.hpp"
#include "orchestrator/workspace/presence.hpp"
#include "proto/rules/links.hpp"

namespace cordon {
namespace {

// One entry's changes, from one reading of its files.
class Changes {
public:
    Changes(const Workspace& workspace, HeldEntry& entry) : workspace_(&workspace), entry_(&entry) {
        entry.host_stamp.clear();
        bring_in_edits(entry);
        versions = read_versions(entry);
        host_ = read_hosts_version(entry);
    }

    std::string absolute(const std::string& key) const { return path_in(entry_->name.path, key); }

    Waiting describe(const std::string& key) const {
        const Node* before = find_node(versions.base, key);
        const Node* after = find_node(versions.copy, key);
        const bool is_removed = after == nullptr && versions.problem.empty();
        Waiting waiting{workspace_->relative(absolute(key)),
                        before == nullptr ? "added"
                        : is_removed      ? "removed"
                                          : "modified",
                        entry_->name.tool};
        if (!versions.problem.empty()) {
            waiting.obstacle = "it cannot be shown, as " + versions.problem;
        } else if (!host_) {
            waiting.obstacle = "yours cannot be read, as " + host_.failure().message;
        } else if (!are_same(find_node(*host_, key), before)) {
            waiting.obstacle = "you have changed it since";
        }
        std::string both;
        for (const Node* node : {before, after})
            both += node != nullptr ? concat(node->mode, " ", sha256_hex(node->bytes), " ") : "none ";
        waiting.digest = sha256_hex(both).substr(0, 32);
        return waiting;
    }

    HeldVersions versions;

private:
    const Workspace* workspace_;
    const HeldEntry* entry_;
    Result<Tree> host_;
};

// The store, for as long as one subcommand works on it.
class Desk {
public:
    explicit Desk(const Selection& selection) : presence_(selection.workspace) {
        store_.emplace(selection.workspace, HeldStore::IfAbsent::leave);
        if (!presence_.are_others_there()) settle(*store_);
        std::vector<std::string> all;
        if (!selection.paths.empty()) {
            each_entry([&](HeldEntry&, const Changes& changes) {
                for (const std::string& key : changes.versions.changes) all.push_back(changes.absolute(key));
            });
        }
        for (const std::string& path : selection.paths) chosen_.push_back(meaning_of(path, selection, all));
    }

    HeldStore& store() { return *store_; }

    void each_entry(const std::function<void(HeldEntry&, const Changes&)>& visit) {
        std::vector<HeldEntry*> entries = store_->entries_beneath("/");
        std::ranges::sort(entries, TreeOrder(), [](const HeldEntry* entry) { return entry->name.path; });
        for (HeldEntry* entry : entries) {
            if (!has_lost_its_folder(*entry)) visit(*entry, Changes(store_->workspace(), *entry));
        }
    }

    bool is_chosen(const std::string& path) const {
        return chosen_.empty() ||
               std::ranges::any_of(chosen_, [&](const std::string& each) { return is_within(path, each); });
    }

    // Returns once running commands are shown what was decided.
    void close(bool has_changed) {
        store_->save(has_changed);
        if (!presence_.are_others_there()) return settle(*store_);
        const uint64_t generation = store_->generation();
        store_.reset();
        const auto deadline = std::chrono::steady_clock::now() + patience_with_others;
        while (has_changed && presence_.do_others_lag_behind(generation) &&
               std::chrono::steady_clock::now() < deadline)
            std::this_thread::sleep_for(std::chrono::milliseconds(5));
    }

private:
    static std::string meaning_of(const std::string& path, const Selection& selection,
                                  const std::vector<std::string>& all) {
        for (const std::string& start : {selection.folder, selection.workspace.path}) {
            const std::string written = normal_path(join_path(start, path));
            std::string meant = join_path(locate(parent_of(written)).path, base_name(written));
            if (!path.empty() &&
                std::ranges::any_of(all, [&](const std::string& each) { return is_within(each, meant); }))
                return meant;
        }
        throw BadPolicy("no change waits at ", quote(path), "; see `cordon review`");
    }

    Presence presence_;
    std::optional<HeldStore> store_;
    std::vector<std::string> chosen_;
};

bool has(const std::optional<Digests>& digests, const Waiting& waiting) {
    if (!digests) return true;
    const auto found = digests->find(waiting.path);
    return found != digests->end() && found->second == waiting.digest;
}

// From the bytes that were compared with the digest, so the command's own file never gets there.
Status install(HeldEntry& entry, const Tree& copy, const std::string& key) {
    TRY(restore_host(entry));
    const Node* node = find_node(copy, key);
    Tree wanted;
    for (std::string at = key; !wanted.contains(at); at = parent_of(at)) {
        if (const Node* each = find_node(copy, at)) wanted[at] = {each->mode, each->bytes};
        if (at == "/") break;
    }
    if (node != nullptr) TRY(make_way_to(entry.name.path));
    TRY(apply_node(entry.name.path, wanted, key, Saving::durably));
    return apply_node(entry.base(), wanted, key);
}

Status take_back(const HeldEntry& entry, const HeldVersions& versions, const std::string& key) {
    if (versions.problem.empty()) return apply_node(entry.copy(), versions.base, key);
    TRY(remove_tree(entry.copy()));
    return write_tree(entry.copy(), versions.base);
}

using Decision = std::function<Status(HeldEntry&, const Changes&, const std::string& key, const Waiting&)>;

Decided decide(Desk& desk, bool is_reversed, const Decision& act) {
    Decided decided;
    bool is_any_left = false;
    desk.each_entry([&](HeldEntry& entry, const Changes& changes) {
        std::vector<std::string> keys = changes.versions.changes;
        if (is_reversed) std::ranges::reverse(keys);
        for (const std::string& key : keys) {
            const bool is_chosen = desk.is_chosen(changes.absolute(key));
            const Waiting waiting = changes.describe(key);
            const Status done = is_chosen ? act(entry, changes, key, waiting) : error("");
            is_any_left = is_any_left || !done;
            if (done) decided.done.push_back(waiting.path);
            if (is_chosen && !done) decided.left.emplace_back(waiting.path, done.failure().message);
        }
        entry.host_stamp.clear();
        bring_in_edits(entry);
        if (status_of(entry.copy()).st_mode != 0) std::ignore = restore_host(entry);
    });
    if (!is_any_left) desk.store().set_reviewed(std::nullopt);
    desk.close(true);
    std::ranges::sort(decided.done);
    return decided;
}

}  // namespace

std::vector<Waiting> review(const Selection& selection, Looking looking) {
    Desk desk(selection);
    const HeldStore::Reviewed earlier = desk.store().reviewed();
    Digests seen = earlier.value_or(Digests());
    std::vector<Waiting> all;
    desk.each_entry([&](HeldEntry&, const Changes& changes) {
        for (const std::string& key : changes.versions.changes) {
            Waiting waiting = changes.describe(key);
            const bool is_chosen = desk.is_chosen(changes.absolute(key));
            if (is_chosen || !earlier) seen[waiting.path] = waiting.digest;
            if (is_chosen && looking != Looking::at_names && changes.versions.problem.empty())
                waiting.diff = describe_difference(find_node(changes.versions.base, key),
                                                   find_node(changes.versions.copy, key));
            if (is_chosen) all.push_back(std::move(waiting));
        }
    });
    if (looking == Looking::at_content && !all.empty()) desk.store().set_reviewed(seen);
    desk.close(false);
    std::ranges::sort(all, {}, &Waiting::path);
    return all;
}

Decided approve(const Selection& selection, const std::optional<Digests>& shown, bool goes_by_review) {
    Desk desk(selection);
    const HeldStore::Reviewed reviewed = goes_by_review ? desk.store().reviewed() : std::nullopt;
    return decide(desk, false,
                  [&](HeldEntry& entry, const Changes& changes, const std::string& key,
                      const Waiting& waiting) -> Status {
                      if (!waiting.obstacle.empty())
                          return error(waiting.obstacle, "; `cordon discard` keeps yours");
                      if (!has(shown, waiting)) return error("it has changed since it was shown");
                      if (!has(reviewed, waiting))
                          return error("it has changed since your last `cordon review`");
                      return install(entry, changes.versions.copy, key);
                  });
}

Decided discard(const Selection& selection) {
    Desk desk(selection);
    return decide(desk, true,
                  [](HeldEntry& entry, const Changes& changes, const std::string& key, const Waiting&) {
                      return take_back(entry, changes.versions, key);
                  });
}

HeldMark mark_held(const Workspace& workspace) {
    const HeldStore store(workspace, HeldStore::IfAbsent::leave);
    HeldMark mark;
    for (const HeldEntry& entry : store.entries)
        mark[entry.folder] = read_tree(entry.copy(), Reading::stamps).or_empty();
    return mark;
}

std::vector<std::string> waiting_since(const Workspace& workspace, const HeldMark& mark) {
    const HeldStore store(workspace, HeldStore::IfAbsent::leave);
    std::vector<std::string> paths;
    for (const HeldEntry& entry : store.entries) {
        if (has_lost_its_folder(entry)) continue;
        const auto earlier = mark.find(entry.folder);
        const auto is_new = [&](const Tree& now, const std::string& key) {
            if (earlier == mark.end()) return true;
            const Node* before = find_node(earlier->second, key);
            const Node* after = find_node(now, key);
            return before == nullptr || after == nullptr ? before != after : before->stamp != after->stamp;
        };
        const Tree now = read_tree(entry.copy(), Reading::stamps).or_empty();
        const bool is_untouched =
            earlier != mark.end() && earlier->second.size() == now.size() &&
            std::ranges::none_of(now, [&](const auto& each) { return is_new(now, each.first); });
        if (is_untouched) continue;
        for (const std::string& key : read_versions(entry).changes) {
            if (is_new(now, key)) paths.push_back(path_in(entry.name.path, key));
        }
    }
    std::ranges::sort(paths);
    return paths;
}

}  // namespace cordon

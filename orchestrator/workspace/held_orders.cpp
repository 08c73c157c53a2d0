#include "orchestrator/workspace/held_orders.hpp"

#include <fcntl.h>

#include "orchestrator/support/platform.hpp"
#include "orchestrator/workspace/held_host.hpp"

namespace cordon {
namespace {

using holding::Order;

bool is_plain(const std::string& path) {
    return path.starts_with('/') && !contains(path, '\0') && path == normal_path(path) &&
           !is_kernel_path(path);
}

bool may_hold_a_repository(const std::string& folder) {
    const Result<Tree> tree = read_tree(folder, Reading::stamps);
    return !tree ||
           std::ranges::any_of(*tree, [](const auto& each) { return each.first.ends_with("/.git"); });
}

// Its message is then the reason that the user is given.
Error as_refusal(const Error& cause) {
    return error(cause.message);
}

class Clerk {
public:
    Clerk(HeldStore& store, const Policy& policy, const Order& order)
        : store_(&store), policy_(&policy), guard_(policy.broker), order_(&order) {}

    Status work(std::optional<std::string>& text) {
        const std::string& path = order_->path;
        if (order_->kind == Order::Kind::read_host) return read_host(text);
        if (order_->kind == Order::Kind::keep_back)
            return keep_back(order_->kept_back.at(0), order_->kept_back.at(0).path);
        if (!is_plain(path)) return forbidden();
        for (const HeldName& name : order_->names) TRY(hold(name));
        switch (order_->kind) {
        case Order::Kind::measure: return check_size(where(path));
        case Order::Kind::make: return make();
        case Order::Kind::remove: return remove();
        case Order::Kind::note_gone:
            if (!may_write(path)) return forbidden();
            for (HeldEntry* entry : store_->entries_beneath(path)) entry->went_with_folder = true;
            return {};
        case Order::Kind::move: return move();
        case Order::Kind::exchange: return exchange();
        case Order::Kind::link: return link();
        case Order::Kind::merge: return merge();
        default: return {};
        }
    }

private:
    bool may_read(const std::string& path) const { return may_be_shown(path, *policy_, guard_); }

    bool may_write(const std::string& path) const {
        return is_plain(path) && may_read(path) && policy_->broker.rules.decide(path).write &&
               policy_->broker.rules.decide(parent_of(path)).write &&
               guard_.matching_glob(path, false) == nullptr;
    }

    static Error forbidden() { return {"the policy does not allow it", EACCES}; }

    // With all that is beneath it.
    Status check_movable(const std::string& path) const {
        const auto is_inside = [&](const auto& each) {
            return is_within(each.path, path) && is_there(where(each.path));
        };
        const bool may = may_write(path) && std::ranges::none_of(policy_->broker.rules.deny(), is_inside) &&
                         std::ranges::none_of(policy_->substitutes, is_inside);
        return may ? Status() : forbidden();
    }

    static Status check_size(const std::string& path) {
        const Result<Tree> tree = read_tree(path, Reading::stamps);
        return tree || tree.failure().number != 0 ? Status() : tree.failure();
    }

    // The file that the sandbox sees there.
    std::string where(const std::string& path) const {
        const HeldEntry* entry = store_->entry_at(path);
        return entry != nullptr ? entry->copy() + path.substr(entry->name.path.size()) : path;
    }

    HeldEntry* entry_named(const std::string& path) const {
        HeldEntry* entry = store_->entry_at(path);
        return entry != nullptr && entry->name.path == path ? entry : nullptr;
    }

    Status make_room() {
        for (HeldEntry* each : store_->entries_beneath("/")) {
            if (store_->entries.size() >= most_held_names && has_lost_its_folder(*each)) store_->drop(*each);
        }
        if (store_->entries.size() < most_held_names) return {};
        return error(most_held_names, " names are held already; see `cordon review`");
    }

    Status hold(const HeldName& name) {
        if (!may_write(name.path)) return forbidden();
        if (store_->entry_at(name.path) != nullptr) return {};
        TRY(make_room());
        const std::vector<HeldEntry*> inner = store_->entries_beneath(name.path);
        // Someone may be working in there, as Claude Code keeps its worktrees in .claude.
        if (guard_.starts_two_part_name(name.path) && may_hold_a_repository(name.path))
            return error("it has a repository in it");
        for (HeldEntry* each : inner) TRY(restore_host(*each));
        std::string stamp = stamp_of(name.path);
        const Result<Tree> tree = read_tree(name.path);
        if (!tree) return as_refusal(tree.failure());
        if (tree->empty() && is_there(name.path)) return error("it is neither a file, a link nor a folder");
        HeldEntry entry = TRY(store_->new_entry(name));
        entry.host_stamp = std::move(stamp);
        TRY(write_tree(entry.base(), *tree));
        TRY(write_tree(entry.copy(), *tree));
        for (const HeldEntry* each : inner) {
            const std::string rest = each->name.path.substr(name.path.size());
            for (const auto version : {&HeldEntry::base, &HeldEntry::copy}) {
                TRY(remove_tree((entry.*version)() + rest));
                TRY(write_tree((entry.*version)() + rest, TRY(read_tree((each->*version)()))));
            }
        }
        store_->entries.remove_if(
            [&](const HeldEntry& each) { return is_beneath(each.name.path, name.path); });
        store_->entries.push_back(std::move(entry));
        return {};
    }

    // Before the copy changes, so that a failure leaves all as it was.
    Status prepare(const std::string& path, mode_t mode) {
        HeldEntry* entry = entry_named(path);
        return entry != nullptr && !is_there(entry->copy()) ? fit_mount_point(*store_, *entry, mode)
                                                            : Status();
    }

    Removal removal_of(const std::string& path) const {
        // The next sandbox finds what to protect by following the host's links and includes.
        const auto leads_on = [&](const ProtectedName& found) {
            return found.stays && is_within(found.pattern, path);
        };
        if (std::ranges::any_of(policy_->broker.found_paths, leads_on)) return Removal::stays;
        if (guard_.starts_two_part_name(path) && S_ISDIR(status_of(path).st_mode)) return Removal::stays;
        const auto name = std::ranges::find(order_->names, path, &HeldName::path);
        return name != order_->names.end() ? name->removal : Removal::stays;
    }

    Status note_removed(const std::string& path) {
        HeldEntry* entry = entry_named(path);
        if (entry == nullptr || is_there(entry->copy())) return {};
        const Removal removal = removal_of(path);
        if (is_there(entry->base()) && removal != Removal::direct) {
            entry->may_set_aside = removal == Removal::set_aside;
            // If the user has changed it meanwhile, theirs is back.
            entry->host_stamp.clear();
            return {};
        }
        TRY(restore_host(*entry));
        if (is_there(entry->base()) && is_host_unchanged(*entry)) TRY(remove_tree(path));
        store_->drop(*entry);
        return {};
    }

    Status make() {
        const std::string& path = order_->path;
        const auto mode = static_cast<mode_t>(order_->mode);
        if (!may_write(path) || where(path) == path) return forbidden();
        if (is_there(where(path))) return Error{{}, EEXIST};
        if (!S_ISREG(mode) && !S_ISDIR(mode) && !S_ISLNK(mode))
            return error("only files, links and folders are held");
        TRY(prepare(path, mode));
        const HeldEntry* entry = entry_named(path);
        // The command may have handles on it.
        if (entry != nullptr && S_ISDIR(mode) && is_there(entry->stand_in()))
            TRY(move_tree(entry->stand_in(), entry->copy()));
        return put_node(where(path), {mode, order_->text});
    }

    Status remove() {
        const HeldEntry* entry = entry_named(order_->path);
        if (entry == nullptr) return forbidden();
        TRY(check_movable(order_->path));
        const Place place = TRY(place_of(entry->copy()));
        if (::unlinkat(place.folder.get(), place.name.c_str(), S_ISDIR(order_->mode) ? AT_REMOVEDIR : 0) != 0)
            return os_error("unlink");
        return note_removed(order_->path);
    }

    // Makes what the sandbox sees at `source` the copy of `name`, so that it does not reach the host.
    Status keep_back(const HeldName& name, const std::string& source) {
        TRY(check_movable(source));
        const std::string from = where(source);
        TRY(check_size(from));
        if (!may_write(name.path) || (store_->entry_at(name.path) != nullptr && is_there(where(name.path))))
            return forbidden();
        if (entry_named(name.path) == nullptr) {
            if (store_->entry_at(name.path) != nullptr) return forbidden();
            TRY(make_room());
            store_->entries.push_back(TRY(store_->new_entry(name)));
            store_->save();
        }
        return move_tree(from, where(name.path));
    }

    Status move() {
        const std::string& from = order_->path;
        const std::string& to = order_->target;
        if (is_within(from, to) || is_within(to, from)) return Error{{}, EINVAL};
        TRY(check_movable(from));
        TRY(check_movable(to));
        const bool enters_a_copy = where(to) != to;
        if (enters_a_copy && where(from) == from) TRY(check_size(from));
        TRY(prepare(to, status_of(where(from)).st_mode));

        // Or a crash could leave the file in a store that does not know of it.
        store_->save();
        const auto source_of = [&](const HeldName& name) { return from + name.path.substr(to.size()); };
        Status done;
        std::vector<const HeldName*> kept;
        for (const HeldName& name : order_->kept_back) {
            if (done) done = is_beneath(name.path, to) ? keep_back(name, source_of(name)) : forbidden();
            if (done) kept.push_back(&name);
        }
        const bool carries = !store_->entries_beneath(from).empty();
        if (done)
            done =
                carries && !enters_a_copy ? store_->move_folder(from, to) : move_tree(where(from), where(to));
        if (!done) {
            for (const HeldName* name : kept)
                std::ignore = move_tree(where(name->path), where(source_of(*name)));
            return done;
        }
        if (enters_a_copy) TRY(take_along(from, where(to)));
        return note_removed(from);
    }

    // The folder is now part of a copy, so the entries that were in it become part of that too.
    Status take_along(const std::string& from, const std::string& now) {
        for (const HeldEntry* entry : store_->entries_beneath(from)) {
            const std::string place = now + entry->name.path.substr(from.size());
            TRY(remove_tree(place));
            if (is_there(entry->copy())) TRY(move_tree(entry->copy(), place));
            store_->drop(*entry);
        }
        return {};
    }

    Status exchange() {
        TRY(check_movable(order_->path));
        TRY(check_movable(order_->target));
        const std::array paths{where(order_->path), where(order_->target)};
        if (S_ISDIR(status_of(paths[0]).st_mode) != S_ISDIR(status_of(paths[1]).st_mode))
            return Error{{}, EXDEV};
        for (const std::string& path : paths) TRY(check_size(path));
        store_->save();
        const Place first = TRY(place_of(paths[0]));
        const Place second = TRY(place_of(paths[1]));
        return platform::exchange(first.folder.get(), first.name, second.folder.get(), second.name)
                   ? Status()
                   : os_error("rename");
    }

    Status link() {
        TRY(check_movable(order_->path));
        if (!may_write(order_->target)) return forbidden();
        const std::string from = where(order_->path);
        const std::string to = where(order_->target);
        if (is_there(to)) return Error{{}, EEXIST};
        TRY(check_size(from));
        TRY(prepare(order_->target, S_IFREG));
        const Place source = TRY(place_of(from));
        const Place target = TRY(place_of(to));
        if (::linkat(source.folder.get(), source.name.c_str(), target.folder.get(), target.name.c_str(), 0) ==
            0)
            return {};
        if (errno != EXDEV || S_ISDIR(status_of(from).st_mode)) return os_error("link");
        return write_tree(to, TRY(read_tree(from)));
    }

    Status read_host(std::optional<std::string>& text) const {
        const HeldEntry* entry = is_plain(order_->path) ? store_->entry_at(order_->path) : nullptr;
        if (entry == nullptr || !may_read(order_->path)) return forbidden();
        const Tree host = TRY(read_hosts_version(*entry));
        const Node* node = find_node(host, join_path("/", relative_to(order_->path, entry->name.path)));
        if (node == nullptr) return {};
        if (!S_ISREG(node->mode) || node->bytes.size() > holding::message_limit / 8) return Error{{}, EINVAL};
        text = node->bytes;
        return {};
    }

    Status merge() {
        HeldEntry* entry = entry_named(order_->path);
        if (entry == nullptr || !entry->name.is_settings || !may_write(order_->path)) return forbidden();
        const Tree host = TRY(read_hosts_version(*entry));
        const Tree copy = TRY(read_tree(entry->copy()));
        const Node* hosts = find_node(host, "/");
        const Node* held = find_node(copy, "/");
        if (held == nullptr || !S_ISREG(held->mode) || !is_host_unchanged(*entry) ||
            (hosts != nullptr ? hosts->bytes : "") != order_->before) {
            return Error{{}, EAGAIN};
        }
        if (held->bytes != order_->copy) TRY(put_node(entry->copy(), {held->mode, order_->copy}));
        if (hosts != nullptr && hosts->bytes == order_->text) return {};
        // The host first: after a crash, that reads as an edit of the user's.
        const Node merged{hosts != nullptr ? hosts->mode : held->mode, order_->text};
        TRY(put_node(order_->path, merged, Saving::durably));
        entry->has_placeholder = false;
        return put_node(entry->base(), merged);
    }

    HeldStore* store_;
    const Policy* policy_;
    Guard guard_;
    const Order* order_;
};

}  // namespace

bool may_be_shown(const std::string& path, const Policy& policy, const Guard& guard) {
    return !guard.judge_reading(path).denies() && policy.rules.decide(path).read &&
           std::ranges::count(policy.substitutes, path, &Substitute::path) == 0;
}

holding::Answer carry_out(const Order& order, HeldStore& store, const Policy& policy) {
    for (const std::string* path : {&order.path, &order.target}) {
        if (HeldEntry* entry = store.entry_at(*path)) bring_in_edits(*entry);
    }
    holding::Answer answer;
    const Status done = Clerk(store, policy, order).work(answer.text);
    if (done) return answer;
    answer.number = done.failure().number;
    if (answer.number == 0) answer.refusal = "it cannot be held, as " + done.failure().message;
    for (const HeldEntry* entry : store.entries_beneath("/")) {
        if (!is_there(entry->base()) && !is_there(entry->copy()) && !entry->has_placeholder)
            store.drop(*entry);
    }
    return answer;
}

}  // namespace cordon

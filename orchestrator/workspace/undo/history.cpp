#include "orchestrator/workspace/undo/history.hpp"

#include <fcntl.h>

#include <charconv>

#include "orchestrator/state/store.hpp"
#include "orchestrator/support/failure.hpp"
#include "orchestrator/workspace/review.hpp"
#include "orchestrator/workspace/undo/conclude.hpp"
#include "orchestrator/workspace/undo/room.hpp"

namespace cordon::undo {
namespace {

using namespace std::chrono_literals;

constexpr const char* checkpoints_name = "checkpoints.json";
constexpr size_t most_checkpoints = 1000;

cordon::Store checkpoints_of(const Store& store) {
    return {store.path(), or_throw(open_exact(store.folder(), ".")), checkpoints_name, format_version};
}

bool is_number(std::string_view name) {
    return name.find_first_not_of("0123456789") == std::string_view::npos;
}

// A step's folder is made under that lock, so each of these has its journal.
std::vector<uint64_t> ids_and_next(const Store& store, uint64_t* next = nullptr) {
    std::vector<uint64_t> ids;
    const Status listed = store.update_ledger([&](Ledger& ledger) {
        ids = store.ids();
        if (next != nullptr) *next = ledger.next_id;
        return Status();
    });
    if (!listed && listed.failure().number != ENOSPC) throw Failure(listed.failure());
    return ids;
}

}  // namespace

History::History(Workspace workspace, Purpose purpose) : workspace_(std::move(workspace)) {
    Result<Store> store = Store::open(workspace_, Store::IfAbsent::fail);
    if (store.failure().number == ENOENT) return;
    store_ = or_throw(std::move(store));
    spend_reserve_if_needed(*store_);
    const std::vector<uint64_t> ids = ids_and_next(*store_);
    for (const uint64_t id : ids) {
        if (purpose == Purpose::changing && !store_->has(id, step_name)) end_open_step(id);
    }
    Result<Locked> locked = store_->lock_history(60s);
    if (!locked) throw Failure("another undo is under way here: ", locked.failure().message);
    drop_expired(*store_);
    for (const uint64_t id : ids) add(id, purpose);
    if (purpose == Purpose::changing) lock_ = std::move(*locked);

    const cordon::Store file = checkpoints_of(*store_);
    Document document(file.read(), printable(file.path()));
    for (const Field& each : document.root()["checkpoints"].elements())
        checkpoints_[each.required("name").text()] = each.required("next").integer(1, INT64_MAX);
    or_throw(document.status());
}

void History::end_open_step(uint64_t id) const {
    const Result<Fd> folder = store_->folder_of(id);
    if (!folder) return;
    // For reading too, or a recorder that ends just now would leave a broken pipe.
    const Fd bell(::openat(folder->get(), bell_name, O_RDWR | O_NONBLOCK | O_NOFOLLOW | O_CLOEXEC));
    if (bell) std::ignore = write_all(bell.get(), "!");
    if (bell && Locked::take(folder->get(), journal_name, 60s).failure().number == ETIMEDOUT)
        throw Failure("step ", id, " is still being recorded, and its recorder does not answer");
}

void History::add(uint64_t id, Purpose purpose) {
    try {
        if (!store_->has(id, step_name) || store_->has(id, journal_name)) or_throw(recover(*store_, id));
        const bool is_open = !store_->has(id, step_name);
        if (is_open && (purpose == Purpose::changing || !store_->has(id, journal_name))) return;
        Step step = is_open ? load(id) : or_throw(store_->read(id, step_name, Depth::summary));
        const Summary& summary = step.summary;
        bool stands = summary.standing > 0;
        if (!stands && summary.held > 0)
            stands =
                std::ranges::any_of(load(id).entries, [&](const Entry& each) { return is_waiting(each); });
        if (stands || summary.counts.total() + summary.counts.unsaved > 0)
            items_.push_back({std::move(step.summary), is_open, stands});
    } catch (const Failure& cause) {
        // An open one may have turned out empty just now.
        if (!store_->folder_of(id)) return;
        damaged_.push_back(concat("step ", id, " is left out: ", cause.what()));
    }
}

Step History::load(uint64_t id) const {
    // Its recorder may end it between any two of these.
    const auto read = [&] {
        if (Result<Step> ended = store_->read(id, step_name, Depth::entries);
            ended.failure().number != ENOENT)
            return ended;
        if (Result<Step> open = conclude_from_journal(*store_, id, Tidying::changes_nothing);
            open.failure().number != ENOENT)
            return open;
        return store_->read(id, step_name, Depth::entries);
    };
    Step loaded = or_throw(read());
    // A workspace that has moved may sort otherwise among the other trees.
    loaded.take_stock();
    return loaded;
}

bool History::is_waiting(const Entry& entry) const {
    if (!entry.is_held || entry.undone_in != 0) return false;
    if (!held_removals_) held_removals_ = held_removals(workspace_);
    return contains(*held_removals_, entry.path);
}

std::vector<FileChange> History::changes_of(const Step& step) const {
    std::vector<FileChange> changes;
    for (size_t i = 0; i < step.entries.size(); ++i) {
        const Entry& entry = step.entries[i];
        if (step.is_listed(i)) {
            changes.push_back({workspace_.relative(entry.path), change_of(entry)});
        } else if (entry.is_incidental() && is_waiting(entry)) {
            changes.push_back({workspace_.relative(entry.path), "removed"});
        }
    }
    return changes;
}

uint64_t History::id_of(const std::string& name) const {
    if (const auto found = checkpoints_.find(name); found != checkpoints_.end()) return found->second;
    uint64_t id = 0;
    if (is_number(name)) std::from_chars(name.data(), name.data() + name.size(), id);
    if (std::ranges::none_of(items_, [&](const Item& item) { return item.summary.id == id; }))
        throw BadPolicy("there is no step or checkpoint ", quote(name), " here; see `cordon history`");
    return id;
}

std::vector<std::string> held_removals(const Workspace& workspace) {
    std::vector<std::string> paths;
    for (const Waiting& each : review({workspace, workspace.path}, Looking::at_names)) {
        if (each.change == "removed") paths.push_back(normal_path(join_path(workspace.path, each.path)));
    }
    return paths;
}

bool has_checkpoint_after(const Store& store, uint64_t id) {
    try {
        Document document(checkpoints_of(store).read(), checkpoints_name);
        const auto is_later = [&](const Field& each) { return each["next"].integer(1, INT64_MAX) > id; };
        return std::ranges::any_of(document.root()["checkpoints"].elements(), is_later);
    } catch (const Failure&) {
        return true;
    }
}

uint64_t checkpoint(const Workspace& workspace, const std::string& name) {
    constexpr size_t longest_name = 100;
    if (!name.empty() &&
        (is_number(name) || name.size() > longest_name || printable(name) != name || name.starts_with('-'))) {
        throw BadPolicy("a checkpoint's name must be printable, at most ", longest_name,
                        " bytes, no number, and not start with a dash");
    }
    const Store store = or_throw(Store::open(workspace, Store::IfAbsent::create));
    uint64_t next = 1;
    ids_and_next(store, &next);
    const History history(workspace, History::Purpose::changing);
    if (name.empty()) return next;
    std::multimap<uint64_t, std::string, std::greater<>> newest_first{{next, name}};
    for (const auto& [other, id] : history.checkpoints()) {
        if (other != name) newest_first.emplace(id, other);
    }
    Json list = Json::array();
    for (const auto& [id, each] : newest_first) {
        if (list.items.size() < most_checkpoints)
            list.add(Json::object()
                         .set("name", Json::bytes(each))
                         .set("next", Json::integer(static_cast<int64_t>(id))));
    }
    checkpoints_of(store).write(
        Json::object().set("version", Json::integer(format_version)).set("checkpoints", std::move(list)));
    return next;
}

size_t forget(const Workspace& workspace) {
    const History history(workspace, History::Purpose::changing);
    const Store* store = history.store();
    if (store == nullptr) return 0;
    if (store->is_undo_pending()) throw Failure("an undo was cut short; finish it first, with `cordon undo`");
    for (const uint64_t id : ids_and_next(*store)) {
        // One that has begun since is left to its recorder.
        const Result<Fd> folder = store->folder_of(id);
        if (folder && Locked::take(folder->get(), journal_name, {})) or_throw(store->remove(id));
    }
    ::unlinkat(store->folder(), checkpoints_name, 0);
    or_throw(store->recount());
    return history.items().size();
}

Usage usage_of_all(const std::string& state) {
    Usage usage;
    each_store(state, [&](const Store& store) {
        const size_t steps = store.ids().size();
        usage = {usage.bytes + store.count_bytes(), usage.steps + steps,
                 usage.workspaces + (steps > 0 ? 1 : 0)};
    });
    return usage;
}

}  // namespace cordon::undo

#include "orchestrator/workspace/undo/pending.hpp"

#include <fcntl.h>

#include <cstdio>
#include <map>
#include <set>
#include <thread>

#include "orchestrator/policy/resolve/files.hpp"
#include "orchestrator/workspace/undo/obeyed.hpp"
#include "orchestrator/workspace/undo/room.hpp"
#include "proto/json/field.hpp"

namespace cordon::undo {
namespace {

class Runner {
public:
    Runner(const Store& store, Pending pending, const Progress& progress)
        : store_(&store), pending_(std::move(pending)), progress_(&progress) {}

    Status run() {
        while (pending_.trouble.empty() && pending_.halves_done < 2 * pending_.steps.size()) {
            Status done = do_half(pending_.halves_done++, false);
            if (done && pending_.halves_done == 2 * pending_.steps.size()) done = check_suspects();
            if (done) done = note_progress();
            if (done) continue;
            pending_.trouble = done.failure().message;
            TRY(still_pending(note_progress()));
        }
        while (!pending_.trouble.empty() && pending_.halves_done > 0) {
            TRY(still_pending(do_half(--pending_.halves_done, true)));
            TRY(still_pending(note_progress()));
        }
        for (const uint64_t id : pending_.steps) TRY(still_pending(close(id)));
        for (const char* name : {pending_name, suspects_name}) ::unlinkat(store_->folder(), name, 0);
        std::ignore = store_->recount();
        if (pending_.trouble.empty()) return {};
        return error("nothing was changed, because of ", pending_.trouble);
    }

private:
    Status still_pending(const Status& done) const {
        if (done) return {};
        return error("this is only partly done, because of ", done.failure().message,
                     "; mend that, and run `cordon ", pending_.side == Side::before ? "undo" : "redo",
                     "` again");
    }

    Status note_progress() const { return write_pending(*store_, pending_); }

    // A repository that comes back may take what a command has since written for its hooks.
    Status check_suspects() const {
        const Fd file(::openat(store_->folder(), suspects_name, O_RDONLY | O_NOFOLLOW | O_CLOEXEC));
        if (!file && errno == ENOENT) return {};
        const std::string paths = TRY(read_all(file.get(), SIZE_MAX / 2));
        const Obeyed obeyed = Obeyed::in(step_->summary.trees);
        Finder finder;
        for (const std::string_view path : split(paths, '\0')) {
            if (obeyed.has(path) && finder.look(std::string(path)).or_empty().is_file()) {
                return error(
                    quote(path),
                    ": a command wrote it, and git would then obey it; take it back too, or remove it");
            }
        }
        return {};
    }

    Status load(uint64_t id) {
        if (step_ && step_->summary.id == id) return {};
        step_.reset();
        folder_ = TRY(store_->folder_of(id));
        step_ = TRY(store_->read(id, plan_name, Depth::entries));
        return {};
    }

    Status do_half(uint64_t half, bool is_reversed) {
        TRY(load(pending_.steps.at(half / 2)));
        const Tick tick = [&] {
            if (*progress_ && !is_reversed) (*progress_)(++ticks_, 2 * pending_.entries);
        };
        const bool is_first = half % 2 == 0;
        const Side side = is_first ? opposite(pending_.side) : pending_.side;
        if (is_first == is_reversed) return fill(*step_, folder_.get(), side, tick);
        return clear(*step_, folder_.get(), side,
                     is_reversed ? Checking::takes_what_is_there : Checking::fails_on_a_change, tick);
    }

    Status close(uint64_t id) const {
        const std::string plan = concat(id, "/", plan_name);
        const int result = pending_.trouble.empty()
                               ? ::renameat(store_->folder(), plan.c_str(), store_->folder(),
                                            concat(id, "/", step_name).c_str())
                               : ::unlinkat(store_->folder(), plan.c_str(), 0);
        return result == 0 || errno == ENOENT ? Status() : os_error("the undo store");
    }

    const Store* store_;
    Pending pending_;
    const Progress* progress_;
    std::optional<Step> step_;
    Fd folder_;
    uint64_t ticks_ = 0;
};

bool set_lock(const Fd& file, short type, LockRange range) {
    struct flock lock{};
    lock.l_type = type;
    lock.l_start = static_cast<off_t>(range.start);
    lock.l_len = static_cast<off_t>(range.length);
    return ::fcntl(file.get(), F_OFD_SETLK, &lock) == 0;
}

}  // namespace

Status write_suspects(const Store& store, std::span<const std::string> paths) {
    ::unlinkat(store.folder(), suspects_name, 0);
    if (paths.empty()) return {};
    const Fd file(::openat(store.folder(), suspects_name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600));
    if (!file || !write_all(file.get(), join(paths, std::string(1, '\0'))))
        return os_error("cannot write to the undo store");
    return {};
}

// In place, and in one block where it fits, so that progress can be noted on a disk that has filled up.
Status write_pending(const Store& store, const Pending& pending) {
    constexpr size_t room_for_trouble = 1024;
    Json steps = Json::array();
    for (const uint64_t id : pending.steps) steps.add(Json::count(id));
    std::string text =
        to_text(Json::object()
                    .set("version", Json::count(format_version))
                    .set("halvesDone", Json::count(pending.halves_done))
                    .set("trouble", Json::bytes(printable(pending.trouble).substr(0, room_for_trouble / 3)))
                    .set("undo", Json::boolean(pending.side == Side::before))
                    .set("number", Json::count(pending.number))
                    .set("entries", Json::count(pending.entries))
                    .set("steps", std::move(steps)));
    text.resize(room_for_trouble + 200 + (21 * pending.steps.size()), ' ');
    const bool is_new = !store.is_undo_pending();
    const char* name = is_new ? "draft" : pending_name;
    const Fd file(::openat(store.folder(), name,
                           O_WRONLY | O_CREAT | O_NOFOLLOW | O_CLOEXEC | (is_new ? O_TRUNC : 0), 0600));
    if (!file || !write_all(file.get(), text) ||
        (is_new && ::renameat(store.folder(), name, store.folder(), pending_name) != 0)) {
        return os_error("cannot write to the undo store");
    }
    return {};
}

Result<Pending> read_pending(const Store& store) {
    const std::string path = concat(store.path(), "/", pending_name);
    Document document(TRY(parse_json(read_small_file(path).value_or(""), printable(path))), printable(path));
    const Field root = document.root();
    if (root.required("version").integer(1, INT32_MAX) > format_version)
        return error(quote(path), " is from a newer cordon");
    Pending pending{.side = root.required("undo").boolean() ? Side::before : Side::after,
                    .number = static_cast<uint32_t>(root.required("number").integer(0, UINT32_MAX)),
                    .entries = root.required("entries").integer(0, INT64_MAX),
                    .trouble = root["trouble"].bytes()};
    for (const Field& id : root.required("steps").elements())
        pending.steps.push_back(id.integer(1, INT64_MAX));
    pending.halves_done = root.required("halvesDone").integer(0, 2 * pending.steps.size());
    TRY(document.status());
    return pending;
}

Status carry_out(const Store& store, Pending pending, const Progress& progress) {
    return Runner(store, std::move(pending), progress).run();
}

Result<std::vector<Fd>> lock_out_brokers(std::span<const Summary> steps) {
    std::map<std::string, std::set<LockRange>> wanted;
    for (const Summary& step : steps)
        wanted[step.lock].insert(step.lock_ranges.begin(), step.lock_ranges.end());
    const auto deadline = std::chrono::steady_clock::now() + std::chrono::seconds(10);
    std::vector<Fd> files;
    for (const auto& [path, ranges] : wanted) {
        // Without the file, no broker is running.
        const Fd& file =
            files.emplace_back(::open(path.c_str(), O_RDWR | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC));
        const auto take = [&](const LockRange& range) { return set_lock(file, F_WRLCK, range); };
        while (file && !std::ranges::all_of(ranges, take)) {
            set_lock(file, F_UNLCK, {});
            // A busy broker then lets go between its calls.
            const int64_t news = std::chrono::steady_clock::now().time_since_epoch().count();
            std::ignore = ::pwrite(file.get(), &news, sizeof news, offsetof(LockContent, waits));
            if (std::chrono::steady_clock::now() > deadline)
                return error(
                    "a running command keeps changing these files, or has been stopped while it did");
            std::this_thread::sleep_for(std::chrono::microseconds(200));
        }
    }
    return files;
}

}  // namespace cordon::undo

#include "orchestrator/workspace/undo/keeper.hpp"

#include "orchestrator/support/scope.hpp"
#include "orchestrator/workspace/undo/conclude.hpp"
#include "proto/rules/paths.hpp"

namespace cordon::undo {
namespace {

using recording::Act;
using Keeping = OpenStep::Keeping;

// It bounds the recorder's memory.
constexpr size_t most_paths_in_a_step = 1'000'000;

Keeping keeping_for(Act act) {
    switch (act) {
    case Act::alters: return Keeping::attributes;
    case Act::overwrites: return Keeping::content;
    case Act::removes: return Keeping::file;
    case Act::gives_away: return Keeping::content_by_copy;
    case Act::removes_held: return Keeping::held;
    default: return Keeping::name;
    }
}

}  // namespace

Keeper::Keeper(const Workspace& workspace, const Policy& policy, std::vector<std::string> command,
               std::string author, std::function<void(const std::string&)> notify)
    : workspace_(&workspace),
      policy_(&policy),
      obeyed_(policy.broker),
      command_(std::move(command)),
      author_(std::move(author)),
      notify_(std::move(notify)) {}

// A broker that a command has taken over must not get undo to work anywhere else.
bool Keeper::may_record(const std::string& path) const {
    return path.starts_with('/') && normal_path(path) == path &&
           recording::is_recorded(path, policy_->broker) &&
           (workspace_->state.empty() || !is_within(path, workspace_->state)) &&
           policy_->broker.rules.decide(path).write;
}

bool Keeper::is_for_sequel(const recording::Note& note) {
    if (note.act == Act::overwrites && continued_step_ != 0) {
        sequel_ = Sequel::to(*workspace_, std::exchange(continued_step_, 0), note.path,
                             finder_.look(note.path).or_empty());
    }
    return sequel_ && sequel_->path() == note.path &&
           (note.act == Act::overwrites || note.act == Act::alters);
}

void Keeper::end_sequel() {
    const std::optional<Sequel> ending = std::exchange(sequel_, std::nullopt);
    if (!ending) return;
    const Result<Outcome> ended = ending->end();
    if (ended) return outcome_.add(*ended);
    fail({ending->path()}, ended.failure(), false);
}

Status Keeper::begin_step() {
    if (step_) return {};
    if (workspace_->state.empty()) return error("cordon has no state folder that it can use");
    if (!store_) store_ = TRY(Store::open(*workspace_, Store::IfAbsent::create));
    Summary summary{.command = command_,
                    .author = author_,
                    .lifetime = static_cast<int64_t>(policy_->undo.max_age_days) * 24 * 3'600'000,
                    .workspace = workspace_->path,
                    .trees = policy_->broker.tops,
                    .lock = policy_->broker_lock,
                    .lock_ranges = policy_->broker.lock_ranges};
    std::ranges::sort(summary.trees, TreeOrder());
    keep_reserve(*store_);
    step_ = TRY(OpenStep::begin(*store_, std::move(summary), policy_->undo.max_bytes));
    recover_before(*store_, step_->id());
    is_new_to_broker_ = true;
    return {};
}

Status Keeper::list_beneath(const recording::Note& note, std::vector<Need>& needs,
                            std::vector<Need>& arrivals) {
    const bool moves = note.act == Act::moves_folder && may_record(note.target);
    Finder finder;
    const bool lands_on_nothing = moves && !TRY(finder.look(note.target)).exists();
    obeyed_.forget_what_was_seen();
    const size_t most = needs.size() + most_paths_in_a_step;
    TRY(walk(note.path, [&](const std::string& path, const State& state) {
        if (ignored_.contains(path)) return true;
        if (note.act == Act::has_arrived) {
            needs.push_back({path});
            return needs.size() < most;
        }
        // Under its new name a command could change it, and undo would then put that where a tool obeys it.
        const bool is_obeyed = moves && state.is_file() && obeyed_.has(path);
        needs.push_back({path, is_obeyed ? Keeping::obeyed : keeping_for(note.act), state});
        if (moves) {
            std::string target = join_path(note.target, relative_to(path, note.path));
            State there = lands_on_nothing ? State() : finder.look(target).or_empty();
            arrivals.push_back({std::move(target), Keeping::name, std::move(there)});
        }
        return needs.size() < most;
    }));
    if (needs.size() >= most) return error("it holds more than ", most_paths_in_a_step, " files");
    return {};
}

Status Keeper::list_needs(const recording::Note& note, std::vector<Need>& needs,
                          std::vector<Need>& arrivals) {
    const State now = TRY(finder_.look(note.path));
    needs.push_back({note.path, keeping_for(note.act), note.act == Act::has_arrived ? State() : now,
                     note.act == Act::lists});
    const bool takes_all = contains(
        std::array{Act::moves_folder, Act::gives_away, Act::removes_held, Act::has_arrived}, note.act);
    return takes_all && now.is_folder() ? list_beneath(note, needs, arrivals) : Status();
}

bool Keeper::fail(const Need& need, const Error& cause, bool can_be_refused) {
    // Or a command could keep any file from being saved, by taking a lease on it.
    const bool refuses = can_be_refused && (policy_->undo.is_required || cause.number == EWOULDBLOCK);
    const std::string path = workspace_->relative(need.path);
    if (!std::exchange(has_notified_, true)) {
        notify_(concat("the change to ", quote(path), refuses ? " is refused, as it" : "",
                       " cannot be undone: ", cause.message));
    }
    if (refuses) return false;
    if (step_) step_->note_unsaved(need.path, need.now, need.keeping);
    constexpr size_t most_remembered = 10'000;
    if (unlisted_.size() >= most_remembered || unlisted_.insert(need.path).second)
        outcome_.add({.unsaved_count = 1, .unsaved = {path}});
    return true;
}

uint8_t Keeper::answer(std::span<const recording::Note> request) {
    const Deferred folders_may_move([this] { finder_ = {}; });
    bool may = true;
    bool is_all_kept = true;
    const auto check = [&](const Need& need, const Status& kept) {
        is_all_kept = is_all_kept && kept;
        may = may && (kept || fail(need, kept.failure(), true));
    };
    std::vector<Need> needs;
    std::vector<Need> arrivals;
    for (const recording::Note& note : request) {
        if (may_record(note.path) && !is_for_sequel(note))
            check({note.path}, list_needs(note, needs, arrivals));
        if (note.act == Act::moves_folder) ignored_.clear();
    }
    std::ranges::move(arrivals, std::back_inserter(needs));
    // What is there now would be lost, if the step's own saved version stood for it.
    if (step_ && (step_->size() >= most_paths_in_a_step || std::ranges::any_of(needs, [&](const Need& need) {
                      return step_->was_interrupted_at(need.path, need.now);
                  }))) {
        end_step(true);
    }
    const Status begun = needs.empty() ? Status() : begin_step();
    for (const Need& need : needs) {
        const Status kept = begun && may ? step_->keep(finder_, need.path, need.now, need.keeping) : begun;

        is_all_kept = is_all_kept && kept;
        if (!need.is_incidental) check(need, kept);
    }
    if (step_ && !needs.empty()) check({needs.back().path}, step_->flush());
    // A note that gets no answer cannot be refused.
    const bool keeps_asking = !is_all_kept || needs.empty() || policy_->undo.is_required;
    uint8_t answer = 0;
    if (!may) answer |= recording::refused;
    if (keeps_asking) answer |= recording::keep_asking;
    if (std::exchange(is_new_to_broker_, false)) answer |= recording::forget;
    return answer;
}

void Keeper::hear(const recording::Note& note) {
    if (!may_record(note.path)) return;
    if (note.act == Act::ignores && ignored_.size() < most_paths_in_a_step) ignored_.insert(note.path);
    if (note.act != Act::adds) return;
    Status kept = begin_step();
    if (kept) kept = step_->keep(finder_, note.path, {}, Keeping::name);
    if (!kept) fail({note.path}, kept.failure(), false);
    if (step_) step_->expect_change(std::string(parent_of(note.path)));
}

void Keeper::flush() {
    if (step_) std::ignore = step_->flush();
}

// The command has removed the workspace itself, where alone its steps could be found.
void Keeper::hand_over(Step& step) {
    std::string folder(parent_of(workspace_->path));
    while (locate(folder).kind != FileKind::folder || locate(folder).path != folder)
        folder = parent_of(folder);
    const Workspace heir = find_workspace_in(workspace_->state, policy_->home, folder);
    const Result<Store> store = Store::open(heir, Store::IfAbsent::create);
    const Status moved = store ? store->adopt(*store_, step) : store.failure();
    notify_(moved ? concat("the workspace's folder is gone, so `cordon undo` takes this back in ", heir.path)
                  : concat("the workspace's folder is gone, and this cannot be undone: ",
                           moved.failure().message));
}

void Keeper::end_step(bool has_writers) {
    end_sequel();
    if (!step_) return;
    const std::unique_ptr<OpenStep> ending = std::exchange(step_, nullptr);
    if (has_writers) ending->settle();
    // First, so that whoever waits for the end of this step finds the next one there.
    for (const std::string& path : has_writers ? ending->open_files() : std::vector<std::string>()) {
        Status kept = begin_step();
        if (kept) kept = step_->keep_open(path);
        if (!kept) fail({path}, kept.failure(), false);
    }
    flush();
    is_new_to_broker_ = true;
    Result<Step> ended = ending->end();
    if (!ended) return notify_(concat("this run's changes are not summed up: ", ended.failure().message));
    const Summary& summary = ended->summary;
    if (ended->entries.empty()) return;
    if (identity_of(workspace_->path) != workspace_->key) hand_over(*ended);
    outcome_.add({summary.id, summary.id, summary.counts.added, summary.counts.modified,
                  summary.counts.removed, summary.counts.destroyed, summary.bytes});
}

}  // namespace cordon::undo

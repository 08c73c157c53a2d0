#include "orchestrator/workspace/undo/show.hpp"

#include "orchestrator/audit/line.hpp"
#include "orchestrator/support/failure.hpp"
#include "orchestrator/workspace/diff.hpp"
#include "orchestrator/workspace/undo/room.hpp"
#include "proto/json/field.hpp"

namespace cordon::undo {
namespace {

constexpr size_t largest_shown = size_t{8} << 20U;
// Each costs far more memory than its bytes.
constexpr ptrdiff_t most_lines_shown = 500'000;

// A version is in its step's slot, or in that of the next step that replaced it, or still in the tree.
class Versions {
public:
    explicit Versions(const History& history) : history_(&history) {}

    const Step& step(uint64_t id) {
        auto found = steps_.find(id);
        if (found == steps_.end()) {
            Loaded loaded{history_->load(id), or_throw(history_->store()->folder_of(id))};
            found = steps_.emplace(id, std::move(loaded)).first;
            for (const Side side : {Side::before, Side::after})
                found->second.moves.at(static_cast<size_t>(side)) = found->second.step.moves(side);
        }
        return found->second.step;
    }

    // The entry that has the file on `side`, if it was renamed.
    const Entry* renamed(uint64_t id, const State& state, Side side) {
        return state.is_file() ? steps_.at(id).moves.at(static_cast<size_t>(side)).at(state.slot) : nullptr;
    }

    // The failure says why it cannot be shown.
    Result<std::string> content(uint64_t id, const Entry& entry, Side side) {
        const State& state = entry.side(side);
        if (!state.is_regular() && !S_ISLNK(state.mode)) return std::string();
        if (state.size > largest_shown) return error("it has ", in_words(state.size));
        if (state.is_lost) return error("its content was not saved");
        if (const Spot slot = slot_in(steps_.at(id).folder.get(), state); look(slot).or_empty().exists())
            return read(slot, state);
        const Side in_tree = entry.undone_in == 0 ? Side::after : Side::before;
        const Entry* holder = renamed(id, state, in_tree);
        const std::string& path = (holder != nullptr ? *holder : entry).path;
        if (side != in_tree && holder == nullptr && !entry.is_one_file())
            return error("it is no longer kept");
        const State& left = (holder != nullptr ? *holder : entry).side(in_tree);
        if (is_same(finder_.look(path).or_empty(), left)) return read(TRY(finder_.find(path)), state);
        return from_other_step(id, path, left, in_tree);
    }

private:
    struct Loaded {
        Step step;
        Fd folder;
        std::array<std::vector<const Entry*>, 2> moves;
    };

    static Result<std::string> read(const Spot& spot, const State& state) {
        if (S_ISLNK(state.mode)) return read_link(spot);
        std::string text = TRY(read_all(TRY(open_to_read(spot)).get(), largest_shown));
        const ptrdiff_t lines = std::ranges::count(text, '\n');
        if (lines > most_lines_shown) return error("it has ", lines, " lines");
        return text;
    }

    // A later step has replaced what one left. An earlier one, if undone, has taken away what one found.
    Result<std::string> from_other_step(uint64_t id, const std::string& path, const State& wanted,
                                        Side in_tree) {
        for (const History::Item& item : history_->items()) {
            const uint64_t other = item.summary.id;
            if (in_tree == Side::after ? other <= id : other >= id || item.summary.last_undo == 0) continue;
            const Entry* entry = step(other).find(path);
            if (entry != nullptr && (entry->undone_in == 0) == (in_tree == Side::after) &&
                is_same(entry->side(opposite(in_tree)), wanted)) {
                return content(other, *entry, opposite(in_tree));
            }
        }
        return error("it has changed since");
    }

    const History* history_;
    std::map<uint64_t, Loaded> steps_;
    Finder finder_;
};

std::string kind_of(const State& state) {
    constexpr std::array<Named<mode_t>, 5> kinds{
        {{"file", S_IFREG}, {"folder", S_IFDIR}, {"link", S_IFLNK}, {"FIFO", S_IFIFO}, {"socket", S_IFSOCK}}};
    const auto* kind = std::ranges::find(kinds, state.mode & S_IFMT, &Named<mode_t>::value);
    if (S_ISLNK(state.mode)) return "link";
    const uint32_t special = (state.mode >> 9U) & 7U;
    return concat(kind != kinds.end() ? kind->name : "device", ", mode ", special != 0 ? concat(special) : "",
                  (state.mode >> 6U) & 7U, (state.mode >> 3U) & 7U, state.mode & 7U);
}

void compare_content(Versions& versions, uint64_t id, const Entry& entry, FileDiff& diff) {
    const std::array texts{versions.content(id, entry, Side::before),
                           versions.content(id, entry, Side::after)};
    if (!texts[0] || !texts[1]) {
        diff.remarks.push_back("not shown, as " + (texts[0] ? texts[1] : texts[0]).failure().message);
    } else if (contains(*texts[0], '\0') || contains(*texts[1], '\0')) {
        diff.remarks.push_back(concat("binary, ", texts[0]->size(), " to ", texts[1]->size(), " bytes"));
    } else {
        diff.lines = hunks_between(*texts[0], *texts[1]);
    }
}

FileDiff describe(Versions& versions, uint64_t id, const Entry& entry, const Workspace& workspace) {
    const auto shown = [&](const Entry& each) { return printable(workspace.relative(each.path)); };
    FileDiff diff{shown(entry), change_of(entry)};
    const State& before = entry.before;
    const State& after = entry.after;
    if (before.mode != after.mode && before.exists()) diff.remarks.push_back("was: " + kind_of(before));
    if (before.mode != after.mode && after.exists()) diff.remarks.push_back("now: " + kind_of(after));
    const Entry* from = versions.renamed(id, after, Side::before);
    const Entry* to = versions.renamed(id, before, Side::after);
    if (from != nullptr) diff.remarks.push_back("renamed from " + shown(*from));
    if (to != nullptr) diff.remarks.push_back("renamed to " + shown(*to));
    if (entry.is_one_file() || (before.is_folder() && after.is_folder())) {
        if (before.is_lost) diff.remarks.emplace_back("not shown, as its content was not saved");
        if (diff.remarks.empty())
            diff.remarks.emplace_back("only its times, group or attributes have changed");
    } else if ((from == nullptr && to == nullptr) || (before.exists() && after.exists())) {
        compare_content(versions, id, entry, diff);
    }
    return diff;
}

Json changes_json(std::span<const FileChange> changes, size_t most) {
    Json list = Json::array();
    for (const FileChange& each : changes.first(std::min(most, changes.size())))
        list.add(Json::object().set("path", Json::bytes(each.path)).set("change", Json::bytes(each.change)));
    return list;
}

}  // namespace

uint64_t step_to_show(const History& history, const std::string& name) {
    const std::vector<History::Item>& items = history.items();
    if (name.empty()) {
        const auto standing = std::ranges::find(items.rbegin(), items.rend(), true, &History::Item::stands);
        if (standing != items.rend()) return standing->summary.id;
        return items.empty() ? 0 : items.back().summary.id;
    }
    const uint64_t first = history.id_of(name);
    const auto found =
        std::ranges::find_if(items, [&](const History::Item& item) { return item.summary.id >= first; });
    return found != items.end() ? found->summary.id : 0;
}

void each_difference(const History& history, uint64_t id, const std::function<bool(const FileDiff&)>& visit,
                     const std::function<bool(const std::string&)>& may_show) {
    Versions versions(history);
    const Step& step = versions.step(id);
    const auto is_refused = [&](const Entry* entry) {
        return may_show && entry != nullptr && !may_show(entry->path);
    };
    for (size_t i = 0; i < step.entries.size(); ++i) {
        const Entry& entry = step.entries[i];
        if (!step.is_listed(i) || is_refused(&entry) ||
            is_refused(versions.renamed(id, entry.after, Side::before)) ||
            is_refused(versions.renamed(id, entry.before, Side::after))) {
            continue;
        }
        if (!visit(describe(versions, id, entry, history.workspace()))) return;
    }
}

std::vector<std::string> unified(const FileDiff& diff) {
    std::vector<std::string> lines{concat(diff.change, " ", diff.path)};
    for (const std::string& remark : diff.remarks) lines.push_back(concat("(", remark, ")"));
    if (diff.lines.empty()) return lines;
    // patch takes a name to end at a blank, unless a tab follows it.
    const std::string name = contains(diff.path, ' ') ? diff.path + "\t" : diff.path;
    lines.push_back(diff.change == "added" ? "--- /dev/null" : "--- a/" + name);
    lines.push_back(diff.change == "removed" ? "+++ /dev/null" : "+++ b/" + name);
    lines.insert(lines.end(), diff.lines.begin(), diff.lines.end());
    return lines;
}

Json to_json(const FileDiff& diff) {
    return Json::object()
        .set("path", Json::bytes(diff.path))
        .set("change", Json::bytes(diff.change))
        .set("diff", Json::bytes(join(unified(diff), "\n") + "\n"));
}

std::vector<std::string> audit_words(const Reversed& reversed) {
    std::vector<std::string> words{reversed.side == Side::before ? "undo" : "redo"};
    for (const Summary& step : reversed.steps) words.push_back(concat(step.id));
    return words;
}

Json to_json(const History& history, const History::Item& item, size_t most_changes) {
    const Summary& summary = item.summary;
    const std::vector<FileChange> changes = history.changes_of(history.load(summary.id));
    const std::chrono::system_clock::time_point time{std::chrono::milliseconds(summary.time)};
    return Json::object()
        .set("id", Json::count(summary.id))
        .set("command", Json::list(summary.command))
        .set("time", Json::bytes(utc_text(time)))
        .set("state", Json::bytes(item.is_open  ? "open"
                                  : item.stands ? "standing"
                                                : "undone"))
        .set("unsavedCount", Json::count(summary.counts.unsaved))
        .set("changeCount", Json::count(changes.size()))
        .set("changes", changes_json(changes, most_changes));
}

Json to_json(const Reversed& reversed, size_t most_changes) {
    Json steps = Json::array();
    for (const Summary& step : reversed.steps) steps.add(Json::count(step.id));
    const auto first_of = [&](std::span<const std::string> paths) {
        return Json::list(paths.first(std::min(most_changes, paths.size())));
    };
    return Json::object()
        .set("done", Json::boolean(reversed.is_done))
        .set("steps", std::move(steps))
        .set("changeCount", Json::count(reversed.changes.size()))
        .set("changes", changes_json(reversed.changes, most_changes))
        .set("conflicts", first_of(reversed.conflicts))
        .set("unsaved", first_of(reversed.unsaved))
        .set("notices", Json::list(reversed.notices));
}

}  // namespace cordon::undo

// cordon history, diff, undo, redo and checkpoint.
#include <csignal>

#include "orchestrator/audit/line.hpp"
#include "orchestrator/cli/decision.hpp"
#include "orchestrator/cli/options.hpp"
#include "orchestrator/cli/output.hpp"
#include "orchestrator/cli/table.hpp"
#include "orchestrator/state/folder.hpp"
#include "orchestrator/support/shell_word.hpp"
#include "orchestrator/workspace/undo/show.hpp"

namespace cordon::cli {
namespace {

using undo::History;
using undo::Side;

constexpr size_t most_named = 10;

std::string counted(uint64_t count, std::string_view thing) {
    return concat(count, " ", thing, count == 1 ? "" : "s");
}

// On one line. A script is shown as it was written.
std::string describe(std::span<const std::string> command) {
    constexpr size_t longest = 70;
    std::vector<std::string> words;
    std::ranges::transform(command, std::back_inserter(words), shell_word);
    const bool is_script = command.size() > 2 && command[0].ends_with("sh") && command[1] == "-c" &&
                           command.size() == (command[2] == "--" ? 4 : 3);
    const std::string text =
        printable(replace_all(trim(is_script ? command.back() : join(words, " ")), "\n", "; "));
    return text.size() > longest ? concat(whole_characters(text.substr(0, longest)), "…") : text;
}

std::string padded(std::string_view text, size_t width) {
    return concat(std::string(width - std::min(width, text.size()), ' '), text);
}

std::string history_line(const History::Item& item, const Output& output) {
    const undo::Summary& step = item.summary;
    const auto count = [&](Colour colour, char sign, uint64_t number) {
        return output.paint(colour, padded(number > 0 ? concat(sign, number) : "", 6));
    };
    const std::chrono::milliseconds age(std::max<int64_t>(undo::milliseconds_since_1970() - step.time, 0));
    std::string_view state = item.is_open ? "(running) " : step.last_undo != 0 ? "(partly undone) " : "";
    if (!item.stands) state = "(undone) ";
    return concat(output.paint(Colour::yellow, padded(concat(step.id), 4)), padded(rough_duration(age), 6),
                  " ago", count(Colour::green, '+', step.counts.added),
                  count(Colour::cyan, '~', step.counts.modified),
                  count(Colour::red, '-', step.counts.removed), "  ", state,
                  step.counts.unsaved > 0 || step.is_incomplete ? "(not all saved) " : "",
                  output.paint(item.stands ? Colour::plain : Colour::faint, describe(step.command)), "\n");
}

void print_history(const History& history, size_t count, Output& output) {
    std::multimap<uint64_t, std::string, std::greater<>> checkpoints;
    for (const auto& [name, next] : history.checkpoints()) checkpoints.emplace(next, name);
    auto checkpoint = checkpoints.begin();
    const std::vector<History::Item>& items = history.items();
    for (size_t i = 0; i <= count; ++i) {
        const History::Item* item = i < items.size() ? &items[items.size() - 1 - i] : nullptr;
        for (; checkpoint != checkpoints.end() && (item == nullptr || checkpoint->first > item->summary.id);
             ++checkpoint)
            output.line(Colour::bold, "  -- checkpoint " + printable(checkpoint->second));
        if (i < count && item != nullptr && !output.write(history_line(*item, output))) return;
    }
    if (count < items.size())
        output.line(Colour::faint,
                    concat("and ", counted(items.size() - count, "older step"), "; see them with --all"));
}

History open_for_looking(const Workspace& workspace) {
    History history(workspace, History::Purpose::looking);
    for (const std::string& message : history.damaged()) log::notice(message);
    if (history.store() != nullptr && history.store()->is_undo_pending())
        log::notice("an undo was cut short; `cordon undo` finishes it");
    return history;
}

int list(const UndoOptions& options, const Workspace& workspace, const UserContext& caller) {
    constexpr size_t usual_count = 20;
    const History history = open_for_looking(workspace);
    const std::vector<History::Item>& items = history.items();
    const size_t count = std::min(
        items.size(), options.count.value_or(options.lists_all || options.as_json ? SIZE_MAX : usual_count));
    Output output(caller, options.as_json ? Output::Paging::never : Output::Paging::on_a_terminal);
    if (!options.as_json) {
        if (items.empty()) log::notice("no command has changed a file here");
        print_history(history, count, output);
        return 0;
    }
    output.write("[");
    for (size_t i = 0; i < count; ++i)
        output.write(concat(i > 0 ? "," : "", escaped_json(to_json(history, items[items.size() - 1 - i]))));
    output.write("]\n");
    return 0;
}

std::pair<uint64_t, uint64_t> lines_added_and_removed(const undo::FileDiff& diff) {
    const auto count = [&](char sign) {
        return static_cast<uint64_t>(
            std::ranges::count(diff.lines, sign, [](const std::string& line) { return line.front(); }));
    };
    return {count('+'), count('-')};
}

void print_statistics(const History& history, uint64_t id, Output& output) {
    uint64_t files = 0;
    uint64_t all_added = 0;
    uint64_t all_removed = 0;
    undo::each_difference(history, id, [&](const undo::FileDiff& diff) {
        const auto [added, removed] = lines_added_and_removed(diff);
        ++files;
        all_added += added;
        all_removed += removed;
        return output.write(
            concat(padded(diff.change, 8),
                   output.paint(Colour::green, padded(added > 0 ? concat("+", added) : "", 7)),
                   output.paint(Colour::red, padded(removed > 0 ? concat("-", removed) : "", 7)), "  ",
                   diff.path, "\n"));
    });
    output.line(Colour::bold, concat(counted(files, "path"), " changed, ", counted(all_added, "line"),
                                     " added, ", all_removed, " removed"));
}

void print_json_diff(const History& history, uint64_t id, Output& output) {
    std::string_view before = "[";
    undo::each_difference(history, id, [&](const undo::FileDiff& diff) {
        return output.write(concat(std::exchange(before, ","), escaped_json(to_json(diff))));
    });
    output.write(before == "[" ? "[]\n" : "]\n");
}

int diff(const UndoOptions& options, const Workspace& workspace, const UserContext& caller) {
    const History history = open_for_looking(workspace);
    const uint64_t id = undo::step_to_show(history, options.step);
    Output output(caller, options.as_json ? Output::Paging::never : Output::Paging::on_a_terminal);
    if (id == 0) {
        if (options.as_json) return print("[]\n");
        log::notice("no command has changed a file here");
    } else if (options.as_json) {
        print_json_diff(history, id, output);
    } else if (options.only_counts) {
        print_statistics(history, id, output);
    } else {
        undo::each_difference(history, id, [&](const undo::FileDiff& each) {
            const std::vector<std::string> lines = unified(each);
            std::string text;
            for (size_t i = 0; i < lines.size(); ++i) {
                const bool is_heading = i + each.lines.size() < lines.size();
                text +=
                    output.paint(is_heading ? Colour::bold : colour_of_diff_line(lines[i]), lines[i]) + "\n";
            }
            return output.write(text);
        });
    }
    return 0;
}

void name_paths(std::string_view start, std::span<const std::string> paths) {
    for (const std::string& path : paths.first(std::min(paths.size(), most_named)))
        log::notice(concat(start, path));
    if (paths.size() > most_named)
        log::notice(concat("and ", paths.size() - most_named, " more; --json lists them all"));
}

std::string describe(const undo::Reversed& reversed) {
    const std::vector<undo::Summary>& steps = reversed.steps;
    std::string text = steps.size() == 1
                           ? concat("step ", steps.front().id, " (", describe(steps.front().command), ")")
                           : concat(steps.size(), " steps, from ", steps.front().id, " to ", steps.back().id);
    std::string_view before = ": ";
    for (const auto& [change, word] :
         {std::pair("added", " put back"), {"modified", " changed"}, {"removed", " removed"}}) {
        const auto count =
            std::ranges::count(reversed.changes, std::string_view(change), &undo::FileChange::change);
        if (count > 0) text += concat(std::exchange(before, ", "), count, word);
    }
    return text;
}

void tell(const undo::Reversed& reversed, const UndoOptions& options, const UserContext& caller) {
    const bool is_undo = reversed.side == Side::before;
    const std::string_view other = is_undo ? "redo" : "undo";
    for (const std::string& notice : reversed.notices) log::notice(notice);
    if (reversed.steps.empty())
        return log::notice(is_undo ? "there is nothing to undo" : "there is nothing to redo");
    if (!reversed.conflicts.empty() && !options.is_forced) {
        name_paths("changed since: ", reversed.conflicts);
        return log::notice(concat("nothing was changed; ",
                                  is_undo ? "choose other files with --path, or " : "",
                                  "add --force, and `cordon ", other, "` can still bring yours back"));
    }
    name_paths("not saved, so its content stays as it is: ", reversed.unsaved);
    if (options.is_dry_run) {
        Output output(caller, Output::Paging::on_a_terminal);
        output.line(Colour::bold, concat(is_undo ? "would undo " : "would redo ", describe(reversed)));
        for (const undo::FileChange& each : reversed.changes) {
            const std::string_view verb = each.change == "added"     ? "put back"
                                          : each.change == "removed" ? "remove"
                                                                     : "change";
            if (!output.write(concat(padded(verb, 8), "  ", printable(each.path), "\n"))) return;
        }
        return;
    }
    log::notice(concat(is_undo ? "undid " : "redid ", describe(reversed)));
    if (!reversed.conflicts.empty()) {
        log::notice(concat("that replaced your own changes to ", counted(reversed.conflicts.size(), "path"),
                           "; `cordon ", other, "` brings them back"));
    }
}

void audit(const UserContext& caller, std::vector<std::string> words) {
    const Status recorded =
        audit_decision(caller, "undo", describe_requester("cli", ::getpid()), std::move(words));
    if (!recorded) log::notice(recorded.failure().message);
}

int reverse(const UndoOptions& options, const Workspace& workspace, const UserContext& caller) {
    const bool is_undo = options.action == UndoOptions::Action::undo;
    // A copy beyond `ulimit -f` is then an error like any other.
    std::ignore = std::signal(SIGXFSZ, SIG_IGN);
    const undo::Reversed reversed = [&] {
        ProgressBar bar(is_undo ? "undoing" : "redoing");
        return undo::reverse(workspace,
                             {is_undo ? Side::before : Side::after, options.step, caller.workspace,
                              options.paths, options.is_forced, options.is_dry_run},
                             [&](uint64_t done, uint64_t total) { bar.show(done, total); });
    }();
    if (reversed.is_done) audit(caller, undo::audit_words(reversed));
    if (options.as_json) {
        print(escaped_json(to_json(reversed)) + "\n");
    } else {
        tell(reversed, options, caller);
    }
    const bool is_blocked = !reversed.conflicts.empty() && !options.is_forced;
    return reversed.steps.empty() || is_blocked || !reversed.unsaved.empty() ? 1 : 0;
}

}  // namespace

int execute(const UndoOptions& options, const UserContext& caller) {
    using Action = UndoOptions::Action;
    require_owner(caller, "a workspace's history is for its owner");
    const Workspace workspace = find_workspace(caller, caller.workspace);
    if (options.action == Action::history && options.forgets) {
        log::notice(concat("forgot ", counted(undo::forget(workspace), "step")));
        audit(caller, {"forget"});
        return 0;
    }
    if (options.action == Action::history) return list(options, workspace, caller);
    if (options.action == Action::diff) return diff(options, workspace, caller);
    if (options.action != Action::checkpoint) return reverse(options, workspace, caller);
    or_throw(open_state_folder(caller));
    const uint64_t next = undo::checkpoint(workspace, options.step);
    if (options.as_json) return print(concat(R"({"next":)", next, "}\n"));
    log::notice(options.step.empty()
                    ? concat("later changes begin with step ", next)
                    : concat("`cordon undo ", shell_word(options.step), "` comes back here"));
    return 0;
}

}  // namespace cordon::cli

// The tool `show_changes`.
//
// It shows only the steps of this server's own calls. No rule about paths would make another run's safe to
// show: under a wider policy that could have copied a hidden file to any name, or had a secret on its command
// line.
#include <atomic>

#include "orchestrator/cli/mcp/excerpt.hpp"
#include "orchestrator/cli/mcp/sight.hpp"
#include "orchestrator/cli/mcp/tools.hpp"
#include "orchestrator/tools/tool_run.hpp"
#include "orchestrator/workspace/undo/author.hpp"
#include "orchestrator/workspace/undo/show.hpp"
#include "proto/rules/paths.hpp"

namespace cordon::cli::mcp {
namespace {

// It may block.
class OwnChanges {
public:
    // `within` is absolute.
    OwnChanges(const Workspace& workspace, const Policy& policy, std::string within)
        : history_(workspace, undo::History::Purpose::looking),
          policy_(&policy),
          sight_(policy),
          within_(std::move(within)) {}

    void list_held() {
        std::string lines;
        // Only the names, or this would count as the user's review.
        for (const Waiting& each :
             review({history_.workspace(), history_.workspace().path}, Looking::at_names)) {
            const std::string path = absolute(each.path);
            if (is_within(path, within_) && sight_.reaches(path) && policy_->broker.rules.decide(path).write)
                lines += concat("  ", each.change, " ", printable(each.path), "\n");
        }
        if (!lines.empty()) text_.add("held until the user approves (`cordon review`):\n" + lines);
    }

    void list_steps() {
        const std::vector<undo::History::Item>& items = history_.items();
        for (size_t i = items.size(); i-- > 0 && text_.lost() == 0;) {
            if (is_own(items[i])) list_step(items[i]);
        }
    }

    void show_step(uint64_t id, const std::atomic<bool>& is_stopped) {
        const std::vector<undo::History::Item>& items = history_.items();
        const auto item =
            std::ranges::find(items, id, [](const undo::History::Item& each) { return each.summary.id; });
        if (item == items.end() || !is_own(*item))
            throw Failure("step ", id,
                          " is not one of yours that is still kept; without \"step\" you get the list");
        const auto add = [&](const undo::FileDiff& diff) {
            if (is_within(printable(absolute(diff.path)), printable(within_)))
                text_.add(join(undo::unified(diff), "\n") + "\n");
            return text_.lost() == 0 && !is_stopped;
        };
        undo::each_difference(history_, id, add, [&](const std::string& path) {
            return sight_.reaches(path) && !is_gits(path);
        });
    }

    KeptOutput take() { return std::move(text_); }

private:
    static constexpr size_t most_bytes = size_t{4} << 20U;

    static bool is_own(const undo::History::Item& item) { return item.summary.author == undo::this_author(); }

    std::string absolute(std::string_view path) const {
        return normal_path(join_path(history_.workspace().path, path));
    }
    // A commit alone changes dozens.
    bool is_gits(std::string_view path) const {
        return contains(split(history_.workspace().relative(path), '/'), ".git");
    }

    static std::string heading_of(const undo::History::Item& item) {
        constexpr size_t longest = 120;
        const undo::Summary& step = item.summary;
        const bool is_script = step.command.size() > 2 && step.command[1] == "-c";
        const std::string command =
            printable(replace_all(is_script ? step.command.back() : join(step.command, " "), "\n", "; "));
        std::string_view state = item.is_open ? " (still being recorded)" : "";
        if (step.last_undo != 0 || !item.stands)
            state = item.stands ? " (partly undone by the user)" : " (undone by the user)";
        return concat("step ", step.id, state,
                      step.counts.unsaved > 0 || step.is_incomplete ? " (cannot all be undone)" : "", ": ",
                      fitting_start(command, longest), command.size() > longest ? "…\n" : "\n");
    }

    void list_step(const undo::History::Item& item) {
        std::string lines;
        size_t gits = 0;
        for (const undo::FileChange& each : history_.changes_of(history_.load(item.summary.id))) {
            const std::string path = absolute(each.path);
            if (!is_within(path, within_) || !sight_.reaches(path)) continue;
            if (is_gits(path)) {
                ++gits;
            } else {
                lines += concat("  ", each.change, " ", printable(each.path), "\n");
            }
        }
        if (gits > 0) lines += concat("  changed ", gits, " of git's own files\n");
        if (!lines.empty()) text_.add(heading_of(item) + lines);
    }

    undo::History history_;
    const Policy* policy_;
    Sight sight_;
    std::string within_;
    KeptOutput text_{most_bytes};
};

}  // namespace

Task<ToolAnswer> show_changes(ToolCall* call) {
    const Field arguments = call->arguments();
    arguments.only({"step", "path"});
    const uint64_t step = arguments["step"] ? arguments["step"].integer(1, INT64_MAX) : 0;
    const std::string path = arguments["path"].text();
    const std::shared_ptr<Sandbox> sandbox = co_await call->enter();
    if (sandbox->workspace().key.empty())
        throw Failure("no changes are recorded, as cordon has no state folder");

    const std::string within = path.empty() ? "/" : normal_path(join_path(sandbox->policy().workspace, path));
    const auto is_stopped = std::make_shared<std::atomic<bool>>();
    call->stop = [is_stopped](Haste) { *is_stopped = true; };
    // One at a time, since no limit of the sandbox's bounds this work.
    const std::unique_ptr<Deferred> turn = co_await call->session->turn_to_write();
    auto work = [step, within, is_stopped, owner = call->session->requester().user,
                 workspace = sandbox->workspace(), policy = sandbox->shared_policy(),
                 holds = sandbox->holding() != nullptr] {
        if (!policy->tool.empty()) ToolRun::require_grants(owner, policy->tool, policy->environment);
        OwnChanges changes(workspace, *policy, within);
        if (step != 0) changes.show_step(step, *is_stopped);
        if (step == 0 && holds) changes.list_held();
        if (step == 0) changes.list_steps();
        return std::optional(changes.take());
    };
    std::optional<KeptOutput> found = co_await call->session->engine().compute(std::move(work));
    ToolAnswer answer;
    if (found) answer.text = call->session->shelf().show(std::move(*found), "the changes", page_size).text;
    if (!sandbox->policy().broker.mode.records())
        add_remark(answer.text, "undo is off in this sandbox, so ordinary changes are not recorded");
    if (answer.text.empty()) add_remark(answer.text, "no changes of yours to show");
    co_return answer;
}

}  // namespace cordon::cli::mcp

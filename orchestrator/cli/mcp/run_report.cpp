#include "orchestrator/cli/mcp/run_report.hpp"

#include "orchestrator/cli/mcp/excerpt.hpp"
#include "orchestrator/diagnostics/hints.hpp"
#include "orchestrator/diagnostics/summary.hpp"

namespace cordon::cli::mcp {
namespace {

std::string first_few_of(std::span<const std::string> paths, uint64_t count) {
    constexpr size_t most_named = 5;
    const std::span named = paths.first(std::min(paths.size(), most_named));
    return concat(join(named, ", "),
                  named.size() < count ? concat(" and ", count - named.size(), " more") : "");
}

std::string describe_step_made(const undo::Outcome& changes) {
    const bool is_one = changes.first_step == changes.step;
    return concat(is_one ? "step " : concat("steps ", changes.first_step, " to "), changes.step, ": ",
                  changes.added, " added, ", changes.modified, " modified, ", changes.removed,
                  " removed; the user can take that back with `cordon undo ", changes.first_step, "`");
}

// A command decides how long these lists get.
void bound_lists(Json& result) {
    constexpr size_t most_bytes = size_t{64} << 10U;
    int64_t omitted = 0;
    for (Json& list : result.items) {
        if (list.kind != Json::Kind::array) continue;
        size_t bytes = 0;
        omitted += static_cast<int64_t>(std::erase_if(list.items, [&](const Json& each) {
            bytes += to_text(each).size();
            return bytes > most_bytes;
        }));
    }
    result.set("omitted", Json::integer(omitted));
}

Json describe_stream(uint64_t bytes, const OutputShelf::Shown& shown) {
    return Json::object()
        .set("bytes", Json::integer(static_cast<int64_t>(bytes)))
        .set("lines", Json::integer(std::ranges::count(shown.text, '\n')))
        .set("cut", Json::boolean(shown.is_cut));
}

}  // namespace

std::string remarks_on(RunResult result) {
    constexpr size_t most_warnings = 4;
    // The summary speaks to the user, who can do what the model cannot.
    const std::vector<std::string> held = std::exchange(result.held, {});
    const undo::Outcome changes = std::exchange(result.changes, {});
    const std::optional<std::chrono::milliseconds> timeout = std::exchange(result.timeout, {});
    if (result.warnings.size() > most_warnings) {
        result.warnings.at(most_warnings - 1) =
            concat("and ", result.warnings.size() - most_warnings + 1, " more warnings");
        result.warnings.resize(most_warnings);
    }

    std::string text;
    if (result.kill_reason == KillReason::timeout && timeout) {
        add_remark(text,
                   concat("timed out after ", timeout->count(),
                          " ms; raise timeoutMs, up to the policy's limit, or start it in the background"));
    }
    for (const std::string& line : summarise(result, false)) add_remark(text, line);
    if (std::ranges::any_of(result.violations, [&](const Violation& each) {
            return result.exit_code != 0 || !is_tools_probe(each);
        }))
        add_remark(text, "only the user can allow what was denied; if you need it, ask them");
    if (!held.empty()) {
        add_remark(
            text,
            concat("held until the user approves (`cordon review`), and so far changed only in the sandbox: ",
                   first_few_of(held, held.size())));
    }
    if (changes.step != 0 && changes.added + changes.modified + changes.removed > 0)
        add_remark(text, describe_step_made(changes));
    if (changes.unsaved_count > 0) {
        add_remark(text, concat("some changes cannot be undone",
                                changes.unsaved.empty()
                                    ? ""
                                    : ": " + first_few_of(changes.unsaved, changes.unsaved_count)));
    }
    return text;
}

ToolAnswer report_run(const RunResult& result, KeptOutput out, KeptOutput err, OutputShelf& shelf) {
    const uint64_t out_bytes = out.size();
    const uint64_t err_bytes = err.size();
    // The longer stream gets the room that the shorter leaves.
    OutputShelf::Shown shown_out;
    OutputShelf::Shown shown_err;
    if (out_bytes < err_bytes) {
        shown_out = shelf.show(std::move(out), "stdout", page_size / 2);
        shown_err = shelf.show(std::move(err), "stderr", page_size - shown_out.text.size());
    } else {
        shown_err = shelf.show(std::move(err), "stderr", page_size / 2);
        shown_out = shelf.show(std::move(out), "stdout", page_size - shown_err.text.size());
    }
    end_line(shown_out.text);
    end_line(shown_err.text);

    std::string text = shown_out.text + shown_err.text;
    if (result.exit_code != 0 || text.empty()) {
        text += concat("exit code ", result.exit_code,
                       result.signal != 0 ? concat(" (", signal_name(result.signal), ")") : "", "\n");
    }
    text += remarks_on(result);

    Json facts = cordon::to_json(result);
    bound_lists(facts);
    facts.set("output", Json::object()
                            .set("stdout", describe_stream(out_bytes, shown_out))
                            .set("stderr", describe_stream(err_bytes, shown_err)));
    return {std::move(text), result.exit_code != 0, std::move(facts)};
}

}  // namespace cordon::cli::mcp

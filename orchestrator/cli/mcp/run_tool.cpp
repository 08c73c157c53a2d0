// The tools `run` and `read_output`.
#include "orchestrator/cli/mcp/excerpt.hpp"
#include "orchestrator/cli/mcp/run_report.hpp"
#include "orchestrator/cli/mcp/sight.hpp"
#include "orchestrator/cli/mcp/tools.hpp"
#include "orchestrator/cli/options.hpp"
#include "orchestrator/engine/execution.hpp"
#include "orchestrator/engine/streams.hpp"
#include "proto/rules/paths.hpp"

namespace cordon::cli::mcp {
namespace {

std::string newest_line_of(const KeptOutput& output) {
    constexpr size_t longest = 200;
    const std::string_view end =
        trim(fitting_end(output.lost() > 0 ? output.end() : output.start(), longest));
    return legible(end.substr(end.find_last_of("\r\n") + 1));
}

}  // namespace

Task<ToolAnswer> run_in_sandbox(ToolCall* call) {
    const Field arguments = call->arguments();
    arguments.only({"command", "cwd", "stdin", "timeoutMs"});
    const std::string script = arguments.required("command").text();
    const std::string cwd = arguments["cwd"].text();
    const std::string input = arguments["stdin"].bytes();
    std::optional<std::chrono::milliseconds> timeout;
    if (const Field given = arguments["timeoutMs"])
        timeout.emplace(given.integer(1, longest_timeout.count()));
    const std::shared_ptr<Sandbox> sandbox = co_await call->enter();

    Order order = call->session->order_in(sandbox);
    order.command.request.argv = shell_command(script);
    order.timeout = timeout;
    std::string& folder = order.blueprint.requester.user.workspace;
    if (!cwd.empty()) folder = join_path(folder, cwd);

    KeptOutput out(sandbox->policy().limits.output_bytes);
    KeptOutput err = out;
    const KeptOutput* newest = &out;
    Engine& engine = call->session->engine();
    Streams streams(engine.loop(), order.command, [&](std::string_view stream, std::string_view data) {
        KeptOutput& output = stream == "stdout" ? out : err;
        output.add(data);
        newest = &output;
        return true;
    });
    streams.feed(input, true);
    streams.resume();
    Execution execution(engine, std::move(order), {});
    call->stop = [&](Haste haste) { execution.cancel(haste); };
    call->describe_progress = [&] { return newest_line_of(*newest); };
    const Deferred let_go([&] {
        call->stop = nullptr;
        call->describe_progress = nullptr;
        streams.close();
    });
    RunResult result = co_await execution.perform();
    Json unused = Json::object();
    streams.finish(unused);

    Sight(sandbox->policy()).keep_visible(result.held, sandbox->workspace().path);
    co_return report_run(result, std::move(out), std::move(err), call->session->shelf());
}

Task<ToolAnswer> read_output(ToolCall* call) {
    const Field arguments = call->arguments();
    arguments.only({"id", "offset", "find"});
    const uint64_t id = arguments.required("id").integer(1, INT64_MAX);
    const uint64_t offset = arguments["offset"].integer(0, INT64_MAX);
    const std::string wanted = arguments["find"].bytes();
    // The search takes time in proportion, on the loop.
    constexpr size_t longest_wanted = 256;
    if (wanted.size() > longest_wanted)
        arguments["find"].reject(concat("can have at most ", longest_wanted, " bytes"));
    call->params->verify();
    const OutputShelf& shelf = call->session->shelf();
    ToolAnswer answer;
    answer.text = wanted.empty() ? shelf.page(id, offset) : shelf.find(id, offset, wanted);
    co_return answer;
}

}  // namespace cordon::cli::mcp

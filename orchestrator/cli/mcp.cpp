// cordon mcp: one tool, over stdio, under a policy that was fixed on the command line.
#include <fcntl.h>

#include <csignal>

#include "orchestrator/cli/ask.hpp"
#include "orchestrator/cli/options.hpp"
#include "orchestrator/diagnostics/summary.hpp"
#include "orchestrator/engine/execution.hpp"
#include "orchestrator/engine/streams.hpp"
#include "orchestrator/rpc/connection.hpp"
#include "orchestrator/support/log.hpp"
#include "proto/rules/paths.hpp"

namespace cordon::cli {
namespace {

constexpr size_t most_calls = 256;
constexpr std::array<std::string_view, 4> protocol_versions{"2025-11-25", "2025-06-18", "2025-03-26",
                                                            "2024-11-05"};

constexpr std::string_view tools = R"json({"tools": [{
  "name": "run",
  "description": "Runs a shell command in a sandbox and returns its output. Calls share /tmp, localhost and background processes. What the sandbox denied is listed with the result; only the user can allow it.",
  "inputSchema": {
    "type": "object", "additionalProperties": false, "required": ["command"],
    "properties": {
      "command": {"type": "string", "description": "For bash -c."},
      "cwd": {"type": "string", "description": "Where it starts; the project's folder by default."},
      "stdin": {"type": "string"},
      "timeoutMs": {"type": "integer", "minimum": 1}
    }}}]})json";

Json text_result(std::string_view text, bool is_error) {
    Json content = Json::object().set("type", Json::bytes("text")).set("text", Json::bytes(text));
    Json result = Json::object().set("content", Json::array().add(std::move(content)));
    return std::move(result).set("isError", Json::boolean(is_error));
}

std::string for_the_model(const Json& output, const RunResult& result) {
    Document document(output, "the result");
    std::string text;
    for (const std::string_view stream : {"stdout", "stderr"}) {
        const std::string bytes = document.root()[stream].bytes();
        if (is_utf8(bytes)) {
            text += bytes;
        } else {
            for (const std::string_view line : split(bytes, '\n')) text += printable(line) + "\n";
        }
        if (!text.empty() && !text.ends_with('\n')) text += '\n';
    }
    if (document.root()["truncated"].boolean()) text += "cordon: the output was cut short\n";
    if (result.exit_code != 0) text += concat("exit code ", result.exit_code, "\n");
    for (const std::string& line : summarise(result, false)) {
        text += concat("cordon: ", printable(line), "\n");
    }
    return text;
}

Json initialize(rpc::Params& params) {
    const std::string wanted = params["protocolVersion"].text();
    params.verify();
    return Json::object()
        .set("protocolVersion",
             Json::bytes(contains(protocol_versions, wanted) ? wanted : protocol_versions.front()))
        .set("capabilities", Json::object().set("tools", Json::object()))
        .set("serverInfo",
             Json::object().set("name", Json::bytes("cordon")).set("version", Json::bytes(CORDON_VERSION)));
}

struct ToolCall {
    Execution* execution = nullptr;  // null until the sandbox is open
    bool is_withdrawn = false;

    void withdraw() {
        is_withdrawn = true;
        if (execution != nullptr) execution->cancel(Haste::with_grace);
    }
};

class McpServer {
public:
    McpServer(asio::io_context& loop, const PolicySpec& spec, const UserContext& caller)
        : engine_(loop, Engine::Serving::many_runs), opened_(loop) {
        blueprint_.load = [spec](const UserContext&) { return spec; };
        blueprint_.requester = {caller, caller, describe_requester("mcp", ::getppid())};
        blueprint_.is_kept = true;
    }

    Task<int> serve() {
        // Now, so that a policy that cannot work is the user's error and not the model's.
        co_await open_if_needed();
        for (const std::string& notice : sandbox_->policy().notices) log::notice(notice);
        const auto connection =
            std::make_shared<rpc::Connection>(engine_.loop(), Fd(::fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 3)),
                                              Fd(::fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, 3)));
        rpc::Connection::Handler handler = [this](rpc::Request request) {
            return answer(std::move(request));
        };
        co_await connection->take_requests(std::move(handler));

        // A client that sends its calls and closes still gets the quick ones answered.
        Alarm patience(engine_.loop());
        patience.set(std::chrono::seconds(1), [this] {
            for (const auto& [id, call] : calls_) {
                if (call.execution != nullptr) call.execution->cancel(Haste::at_once);
            }
        });
        co_await connection->settled();
        if (const std::shared_ptr<Sandbox> last = sandbox_) {
            co_await last->close(false, std::chrono::seconds(1));
        }
        co_return 0;
    }

private:
    Task<> open_if_needed() {
        while (is_opening_) co_await opened_.wait();
        if (sandbox_) co_return;
        is_opening_ = true;
        const Deferred done([this] {
            is_opening_ = false;
            opened_.announce();
        });
        const Scope whole;
        sandbox_ = co_await Sandbox::open(&engine_, blueprint_, whole);
        detach(engine_.loop(), forget_when_dead(sandbox_));
    }

    Task<> forget_when_dead(std::shared_ptr<Sandbox> sandbox) {
        co_await sandbox->ended();
        sandbox_.reset();
    }

    Task<Json> answer(rpc::Request request) {
        rpc::Params params(request);
        if (request.method == "initialize") co_return initialize(params);
        if (request.method == "ping") co_return Json::object();
        if (request.method == "tools/list") co_return or_throw(parse_json(tools, "tools"));
        if (request.method == "notifications/cancelled" && params["requestId"]) {
            const auto found = calls_.find(to_text(*params["requestId"].value()));
            if (found != calls_.end()) found->second.withdraw();
        }
        if (request.method != "tools/call") {
            throw rpc::Fault(rpc::Code::no_such_method, "there is no method ", quote(request.method));
        }
        if (params["name"].text() != "run") {
            throw rpc::Fault(rpc::Code::bad_parameter, R"(the only tool is "run")");
        }
        try {
            std::string id = to_text(request.id.value_or(Json()));
            co_return co_await run(&params, std::move(id));
        } catch (const Failure& failure) {
            co_return text_result(concat("cordon: ", printable(failure.what())), true);
        }
    }

    Order read_order(const Field& arguments) const {
        arguments.only({"command", "cwd", "stdin", "timeoutMs"});
        Order order;
        order.command.request = inheritance_;
        order.command.request.argv = shell_command(arguments.required("command").text());
        order.blueprint.requester = blueprint_.requester;
        std::string& folder = order.blueprint.requester.user.workspace;
        if (arguments["cwd"]) folder = join_path(folder, arguments["cwd"].text());
        if (const Field timeout = arguments["timeoutMs"]) {
            order.timeout = std::chrono::milliseconds(timeout.integer(1, longest_timeout.count()));
        }
        order.is_unattended = true;
        return order;
    }

    Task<Json> run(rpc::Params* params, std::string id) {
        const Field arguments = params->root().required("arguments");
        Order order = read_order(arguments);
        const std::string input = arguments["stdin"].bytes();
        params->verify();
        if (calls_.size() >= most_calls) throw Failure("at most ", most_calls, " commands can run at once");
        const auto entry = calls_.emplace(std::move(id), ToolCall());
        const Deferred forget([&] { calls_.erase(entry); });
        co_await open_if_needed();
        if (entry->second.is_withdrawn) throw rpc::Withdrawn();
        order.kept = sandbox_;

        Streams streams(engine_.loop(), order.command, nullptr);
        streams.set_limit(sandbox_->policy().limits.output_bytes);
        streams.feed(input, true);
        streams.resume();
        Execution execution(engine_, std::move(order), {});
        entry->second.execution = &execution;
        const Deferred discard_the_rest([&] { streams.close(); });
        const RunResult result = co_await execution.perform();
        if (entry->second.is_withdrawn) throw rpc::Withdrawn();
        Json output = to_json(result);
        streams.finish(output);
        co_return text_result(for_the_model(output, result), result.exit_code != 0)
            .set("structuredContent", output);
    }

    control::Request inheritance_ = inheritance_of_this_process();
    Engine engine_;
    Blueprint blueprint_;
    std::shared_ptr<Sandbox> sandbox_;  // null once it has died, until the next call
    bool is_opening_ = false;
    Change opened_;
    std::multimap<std::string, ToolCall> calls_;
};

}  // namespace

int execute(const McpOptions& options, const UserContext& caller) {
    std::ignore = ::signal(SIGPIPE, SIG_IGN);
    std::ignore = ::signal(SIGCHLD, SIG_DFL);
    rpc::Handover handover{.policy = options.policy, .caller = caller};
    const PolicySpec spec = record_policy(handover);
    asio::io_context loop(1);
    McpServer server(loop, spec, caller);
    return run_to_end(loop, server.serve());
}

}  // namespace cordon::cli

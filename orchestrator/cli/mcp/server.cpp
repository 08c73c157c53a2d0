// cordon mcp: answers a client over stdio, under a policy that was fixed on the command line.
#include <fcntl.h>

#include <csignal>

#include "orchestrator/cli/ask.hpp"
#include "orchestrator/cli/mcp/excerpt.hpp"
#include "orchestrator/cli/mcp/progress.hpp"
#include "orchestrator/cli/options.hpp"
#include "orchestrator/support/log.hpp"

namespace cordon::cli::mcp {
namespace {

class McpServer {
public:
    McpServer(asio::io_context& loop, const PolicySpec& spec, const UserContext& caller)
        : session_(loop, spec, caller) {}

    Task<int> serve() {
        co_await open_first_sandbox();
        asio::io_context& loop = session_.engine().loop();
        connection_ = std::make_shared<rpc::Connection>(loop, Fd(::fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 3)),
                                                        Fd(::fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, 3)));
        rpc::Connection::Handler handler = [this](rpc::Request request) {
            return answer(std::move(request));
        };
        co_await connection_->take_requests(std::move(handler));

        // A client that sends its calls and closes still gets the quick ones answered.
        Alarm patience(loop);
        patience.set(std::chrono::seconds(1), [this] {
            for (const auto& [id, call] : calls_) {
                if (call->stop) call->stop(Haste::at_once);
            }
        });
        co_await connection_->settled();
        co_await session_.close();
        co_return 0;
    }

private:
    static constexpr size_t most_calls = 256;

    // Now, so that a policy that cannot work is the user's error and not the model's.
    Task<> open_first_sandbox() {
        const std::shared_ptr<Sandbox> sandbox = co_await session_.sandbox();
        for (const std::string& notice : sandbox->policy().notices) log::notice(notice);
    }

    Task<Json> answer(rpc::Request request) {
        rpc::Params params(request);
        const std::string& method = request.method;
        if (method == "notifications/cancelled") {
            withdraw(params["requestId"]);
            co_return Json::object();
        }
        const Era era = era_of(method, params);
        if (method == "initialize") co_return initialize_result(params);
        if (method == "ping" && era == Era::handshake) co_return Json::object();
        if (method == "server/discover") co_return stateless_result(discover_result());
        if (method == "tools/list")
            co_return era == Era::stateless ? stateless_result(cacheable(list_tools())) : list_tools();
        if (method != "tools/call")
            throw rpc::Fault(rpc::Code::no_such_method, "there is no method ", quote(method));
        std::string id = to_text(request.id.value_or(Json()));
        ToolAnswer said = co_await call_tool(&params, std::move(id));
        Json result = to_json(std::move(said));
        co_return era == Era::stateless ? stateless_result(std::move(result)) : result;
    }

    void withdraw(const Field& id) {
        const auto found = id ? calls_.find(to_text(*id.value())) : calls_.end();
        if (found == calls_.end()) return;
        found->second->is_withdrawn = true;
        if (found->second->stop) found->second->stop(Haste::with_grace);
    }

    Task<ToolAnswer> call_tool(rpc::Params* params, std::string id) {
        const Tool tool = find_tool((*params)["name"].text());
        ToolCall call{&session_, params};
        std::optional<ProgressTicker> ticker;
        if (std::optional<Json> token = progress_token(*params))
            ticker.emplace(*connection_, call, std::move(*token));
        const auto entry = calls_.emplace(std::move(id), &call);
        const Deferred forget([&] { calls_.erase(entry); });
        ToolAnswer said;
        try {
            if (calls_.size() > most_calls) throw Failure("at most ", most_calls, " calls can go on at once");
            said = co_await tool(&call);
        } catch (const std::exception& failure) {
            add_remark(said.text, failure.what());
            said.is_error = true;
        }
        if (call.is_withdrawn) throw rpc::Withdrawn();
        co_return said;
    }

    Session session_;
    std::shared_ptr<rpc::Connection> connection_;
    std::multimap<std::string, ToolCall*> calls_;
};

}  // namespace
}  // namespace cordon::cli::mcp

namespace cordon::cli {

int execute(const McpOptions& options, const UserContext& caller) {
    std::ignore = ::signal(SIGPIPE, SIG_IGN);
    std::ignore = ::signal(SIGCHLD, SIG_DFL);
    rpc::Handover handover{.policy = options.policy, .caller = caller};
    const PolicySpec spec = record_policy(handover);
    asio::io_context loop(1);
    mcp::McpServer server(loop, spec, caller);
    return run_to_end(loop, server.serve());
}

}  // namespace cordon::cli

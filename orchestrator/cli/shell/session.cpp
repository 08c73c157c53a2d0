#include "orchestrator/cli/shell/session.hpp"

#include <thread>

#include "orchestrator/cli/client.hpp"
#include "orchestrator/cli/shell/keeper.hpp"
#include "orchestrator/policy/resolve/files.hpp"
#include "orchestrator/rpc/sockets.hpp"
#include "orchestrator/state/store.hpp"
#include "orchestrator/support/digest.hpp"
#include "orchestrator/support/log.hpp"
#include "orchestrator/workspace/saved_rules.hpp"
#include "proto/rules/links.hpp"
#include "proto/rules/paths.hpp"

namespace cordon::cli {
namespace {

struct ShellSession {
    pid_t pid = 0;
    std::string birth;
    std::string socket;
    std::string workspace;  // empty until one has been accepted

    bool is_of(const platform::ProcessFacts& agent) const { return pid == agent.pid && birth == agent.birth; }
    // The socket speaks for an agent in another container, which cannot be seen from here.
    bool is_over() const {
        const std::optional<platform::ProcessFacts> agent = platform::examine_process(pid);
        return (!agent || !is_of(*agent)) && !exists(socket);
    }
    bool is_served() const {
        const Result<Fd> connection = rpc::connect_to(socket);
        return connection || connection.failure().number == EAGAIN;
    }
};

class ShellSessions {
public:
    explicit ShellSessions(const UserContext& owner) : store_(owner, "shells.json", 1) {}

    ShellSession of(const platform::ProcessFacts& agent) const {
        std::vector<ShellSession> all = read(store_.read());
        return entry_for(agent, all);
    }

    // Under the store's lock, so that parallel first calls start one daemon.
    ShellSession change(const platform::ProcessFacts& agent,
                        const std::function<void(ShellSession&)>& work) const {
        ShellSession changed;
        store_.update([&](Json& content) {
            std::vector<ShellSession> all = read(content);
            std::erase_if(all, std::mem_fn(&ShellSession::is_over));
            ShellSession& own = entry_for(agent, all);
            work(own);
            changed = own;
            Json list = Json::array();
            for (const ShellSession& each : all) {
                list.add(Json::object()
                             .set("pid", Json::integer(each.pid))
                             .set("birth", Json::bytes(each.birth))
                             .set("socket", Json::bytes(each.socket))
                             .set("workspace", Json::bytes(each.workspace)));
            }
            content = Json::object().set("version", Json::integer(1)).set("agents", std::move(list));
        });
        return changed;
    }

private:
    static ShellSession& entry_for(const platform::ProcessFacts& agent, std::vector<ShellSession>& all) {
        const auto found =
            std::ranges::find_if(all, [&](const ShellSession& each) { return each.is_of(agent); });
        return found != all.end() ? *found : all.emplace_back(ShellSession{agent.pid, agent.birth});
    }

    std::vector<ShellSession> read(const Json& content) const {
        Document document(content, printable(store_.path()));
        std::vector<ShellSession> all;
        for (const Field& each : document.root()["agents"].elements()) {
            all.push_back({static_cast<pid_t>(each.required("pid").integer(1, INT32_MAX)),
                           each.required("birth").text(), each.required("socket").text(),
                           each.required("workspace").text()});
        }
        or_throw(document.status());
        return all;
    }

    Store store_;
};

// A sandbox's mounts are made once, so other rules take another sandbox. Hosts change in place.
std::string sandbox_name_for(const UserContext& opener) {
    std::vector<SavedRule> rules = saved_rules(opener);
    std::erase_if(rules, [](const SavedRule& rule) { return rule.kind == SavedRule::Kind::host; });
    return "shell-" +
           sha256_hex(concat(opener.workspace, "\n", identity_of(opener.workspace), to_text(to_json(rules))))
               .substr(0, 16);
}

class ShellOpener {
public:
    ShellOpener(KeptShell kept, UserContext opener, std::function<std::vector<std::string>()> readable)
        : kept_(std::move(kept)), opener_(std::move(opener)), readable_(std::move(readable)) {}

    Task<int> perform(asio::io_context* loop) {
        client_ = co_await Client::connect_at(loop, &opener_, kept_.socket, std::chrono::seconds(30));
        client_->require_same_surroundings();
        for (;;) {
            std::map<std::string, uint64_t> runs = co_await runs_by_sandbox();
            const bool was_open = runs.erase(kept_.sandbox) > 0;
            bool is_open = was_open;
            if (!was_open) is_open = co_await open();
            if (is_open) {
                co_await retire(std::move(runs), was_open);
                break;
            }
            std::this_thread::sleep_for(std::chrono::milliseconds(5));
        }
        co_return 0;
    }

    // Before the loop goes.
    void hang_up() { client_.reset(); }

private:
    Task<std::map<std::string, uint64_t>> runs_by_sandbox() {
        std::string method = "list";
        Json list = co_await client_->call(std::move(method), Json::object());
        Document document(std::move(list), "the result");
        std::map<std::string, uint64_t> runs;
        for (const Field& each : document.root()["sandboxes"].elements())
            runs[each["sandbox"].text()] = each["runs"].integer(0, INT64_MAX);
        co_return runs;
    }

    // False while a parallel call is opening it.
    Task<bool> open() {
        rpc::Handover handover{.caller = opener_};
        handover.policy.allow_read = readable_();
        record_policy_and_secrets(handover);
        Json params = Json::object();
        params.set("name", Json::bytes(kept_.sandbox))
            .set("idleMs", Json::integer(longest_timeout.count()))
            .set("cli", to_json(handover));
        std::string method = "open";
        Json answer;
        try {
            answer = co_await client_->call(std::move(method), std::move(params));
        } catch (const rpc::Fault& fault) {
            if (fault.code() != rpc::Code::conflict) throw;
            co_return false;
        }
        Document result(std::move(answer), "the result");
        for (const std::string& warning : result.root()["warnings"].texts()) log::notice(warning);
        co_return true;
    }

    // One in which a call is going on, such as an MCP server, stays.
    Task<> retire(std::map<std::string, uint64_t> runs, bool was_open) {
        const auto idle = static_cast<size_t>(
            std::ranges::count_if(runs, [](const auto& each) { return each.second == 0; }));
        const char* cause = "the project or its rules have changed, so ";
        if (!was_open && !runs.empty())
            log::notice(concat(cause, "this is a new sandbox, without the last one's /tmp"));
        if (idle > 0) log::notice(concat(cause, "an earlier sandbox ends, with its background processes"));
        if (!was_open && idle < runs.size())
            log::notice("an earlier sandbox keeps its rules and processes while a call is going on in it");
        for (const auto& [name, count] : runs) {
            if (count > 0) continue;
            std::string method = "close";
            Json params = Json::object().set("sandbox", Json::bytes(name));
            try {
                co_await client_->call(std::move(method), std::move(params));
            } catch (const rpc::Fault& fault) {
                if (fault.code() != rpc::Code::not_found) throw;
            }
        }
    }

    KeptShell kept_;
    UserContext opener_;
    std::function<std::vector<std::string>()> readable_;
    std::unique_ptr<Client> client_;
};

}  // namespace

KeptShell enter_session(const CallingAgent& agent, const UserContext& caller,
                        const std::function<std::vector<std::string>()>& readable) {
    const ShellSessions sessions(caller);
    ShellSession session = sessions.of(agent.process);
    const auto needs_workspace = [&](const ShellSession& known) {
        return known.workspace.empty() || (agent.is_person && !is_within(agent.workspace, known.workspace));
    };
    bool is_first = false;
    if (needs_workspace(session) || !session.is_served()) {
        session = sessions.change(agent.process, [&](ShellSession& known) {
            is_first = needs_workspace(known);
            if (is_first) known.workspace = agent.workspace;
            if (known.is_served()) return;
            if (!known.socket.empty())
                log::notice(
                    "the last sandbox has died, with its /tmp and background processes; this is a new one");
            known.socket = start_daemon_for(agent.process, caller);
        });
    }

    try {
        UserContext opener = caller;
        opener.workspace = session.workspace;
        if (locate(opener.workspace).path != opener.workspace)
            throw Failure("the workspace ", quote(opener.workspace),
                          " now leads elsewhere; start the agent again");
        KeptShell kept{session.socket, sandbox_name_for(opener)};
        ShellOpener opening(kept, std::move(opener), readable);
        asio::io_context loop(1);
        const Deferred before_the_loop_goes([&] { opening.hang_up(); });
        run_to_end(loop, opening.perform(&loop));
        return kept;
    } catch (const Failure&) {
        // A folder that was refused, such as the home folder, must not bind the calls that follow.
        if (is_first) sessions.change(agent.process, [](ShellSession& known) { known.workspace.clear(); });
        throw;
    }
}

}  // namespace cordon::cli

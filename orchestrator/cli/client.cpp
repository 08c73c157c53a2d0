#include "orchestrator/cli/client.hpp"

#include "orchestrator/audit/audit.hpp"
#include "orchestrator/rpc/owner.hpp"
#include "orchestrator/rpc/sockets.hpp"
#include "orchestrator/tokens/ceiling.hpp"
#include "orchestrator/vault/vault.hpp"

namespace cordon::cli {
namespace {

[[noreturn]] void throw_fault(const Field& error) {
    const Json* code = error["code"].value();
    const auto number = code != nullptr ? static_cast<rpc::Code>(std::strtol(code->text.c_str(), nullptr, 10))
                                        : rpc::Code::failed;
    throw rpc::Fault(number, error["message"].bytes());
}

Task<int> call_once(asio::io_context* loop, const UserContext* caller, std::string method, Json params,
                    Json* result) {
    const std::unique_ptr<Client> client = co_await require_daemon(loop, caller);
    if (params.find("cli") != nullptr) client->require_same_surroundings();
    *result = co_await client->call(std::move(method), std::move(params));
    co_return 0;
}

// The engine never hears of a tool that is refused here.
PolicySpec record_owners_policy(rpc::Handover& handover) {
    try {
        return handover.record_policy();
    } catch (const Failure& cause) {
        if (const std::optional<std::string>& tool = handover.policy.tool) {
            std::ignore = audit_decision(handover.caller, "tool", describe_requester("cli", ::getpid()),
                                         {"use", *tool}, cause.what());
        }
        throw;
    }
}

}  // namespace

Task<std::unique_ptr<Client>> Client::connect(asio::io_context* loop, const UserContext* caller,
                                              std::chrono::seconds patience) {
    const bool has_token = holds_token(*caller);
    std::string path = has_token ? caller->token_socket_path() : caller->socket_path();
    if (path.empty()) {
        throw DaemonGone("neither XDG_RUNTIME_DIR nor ", has_token ? "CORDON_TOKEN_SOCKET" : "CORDON_SOCKET",
                         " is set");
    }
    co_return co_await connect_at(loop, caller, std::move(path), patience);
}

Task<std::unique_ptr<Client>> Client::connect_at(asio::io_context* loop, const UserContext* caller,
                                                 std::string path, std::chrono::seconds patience) {
    const bool has_token = holds_token(*caller);
    Result<Fd> socket = rpc::connect_to(path);
    if (!socket) throw DaemonGone(socket.failure());
    // From inside a sandbox, no more can be told.
    const Result<pid_t> trusted = has_token
                                      ? rpc::verify_user(socket->get())
                                      : rpc::verify_owner(socket->get(), or_throw(rpc::Standing::of("self")));
    if (!trusted) {
        throw Failure("what listens at ", quote(path), " is not trusted: ", trusted.failure().message);
    }

    auto client = std::make_unique<Client>(*loop, std::move(*socket));
    Alarm deadline(*loop);
    deadline.set(patience, [&] { client->wire_.close(); });
    client->has_token_ = has_token;
    std::string method = has_token ? "authenticate" : "status";
    Json params = Json::object();
    if (has_token) params.set("token", Json::bytes(trim(caller->environment.at("CORDON_TOKEN"))));
    client->status_ = co_await client->call(std::move(method), std::move(params));
    co_return client;
}

void Client::require_same_surroundings() const {
    const Json* theirs = status_.find("surroundings");
    // A holder's paths mean the daemon's files in any case.
    if (has_token_ || (theirs != nullptr && theirs->text == rpc::surroundings())) return;
    throw Failure(
        "cordond is of another release, or has other groups or namespaces than this process; restart it");
}

Task<Json> Client::call(std::string method, Json params, std::vector<Fd> descriptors, Listener listener) {
    wire_.send(rpc::request_message(++last_id_, method, std::move(params)), std::move(descriptors));
    for (;;) {
        std::optional<Line> line;
        try {
            line = co_await wire_.receive();
        } catch (const rpc::Fault& own_trouble) {
            // It must not pass for the daemon's refusal, after which nothing has run.
            throw Failure(own_trouble.what());
        }
        if (!line) throw DaemonGone("cordond did not answer");
        if (line->is_too_long) throw Failure("cordond's answer is too long to read");
        Document document(or_throw(parse_json(line->text, "cordond's answer")), "cordond's answer");
        const Field message = document.root();
        if (message["error"]) throw_fault(message["error"]);
        if (message["result"]) co_return *message["result"].value();
        if (listener) listener(message["method"].text(), message["params"]);
    }
}

void Client::notify(std::string_view method, Json params) {
    params.set("request", Json::integer(last_id_));
    wire_.send(rpc::request_message(std::nullopt, method, std::move(params)));
}

Task<std::unique_ptr<Client>> require_daemon(asio::io_context* loop, const UserContext* caller) {
    try {
        co_return co_await Client::connect(loop, caller, std::chrono::seconds(30));
    } catch (const DaemonGone& cause) {
        if (holds_token(*caller)) {
            throw Failure("CORDON_TOKEN is set, so this needs cordond: ", cause.what(),
                          "; a sandbox reaches it if it was started with --pass-token");
        }
        throw Failure("this needs cordond: ", cause.what(),
                      "; run `cordon service install`, or start cordond");
    }
}

Json ask_daemon(const UserContext& caller, std::string method, Json params) {
    asio::io_context loop(1);
    Json result;
    run_to_end(loop, call_once(&loop, &caller, std::move(method), std::move(params), &result));
    return result;
}

bool is_daemon_there(const UserContext& caller) {
    return static_cast<bool>(rpc::connect_to(caller.socket_path()));
}

PolicySpec record_policy(rpc::Handover& handover) {
    if (!holds_token(handover.caller) || (!handover.policy.tool && handover.policy.source != whole_token)) {
        return record_owners_policy(handover);
    }
    PolicySpec spec;
    add_flags(handover.policy, spec);
    return spec;
}

PolicySpec record_policy_and_secrets(rpc::Handover& handover) {
    PolicySpec spec = record_policy(handover);
    if (!holds_token(handover.caller)) {
        handover.secrets =
            read_secrets(handover.caller, vault_names(spec.network.secrets), Prompting::on_the_terminal);
    }
    return spec;
}

}  // namespace cordon::cli

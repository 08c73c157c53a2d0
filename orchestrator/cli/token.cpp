// cordon token create, list and revoke. They go through the daemon if there is one, since its file is the one
// that counts, and it must end what a revoked token started.
#include "orchestrator/audit/audit.hpp"
#include "orchestrator/cli/ask.hpp"
#include "orchestrator/cli/options.hpp"
#include "orchestrator/cli/table.hpp"
#include "orchestrator/support/log.hpp"
#include "orchestrator/tokens/tokens.hpp"

namespace cordon::cli {
namespace {

Json requester() {
    return describe_requester("cli", ::getpid());
}

bool goes_through_daemon(const UserContext& caller) {
    return holds_token(caller) || is_daemon_there(caller);
}

std::string time_left(const Field& token) {
    return rough_duration(WallTime(std::chrono::milliseconds(token["expiresAt"].integer(0, INT64_MAX))) -
                          wall_time());
}

Json create(const TokenOptions& options, const UserContext& caller) {
    if (options.policy.tool)
        throw Failure("a token is made from a policy, not from a tool's grants; use --policy");
    const TokenWish wish{"", options.label, parse_duration("--ttl", options.life), options.per_minute,
                         options.burst};
    rpc::Handover handover{.policy = options.policy, .caller = caller};
    const PolicySpec spec = record_policy(handover);
    if (!goes_through_daemon(caller)) {
        // First, since only what exists is hidden.
        const TokenStore store(caller);
        const Policy policy = resolve(spec, caller);
        return store.create(wish, bounds_of(policy, spec, caller), requester())
            .set("socket", Json::bytes(caller.token_socket_path()))
            .set("warnings", Json::list(policy.notices));
    }
    Json params = Json::object().set("cli", to_json(handover)).set("label", Json::bytes(wish.label));
    params.set("ttlMs", Json::integer(wish.life.count()));
    if (wish.per_minute) params.set("perMinute", Json::integer(static_cast<int64_t>(*wish.per_minute)));
    if (wish.burst) params.set("burst", Json::integer(static_cast<int64_t>(*wish.burst)));
    return ask_daemon(caller, "createToken", std::move(params));
}

int show_new(Json token) {
    Document document(std::move(token), "the token");
    const Field made = document.root();
    for (const std::string& warning : made["warnings"].texts()) log::notice(warning);
    log::notice(concat("token ", made["id"].text(), " lasts ", time_left(made),
                       "; its holder puts it in CORDON_TOKEN"));
    return print(made["token"].text() + "\n");
}

int show_list(Json list) {
    Document document(std::move(list), "the tokens");
    std::vector<Row> rows{{"ID", "PARENT", "LEFT", "PER MINUTE", "LABEL"}};
    for (const Field& each : document.root()["tokens"].elements()) {
        rows.push_back({each["id"].text(), each["parent"].is(Json::Kind::null) ? "-" : each["parent"].text(),
                        time_left(each), concat(each["perMinute"].integer(0, INT64_MAX)),
                        each["label"].text()});
    }
    return print(table(std::move(rows)));
}

int revoke(const std::string& id, const UserContext& caller) {
    std::vector<std::string> revoked;
    if (goes_through_daemon(caller)) {
        Document result(ask_daemon(caller, "revokeToken", Json::object().set("tokenId", Json::bytes(id))),
                        "the result");
        revoked = result.root()["revoked"].texts();
    } else {
        revoked = TokenStore(caller).revoke(id, "", requester());
    }
    if (revoked.empty()) throw Failure(no_such_token);
    log::notice(concat("revoked ", join(revoked, ", ")));
    return 0;
}

}  // namespace

int execute(const TokenOptions& options, const UserContext& caller) {
    using Action = TokenOptions::Action;
    if (options.action == Action::revoke) return revoke(options.id, caller);
    Json result = options.action == Action::create ? create(options, caller)
                  : goes_through_daemon(caller)    ? ask_daemon(caller, "listTokens")
                                                   : describe_living(TokenStore(caller).read());
    if (options.as_json) return print(to_text(result, JsonLayout::indented) + "\n");
    return (options.action == Action::create ? show_new : show_list)(std::move(result));
}

}  // namespace cordon::cli

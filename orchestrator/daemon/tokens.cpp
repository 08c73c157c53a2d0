// The methods about tokens.
#include "orchestrator/daemon/methods.hpp"

namespace cordon::daemon {
namespace {

std::string holders_id(const Client& client) {
    return client.holder ? client.holder->token.id : "";
}

TokenWish read_wish(Call& call) {
    const Field params = call.params.root();
    TokenWish wish{.parent = holders_id(*call.client), .label = params["label"].text()};
    wish.life = read_duration(params["ttlMs"]).value_or(wish.life);
    if (const Field rate = params["perMinute"]) wish.per_minute = rate.integer(1, highest_rate.per_minute);
    if (const Field burst = params["burst"]) wish.burst = burst.integer(1, highest_rate.burst);
    return wish;
}

}  // namespace

Task<Json> create_token(Call* call) {
    call->params.root().only(
        {"cwd", "policy", "settings", "env", "ttlMs", "label", "perMinute", "burst", "cli"});
    const TokenWish wish = read_wish(*call);
    const std::shared_ptr<rpc::Handover> handover = read_cli(*call);
    Blueprint blueprint = read_blueprint(*call, nullptr, handover);
    const auto spec = std::make_shared<PolicySpec>();
    blueprint.load = [load = blueprint.load, spec](const UserContext& caller) {
        *spec = load(caller);
        // A token has what its own policy says, and outlives a rule's removal.
        spec->takes_saved_rules = false;
        return *spec;
    };
    blueprint.requester.hold_to_token = nullptr;

    Daemon* daemon = call->daemon;
    const Scope presence = call->client->presence;
    const auto policy =
        std::make_shared<Policy>(co_await resolve_only(&daemon->engine, &blueprint, presence));
    const std::shared_ptr<const Ceiling> ceiling =
        call->client->holder ? call->client->holder->ceiling : nullptr;
    auto work = [wish, spec, policy, ceiling, caller = blueprint.requester.user, owner = daemon->self,
                 requester = blueprint.requester.description] {
        if (!spec->tool.empty()) throw BadPolicy("a token is made from a policy, not from a tool's grants");
        const Bounds bounds = ceiling ? ceiling->admit(ceiling->with_links_fixed(*policy), *spec, caller)
                                      : bounds_of(*policy, *spec, caller);
        return TokenStore(owner).create(wish, bounds, requester);
    };
    Json made = co_await daemon->engine.compute(std::move(work));
    made.set("socket", Json::bytes(daemon->token_socket)).set("warnings", Json::list(policy->notices));
    co_return made;
}

Task<Json> list_tokens(Call* call) {
    call->params.root().only({});
    call->params.verify();
    review_tokens(call->daemon);
    co_return describe_living(family_of(call->daemon->tokens.all, holders_id(*call->client)));
}

Task<Json> revoke_token(Call* call) {
    call->params.root().only({"tokenId"});
    const std::string id = call->params.root().required("tokenId").text();
    call->params.verify();
    auto work = [id, owner = call->daemon->self, holder = holders_id(*call->client),
                 requester = call->client->requester("rpc")] {
        return TokenStore(owner).revoke(id, holder, requester);
    };
    const std::vector<std::string> revoked = co_await call->daemon->engine.compute(std::move(work));
    if (revoked.empty()) throw rpc::Fault(rpc::Code::not_found, no_such_token);
    review_tokens(call->daemon);
    co_return Json::object().set("revoked", Json::list(revoked));
}

}  // namespace cordon::daemon

// The methods about kept sandboxes.

#include "orchestrator/daemon/methods.hpp"
#include "orchestrator/policy/network/group_table.hpp"
#include "orchestrator/policy/network/groups.hpp"
#include "orchestrator/support/log.hpp"
#include "orchestrator/support/random.hpp"

namespace cordon::daemon {
namespace {

using namespace std::chrono_literals;
using rpc::Code;
using rpc::Fault;

constexpr std::chrono::milliseconds usual_idle_limit = 1h;

std::string read_name(const Field& field) {
    constexpr size_t longest = 64;
    std::string name = field.text();
    const auto is_plain = [](unsigned char letter) { return std::isalnum(letter) != 0; };
    const auto is_allowed = [&](char letter) {
        return is_plain(letter) || contains(std::string_view("._-"), letter);
    };
    if (name.empty() || name.size() > longest || !is_plain(name.front()) ||
        !std::ranges::all_of(name, is_allowed)) {
        field.reject(
            "must be up to 64 letters, digits, dots, dashes and underscores, and start with a letter or "
            "digit");
    }
    return name;
}

// Unlike any name, and unlike those that an earlier daemon gave to sandboxes with other policies.
std::string random_id() {
    return "_" + random_hex(8);
}

bool is_listed(const Daemon& daemon, const std::shared_ptr<KeptSandbox>& kept) {
    const auto found = daemon.sandboxes.find(kept->id);
    return found != daemon.sandboxes.end() && found->second == kept;
}

Task<> forget_when_dead(Daemon* daemon, std::shared_ptr<KeptSandbox> kept) {
    co_await kept->sandbox->ended();
    if (!is_listed(*daemon, kept)) co_return;
    log::notice(concat("sandbox ", kept->id, " has died"));
    co_await close_sandbox(daemon, kept);
}

void read_rules(const Field& field, decltype(add_allowed_host) add, NetworkPolicy& given) {
    for (const Field& entry : field.elements()) {
        const Status added = add(given, entry.text(), {Origin::internal, "an update"});
        if (!added) entry.reject(concat("is not a host rule: ", added.failure().message));
    }
}

// The rules that the call lists, with the hosts of its groups.
Task<NetworkPolicy> given_rules(Call* call, const Sandbox* sandbox) {
    NetworkPolicy given;
    read_rules(call->params["allowedDomains"], add_allowed_host, given);
    read_rules(call->params["deniedDomains"], add_denied_host, given);
    call->params.verify();
    if (call->client->holder) call->client->holder->ceiling->expand_groups(given);
    if (given.allowed_groups.empty() && given.denied_groups.empty()) co_return given;
    auto work = [given, spec = sandbox->spec(), caller = sandbox->blueprint().requester.user] {
        return with_groups_expanded(given, spec, caller);
    };
    co_return co_await call->daemon->engine.compute(std::move(work));
}

std::vector<HostRule> merged(std::vector<HostRule> rules, const std::vector<HostRule>& given, bool adds) {
    if (!adds) rules.clear();
    rules.insert(rules.end(), given.begin(), given.end());
    std::set<std::string> seen;
    std::erase_if(rules, [&](const HostRule& rule) { return !seen.insert(rule.pattern.text()).second; });
    return rules;
}

std::shared_ptr<KeptSandbox> required_sandbox(Call& call) {
    call.params.root().required("sandbox");
    call.params.verify();
    return read_sandbox(call);
}

}  // namespace

void count_run(Daemon* daemon, const std::shared_ptr<KeptSandbox>& kept, int change) {
    kept->runs += static_cast<size_t>(change);
    if (kept->runs > 0 || !kept->idle_limit || !is_listed(*daemon, kept)) return kept->idle.cancel();
    kept->idle.set(*kept->idle_limit, [daemon, weak = std::weak_ptr(kept)] {
        detach(daemon->engine.loop(), close_sandbox(daemon, weak.lock()));
    });
}

Task<> close_sandbox(Daemon* daemon, std::shared_ptr<KeptSandbox> kept) {
    if (is_listed(*daemon, kept)) daemon->sandboxes.erase(kept->id);
    kept->idle.cancel();
    kept->opening.abort();
    for (const auto& [number, run] : daemon->runs) {
        if (run->kept == kept) run->execution->cancel(Haste::at_once);
    }
    ++daemon->sandboxes_closing;
    if (kept->sandbox) co_await kept->sandbox->close(false, 1s);
    --daemon->sandboxes_closing;
    daemon->changed.announce();
}

void add_host_rules(Json& description, const NetworkPolicy& network) {
    const auto texts = [](const std::vector<HostRule>& rules) {
        Json all = Json::array();
        for (const HostRule& rule : rules) all.add(Json::bytes(rule.pattern.text()));
        return all;
    };
    description.set("allowedDomains", texts(network.allowed)).set("deniedDomains", texts(network.denied));
}

Task<Json> open(Call* call) {
    Daemon* daemon = call->daemon;
    const Field params = call->params.root();
    params.only({"cwd", "policy", "settings", "tool", "env", "name", "idleMs", "ask", "cli"});
    const auto kept = std::make_shared<KeptSandbox>(daemon->engine.loop());
    kept->name = params["name"] ? read_name(params["name"]) : random_id();
    kept->id = call->client->full_name(kept->name);
    kept->holder = call->client->holder;
    kept->owner = params["name"] ? nullptr : call->client;
    kept->idle_limit = read_duration(params["idleMs"]);
    if (!kept->owner && !kept->idle_limit) kept->idle_limit = usual_idle_limit;
    Blueprint blueprint = read_blueprint(*call, nullptr, read_cli(*call));
    blueprint.is_kept = true;
    blueprint.ask = read_asker(*call, blueprint, Json::object().set("sandbox", Json::bytes(kept->name)), 0);
    call->params.verify();

    if (daemon->sandboxes.size() >= limits::sandboxes) {
        throw Fault(Code::limit, "cordond can keep ", limits::sandboxes, " sandboxes; close some");
    }
    require_share(*daemon, kept->holder, Share::sandboxes);
    if (!daemon->sandboxes.emplace(kept->id, kept).second) {
        throw Fault(Code::conflict, "there already is a sandbox ", quote(kept->name), "; close it first");
    }
    const Deferred free_the_name([&] {
        if (!kept->sandbox && is_listed(*daemon, kept)) daemon->sandboxes.erase(kept->id);
    });
    std::shared_ptr<Sandbox> sandbox =
        co_await Sandbox::open(&daemon->engine, std::move(blueprint), kept->opening);
    if (kept->opening.aborted()) {
        co_await sandbox->close(false, 0s);
        throw Fault(Code::shutting_down, "the sandbox was closed while it opened");
    }
    kept->sandbox = std::move(sandbox);
    if (kept->holder) audit_use(daemon, *call->client, {"open", kept->id, kept->sandbox->digest()});
    count_run(daemon, kept, 0);
    detach(daemon->engine.loop(), forget_when_dead(daemon, kept));
    co_return Json::object()
        .set("sandbox", Json::bytes(kept->name))
        .set("warnings", Json::list(kept->sandbox->policy().notices));
}

Task<Json> update(Call* call) {
    const Field params = call->params.root();
    params.only({"sandbox", "allowedDomains", "deniedDomains", "add"});
    const std::shared_ptr<KeptSandbox> kept = required_sandbox(*call);
    if (!kept->sandbox->policy().tool.empty() &&
        (!params["add"].boolean() || !params["allowedDomains"].elements().empty())) {
        throw BadPolicy("a tool gets only what it was granted, so its sandbox can only have denials added");
    }
    while (kept->is_updating) co_await call->daemon->changed.wait();
    kept->is_updating = true;
    const Deferred let_the_next_in([&] {
        kept->is_updating = false;
        call->daemon->changed.announce();
    });
    Sandbox* sandbox = kept->sandbox.get();
    const bool adds = params["add"].boolean();
    const NetworkPolicy given = co_await given_rules(call, sandbox);
    if (!is_listed(*call->daemon, kept)) throw Fault(Code::not_found, "the sandbox was closed meanwhile");
    NetworkPolicy changed = sandbox->policy().network;
    if (params["allowedDomains"]) changed.allowed = merged(changed.allowed, given.allowed, adds);
    if (params["deniedDomains"]) changed.denied = merged(changed.denied, given.denied, adds);
    if (const std::shared_ptr<Holder>& holder = call->client->holder) {
        holder->ceiling->impose_denied_hosts_on(changed);
        holder->ceiling->admit(changed);
    }
    if (params["allowedDomains"] && !adds) sandbox->stop_taking_saved_rules();
    co_await sandbox->set_host_rules(std::move(changed.allowed), std::move(changed.denied));
    Json rules = Json::object();
    add_host_rules(rules, sandbox->policy().network);

    AuditRecord record{"update",         call->client->requester("rpc"),
                       {to_text(rules)}, sandbox->policy().workspace,
                       kept->id,         sandbox->digest()};
    const Status recorded = co_await audit(&call->daemon->engine, std::move(record),
                                           sandbox->blueprint().requester.owner, Environment());
    if (!recorded) log::notice(recorded.failure().message);
    co_return rules;
}

Task<Json> close(Call* call) {
    call->params.root().only({"sandbox"});
    std::shared_ptr<KeptSandbox> kept = required_sandbox(*call);
    co_await close_sandbox(call->daemon, std::move(kept));
    co_return Json::object();
}

}  // namespace cordon::daemon

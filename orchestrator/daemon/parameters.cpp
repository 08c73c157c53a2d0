// The parameters that several methods share.
#include "orchestrator/daemon/methods.hpp"
#include "orchestrator/support/log.hpp"
#include "orchestrator/tools/build_spec.hpp"
#include "proto/rules/paths.hpp"

namespace cordon::daemon {
namespace {

constexpr std::array<std::string_view, 12> base_variables{"HOME",
                                                          "PATH",
                                                          "USER",
                                                          "LOGNAME",
                                                          "SHELL",
                                                          "LANG",
                                                          "TZ",
                                                          "XDG_CACHE_HOME",
                                                          "XDG_CONFIG_HOME",
                                                          "XDG_DATA_HOME",
                                                          "XDG_STATE_HOME",
                                                          "XDG_RUNTIME_DIR"};

UserContext base_caller(const UserContext& daemon) {
    UserContext caller = daemon;
    caller.reads_pipes = false;
    std::erase_if(caller.environment, [](const auto& variable) {
        return !contains(base_variables, variable.first) && variable.first != "CORDON_HELPER_PATH";
    });
    return caller;
}

void read_variables(const Field& field, UserContext& caller) {
    if (field && !caller.before_offers) caller.before_offers = std::make_shared<UserContext>(caller);
    for (const Field& variable : field.members()) {
        const std::string name(variable.key());
        if (name.empty() || contains(name, '=') || contains(name, '\0')) {
            variable.reject("is not a variable's name");
        }
        caller.environment[name] = variable.text();
        caller.offered.insert(name);
    }
}

using Loader = std::function<PolicySpec(const UserContext&)>;

// `ceiling` is null for the owner.
Loader read_policy(const Field& params, const std::shared_ptr<const Ceiling>& ceiling) {
    const Field policy = params["policy"];
    if (policy && params["settings"]) params["settings"].reject(R"(cannot go with "policy")");
    if (const Field tool = params["tool"]) {
        if (policy || params["settings"]) tool.reject(R"(cannot go with "policy" or "settings")");
        return [options = PolicyOptions{.tool = tool.text()}](const UserContext& caller) {
            PolicyFiles files;
            return build_spec(options, caller, files);
        };
    }
    if (policy.is(Json::Kind::object)) {
        return [document = *policy.value()](const UserContext& caller) {
            return load_policy(document, "policy", caller);
        };
    }
    const Field source = policy ? policy : params["settings"];
    if (ceiling && (!source || (policy && policy.text() == whole_token))) {
        return [ceiling](const UserContext&) { return ceiling->whole(); };
    }
    if (!source) {
        return [](const UserContext& caller) {
            PolicyFiles files;
            return build_spec({}, caller, files);
        };
    }
    const std::string name = source.text();
    if (name.empty()) source.reject("is empty");
    return [name, format = policy ? Format::native : Format::settings](const UserContext& caller) {
        PolicyFiles files;
        return load_policy(name, format, caller, files);
    };
}

// All that a holder says of itself counts as offered, so it chooses nothing but its command's variables.
UserContext base_caller_for(const Daemon& daemon, const Holder& holder) {
    UserContext trusted = base_caller(holder.audited_as);
    trusted.holds_token = true;
    if (const auto helper = trusted.variable("CORDON_HELPER_PATH")) {
        trusted.environment["CORDON_HELPER_PATH"] = join_path(daemon.self.workspace, *helper);
    }
    UserContext caller = trusted;
    caller.environment = base_caller(daemon.self).environment;
    caller.before_offers = std::make_shared<UserContext>(std::move(trusted));
    return caller;
}

Blueprint take_over_from_holder(const Daemon& daemon, const Holder& holder,
                                const std::shared_ptr<rpc::Handover>& handover) {
    if (!handover->caller.workspace.starts_with('/'))
        throw BadPolicy("the workspace must be an absolute path");
    Blueprint blueprint{.requester = {base_caller_for(daemon, holder)}};
    blueprint.requester.user.workspace = handover->caller.workspace;
    blueprint.requester.user.environment = handover->caller.environment;
    blueprint.requester.user.offered = handover->caller.offered;
    blueprint.load = [handover, ceiling = holder.ceiling](const UserContext& caller) {
        if (handover->policy.tool || handover->policy.source != whole_token)
            return handover->replay_policy(caller);
        PolicySpec spec = ceiling->whole();
        add_flags(handover->policy, spec);
        spec.files = handover->protected_files;
        return spec;
    };
    return blueprint;
}

void hold_to_token(const Holder& holder, Blueprint& blueprint) {
    blueprint.requester.owner = holder.audited_as;
    if (!blueprint.load) return;
    // Each is called once the one before has returned.
    const auto asked = std::make_shared<std::pair<PolicySpec, UserContext>>();
    blueprint.load = [load = blueprint.load, ceiling = holder.ceiling, asked](const UserContext& caller) {
        *asked = {ceiling->impose_on(load(caller)), caller};
        return asked->first;
    };
    blueprint.requester.hold_to_token = [ceiling = holder.ceiling, asked](Policy resolved) {
        Policy policy = ceiling->with_links_fixed(std::move(resolved));
        ceiling->admit(policy, asked->first, asked->second);
        return policy;
    };
}

Blueprint take_over(const std::shared_ptr<rpc::Handover>& handover) {
    return {.load = [handover](const UserContext&) { return handover->replay_policy(handover->caller); },
            .requester = {handover->caller, handover->caller},
            .secrets = handover->secrets};
}

Blueprint read_plain_blueprint(Call& call, const KeptSandbox* kept) {
    const Field params = call.params.root();
    const Holder* holder = call.client->holder.get();
    Blueprint blueprint{.requester = {.owner = call.daemon->self}};
    UserContext& caller = blueprint.requester.user;
    if (kept != nullptr) {
        caller = kept->sandbox->blueprint().requester.user;
    } else {
        caller = holder != nullptr ? base_caller_for(*call.daemon, *holder) : base_caller(call.daemon->self);
    }
    if (kept == nullptr || params["cwd"]) {
        caller.workspace = params.required("cwd").text();
        if (!caller.workspace.starts_with('/')) params["cwd"].reject("must be an absolute path");
    }
    read_variables(params["env"], caller);
    if (kept == nullptr) blueprint.load = read_policy(params, holder != nullptr ? holder->ceiling : nullptr);
    return blueprint;
}

// All that the owner's blueprint is made from.
std::string request_in(const Field& params) {
    std::string request = params["ask"] ? "ask" : "";
    for (const std::string_view key : {"policy", "settings", "tool", "cwd", "env", "terminal", "cli"})
        request += concat("\n", params[key] ? to_text(*params[key].value()) : "");
    return request;
}

Task<std::optional<bool>> ask(Daemon* daemon, std::weak_ptr<Client> whom, Json params,
                              std::chrono::milliseconds patience, uint64_t run, AuditRecord record,
                              UserContext owner) {
    const std::shared_ptr<Client> client = whom.lock();
    if (!client || !client->is_here() || client->is_congested()) co_return std::nullopt;
    asio::io_context& loop = daemon->engine.loop();
    if (client->holder) {
        const Result<HostPattern> host = HostPattern::parse(params.find("target")->text);
        if (!host || !client->holder->ceiling->allows(*host)) co_return std::nullopt;
    }
    const std::string target = params.find("target")->text;
    const uint64_t number = daemon->next_number(*client);
    const auto question = std::make_shared<Question>(Question{.settled = Change(loop), .run = run});
    client->questions[number] = question;
    params.set("ask", Json::integer(static_cast<int64_t>(number)))
        .set("timeoutMs", Json::integer(patience.count()));
    client->connection->notify("ask", std::move(params));

    Alarm deadline(loop);
    deadline.set(patience, [&] { question->close(); });
    while (question->is_open) co_await question->settled.wait();
    client->questions.erase(number);
    if (!question->answer) co_return std::nullopt;

    record.argv = {*question->answer ? "allow" : "deny", target};
    const Status recorded =
        co_await audit(&daemon->engine, std::move(record), std::move(owner), Environment());
    if (!recorded) log::notice(recorded.failure().message);
    co_return question->answer;
}

}  // namespace

std::vector<std::string> read_argv(Call& call) {
    std::vector<std::string> argv = call.params.root().required("argv").texts();
    if (argv.empty()) call.params["argv"].reject("must name a command");
    return argv;
}

std::optional<std::chrono::milliseconds> read_duration(const Field& field) {
    if (!field) return std::nullopt;
    return std::chrono::milliseconds(field.integer(1, longest_timeout.count()));
}

std::shared_ptr<KeptSandbox> read_sandbox(Call& call) {
    const Field id = call.params["sandbox"];
    if (!id) return nullptr;
    for (const std::string_view key : {"policy", "settings", "tool", "ask"}) {
        if (call.params[key]) {
            call.params[key].reject(R"(cannot go with "sandbox", whose own was set by "open")");
        }
    }
    const std::string name = id.text();
    call.params.verify();
    const auto found = call.daemon->sandboxes.find(call.client->full_name(name));
    if (found == call.daemon->sandboxes.end() || !found->second->sandbox) {
        throw rpc::Fault(rpc::Code::not_found, "there is no sandbox ", quote(name),
                         "; it may have been closed");
    }
    return found->second;
}

Blueprint read_blueprint(Call& call, const KeptSandbox* kept,
                         const std::shared_ptr<rpc::Handover>& handover) {
    const Holder* holder = call.client->holder.get();
    if (handover) call.params.verify();
    Blueprint blueprint = !handover           ? read_plain_blueprint(call, kept)
                          : holder != nullptr ? take_over_from_holder(*call.daemon, *holder, handover)
                                              : take_over(handover);
    call.params.verify();
    blueprint.requester.description = call.client->requester(handover ? "cli" : "rpc");
    if (holder != nullptr) hold_to_token(*holder, blueprint);
    if (holder == nullptr && kept == nullptr) blueprint.request = request_in(call.params.root());
    return blueprint;
}

std::shared_ptr<rpc::Handover> read_cli(Call& call) {
    const Field cli = call.params["cli"];
    return cli ? std::make_shared<rpc::Handover>(rpc::read_handover(cli)) : nullptr;
}

Asker read_asker(Call& call, const Blueprint& blueprint, const Json& about, uint64_t run) {
    const Field field = call.params["ask"];
    if (!field) return nullptr;
    field.only({"timeoutMs"});
    const std::chrono::milliseconds patience(field["timeoutMs"] ? field["timeoutMs"].integer(1, 600'000)
                                                                : 30'000);
    const Json* sandbox = about.find("sandbox");
    const AuditRecord record{.event = "ask",
                             .caller = call.client->requester("rpc"),
                             .folder = blueprint.requester.user.workspace,
                             .sandbox = sandbox != nullptr ? call.client->full_name(sandbox->text) : ""};
    return [daemon = call.daemon, client = std::weak_ptr(call.client), about, patience, run, record,
            owner = blueprint.requester.owner](const std::string& target) {
        return ask(daemon, client, Json(about).set("target", Json::bytes(target)), patience, run, record,
                   owner);
    };
}

}  // namespace cordon::daemon

// cordon open, close, update, ps and status: the commands that only ask the daemon.
#include "orchestrator/cli/ask.hpp"
#include "orchestrator/cli/options.hpp"
#include "orchestrator/cli/table.hpp"
#include "orchestrator/support/log.hpp"

namespace cordon::cli {
namespace {

std::string age_of(const Field& entry) {
    return rough_duration(std::chrono::milliseconds(entry["ageMs"].integer(0, INT64_MAX)));
}

}  // namespace

int execute(const OpenOptions& options, const UserContext& caller) {
    rpc::Handover handover{.policy = options.policy, .caller = caller};
    record_policy_and_secrets(handover);
    Json params = Json::object().set("name", Json::bytes(options.name)).set("cli", to_json(handover));
    if (options.idle) params.set("idleMs", Json::integer(parse_duration("--idle", *options.idle).count()));
    Document result(ask_daemon(caller, "open", std::move(params)), "the result");
    for (const std::string& warning : result.root()["warnings"].texts()) log::notice(warning);
    return 0;
}

int execute(const CloseOptions& options, const UserContext& caller) {
    ask_daemon(caller, "close", Json::object().set("sandbox", Json::bytes(options.name)));
    return 0;
}

int execute(const UpdateOptions& options, const UserContext& caller) {
    Json params = Json::object().set("sandbox", Json::bytes(options.name)).set("add", Json::boolean(true));
    params.set("allowedDomains", Json::list(options.allowed))
        .set("deniedDomains", Json::list(options.denied));
    ask_daemon(caller, "update", std::move(params));
    return 0;
}

int execute(const PsOptions& options, const UserContext& caller) {
    Json list = ask_daemon(caller, "list");
    if (options.as_json) return print(to_text(list, JsonLayout::indented) + "\n");
    Document document(std::move(list), "the result");
    std::vector<Row> sandboxes{{"SANDBOX", "RUNS", "AGE", "FOLDER"}};
    for (const Field& each : document.root()["sandboxes"].elements()) {
        sandboxes.push_back({each["sandbox"].text(), concat(each["runs"].integer(0, INT64_MAX)), age_of(each),
                             each["cwd"].text()});
    }
    std::vector<Row> runs{{"RUN", "SANDBOX", "AGE", "COMMAND"}};
    for (const Field& each : document.root()["runs"].elements()) {
        constexpr size_t longest_command = 200;
        runs.push_back({concat(each["run"].integer(0, INT64_MAX)),
                        each["sandbox"].is(Json::Kind::null) ? "-" : each["sandbox"].text(), age_of(each),
                        join(each["argv"].texts(), " ").substr(0, longest_command)});
    }
    const std::string_view between = sandboxes.size() > 1 && runs.size() > 1 ? "\n" : "";
    return print(concat(table(std::move(sandboxes)), between, table(std::move(runs))));
}

int execute(StatusOptions /*nothing*/, const UserContext& caller) {
    return print(to_text(ask_daemon(caller, "status"), JsonLayout::indented) + "\n");
}

}  // namespace cordon::cli

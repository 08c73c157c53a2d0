// cordon open, close, update, ps and status: the commands that only ask the daemon.
#include "orchestrator/cli/client.hpp"
#include "orchestrator/cli/options.hpp"
#include "orchestrator/rpc/handover.hpp"
#include "orchestrator/support/log.hpp"
#include "orchestrator/trust/vault.hpp"

namespace cordon::cli {
namespace {

Task<int> call_once(asio::io_context* loop, const Caller* caller, std::string method, Json params,
                    Json* result) {
    const std::unique_ptr<Client> client = co_await require_daemon(loop, caller);
    if (params.find("cli") != nullptr) client->require_same_surroundings();
    *result = co_await client->call(std::move(method), std::move(params));
    co_return 0;
}

Json ask_daemon(const Caller& caller, std::string method, Json params = Json::object()) {
    asio::io_context loop(1);
    Json result;
    run_to_end(loop, call_once(&loop, &caller, std::move(method), std::move(params), &result));
    return result;
}

int print(std::string_view text) {
    or_throw(write_all(STDOUT_FILENO, text));
    return 0;
}

std::string age_of(const Field& entry) {
    const uint64_t seconds = entry["ageMs"].integer(0, INT64_MAX) / 1000;
    return seconds < 120    ? concat(seconds, "s")
           : seconds < 7200 ? concat(seconds / 60, "m")
                            : concat(seconds / 3600, "h");
}

using Row = std::array<std::string, 4>;

// Nothing if there is only the heading.
std::string table(std::vector<Row> rows) {
    if (rows.size() == 1) return {};
    std::array<size_t, 4> widths{};
    for (Row& row : rows) {
        for (size_t i = 0; i < row.size(); ++i) {
            widths.at(i) = std::max(widths.at(i), (row.at(i) = printable(row.at(i))).size());
        }
    }
    std::string text;
    for (Row& row : rows) {
        for (size_t i = 0; i + 1 < row.size(); ++i) row.at(i).resize(widths.at(i), ' ');
        text += join(row, "  ") + "\n";
    }
    return text;
}

}  // namespace

int execute(const OpenOptions& options, const Caller& caller) {
    rpc::Handover handover{.policy = options.policy, .caller = caller};
    const PolicySpec spec = handover.record_policy();
    handover.secrets = read_secrets(caller, vault_names(spec.network.secrets), Prompting::on_the_terminal);
    Json params = Json::object().set("name", Json::bytes(options.name)).set("cli", to_json(handover));
    if (options.idle) params.set("idleMs", Json::integer(parse_duration("--idle", *options.idle).count()));
    Document result(ask_daemon(caller, "open", std::move(params)), "the result");
    for (const std::string& warning : result.root()["warnings"].texts()) log::notice(warning);
    return 0;
}

int execute(const CloseOptions& options, const Caller& caller) {
    ask_daemon(caller, "close", Json::object().set("sandbox", Json::bytes(options.name)));
    return 0;
}

int execute(const UpdateOptions& options, const Caller& caller) {
    Json params = Json::object().set("sandbox", Json::bytes(options.name)).set("add", Json::boolean(true));
    params.set("allowedDomains", Json::list(options.allowed))
        .set("deniedDomains", Json::list(options.denied));
    ask_daemon(caller, "update", std::move(params));
    return 0;
}

int execute(const PsOptions& options, const Caller& caller) {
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

int execute(StatusOptions /*nothing*/, const Caller& caller) {
    return print(to_text(ask_daemon(caller, "status"), JsonLayout::indented) + "\n");
}

}  // namespace cordon::cli

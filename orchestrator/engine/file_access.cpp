#include "orchestrator/engine/file_access.hpp"

#include "orchestrator/diagnostics/hints.hpp"
#include "orchestrator/diagnostics/summary.hpp"
#include "orchestrator/engine/execution.hpp"
#include "orchestrator/engine/streams.hpp"
#include "orchestrator/policy/network/clients.hpp"
#include "orchestrator/support/log.hpp"
#include "proto/rules/guard.hpp"
#include "proto/rules/paths.hpp"

namespace cordon {
namespace {

using file_call::Verb;

// What was read, or a page of names that are all escapes; and the rest of the answer.
constexpr size_t longest_file_answer = file_call::most_read_bytes + (size_t{128} << 10U);

constexpr std::array<Named<int>, 31> file_errno_names{{
    {"EACCES", EACCES},       {"EAGAIN", EAGAIN},
    {"EBUSY", EBUSY},         {"ECANCELED", ECANCELED},
    {"EDQUOT", EDQUOT},       {"EEXIST", EEXIST},
    {"EFBIG", EFBIG},         {"EINTR", EINTR},
    {"EINVAL", EINVAL},       {"EIO", EIO},
    {"EISDIR", EISDIR},       {"ELOOP", ELOOP},
    {"EMFILE", EMFILE},       {"ENAMETOOLONG", ENAMETOOLONG},
    {"ENFILE", ENFILE},       {"ENODEV", ENODEV},
    {"ENOENT", ENOENT},       {"ENOMEM", ENOMEM},
    {"ENOSPC", ENOSPC},       {"ENOSYS", ENOSYS},
    {"ENOTDIR", ENOTDIR},     {"ENOTEMPTY", ENOTEMPTY},
    {"ENOTSUP", ENOTSUP},     {"ENXIO", ENXIO},
    {"EPERM", EPERM},         {"EROFS", EROFS},
    {"ESPIPE", ESPIPE},       {"ESTALE", ESTALE},
    {"ETIMEDOUT", ETIMEDOUT}, {"ETXTBSY", ETXTBSY},
    {"EXDEV", EXDEV},
}};

std::string file_errno_in_words(Verb verb, int number) {
    if (number == EFBIG && verb == Verb::read) {
        return concat("more than ", file_call::most_read_bytes,
                      R"( bytes of it are left; read it in pieces, with "offset" and "length")");
    }
    if (number == EINVAL && verb == Verb::remove) return R"(its last name cannot be "/", "." or "..")";
    if (number == EINVAL && (verb == Verb::read || verb == Verb::write)) return "it is not a regular file";
    if (number == ENOTEMPTY) return R"(the folder is not empty; "recursive" removes what is in it too)";
    return std::strerror(number);
}

FileFailure file_failure(const file_call::Request& request, int number, std::string_view cause,
                         std::vector<Violation> violations = {}) {
    constexpr std::array<std::string_view, 5> verbs{"read", "write", "list", "examine", "remove"};
    std::string message =
        concat("cannot ", verbs.at(static_cast<size_t>(request.verb)), " ", quote(request.path), ": ", cause);
    if (!violations.empty()) message += concat("; ", describe(violations.front()));
    return {printable(message), number, std::move(violations)};
}

// For the audit log and the history.
std::vector<std::string> file_call_words(const file_call::Request& request) {
    std::vector<std::string> words{std::string(name_of(file_call::verb_names, request.verb))};
    if (request.appends) words.emplace_back("--append");
    if (request.is_recursive) words.emplace_back("--recursive");
    words.push_back(request.path);
    return words;
}

Order order_for_helper(const Engine& engine, const FileOrder& asked) {
    Order order{.command = {.request = engine.inheritance()},
                .blueprint = {.requester = asked.sandbox->blueprint().requester},
                .kept = asked.sandbox,
                .kept_name = asked.sandbox_name,
                .timeout = unattended_timeout,
                .errand = Errand{file_call_words(asked.request)}};
    order.blueprint.requester.description = asked.requester;
    order.command.request.is_helper = true;
    order.command.request.argv = {std::string(helper_inside), std::string(file_call::option),
                                  encode(asked.request)};
    return order;
}

// Returns the helper's output in `output`, cut short if there is too much.
Task<RunResult> run_file_helper(Engine* engine, const FileOrder* asked, uint64_t continued_step,
                                std::string* output) {
    Order order = order_for_helper(*engine, *asked);
    order.errand->continued_step = continued_step;
    Streams streams(engine->loop(), order.command, [output](std::string_view stream, std::string_view data) {
        if (stream == "stdout") output->append(data.substr(0, longest_file_answer - output->size()));
        return true;
    });
    const Deferred close_pipes([&] { streams.close(); });
    streams.feed(asked->data, true);
    streams.resume();
    Execution execution(*engine, std::move(order), {});
    const Scope::Hook hook(asked->scope, [&] { execution.cancel(Haste::at_once); });
    RunResult result = co_await execution.perform();
    Json unused = Json::object();
    streams.finish(unused);
    co_return result;
}

FileFailure lack_of_answer(const file_call::Request& request, const RunResult& run) {
    if (run.kill_reason == KillReason::timeout)
        return file_failure(request, ETIMEDOUT, "it took too long, and may be half done");
    if (run.kill_reason == KillReason::cancelled)
        return file_failure(request, ECANCELED, "the call was given up, and may be half done");
    const std::string cause = run.exec_errno != 0 ? concat("could not start: ", std::strerror(run.exec_errno))
                              : run.signal != 0   ? concat("was ended by ", signal_name(run.signal))
                                                  : "gave no proper answer";
    return file_failure(request, EIO, concat("cordon's helper in the sandbox ", cause), run.violations);
}

std::optional<FileFailure> failure_of_file_call(const file_call::Request& request,
                                                const Result<file_call::Answer>& answer,
                                                const RunResult& run) {
    if (!answer) return lack_of_answer(request, run);
    // The broker judges some of git's files only once they are written.
    const bool was_refused = std::ranges::count(run.violations, DenialKind::write, &Violation::kind) > 0;
    if (answer->error == 0 && !was_refused) return std::nullopt;
    const int number = answer->error != 0 ? answer->error : EACCES;
    return file_failure(request, number, file_errno_in_words(request.verb, number), run.violations);
}

Task<> audit_file_call(Engine* engine, const FileOrder* order, RunResult run,
                       std::optional<FileFailure> failure) {
    const Sandbox& sandbox = *order->sandbox;
    const Requester& opener = sandbox.blueprint().requester;
    if (failure && run.exit_code == 0) run.exit_code = 1;
    AuditRecord line{.event = "file",
                     .caller = order->requester,
                     .argv = file_call_words(order->request),
                     .folder = opener.user.workspace,
                     .sandbox = order->sandbox_name,
                     .policy_digest = sandbox.digest(),
                     .result = to_json(run),
                     .error = failure ? failure->what() : ""};
    if (!sandbox.policy().tool.empty()) line.caller.set("tool", Json::bytes(sandbox.policy().tool));
    const Status recorded =
        co_await audit(engine, std::move(line), opener.owner, known_secrets(opener, &sandbox));
    if (!recorded) log::notice(concat("not in the audit log: ", recorded.failure().message));
}

// Whether all that a command can find there is the mount that hides it, such as an empty folder.
bool is_hidden_whole(const std::string& place, const Ruling& ruling, const Policy& policy) {
    const bool is_denied =
        ruling.kind == Ruling::Kind::forbidden || policy.rules.decide(place).hidden_by != nullptr;
    return is_denied && place != policy.home && !policy.rules.allows_beneath(place) &&
           std::ranges::count(policy.substitutes, place, &Substitute::path) == 0;
}

// The broker does not see most reads, and a caller cannot tell a mask from the real thing.
Task<> account_for_hiding(Engine* engine, std::shared_ptr<const Policy> policy, file_call::Answer* answer,
                          std::vector<Violation>* violations) {
    const std::string& place = answer->place;
    if (!place.starts_with('/') || normal_path(place) != place) co_return;
    const Guard guard(policy->broker);
    const Ruling ruling = guard.is_in_private_home(place) ? Ruling() : guard.judge_reading(place);
    if (!ruling.denies()) co_return;
    const bool is_absent = answer->error == ENOENT;
    // Without mounts, the sandbox's own folders lie at paths that the policy hides.
    const bool rules_apply = has_own_files(policy->backend) || !violations->empty();
    if (!is_absent && !(rules_apply && is_hidden_whole(place, ruling, *policy))) co_return;
    if (!is_absent) answer->error = EACCES;
    if (!violations->empty()) co_return;
    const CountedDenial denial{{.kind = DenialKind::read,
                                .target = place,
                                .reason = ruling.reason,
                                .can_be_allowed = ruling.kind == Ruling::Kind::unlisted,
                                .is_absent = is_absent},
                               1};
    auto work = [denial, policy] { return violations_for({&denial, 1}, *policy).front(); };
    std::optional<Violation> violation = co_await engine->compute(std::move(work));
    if (violation) violations->push_back(std::move(*violation));
}

// Each control character takes six bytes in JSON.
Json file_content_json(const std::string& data) {
    const auto controls = std::ranges::count_if(data, [](unsigned char byte) {
        return byte == 0x7f || (byte < ' ' && byte != '\n' && byte != '\t' && byte != '\r');
    });
    constexpr size_t short_anyway = 4096;
    if (std::cmp_less_equal(controls, std::max(short_anyway, data.size() / 8))) return Json::bytes(data);
    return Json::object().set("base64", Json::leaf(Json::Kind::string, to_base64(data)));
}

}  // namespace

Json FileFailure::details() const {
    const auto* known = std::ranges::find(file_errno_names, number_, &Named<int>::value);
    Json violations = Json::array();
    for (const Violation& violation : violations_) violations.add(to_json(violation));
    return Json::object()
        .set("errno", Json::bytes(known != file_errno_names.end() ? known->name : "EIO"))
        .set("violations", std::move(violations));
}

Task<FileResult> access_file(Engine* engine, FileOrder order) {
    file_call::Request& request = order.request;
    const std::shared_ptr<const Policy> policy = order.sandbox->shared_policy();
    if (policy->wasm.applies) {
        throw file_failure(request, ENOTSUP, "only a module can use the files of a sandbox for WebAssembly");
    }
    const auto refusal = [&](int number) { return file_failure(request, number, std::strerror(number)); };
    if (request.path.empty() || contains(request.path, '\0')) throw refusal(ENOENT);
    if (std::max(request.path.size(), request.after.size()) > file_call::longest_path)
        throw refusal(ENAMETOOLONG);
    if (order.data.size() > file_call::most_written_bytes) throw refusal(EFBIG);
    if (request.verb == Verb::write) request.length = order.data.size();

    WrittenFiles& written = order.sandbox->written_files();
    const std::chrono::seconds pause(policy->undo.pause_seconds);
    std::string output;
    RunResult run = co_await run_file_helper(
        engine, &order, request.appends ? written.step_of(request.path, pause) : 0, &output);
    if (request.verb == Verb::write) written.note(request.path, run.changes.step);
    // The helper's name is of no use to the caller.
    for (Violation& violation : run.violations) violation.process.clear();
    Result<file_call::Answer> answer = decode_answer(output, request);
    if (answer && (answer->error != 0 || !request.changes()))
        co_await account_for_hiding(engine, policy, &*answer, &run.violations);
    const std::optional<FileFailure> failure = failure_of_file_call(request, answer, run);
    if (request.changes() || !run.violations.empty()) co_await audit_file_call(engine, &order, run, failure);
    if (failure) throw FileFailure(*failure);
    co_return FileResult{std::move(*answer), std::move(run.held), std::move(run.changes)};
}

Json to_json(Verb verb, const FileResult& result) {
    const file_call::Answer& answer = result.answer;
    Json all = verb == Verb::stat ? to_json(answer.file) : Json::object();
    if (verb == Verb::stat && answer.file.type == file_call::Type::link)
        all.set("target", Json::bytes(answer.target));
    if (verb == Verb::read || verb == Verb::write)
        all.set("size", Json::integer(static_cast<int64_t>(answer.file.size)));
    if (verb == Verb::read)
        all.set("eof", Json::boolean(!answer.has_more)).set("data", file_content_json(answer.data));
    if (verb == Verb::write || verb == Verb::remove)
        all.set("held", Json::list(result.held)).set("changes", to_json(result.changes));
    if (verb != Verb::list) return all;
    Json entries = Json::array();
    for (const file_call::Entry& entry : answer.entries)
        entries.add(to_json(entry).set("name", Json::bytes(entry.name)));
    all.set("entries", std::move(entries)).set("more", Json::boolean(answer.has_more));
    return all;
}

}  // namespace cordon

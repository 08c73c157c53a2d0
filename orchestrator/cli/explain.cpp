// cordon explain.
#include <unistd.h>

#include "orchestrator/cli/options.hpp"
#include "orchestrator/diagnostics/hints.hpp"
#include "orchestrator/diagnostics/wording.hpp"
#include "orchestrator/policy/network/group_table.hpp"
#include "orchestrator/policy/network/groups.hpp"
#include "orchestrator/policy/network/requests.hpp"
#include "orchestrator/policy/resolve/files.hpp"
#include "orchestrator/policy/resolve/helper_form.hpp"
#include "orchestrator/policy/resolve/private_home.hpp"
#include "orchestrator/proxy/gate/sockets.hpp"
#include "orchestrator/proxy/gate/verdict.hpp"
#include "orchestrator/support/failure.hpp"
#include "orchestrator/tools/build_spec.hpp"
#include "orchestrator/workspace/saved_rules.hpp"
#include "proto/rules/disk.hpp"
#include "proto/rules/paths.hpp"

namespace cordon::cli {
namespace {

struct Explanation {
    std::string allowed_because;  // empty if it is denied
    Reason reason;
    Remedy remedy;
    bool is_held = false;
    std::string source;  // of a host rule that denies it
};

// As a sandbox that starts now would find it. A folder that is missing would be one of its own.
class HostFiles final : public Disk {
public:
    bool is_own(std::string_view folder) const override { return exists(folder) == false; }
};

std::string allowance_of(const std::string& path, bool for_writing, const Policy& policy) {
    Origin origin;
    for (const PathRule& rule : policy.rules.allow()) {
        if (is_within(path, rule.path) && (!for_writing || names_writing(rule.access))) origin = rule.origin;
    }
    if (Guard(policy.broker).is_in_private_home(path))
        return "in the workspace's private home, which the host's tools never see";
    return policy.rules.decide(path).read ? concat("allowed by ", origin)
                                          : "the sandbox has its own, empty at the start";
}

Explanation answer_for(const Ruling& ruling, DenialKind kind, const std::string& path, const Policy& policy) {
    if (ruling.denies() && ruling.reason.unheld == Unheld::by_policy && policy.tool.empty())
        return {{}, ruling.reason, {Remedy::hold}};
    if (ruling.denies()) {
        return {{},
                ruling.reason,
                ruling.kind == Ruling::Kind::unlisted ? remedy_for_path(kind, path, policy.home) : Remedy()};
    }
    if (ruling.kind == Ruling::Kind::held) {
        return {.allowed_because =
                    ruling.held.is_settings
                        ? "harmless git settings reach the host at once, and others wait for `cordon approve`"
                        : concat(ruling.held.tool,
                                 " obeys it, so it reaches the host only after `cordon approve`"),
                .is_held = true};
    }
    if (ruling.kind == Ruling::Kind::if_harmless) return {"if its git settings are harmless"};
    if (ruling.kind == Ruling::Kind::edited_aside) return {"its exec lines then run only in a sandbox"};
    return {kind == DenialKind::socket ? "in allowUnixSockets"
                                       : allowance_of(path, kind == DenialKind::write, policy)};
}

Explanation explain_kernel_path(const std::string& path, bool for_writing, const Policy& policy) {
    const Decision denials = policy.rules.decide(path);
    const Decision provided = PathRules(provided_allowances(policy), {}).decide(path);
    const bool is_own_process = is_within(path, concat("/proc/", ::getpid())) &&
                                ::access(path.c_str(), for_writing ? W_OK : R_OK) == 0;
    if (const PathRule* denial = denials.hidden_by) return {{}, {Reason::denied_by, {denial->origin.text()}}};
    if (is_own_process || (for_writing ? provided.write : provided.read)) return {"the sandbox has its own"};
    return {{}, {Reason::own_kernel_paths}, {is_within(path, "/dev") ? Remedy::allow_device : Remedy::none}};
}

Explanation explain_writing(const std::string& path, const Policy& policy) {
    const Guard guard(policy.broker);
    const HostFiles facts;
    if (guard.is_left_to_git(path) && !guard.judge(Operation::write, path, facts).denies())
        return answer_for({Ruling::Kind::unlisted, {Reason::left_to_git}}, DenialKind::write, path, policy);
    // Without the broker, what does not exist yet is not guarded.
    if (!policy.broker.mode.guards() && !exists(path) &&
        policy.rules.decide(path_to_allow_writing(path)).write) {
        return answer_for({}, DenialKind::write, path_to_allow_writing(path), policy);
    }
    for (std::string_view folder = parent_of(path); facts.is_own(folder); folder = parent_of(folder)) {
        const Ruling ruling = guard.judge(Operation::make_folder, folder, facts);
        if (ruling.kind == Ruling::Kind::forbidden)
            return answer_for(ruling, DenialKind::write, path, policy);
    }
    const bool is_folder = locate(path).kind == FileKind::folder;
    const Operation operation = is_folder || !exists(path) ? Operation::create : Operation::write;
    return answer_for(guard.judge(operation, is_folder ? join_path(path, "#") : path, facts),
                      DenialKind::write, path, policy);
}

// HOST:PORT if it is an http or https URL.
std::string without_scheme(const std::string& text) {
    const bool is_plain = text.starts_with("http://");
    if (!is_plain && !text.starts_with("https://")) return text;
    const size_t start = text.find("://") + 3;
    const std::string authority = text.substr(start, text.find_first_of("/?#", start) - start);
    const Result<Target> target = Target::parse(authority, is_plain ? 80 : 443);
    return target ? target->text() : authority;
}

// Followed from here, these would lead to cordon's own.
bool names_own_descriptor(std::string_view path) {
    return parent_of(path) == "/dev/fd" || parent_of(path) == "/proc/self/fd" ||
           contains(std::array{"/dev/stdin", "/dev/stdout", "/dev/stderr"}, path);
}

bool is_in_absent_private_folder(const std::string& path, const Policy& policy) {
    const auto holds_it = [&](const PathRule& folder) { return is_within(path, folder.path); };
    return policy.backend == BackendKind::landlock && !is_within(path, "/dev/shm") &&
           !policy.rules.decide(path).read && std::ranges::any_of(policy.private_folders, holds_it);
}

std::string source_of(const HostRule& rule) {
    return concat(rule.group.empty() ? "" : " as part of ", rule.group, ", from ", rule.origin);
}

Explanation answer_for(const proxy::Denial& denial, const NetworkPolicy& network) {
    Explanation answer{{}, denial.reason, denial.remedy};
    if (!contains(std::array{Reason::host_denied, Reason::host_denied_because}, denial.reason.code))
        return answer;
    const auto rule = std::ranges::find_if(network.denied, [&](const HostRule& each) {
        return each.pattern.text() == denial.reason.facts.front();
    });
    if (rule != network.denied.end()) answer.source = source_of(*rule);
    return answer;
}

Explanation explain_connecting(const std::string& text, const Policy& policy) {
    const NetworkPolicy& network = policy.network;
    constexpr uint16_t https = 443;
    const Result<Target> target = Target::parse(text, https);
    if (!target) {
        throw Failure(quote(text),
                      " is neither HOST[:PORT] nor a path with a slash: ", target.failure().message);
    }
    if (network.mode == NetworkMode::unrestricted) return {"the network is unrestricted"};
    std::optional<proxy::Denial> denial = proxy::judge_target(network, *target);
    if (!denial && target->host.address()) {
        denial =
            proxy::judge_address(network, *target, *target->host.address(), or_throw(proxy::own_addresses()));
    }
    if (denial) return answer_for(*denial, network);
    const auto rule = std::ranges::find_if(
        network.allowed, [&](const HostRule& each) { return each.pattern.matches(*target); });
    return {concat(rule->pattern.text(), " is in allowedDomains", source_of(*rule),
                   describe_inspection(network, *target))};
}

// Prints the answer, and says whether it is yes.
bool explain(const ExplainOptions& options, const Policy& policy, const UserContext& caller) {
    std::string target = options.action == "connect" ? without_scheme(options.target) : options.target;
    const bool is_path = options.action != "connect" || contains(target, '/');
    const bool is_descriptor = options.action != "connect" && names_own_descriptor(normal_path(target));
    if (is_path && !is_descriptor) target = locate(join_path(caller.workspace, target)).path;
    Explanation answer;
    if (!is_path) {
        answer = explain_connecting(target, policy);
    } else if (options.action == "connect") {
        answer = answer_for(Guard(policy.broker).judge_socket(target), DenialKind::socket, target, policy);
    } else if (is_descriptor) {
        answer = {"as far as the descriptor that the command is given allows"};
    } else if (is_in_absent_private_folder(target, policy)) {
        answer = {{}, {Reason::no_private_folder}};
    } else if (is_kernel_path(target)) {
        answer = explain_kernel_path(target, options.action == "write", policy);
    } else if (options.action == "write") {
        answer = explain_writing(target, policy);
    } else if (has_copy_in_home(policy, target)) {
        answer = {"a copy without credentials, in the workspace's private home"};
    } else {
        answer = answer_for(Guard(policy.broker).judge_reading(target), DenialKind::read, target, policy);
    }
    Violation denial{.target = target, .reason = answer.reason, .remedy = answer.remedy};
    name_missing_grant(denial, policy.tool);
    const bool is_allowed = !answer.allowed_because.empty();
    const std::string line = concat(answer.is_held ? "held: "
                                    : is_allowed   ? "allowed: "
                                                   : "denied: ",
                                    options.action, options.action == "connect" ? " to " : " ", target, " (",
                                    is_allowed ? answer.allowed_because : in_words(denial.reason),
                                    answer.source, ")", offer(denial.remedy));
    or_throw(write_all(STDOUT_FILENO, printable(line) + "\n"));
    return is_allowed;
}

}  // namespace

int execute(const ExplainOptions& options, const UserContext& caller) {
    PolicyFiles files;
    const PolicySpec spec = with_saved_rules(build_spec(options.policy, caller, files), caller);
    Policy policy = resolve(spec, caller);
    if (policy.private_home.applies) policy = with_private_home(std::move(policy), {});
    if (options.action != "connect" || !is_group(options.target) || contains(options.target, '/'))
        return explain(options, policy, caller) ? 0 : 1;

    NetworkPolicy asked;
    if (const Status added = add_allowed_host(asked, options.target, {}); !added)
        throw Failure(quote(options.target), " is not a host: ", added.failure().message);
    asked = with_groups_expanded(std::move(asked), spec, caller);
    ExplainOptions each = options;
    bool are_allowed = true;
    for (const HostRule& rule : asked.allowed) {
        each.target = rule.pattern.text();
        are_allowed = explain(each, policy, caller) && are_allowed;
    }
    return are_allowed ? 0 : 1;
}

}  // namespace cordon::cli

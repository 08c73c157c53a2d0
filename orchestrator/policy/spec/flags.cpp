#include "orchestrator/policy/spec/flags.hpp"

#include <charconv>

#include "orchestrator/policy/network/group_table.hpp"
#include "orchestrator/support/failure.hpp"

namespace cordon {
namespace {

void add_rules(std::vector<WrittenRule>& rules, const std::vector<std::string>& paths, Access access,
               const char* flag) {
    for (const std::string& path : paths) rules.push_back({path, access, {Origin::flag, flag}});
}

void add_network_flags(const PolicyOptions& options, NetworkPolicy& network) {
    for (const std::string& text : options.hosts) {
        if (const Status added = add_allowed_host(network, text, {Origin::flag, "allow-host"}); !added) {
            throw Failure("--allow-host ", quote(text), " is not a host rule: ", added.failure().message);
        }
        if (network.mode == NetworkMode::none) network.mode = NetworkMode::filtered;
    }
    for (const std::string& text : options.logins) {
        const Result<HostRule> rule = parse_allowed_host(text);
        if (!rule) {
            throw Failure(
                "--allow-login ", quote(text), " is not a host rule: ",
                text == "*" || is_group(text) ? "name the hosts that are meant" : rule.failure().message);
        }
        network.secrets.push_back(logins_for({rule->pattern}, {Origin::flag, "allow-login"}));
    }
    for (const std::string_view text : options.published) {
        uint16_t port = 0;
        const auto [end, failure] = std::from_chars(text.begin(), text.end(), port);
        if (failure != std::errc() || end != text.end() || port == 0) {
            throw Failure("--publish ", quote(text), " is not a port from 1 to 65535");
        }
        network.published.insert(port);
    }
}

void add_variable(EnvironmentRules& rules, const std::string& assignment) {
    const size_t equals = assignment.find('=');
    const std::string name = assignment.substr(0, equals);
    if (name.empty()) throw Failure("--env ", quote(assignment), " names no variable");
    if (equals != std::string::npos) {
        rules.set[name] = assignment.substr(equals + 1);
        return;
    }
    std::erase(rules.withhold, name);
    rules.inherit.push_back(name);
}

}  // namespace

std::chrono::milliseconds parse_duration(std::string_view flag, std::string_view text) {
    constexpr std::array<Named<double>, 5> units{
        {{"ms", 1}, {"s", 1e3}, {"", 1e3}, {"m", 60e3}, {"h", 3600e3}}};
    double amount = 0;
    const auto [end, failure] = std::from_chars(text.begin(), text.end(), amount, std::chars_format::fixed);
    const auto* unit = std::ranges::find(units, std::string_view(end, text.end()), &Named<double>::name);
    const double length = failure == std::errc() && unit != units.end() ? amount * unit->value : 0;
    if (length >= 1 && length <= static_cast<double>(longest_timeout.count())) {
        return std::chrono::milliseconds(static_cast<int64_t>(length));
    }
    throw Failure(flag, " ", quote(text),
                  " is not a time between 1ms and a year, such as 500ms, 30s, 5m or 1h");
}

void add_flags(const PolicyOptions& options, PolicySpec& spec) {
    add_rules(spec.allow, options.allow_read, Access::execute, "allow-read");
    add_rules(spec.allow, options.allow_write, Access::readwriteexecute, "allow-write");
    add_rules(spec.deny, options.deny_read, Access::read, "deny-read");
    add_rules(spec.deny, options.deny_write, Access::write, "deny-write");
    for (const std::string& assignment : options.variables) add_variable(spec.environment, assignment);
    add_rules(spec.sockets, options.sockets, Access::read, "allow-socket");
    add_network_flags(options, spec.network);
    spec.allows_signing = spec.allows_signing || options.allows_signing;
    spec.trace = spec.trace || options.trace;
    if (options.timeout) spec.timeout = parse_duration("--timeout", *options.timeout);
    if (options.landlock_abi) spec.landlock_abi_cap = *options.landlock_abi;
    if (options.backend) {
        const auto* named = std::ranges::find(backend_names, *options.backend, &Named<BackendKind>::name);
        if (named == backend_names.end()) {
            throw Failure("--backend ", quote(*options.backend),
                          " is none of auto, bwrap, landlock, seatbelt and podman");
        }
        spec.backend = named->value;
    }
    if (options.on_protected) {
        const auto* named =
            std::ranges::find(on_protected_names, *options.on_protected, &Named<OnProtected>::name);
        if (named == on_protected_names.end())
            throw Failure("--protected ", quote(*options.on_protected), " is neither hold nor refuse");
        spec.on_protected = named->value;
    }
    if (options.image) {
        if (options.image->empty()) throw Failure("--image needs an image's name");
        spec.image = *options.image;
    }
    if (!spec.image.empty() && spec.backend == BackendKind::automatic) spec.backend = BackendKind::podman;
    spec.runs_wasm = spec.runs_wasm || options.wasm;
}

}  // namespace cordon

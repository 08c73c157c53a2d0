// A short name for all that a policy enforces.
#include "orchestrator/audit/audit.hpp"
#include "orchestrator/policy/signing/signing.hpp"
#include "orchestrator/support/digest.hpp"

namespace cordon {
namespace {

// A set, since neither order nor repetition changes what is enforced.
class Facts {
public:
    template <typename... Parts>
    void add(std::string_view kind, const Parts&... parts) {
        facts_.push_back(concat(kind, " ", parts...));
    }

    void add_rules(std::string_view kind, const std::vector<PathRule>& rules) {
        for (const PathRule& rule : rules) {
            // Their files may have a new name each time.
            if (!rule.origin.is_any_of({Origin::authority, Origin::signing}))
                add(kind, name_of(access_names, rule.access), " ", rule.path);
        }
    }

    std::string canonical_text() {
        std::ranges::sort(facts_);
        facts_.erase(std::ranges::unique(facts_).begin(), facts_.end());
        std::string text;
        // With its length, no path can pass for two facts.
        for (const std::string& fact : facts_) text.append(concat(fact.size(), ":")).append(fact);
        return text;
    }

private:
    std::vector<std::string> facts_;
};

void add_files(Facts& facts, const Policy& policy) {
    facts.add_rules("allow", policy.rules.allow());
    facts.add_rules("deny", policy.rules.deny());
    facts.add_rules("private", policy.private_folders);
    if (policy.private_home.applies) facts.add("private-home", policy.private_home.workspace);
    facts.add_rules("device", policy.devices);
    for (const std::string& glob : policy.denied_globs) facts.add("glob", glob);
    for (const std::string& link : policy.fixed_links) facts.add("fixed-link", link);
    for (const Substitute& substitute : policy.substitutes) facts.add("substitute", substitute.path);
    for (const GlobRule& glob : policy.broker.globs) {
        facts.add("glob-rule", name_of(access_names, glob.access), " ", glob.base, "/", glob.pattern);
    }
    for (const std::string& socket : policy.broker.sockets) {
        if (!policy.signing || socket != policy.signing->socket) facts.add("socket", socket);
    }
    if (policy.signing) facts.add("signing", policy.signing->key);
    if (policy.broker.mode.guards())
        facts.add("broker", policy.broker.mode.allows_any_git_setting() ? "any git settings" : "");
    if (policy.broker.mode.holds()) facts.add("protected", "hold");
    facts.add("protected-depth", policy.protected_depth);
    facts.add("landlock-abi", policy.landlock_abi_cap);
}

void add_network(Facts& facts, const NetworkPolicy& network) {
    constexpr std::array<Named<NetworkMode>, 3> mode_names{{
        {"none", NetworkMode::none},
        {"filtered", NetworkMode::filtered},
        {"unrestricted", NetworkMode::unrestricted},
    }};
    facts.add("network", name_of(mode_names, network.mode));
    for (const HostRule& rule : network.allowed) facts.add("allow-host", rule.pattern.text());
    for (const HostRule& rule : network.denied) facts.add("deny-host", rule.pattern.text());
    for (const AddressRange& range : network.denied_addresses) facts.add("deny-address", range.text());
    for (const uint16_t port : network.published) facts.add("publish", port);
    facts.add("own-proxies", network.own_http_proxy, " ", network.own_socks_proxy);
    if (network.all_unix_sockets) facts.add("unix-sockets");
    if (network.mac.local_binding) facts.add("local-binding");
    if (network.mac.apple_events) facts.add("apple-events");
    for (const std::string& service : network.mac.services) facts.add("mach-service", service);
    if (const auto& parents = network.parents) {
        if (parents->http) facts.add("http-parent", parents->http->text());
        if (parents->https) facts.add("https-parent", parents->https->text());
        if (parents->http || parents->https) facts.add("no-proxy", parents->no_proxy);
    }
}

void add_inspection(Facts& facts, const NetworkPolicy& network) {
    for (const SecretBinding& secret : network.secrets) {
        const Extraction& extraction = secret.extraction;
        const std::string which = concat(static_cast<int>(secret.source), " ", secret.name.size(), ":",
                                         secret.name, " ", secret.variable);
        facts.add("secret", which, secret.allows_plain_http ? " plain" : "");
        for (const HostPattern& host : secret.hosts) facts.add("secret-host", host.text(), " ", which);
        if (extraction.pattern.empty()) continue;
        facts.add("secret-part", which, " ", static_cast<int>(extraction.if_none),
                  extraction.masks_duplicates ? " all " : " ", extraction.pattern);
    }
    for (const RequestPattern& pattern : network.requests.allowed) facts.add("allow-request", pattern.text());
    for (const RequestDenial& denial : network.requests.denied) {
        std::set<std::string> exceptions;
        for (const RequestPattern& pattern : denial.unless) exceptions.insert(pattern.text());
        facts.add("deny-request", denial.pattern.text(), ";", join(exceptions, ";"));
    }
    for (const HostPattern& host : network.tls.excluded) facts.add("not-inspected", host.text());
}

void add_limits(Facts& facts, const Policy& policy) {
    const Limits& limits = policy.limits;
    if (limits.memory_bytes) facts.add("memory", *limits.memory_bytes);
    if (limits.processes) facts.add("processes", *limits.processes);
    if (limits.cpu_percent) facts.add("cpu", *limits.cpu_percent);
    if (limits.process_memory_bytes) facts.add("process-memory", *limits.process_memory_bytes);
    if (limits.process_cpu_seconds) facts.add("process-cpu", *limits.process_cpu_seconds);
    if (limits.temporary_bytes) facts.add("temporary", *limits.temporary_bytes);
    facts.add("output", limits.output_bytes);
    if (policy.timeout) facts.add("timeout", policy.timeout->count());
}

void add_commands(Facts& facts, const CommandRules& commands) {
    for (const CommandPattern& pattern : commands.blocked) facts.add("blocked", pattern.text);
    for (const CommandPattern& pattern : commands.excluded)
        facts.add(pattern.is_whole_line ? "excluded-line" : "excluded", pattern.text);
    if (commands.unsandboxed_allowed_by) facts.add("unsandboxed");
    if (commands.auto_allow) facts.add("auto-allow");
}

}  // namespace

std::string policy_digest(const Policy& policy) {
    Facts facts;
    add_files(facts, policy);
    add_network(facts, policy.network);
    add_inspection(facts, policy.network);
    add_limits(facts, policy);
    add_commands(facts, policy.commands);
    if (!policy.image.name.empty()) facts.add("image", policy.image.name);
    if (policy.wasm.applies) facts.add("wasm", policy.wasm.runtime);
    if (!policy.accepts_gaps) facts.add("no-gaps");
    if (!policy.undo.is_on) facts.add("no-undo");
    if (policy.undo.is_required) facts.add("undo-required");
    for (const std::string& name : policy.syscalls.allow) facts.add("syscall", name);
    if (policy.syscalls.default_deny) facts.add("default-deny");
    facts.add("on-violation", name_of(on_violation_names, policy.syscalls.on_violation));
    for (const auto& [name, value] : policy.environment) facts.add("variable", name);
    return "sha256:" + sha256_hex(facts.canonical_text());
}

}  // namespace cordon

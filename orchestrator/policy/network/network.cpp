#include "orchestrator/policy/network/network.hpp"

namespace cordon {

std::vector<Target> HostRules::forwarded() const {
    std::vector<Target> targets;
    for (const HostRule& rule : allowed) {
        const HostPattern& pattern = rule.pattern;
        // A connection to a port does not say which name was meant, so one that the rule matches stands in.
        const std::string name =
            pattern.kind == HostPattern::Kind::subdomains ? "any." + pattern.name : pattern.name;
        const Host host = Host::parse(pattern.is_local() ? "localhost" : name).or_empty();
        if (pattern.port == 0 || !host.is_localhost() ||
            std::ranges::count(targets, pattern.port, &Target::port) > 0) {
            continue;
        }
        targets.push_back({host, pattern.port});
    }
    return targets;
}

Result<HostRule> parse_allowed_host(std::string_view text) {
    const HostPattern pattern = TRY(HostPattern::parse(text));
    if (pattern.kind == HostPattern::Kind::any) {
        return error(R"(* can only deny; to allow every host, use "network": "unrestricted")");
    }
    return HostRule{pattern, {}};
}

}  // namespace cordon

#include "orchestrator/policy/network.hpp"

namespace cordon {

std::set<uint16_t> NetworkPolicy::forwarded_ports() const {
    std::set<uint16_t> ports;
    for (const HostRule& rule : allowed) {
        if (rule.pattern.is_local() && rule.pattern.port != 0) ports.insert(rule.pattern.port);
    }
    return ports;
}

Result<HostRule> parse_allowed_host(std::string_view text) {
    const HostPattern pattern = TRY(HostPattern::parse(text));
    if (pattern.kind == HostPattern::Kind::any) {
        return error(R"(* can only deny; to allow every host, use "network": "unrestricted")");
    }
    return HostRule{pattern, {}};
}

}  // namespace cordon

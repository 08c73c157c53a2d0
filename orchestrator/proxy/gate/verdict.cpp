#include "orchestrator/proxy/gate/verdict.hpp"

namespace cordon::proxy {
namespace {

std::string allow_flag(const Host& host, uint16_t port) {
    if (host.is_localhost() || !host.address()) {
        return concat("--allow-host ", host.text(), host.is_localhost() ? concat(":", port) : "");
    }
    const std::string target = Target{host, port}.text();
    return host.address()->is_v4() ? "--allow-host " + target : concat("--allow-host '", target, "'");
}

// The address, and the one inside it if it is a tunnel's.
std::vector<Address> meanings_of(const Address& address) {
    std::vector<Address> all{address};
    if (const std::optional<Address> inner = address.embedded_v4()) all.push_back(*inner);
    return all;
}

std::optional<Denial> denied_by_rule(const NetworkPolicy& policy, const Target& target) {
    std::vector<Target> names{target};
    if (const std::optional<Address>& address = target.host.address()) {
        for (const Address& meaning : meanings_of(*address)) names.push_back({Host(meaning), target.port});
    }
    for (const HostRule& rule : policy.denied) {
        if (std::ranges::none_of(names, [&](const Target& name) { return rule.pattern.matches(name); })) {
            continue;
        }
        return Denial{
            concat(rule.pattern.text(), " is in deniedDomains", rule.reason.empty() ? "" : ": ", rule.reason),
            {}};
    }
    return std::nullopt;
}

// A wide range such as 0.0.0.0/0 is not meant to open the addresses that names may not lead to.
bool allowed_itself(const NetworkPolicy& policy, const Target& literal, AddressClass kind) {
    return std::ranges::any_of(policy.allowed, [&](const HostRule& rule) {
        const HostPattern& pattern = rule.pattern;
        if (!pattern.matches(literal)) return false;
        // As narrow as 127.0.0.0/8.
        constexpr unsigned narrow = 104;
        const bool keeps_to_class = kind != AddressClass::ordinary && pattern.range.bits >= narrow &&
                                    classify(pattern.range.first) == kind;
        return pattern.is_local() || pattern.range.bits == 128 || keeps_to_class;
    });
}

std::string_view describe(AddressClass kind) {
    constexpr std::array<std::string_view, 6> words{"this host's own", "loopback",   "unspecified",
                                                    "cloud metadata",  "link-local", "multicast"};
    return words.at(static_cast<size_t>(kind));
}

}  // namespace

std::optional<Denial> judge_target(const NetworkPolicy& policy, const Target& target) {
    if (std::optional<Denial> denial = denied_by_rule(policy, target)) return denial;
    if (std::ranges::any_of(policy.allowed,
                            [&](const HostRule& rule) { return rule.pattern.matches(target); })) {
        return std::nullopt;
    }
    return Denial{"not in allowedDomains", allow_flag(target.host, target.port), true};
}

std::optional<Denial> judge_name(const NetworkPolicy& policy, const Host& name) {
    const bool is_reachable = std::ranges::any_of(policy.allowed, [&](const HostRule& rule) {
        const Target target{name, rule.pattern.port};
        return rule.pattern.matches(target) && !denied_by_rule(policy, target);
    });
    return is_reachable ? std::nullopt : judge_target(policy, {name, 0});
}

std::optional<Denial> judge_address(const NetworkPolicy& policy, const Target& target, const Address& address,
                                    std::span<const AddressRange> own) {
    const Target literal{Host(address), target.port};
    const std::string prefix = target.host.address() ? "" : concat("resolves to ", address.text(), ": ");
    if (const std::optional<Denial> denial = denied_by_rule(policy, literal)) {
        return Denial{prefix + denial->rule, {}};
    }

    const AddressClass kind = classify(address);
    if (allowed_itself(policy, literal, kind) ||
        (target.host.is_localhost() && kind == AddressClass::loopback)) {
        return std::nullopt;
    }
    const std::string hint = allow_flag(literal.host, target.port);
    for (const Address& meaning : meanings_of(address)) {
        if (kind != AddressClass::ordinary ||
            std::ranges::any_of(own, [&](const AddressRange& range) { return range.holds(meaning); })) {
            return Denial{concat(prefix, describe(kind), " addresses must be allowed one by one"), hint};
        }
        for (const AddressRange& range : policy.denied_addresses) {
            if (!target.host.address() && range.holds(meaning)) {
                return Denial{concat(prefix, range.text(), " is in deniedResolvedAddresses"), hint};
            }
        }
    }
    return std::nullopt;
}

}  // namespace cordon::proxy

#include "orchestrator/proxy/gate/verdict.hpp"

namespace cordon::proxy {
namespace {

Remedy allowing(const Host& host, uint16_t port) {
    if (host.is_localhost()) return {Remedy::allow_host, concat(host.text(), ":", port)};
    return {Remedy::allow_host, host.address() ? Target{host, port}.text() : host.text()};
}

// The address, and the one inside it if it is a tunnel's.
std::vector<Address> meanings_of(const Address& address) {
    std::vector<Address> all{address};
    if (const std::optional<Address> inner = address.embedded_v4()) all.push_back(*inner);
    return all;
}

std::optional<Denial> denied_by_rule(const HostRules& rules, const Target& target) {
    std::vector<Target> names{target};
    if (const std::optional<Address>& address = target.host.address()) {
        for (const Address& meaning : meanings_of(*address)) names.push_back({Host(meaning), target.port});
    }
    for (const HostRule& rule : rules.denied) {
        if (std::ranges::none_of(names, [&](const Target& name) { return rule.pattern.matches(name); })) {
            continue;
        }
        if (rule.reason.empty()) return Denial{{Reason::host_denied, {rule.pattern.text()}}};
        return Denial{{Reason::host_denied_because, {rule.pattern.text(), rule.reason}}};
    }
    return std::nullopt;
}

// A wide range such as 0.0.0.0/0 is not meant to open the addresses that names may not lead to.
bool allowed_itself(const HostRules& rules, const Target& literal, AddressClass kind) {
    return std::ranges::any_of(rules.allowed, [&](const HostRule& rule) {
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

std::optional<Denial> judge_target(const HostRules& rules, const Target& target) {
    if (std::optional<Denial> denial = denied_by_rule(rules, target)) return denial;
    if (std::ranges::any_of(rules.allowed,
                            [&](const HostRule& rule) { return rule.pattern.matches(target); })) {
        return std::nullopt;
    }
    return Denial{{Reason::host_unlisted}, allowing(target.host, target.port)};
}

std::optional<Denial> judge_name(const HostRules& rules, const Host& name) {
    const bool is_reachable = std::ranges::any_of(rules.allowed, [&](const HostRule& rule) {
        const Target target{name, rule.pattern.port};
        return rule.pattern.matches(target) && !denied_by_rule(rules, target);
    });
    return is_reachable ? std::nullopt : judge_target(rules, {name, 0});
}

std::optional<Denial> judge_address(const HostRules& rules, const Target& target, const Address& address,
                                    std::span<const AddressRange> own) {
    const Target literal{Host(address), target.port};
    const std::string resolved = target.host.address() ? "" : address.text();
    if (std::optional<Denial> denial = denied_by_rule(rules, literal)) {
        denial->reason.resolved_to = resolved;
        return denial;
    }

    const AddressClass kind = classify(address);
    if (allowed_itself(rules, literal, kind) ||
        (target.host.is_localhost() && kind == AddressClass::loopback)) {
        return std::nullopt;
    }
    const Remedy remedy = allowing(literal.host, target.port);
    for (const Address& meaning : meanings_of(address)) {
        if (kind != AddressClass::ordinary ||
            std::ranges::any_of(own, [&](const AddressRange& range) { return range.holds(meaning); })) {
            return Denial{{Reason::special_address, {std::string(describe(kind))}, resolved}, remedy};
        }
        for (const AddressRange& range : rules.denied_addresses) {
            if (!target.host.address() && range.holds(meaning)) {
                return Denial{{Reason::address_denied, {range.text()}, resolved}, remedy};
            }
        }
    }
    return std::nullopt;
}

}  // namespace cordon::proxy

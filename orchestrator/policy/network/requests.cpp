#include "orchestrator/policy/network/requests.hpp"

#include <charconv>

#include "proto/rules/glob.hpp"
#include "proto/rules/glob_set.hpp"

namespace cordon {
namespace {

// Decoded and in lower case. Some servers take %2F for a slash, and others for part of a name.
struct Readings {
    explicit Readings(std::string_view path) {
        for (const std::string_view segment : split(path, '/')) {
            const std::string name = ascii_lower(without_escapes(segment));
            whole_names += '/';
            for (const char letter : name) whole_names += letter == '/' ? "%2f" : std::string(1, letter);
            for (const std::string_view part : split(name, '/')) split_names += concat("/", part);
        }
    }

    std::string whole_names;
    std::string split_names;
};

// Why servers could disagree on what it names; empty if there is no reason.
std::string_view ambiguity_of(std::string_view path) {
    const std::string plain = ascii_lower(without_escapes(path));
    if (!path.starts_with('/') || plain.starts_with("//")) return "it does not start with one slash";
    if (contains(path, '#') || plain.find_first_of("\\;") != std::string::npos)
        return R"(it holds \, ; or #)";
    const auto is_control = [](char letter) { return static_cast<uint8_t>(letter) < ' ' || letter == 0x7f; };
    if (!is_utf8(plain) || std::ranges::any_of(plain, is_control)) return "it is not printable UTF-8";
    if (without_escapes(plain) != plain || plain.find("%u") != std::string::npos)
        return "it is escaped twice";
    const auto is_dots = [](std::string_view name) {
        return contains(name, '.') && name.find_first_not_of(". ") == std::string_view::npos;
    };
    return std::ranges::any_of(split(plain, '/'), is_dots) ? "it has a segment of dots" : "";
}

// A glob matches exactly, and a plain path covers what is beneath it.
bool grants(std::string_view pattern, std::string_view path) {
    const bool ends_open = pattern.ends_with("/**");
    if (ends_open) pattern.remove_suffix(3);
    if (pattern.empty()) return true;
    const bool covers_beneath = ends_open || !has_wildcard(pattern);
    GlobSet glob;
    GlobSet::State state = glob.add(pattern, 0);
    for (const std::string_view name : split(path, '/')) {
        if (covers_beneath && !glob.matches(state).empty()) return true;
        state = glob.step(state, name);
    }
    return !glob.matches(state).empty();
}

// Errs towards matching: a star takes slashes too, and many servers route /a.json as /a.
bool restricts(std::string pattern, std::string_view path) {
    if (pattern.ends_with("/**")) pattern.resize(pattern.size() - 3);
    if (const size_t at = pattern.find("/**/"); at != std::string::npos) {
        const std::string before = pattern.substr(0, at);
        const std::string after = pattern.substr(at + 3);
        // With several, trying each both ways would take exponential time.
        if (after.find("/**/") != std::string::npos) return restricts(before + "*" + after, path);
        return restricts(before + after, path) || restricts(before + "/*" + after, path);
    }
    return name_matches(pattern, path) || name_matches(pattern + "[/.?# ]*", path);
}

bool has_class(const RequestPattern& pattern, const RequestFacts& request) {
    return pattern.methods.empty() || pattern.methods.contains(request.is_read ? "read" : "write");
}

class Judge {
public:
    Judge(const Target& target, const RequestFacts& request)
        : target_(&target), request_(&request), path_(request.path) {}

    // However the server reads it.
    bool is_surely(const RequestPattern& pattern) const {
        const auto is_listed = [&](const std::string& method) { return pattern.methods.contains(method); };
        const bool by_name = !request_->is_upgrade && std::ranges::all_of(request_->methods, is_listed);
        if (!pattern.host.matches(*target_) || !(has_class(pattern, *request_) || by_name)) return false;
        const Readings wanted(pattern.path);
        return grants(wanted.whole_names, path_.whole_names) && grants(wanted.split_names, path_.split_names);
    }

    // For some server.
    bool may_be(const RequestPattern& pattern) const {
        const auto is_listed = [&](const std::string& method) { return pattern.methods.contains(method); };
        // What only looks like a write may still be answered as a read.
        const bool may_read = pattern.methods.contains("read") &&
                              (contains(request_->methods, "GET") || contains(request_->methods, "HEAD"));
        const bool by_method =
            has_class(pattern, *request_) || may_read || std::ranges::any_of(request_->methods, is_listed);
        return pattern.host.matches(*target_) && by_method &&
               (pattern.path.empty() || restricts(Readings(pattern.path).split_names, path_.split_names));
    }

    bool is_surely_one_of(std::span<const RequestPattern> patterns) const {
        return std::ranges::any_of(patterns, [&](const RequestPattern& each) { return is_surely(each); });
    }

private:
    const Target* target_;
    const RequestFacts* request_;
    Readings path_;
};

bool has_path_rules(const RequestRules& rules, const Target& target) {
    const auto names_path = [&](const RequestPattern& each) {
        return !each.path.empty() && each.host.matches(target);
    };
    return std::ranges::any_of(rules.allowed, names_path) ||
           std::ranges::any_of(rules.denied, [&](const RequestDenial& denial) {
               return names_path(denial.pattern) || std::ranges::any_of(denial.unless, names_path);
           });
}

bool is_limited_to_listed(const RequestRules& rules, const Target& target) {
    bool is_named = false;
    for (const RequestPattern& pattern : rules.allowed) {
        if (!pattern.host.matches(target)) continue;
        if (pattern.path.empty() && pattern.methods.empty()) return false;
        is_named = true;
    }
    return is_named;
}

}  // namespace

std::string without_escapes(std::string_view text) {
    std::string plain;
    for (size_t at = 0; at < text.size(); ++at) {
        const std::string_view digits = text.substr(at + 1, 2);
        uint8_t byte = 0;
        const bool is_escape = text[at] == '%' && digits.size() == 2 &&
                               std::from_chars(digits.begin(), digits.end(), byte, 16).ptr == digits.end();
        plain += is_escape ? static_cast<char>(byte) : text[at];
        if (is_escape) at += 2;
    }
    return plain;
}

bool is_surely_beneath(std::string_view path, std::string_view folder) {
    return folder == "/" || (ambiguity_of(path).empty() && concat(path, "/").starts_with(folder));
}

bool matches_any(std::span<const HostPattern> hosts, const Target& target) {
    return std::ranges::any_of(hosts, [&](const HostPattern& host) { return host.matches(target); });
}

bool has_request_rules(const NetworkPolicy& policy, const Target& target) {
    return is_limited_to_listed(policy.requests, target) ||
           std::ranges::any_of(policy.requests.denied,
                               [&](const RequestDenial& each) { return each.pattern.host.matches(target); });
}

bool takes_secrets(const NetworkPolicy& policy, const Target& target) {
    return std::ranges::any_of(policy.secrets,
                               [&](const SecretBinding& each) { return matches_any(each.hosts, target); }) &&
           !matches_any(policy.tls.excluded, target);
}

bool is_inspected(const NetworkPolicy& policy, const Target& target) {
    return takes_secrets(policy, target) || has_request_rules(policy, target);
}

std::vector<HostPattern> inspected_hosts(const NetworkPolicy& policy) {
    std::vector<HostPattern> hosts;
    for (const SecretBinding& secret : policy.secrets) {
        hosts.insert(hosts.end(), secret.hosts.begin(), secret.hosts.end());
    }
    for (const RequestPattern& pattern : policy.requests.allowed) hosts.push_back(pattern.host);
    for (const RequestDenial& denial : policy.requests.denied) hosts.push_back(denial.pattern.host);
    return hosts;
}

std::string describe_inspection(const NetworkPolicy& policy, const Target& target) {
    std::string words;
    for (const SecretBinding& secret : policy.secrets) {
        if (!matches_any(secret.hosts, target) || !takes_secrets(policy, target)) continue;
        words += secret.source == SecretSource::settings
                     ? "; reads get the login in your settings"
                     : concat("; it gets the secret ", quote(secret.name));
        words += concat(", by ", secret.origin);
    }
    return has_request_rules(policy, target) ? words + "; each request is judged by method and path" : words;
}

std::optional<RequestRefusal> judge_request(const RequestRules& rules, const Target& target,
                                            const RequestFacts& request) {
    const auto refusal = [&](std::string_view why, std::string hint = {}) {
        constexpr size_t longest = 100;
        const std::string methods = join(request.methods, " as ").substr(0, longest);
        return RequestRefusal{concat(printable(methods), " ", quote(request.path),
                                     request.is_upgrade ? " to open a WebSocket " : " ", why),
                              std::move(hint)};
    };
    if (has_path_rules(rules, target)) {
        const std::string_view ambiguity = ambiguity_of(request.path);
        if (!ambiguity.empty()) return refusal(concat("can be read in more than one way: ", ambiguity));
    }
    const Judge judge(target, request);
    for (const RequestDenial& denial : rules.denied) {
        if (!judge.may_be(denial.pattern) || judge.is_surely_one_of(denial.unless)) continue;
        return refusal(concat("is denied by the rule ", denial.pattern.text(),
                              denial.reason.empty() ? "" : ": ", denial.reason));
    }
    if (!is_limited_to_listed(rules, target) || judge.is_surely_one_of(rules.allowed)) return std::nullopt;
    const std::string method =
        request.is_upgrade || request.methods.size() > 1 ? "write" : request.methods[0];
    return refusal("is not among the allowed requests",
                   concat(R"({"host": )", quote(target.host.text()), R"(, "path": )", quote(request.path),
                          R"(, "methods": [)", quote(method), R"(]} in "network.allowRequests")"));
}

}  // namespace cordon

// Secrets, request rules and TLS settings, in cordon's format and in srt's.
#include "orchestrator/policy/formats/readers.hpp"
#include "orchestrator/policy/network/credentials.hpp"
#include "orchestrator/policy/network/extraction.hpp"

namespace cordon {
namespace {

HostPattern read_host(const Field& field, std::string_view text) {
    const Result<HostPattern> pattern = HostPattern::parse(text);
    if (!pattern) field.reject(concat("is not a host rule: ", pattern.failure().message));
    return pattern ? *pattern : HostPattern();
}

std::vector<HostPattern> read_named_hosts(const Field& list) {
    std::vector<HostPattern> hosts;
    for (const Field& entry : list.elements()) {
        hosts.push_back(read_host(entry, entry.text()));
        if (hosts.back().kind == HostPattern::Kind::any)
            entry.reject("is every host; name those that are meant");
    }
    return hosts;
}

std::string read_variable(const Field& field) {
    std::string name = field.text();
    if (name.empty() || contains(name, '=')) field.reject("is not a variable's name");
    return name;
}

Extraction read_extraction(const Field& entry, Extraction::IfNone usually) {
    Extraction extraction{entry["extract"].text(), usually, entry["maskDuplicates"].boolean()};
    if (const Field if_none = entry["onExtractNoMatch"]) extraction.if_none = if_none.choice(no_match_names);
    if (const Field pattern = entry["extract"]) {
        if (const Status usable = check_extraction(extraction.pattern); !usable) {
            pattern.reject(usable.failure().message);
        }
    }
    return extraction;
}

void add_secret(const Field& entry, SecretBinding secret, PolicySpec& spec) {
    secret.origin = origin_of(entry);
    const bool is_file = secret.source == SecretSource::file;
    for (const SecretBinding& other : spec.network.secrets) {
        if (other.variable != secret.variable || (is_file && other.name != secret.name)) continue;
        entry.reject(concat("uses ", quote(is_file ? secret.name : secret.variable), ", as ", other.origin,
                            " does; list all its hosts in one place"));
    }
    // Which also keeps it from being moved or linked out from under its mask.
    if (is_file) spec.deny.push_back({secret.name, Access::write, secret.origin});
    spec.network.secrets.push_back(std::move(secret));
}

void add_logins(const Field& entry, PolicySpec& spec) {
    entry.only({"from", "hosts", "allowPlainHttp"});
    SecretBinding logins = logins_for(read_named_hosts(entry.required("hosts")), origin_of(entry));
    logins.allows_plain_http = entry["allowPlainHttp"].boolean();
    spec.network.secrets.push_back(std::move(logins));
}

std::string checked_path(const Field& field, const std::string& path) {
    if (!path.empty() && !path.starts_with('/')) field.reject("does not start with a slash");
    if (path.find_first_of("\\;") != std::string::npos) {
        field.reject("holds a backslash or a semicolon, which no request that a rule judges may have");
    }
    if (contains(path, '#') || path.find('=', path.find('?')) != std::string::npos) {
        field.reject("holds a query or a fragment, but rules see only the path");
    }
    const auto is_dots = [](std::string_view name) { return name == "." || name == ".."; };
    if (std::ranges::any_of(split(path, '/'), is_dots)) {
        field.reject("has a segment of dots, which no request that a rule judges may have");
    }
    return path == "/" || path == "/**" ? "" : path;
}

std::set<std::string> read_methods(const Field& list) {
    std::set<std::string> methods;
    for (const Field& entry : list.elements()) {
        const std::string name = entry.text();
        const bool is_method =
            !name.empty() && name.find_first_not_of("ABCDEFGHIJKLMNOPQRSTUVWXYZ-") == std::string::npos;
        if (!is_method && name != "read" && name != "write") {
            entry.reject(R"(is neither a method in capitals, nor "read" or "write")");
        }
        methods.insert(name);
    }
    if (list && methods.empty()) list.reject("is empty; leave it out to mean every method");
    return methods;
}

RequestPattern read_request_pattern(const Field& entry, const HostPattern* usual_host = nullptr) {
    const Field host = usual_host != nullptr ? entry["host"] : entry.required("host");
    return {host || usual_host == nullptr ? read_host(host, host.text()) : *usual_host,
            checked_path(entry["path"], entry["path"].text()), read_methods(entry["methods"])};
}

// HOST[/PATH], or an object whose `path` is one or several of those.
std::vector<RequestPattern> read_srt_patterns(const Field& entry, const std::set<std::string>& methods) {
    std::vector<Field> texts{entry};
    if (entry.is(Json::Kind::object)) {
        refuse_if_used(entry["when"], "is refused: only a program that embeds srt can judge a condition");
        const Field path = entry.required("path");
        texts = path.is(Json::Kind::array) ? path.elements() : std::vector{path};
    }
    std::vector<RequestPattern> patterns;
    for (const Field& each : texts) {
        const std::string text = each.text();
        const size_t slash = std::min(text.find('/'), text.size());
        patterns.push_back(
            {read_host(each, text.substr(0, slash)), checked_path(each, text.substr(slash)), methods});
    }
    return patterns;
}

void read_srt_grants(const Field& list, const std::set<std::string>& methods, NetworkPolicy& network) {
    for (const Field& entry : list.elements()) {
        if (entry.is(Json::Kind::object)) entry.only({"path", "when"});
        for (RequestPattern& pattern : read_srt_patterns(entry, methods)) {
            if (pattern.host.kind == HostPattern::Kind::any) entry.reject("is every host; * can only deny");
            network.allowed.push_back({pattern.host, {}});
            network.requests.allowed.push_back(std::move(pattern));
        }
    }
}

RequestDenial read_srt_exceptions(const Field& entry) {
    if (!entry.is(Json::Kind::object)) return {};
    // `yesLasts` is about questions, and a denial asks none.
    entry.only({"path", "when", "unless", "reason", "yesLasts"});
    RequestDenial denial{.reason = entry["reason"].text()};
    for (const Field& exception : entry["unless"].elements()) {
        if (exception.is(Json::Kind::object)) exception.only({"path", "when"});
        std::ranges::move(read_srt_patterns(exception, {}), std::back_inserter(denial.unless));
    }
    return denial;
}

void read_srt_denials(const Field& list, const std::set<std::string>& methods, NetworkPolicy& network) {
    for (const Field& entry : list.elements()) {
        RequestDenial denial = read_srt_exceptions(entry);
        for (RequestPattern& pattern : read_srt_patterns(entry, methods)) {
            if (pattern.path.empty() && methods.empty() && denial.unless.empty()) {
                network.denied.push_back({pattern.host, denial.reason});
                continue;
            }
            denial.pattern = std::move(pattern);
            network.requests.denied.push_back(denial);
        }
    }
}

}  // namespace

void read_secrets_list(const Field& list, PolicySpec& spec) {
    for (const Field& entry : list.elements()) {
        const Field from = entry["from"];
        const SecretSource source = from ? from.choice(secret_source_names) : SecretSource::vault;
        if (source == SecretSource::settings) {
            add_logins(entry, spec);
            continue;
        }
        entry.only({"name", "env", "hosts", "from", "allowPlainHttp", "extract", "onExtractNoMatch",
                    "maskDuplicates"});
        SecretBinding secret{.name = entry.required("name").text(),
                             .hosts = read_named_hosts(entry.required("hosts")),
                             .source = source,
                             .allows_plain_http = entry["allowPlainHttp"].boolean(),
                             .extraction = read_extraction(entry, Extraction::IfNone::error)};
        if (secret.name.empty()) entry["name"].reject("is empty");
        if (secret.source == SecretSource::file) {
            refuse_if_used(entry["env"], "does not go with a file, which holds the placeholder itself");
        } else {
            secret.variable = read_variable(entry["env"] ? entry["env"] : entry["name"]);
        }
        if (secret.source == SecretSource::vault) {
            refuse_if_used(entry["extract"], "is for a variable or a file; all of a vault's entry is secret");
        }
        add_secret(entry, std::move(secret), spec);
    }
}

void read_request_rules(const Field& network, RequestRules& rules) {
    for (const Field& entry : network["allowRequests"].elements()) {
        entry.only({"host", "path", "methods"});
        rules.allowed.push_back(read_request_pattern(entry));
    }
    for (const Field& entry : network["denyRequests"].elements()) {
        entry.only({"host", "path", "methods", "unless", "reason"});
        RequestDenial denial{read_request_pattern(entry), {}, entry["reason"].text()};
        for (const Field& exception : entry["unless"].elements()) {
            exception.only({"host", "path", "methods"});
            denial.unless.push_back(read_request_pattern(exception, &denial.pattern.host));
        }
        rules.denied.push_back(std::move(denial));
    }
}

void read_tls_settings(const Field& field, TlsSettings& tls) {
    field.only({"excludeDomains", "extraCaCertPaths", "maxTunnels", "handshakeTimeoutMs", "caCertPath",
                "caKeyPath"});
    for (const std::string_view key : {"caCertPath", "caKeyPath"}) {
        refuse_if_used(field[key], "is refused: each sandbox gets an authority of its own; remove it");
    }
    std::ranges::move(read_named_hosts(field["excludeDomains"]), std::back_inserter(tls.excluded));
    std::ranges::move(field["extraCaCertPaths"].texts(), std::back_inserter(tls.extra_roots));
    if (const Field most = field["maxTunnels"]) tls.most_tunnels = most.integer(1, 65536);
    if (const Field limit = field["handshakeTimeoutMs"]) {
        tls.handshake_limit = std::chrono::milliseconds(limit.integer(100, 600'000));
    }
}

void read_srt_request_rules(const Field& field, NetworkPolicy& network) {
    read_srt_grants(field["allowRead"], {"read"}, network);
    read_srt_grants(field["allowWrite"], {}, network);
    read_srt_denials(field["denyRead"], {}, network);
    read_srt_denials(field["denyWrite"], {"write"}, network);
}

void read_srt_mask(const Field& entry, SecretSource source, const Field& root, PolicySpec& spec) {
    for (const std::string_view key : {"decode", "maskClaims"}) refuse_if_used(entry[key]);
    const Field hosts = entry["injectHosts"];
    SecretBinding secret{.hosts = read_named_hosts(hosts ? hosts : root["network"]["allowedDomains"]),
                         .source = source,
                         .allows_plain_http = root["credentials"]["allowPlaintextInject"].boolean(),
                         .extraction = read_extraction(entry, Extraction::IfNone::warn)};
    if (source == SecretSource::file) {
        secret.name = entry.required("path").text();
    } else {
        secret.name = secret.variable = read_variable(entry.required("name"));
    }
    add_secret(entry, std::move(secret), spec);
}

}  // namespace cordon

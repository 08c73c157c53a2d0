#include "orchestrator/policy/network/certificates.hpp"

#include <fcntl.h>

#include <cstdlib>

#include "orchestrator/policy/network/clients.hpp"
#include "orchestrator/policy/network/java_trust_store.hpp"
#include "orchestrator/policy/resolve/files.hpp"
#include "orchestrator/support/random.hpp"
#include "proto/rules/paths.hpp"

namespace cordon {
namespace {

// Node adds this to its own roots. The others replace a client's.
constexpr std::string_view node_variable = "NODE_EXTRA_CA_CERTS";

std::string system_roots() {
    for (const char* path : {"/etc/ssl/certs/ca-certificates.crt", "/etc/pki/tls/certs/ca-bundle.crt",
                             "/etc/ssl/ca-bundle.pem", "/etc/ssl/cert.pem"}) {
        if (const std::optional<std::string> text = read_small_file(path)) return certificates_in(*text);
    }
    return {};
}

// No more than the command could read there itself. In /proc, cordon's own files would be read instead.
std::string as_command_reads(const std::string& canonical, const Policy& policy) {
    if (is_kernel_path(canonical) || !policy.rules.decide(canonical).read) return {};
    const auto copy = std::ranges::find(policy.substitutes, canonical, &Substitute::path);
    return copy != policy.substitutes.end() ? copy->content : read_located_file(canonical).value_or("");
}

// What the command would have trusted besides the system's roots.
std::string commands_own_roots(const Policy& policy, bool for_node) {
    std::set<std::string> files;
    for (const std::string_view name : certificate_variables) {
        const auto value = policy.environment.find(name);
        if (value == policy.environment.end() || (for_node && name != node_variable)) continue;
        files.insert(locate(join_path(policy.workspace, value->second)).path);
    }
    std::string roots;
    for (const std::string& path : files) roots += certificates_in(as_command_reads(path, policy));
    return roots;
}

std::string extra_roots(Policy& policy) {
    std::string roots;
    for (const std::string& path : policy.network.tls.extra_roots) {
        const std::string found = certificates_in(read_small_file(path).value_or(""));
        if (found.empty()) {
            policy.notices.push_back(concat("extraCaCertPaths: ", quote(path),
                                            " adds nothing, as no certificate in PEM can be read from it"));
        }
        roots += found;
    }
    return roots;
}

PathRules with_own_file(const PathRules& rules, const std::string& path) {
    std::vector<PathRule> allow = rules.allow();
    std::vector<PathRule> deny = rules.deny();
    allow.push_back({path, Access::read, Origin::authority});
    if (rules.decide(path).write && !is_kernel_path(path)) {
        deny.push_back({path, Access::write, Origin::authority});
    }
    return {std::move(allow), std::move(deny)};
}

}  // namespace

std::string certificates_in(std::string_view text) {
    constexpr std::string_view begin = "-----BEGIN CERTIFICATE-----";
    constexpr std::string_view end = "-----END CERTIFICATE-----";
    std::string found;
    for (size_t at = 0; (at = text.find(begin, at)) != std::string_view::npos; at += begin.size()) {
        const size_t stop = text.find("-----", at + begin.size());
        if (stop != std::string_view::npos && text.substr(stop).starts_with(end)) {
            found += concat(text.substr(at, stop - at), end, "\n");
        }
    }
    return found;
}

bool holds_only_certificates(std::string_view text) {
    const auto without_comments = [](std::string_view all) {
        std::string kept;
        for (const std::string_view line : split(all, '\n')) {
            if (!line.starts_with('#')) kept += trim(line);
        }
        return kept;
    };
    const std::string found = certificates_in(text);
    return !found.empty() && without_comments(found) == without_comments(text);
}

bool needs_bundles(const NetworkPolicy& network) {
    return network.reads_requests() || !network.tls.extra_roots.empty();
}

Roots roots_for_origins(Policy& policy, const UserContext& caller) {
    std::set<std::string> seen;
    const auto vetted = [&](std::string_view name, std::string_view path, FileKind kind) -> std::string {
        if (!path.starts_with('/')) return {};
        const Location at = locate(path);
        if (at.kind != kind || !seen.insert(at.path).second) return {};
        if (!policy.is_at_commands_mercy(at)) return at.path;
        policy.notices.push_back(concat("the command could change ", quote(path), ", so the proxy ignores $",
                                        name, "; move it, or use --deny-write"));
        return {};
    };
    Roots roots;
    for (const std::string_view name : certificate_variables) {
        const std::string path = vetted(name, caller.trusted().variable(name).value_or(""), FileKind::file);
        roots.certificates += certificates_in(read_small_file(path).value_or(""));
    }
    const std::string folders = caller.trusted().variable("SSL_CERT_DIR").value_or("");
    for (const std::string_view folder : split(folders, ':')) {
        const std::string path = vetted("SSL_CERT_DIR", folder, FileKind::folder);
        if (!path.empty()) roots.folders.push_back(path);
    }
    return roots;
}

Bundles::~Bundles() {
    for (const std::string& path : on_host_) ::unlink(path.c_str());
}

void Bundles::provide(const std::string& authority, const UserContext& caller, Policy& policy) {
    const std::string added = authority + extra_roots(policy);
    const std::string all =
        place("roots.pem", added + commands_own_roots(policy, false) + system_roots(), caller, policy);
    // Node would parse every root at each start.
    const std::string few =
        place("extra-roots.pem", added + commands_own_roots(policy, true), caller, policy);
    for (const std::string_view name : certificate_variables) {
        policy.stand_ins[std::string(name)] = name == node_variable ? few : all;
    }
}

void Bundles::provide_for_maven(const std::string& authority, const UserContext& caller, Policy& policy) {
    const std::string roots = authority + commands_own_roots(policy, false) + system_roots();
    const std::string path = place("roots.jks", java_trust_store(roots), caller, policy);
    // The last of each counts, so these beat a store of the user's.
    policy.stand_ins["MAVEN_OPTS"] =
        concat(policy.environment["MAVEN_OPTS"], " -Djavax.net.ssl.trustStore=", path,
               " -Djavax.net.ssl.trustStoreType=JKS -Djavax.net.ssl.trustStorePassword=");
}

std::string Bundles::place(std::string_view name, std::string content, const UserContext& caller,
                           Policy& policy) {
    std::string path;
    if (has_own_files(policy.backend)) {
        path = join_path(parent_of(helper_inside), name);
        policy.substitutes.push_back({path, std::move(content)});
    } else {
        // Where other sandboxes have a private folder.
        const std::string folder =
            ::access("/tmp", W_OK) == 0 ? "/tmp" : caller.trusted().variable("TMPDIR").value_or("/tmp");
        path = join_path(locate(folder).path, concat("cordon-", random_hex(6), "-", name));
        const Fd file(::open(path.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0400));
        if (!file) throw Failure(os_error("cannot make ", quote(path)));
        on_host_.push_back(path);
        or_throw(write_all(file.get(), content));
    }
    policy.rules = with_own_file(policy.rules, path);
    policy.broker.rules = with_own_file(policy.broker.rules, path);
    return path;
}

}  // namespace cordon

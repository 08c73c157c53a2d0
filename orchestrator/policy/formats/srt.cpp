// sandbox-runtime's settings. Each key is honoured, or irrelevant here and accepted, or refused by name.
#include "orchestrator/policy/formats/formats.hpp"
#include "orchestrator/policy/formats/readers.hpp"

namespace cordon {
namespace {

WrittenRule read_path(const Field& entry, Access access) {
    WrittenRule rule{"", access, origin_of(entry)};
    if (entry.is(Json::Kind::object) && !entry["base64"]) {
        entry.only({"path", "literal"});
        rule.path = entry.required("path").text();
        rule.literal = entry["literal"].boolean();
    } else {
        rule.path = entry.text();
    }
    rule.glob_allowed = true;
    return rule;
}

void read_srt_filesystem(const Field& field, PolicySpec& spec) {
    field.only({"denyRead", "allowRead", "allowWrite", "denyWrite", "allowGitConfig", "disabled", "askRead",
                // Claude Code's. It shuts out other settings files, and only one is read here.
                "allowManagedReadPathsOnly"});
    for (const Field& entry : field["denyRead"].elements()) {
        spec.deny.emplace_back(read_path(entry, Access::read)).yields = true;
    }
    for (const Field& entry : field["allowRead"].elements()) {
        spec.allow.emplace_back(read_path(entry, Access::execute)).origin = {Origin::srt_allow_read,
                                                                             entry.place()};
    }
    for (const Field& entry : field["allowWrite"].elements()) {
        spec.allow.push_back(read_path(entry, Access::readwriteexecute));
    }
    for (const Field& entry : field["denyWrite"].elements()) {
        spec.deny.push_back(read_path(entry, Access::write));
    }
    spec.allow_git_config = field["allowGitConfig"].boolean();
    refuse_if_used(field["disabled"], "is refused: cordon has no off switch");
    refuse_if_used(field["askRead"]);
}

bool is_masked(const Field& entry, std::string_view subject) {
    constexpr std::array<Named<bool>, 2> modes{{{"deny", false}, {"mask", true}}};
    // With "deny" the others mean nothing.
    entry.only({subject, "mode", "injectHosts", "extract", "onExtractNoMatch", "maskDuplicates", "decode",
                "maskClaims"});
    return entry.required("mode").choice(modes);
}

void read_credentials(const Field& root, PolicySpec& spec) {
    const Field field = root["credentials"];
    field.only({"envVars", "files", "allowPlaintextInject", "awsPairs", "sigv4"});
    for (const Field& entry : field["envVars"].elements()) {
        if (is_masked(entry, "name")) {
            read_srt_mask(entry, SecretSource::variable, root, spec);
        } else {
            spec.environment.withhold.push_back(entry.required("name").text());
        }
    }
    for (const Field& entry : field["files"].elements()) {
        if (is_masked(entry, "path")) {
            read_srt_mask(entry, SecretSource::file, root, spec);
        } else {
            spec.deny.push_back(read_path(entry.required("path"), Access::read));
        }
    }
    for (const std::string_view key : {"awsPairs", "sigv4"}) refuse_if_used(field[key]);
}

}  // namespace

PolicySpec srt_defaults() {
    PolicySpec spec;
    spec.allow.push_back({"/", Access::execute, {Origin::internal, "srt's default"}});
    spec.private_folders = {"/tmp", "/dev/shm"};
    spec.network.mac.terminals = false;
    spec.environment.inherit = {"*"};
    spec.environment.set.emplace("SANDBOX_RUNTIME", "1");
    return spec;
}

bool looks_like_srt(const Json& root) {
    const Json* filesystem = root.find("filesystem");
    return filesystem != nullptr && root.find("extends") == nullptr &&
           std::ranges::any_of(std::array{"denyRead", "allowRead", "allowWrite", "denyWrite"},
                               [&](const char* key) { return filesystem->find(key) != nullptr; });
}

void read_srt_rules(const Field& root, PolicySpec& spec) {
    read_srt_filesystem(root["filesystem"], spec);
    read_srt_network(root["network"], spec);
    MacSettings& mac = spec.network.mac;
    if (root["enableWeakerNetworkIsolation"].boolean()) mac.services.emplace(trust_service);
    mac.apple_events = root["allowAppleEvents"].boolean();
    if (const Field terminals = root["allowPty"]) mac.terminals = terminals.boolean();
    read_ignored_violations(root["ignoreViolations"], spec.ignored_violations);
    read_credentials(root, spec);
    spec.bwrap_path = root["bwrapPath"].text();
    if (root["bwrapPath"] && !spec.bwrap_path.starts_with('/')) {
        root["bwrapPath"].reject("must be an absolute path");
    }
    refuse_if_used(root["allowNestedUserNamespaces"]);
}

void read_srt(const Field& root, PolicySpec& spec) {
    root.only({"$schema", "filesystem", "network", "credentials", "ignoreViolations", "git", "bwrapPath",
               "mandatoryDenySearchDepth", "allowNestedUserNamespaces", "enableWeakerNetworkIsolation",
               "allowPty", "allowAppleEvents",
               // About srt's own machinery, or other systems.
               "enableWeakerNestedSandbox", "ripgrep", "seccomp", "socatPath", "javaAgentJarPath",
               "windows"});
    read_srt_rules(root, spec);
    root["git"].only({"safeDirectories"});
    spec.git_safe_directories = root["git"]["safeDirectories"].texts();
    spec.protected_depth =
        std::max<size_t>(spec.protected_depth, root["mandatoryDenySearchDepth"].integer(1, 10));
}

}  // namespace cordon

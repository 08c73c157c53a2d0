// Claude Code's settings, whose `sandbox` object extends srt's format.
#include "orchestrator/policy/formats/readers.hpp"
#include "orchestrator/policy/resolve/files.hpp"
#include "proto/rules/paths.hpp"

namespace cordon {
namespace {

bool is_in_claude_folder(std::string_view file) {
    return base_name(parent_of(file)) == ".claude";
}

// Relative paths start at ~/.claude in the user's settings, and at the project's root in a project's.
// The result is relative too, so that no folder's name is taken for a glob.
std::string start_of_relative_paths(const std::string& file, const UserContext& caller) {
    if (!is_in_claude_folder(file)) return {};
    const std::string root(parent_of(parent_of(file)));
    if (!caller.home.empty() && is_same_file(root, caller.home)) return "~/.claude/";
    std::string way_up;
    for (std::string folder = caller.workspace; folder != "/"; folder = std::string(parent_of(folder))) {
        if (is_same_file(folder, root)) return way_up;
        way_up += "../";
    }
    return {};
}

void apply_prefix(std::string& path, const std::string& start) {
    if (path.starts_with("//")) path.erase(0, 1);
    if (!path.empty() && !contains(std::string_view("/~$"), path.front())) path.insert(0, start);
}

}  // namespace

ClaudeScope claude_scope_of(const std::string& file, const UserContext& caller) {
    const std::string folder(parent_of(file));
    const std::optional<std::string> moved = caller.trusted().variable("CLAUDE_CONFIG_DIR");
    if ((moved && is_same_file(folder, *moved)) ||
        (!caller.home.empty() && is_same_file(folder, caller.home + "/.claude"))) {
        return ClaudeScope::user;
    }
    return is_in_claude_folder(file) ? ClaudeScope::project : ClaudeScope::other;
}

bool looks_like_claude(const Json& root, std::string_view file) {
    const auto has = [&](const char* key) { return root.find(key) != nullptr; };
    if (has("extends")) return false;
    if (has("sandbox")) return true;
    if (has("filesystem") || has("network")) return false;
    return (is_in_claude_folder(file) && base_name(file).starts_with("settings")) ||
           std::ranges::any_of(std::array{"permissions", "hooks", "model", "enabledPlugins", "statusLine"},
                               has);
}

void read_claude(const Field& root, const std::string& file, const UserContext& caller, PolicySpec& spec) {
    const Field sandbox = root["sandbox"];
    if (!sandbox && !root["permissions"]) {
        return sandbox.reject(
            R"(is missing, and so is "permissions", and cordon reads no other key of Claude Code's; )"
            R"(add "sandbox": {"enabled": true})");
    }
    sandbox.only({"enabled", "autoAllowBashIfSandboxed", "excludedCommands", "allowUnsandboxedCommands",
                  "filesystem", "network", "credentials", "ignoreViolations", "bwrapPath",
                  "allowNestedUserNamespaces",
                  // cordon never runs a command for want of a sandbox.
                  "failIfUnavailable",
                  // About Claude Code's own machinery, or other systems.
                  "enabledPlatforms", "enableWeakerNestedSandbox", "ripgrep", "socatPath",
                  "enableWeakerNetworkIsolation", "allowAppleEvents"});
    if (const Field enabled = sandbox["enabled"]; enabled && !enabled.boolean()) {
        enabled.reject("is false, which is refused: cordon has no off switch");
    }
    read_srt_rules(sandbox, spec);
    const std::string start = start_of_relative_paths(file, caller);
    for (WrittenRule& rule : spec.allow) apply_prefix(rule.path, start);
    for (WrittenRule& rule : spec.deny) apply_prefix(rule.path, start);
    for (SecretBinding& secret : spec.network.secrets) {
        if (secret.source == SecretSource::file) apply_prefix(secret.name, start);
    }
    for (std::string& path : spec.network.tls.extra_roots) apply_prefix(path, start);
    spec.allow.push_back({".", Access::readwriteexecute, Origin::claudes_default});
    spec.opens_main_repository = true;
    const ClaudeScope scope = claude_scope_of(file, caller);
    const std::string_view folder = is_kernel_path(file) ? caller.workspace : parent_of(file);
    read_claude_permissions(root["permissions"],
                            std::string(scope == ClaudeScope::project ? parent_of(folder) : folder), scope,
                            caller, spec);

    const Field auto_allow = sandbox["autoAllowBashIfSandboxed"];
    spec.commands.auto_allow = !auto_allow || auto_allow.boolean();
    read_excluded_lines(sandbox["excludedCommands"], spec.commands);
    read_allow_unsandboxed(sandbox["allowUnsandboxedCommands"], file, spec.commands);
}

}  // namespace cordon

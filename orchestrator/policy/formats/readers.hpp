// One reader for each format. They read no files, and leave their mistakes in the Document.
#pragma once

#include "orchestrator/policy/spec/spec.hpp"

namespace cordon {

inline Origin origin_of(const Field& entry) {
    return {Origin::file, entry.place()};
}

// Adds to `spec`, which already holds what the policy extends. `file` is empty if it is from none.
void read_native(const Field& root, const std::string& file, PolicySpec& spec);

// Adds to `spec`, which holds srt's defaults.
void read_srt(const Field& root, PolicySpec& spec);
bool looks_like_srt(const Json& root);
// The keys that Claude Code shares with srt.
void read_srt_rules(const Field& root, PolicySpec& spec);

// Adds to `spec`, which holds srt's defaults.
void read_claude(const Field& root, const std::string& file, const UserContext& caller, PolicySpec& spec);
enum class ClaudeScope : uint8_t { user, project, other };
ClaudeScope claude_scope_of(const std::string& file, const UserContext& caller);
// The rules that Claude Code passes on to its sandbox. `root` is the folder that a leading slash stands for.
void read_claude_permissions(const Field& permissions, const std::string& root, ClaudeScope scope,
                             const UserContext& caller, PolicySpec& spec);
bool looks_like_claude(const Json& root, std::string_view file);

// Adds to `spec`, which holds the development preset.
void read_clawdius(const Field& root, PolicySpec& spec);

void read_blocked_commands(const Field& list, CommandRules& rules);
void read_excluded_commands(const Field& list, CommandRules& rules);
// Claude Code's, which match a whole line.
void read_excluded_lines(const Field& list, CommandRules& rules);
void read_allow_unsandboxed(const Field& field, const std::string& file, CommandRules& rules);

// The formats share their network keys.
void read_native_network(const Field& field, PolicySpec& spec);
void read_srt_network(const Field& field, PolicySpec& spec);

void read_secrets_list(const Field& list, PolicySpec& spec);
void read_request_rules(const Field& network, RequestRules& rules);
void read_tls_settings(const Field& field, TlsSettings& tls);
void read_srt_request_rules(const Field& field, NetworkPolicy& network);
// An entry of `credentials` in `root` whose mode is "mask".
void read_srt_mask(const Field& entry, SecretSource source, const Field& root, PolicySpec& spec);

void read_ignored_violations(const Field& field, IgnoredViolations& ignored);

// Refuses a key that cannot be honoured, unless its value asks for nothing.
void refuse_if_used(const Field& field,
                    std::string_view reason = "is not supported by this release of cordon");

}  // namespace cordon

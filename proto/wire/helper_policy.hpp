// The policy that sandbox-helper reads. cordon's own format extends it.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "proto/json/field.hpp"
#include "proto/rules/path_rules.hpp"

namespace cordon {

inline constexpr size_t helper_policy_limit = size_t{64} * 1024;
inline constexpr int highest_landlock_abi = 255;

enum class OnViolation : uint8_t { kill, error };
inline constexpr std::array<Named<OnViolation>, 2> on_violation_names{{
    {"kill", OnViolation::kill},
    {"errno", OnViolation::error},
}};

struct SyscallPolicy {
    std::vector<std::string> allow;  // names and @groups
    bool default_deny = true;
    OnViolation on_violation = OnViolation::kill;
};

// What a policy that does not mention syscalls gets.
SyscallPolicy default_syscalls();

// Lists add to `base` and other values replace it.
void read_syscalls(const Field& field, std::optional<SyscallPolicy>& base);
Json to_json(const SyscallPolicy& syscalls);

// Which sockets may be made.
enum class Sockets : uint8_t {
    none,
    internet,  // only meaningful inside a network namespace, or with the network unrestricted
    internet_and_unix,
};

struct HelperPolicy {
    std::vector<PathRule> allow;
    std::vector<PathRule> deny;
    SyscallPolicy syscalls;
    Sockets sockets = Sockets::none;
    bool best_effort = false;
    int landlock_abi_cap = highest_landlock_abi;
};

Result<HelperPolicy> parse_helper_policy(std::string_view text, std::string_view name);
Json to_json(const HelperPolicy& policy);

// Landlock can only add rights, so a denial that an allowance contradicts cannot be enforced.
// All paths are canonical.
Status check_landlock_can_enforce(const PathRules& rules);

}  // namespace cordon

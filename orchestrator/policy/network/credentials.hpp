// Gives each secret of a sandbox a placeholder, and puts that where the command would look for the value.
#pragma once

#include "orchestrator/policy/network/login_scope.hpp"
#include "orchestrator/policy/policy.hpp"

namespace cordon {

inline constexpr std::array<Named<SecretSource>, 4> secret_source_names{{
    {"vault", SecretSource::vault},
    {"env", SecretSource::variable},
    {"file", SecretSource::file},
    {"settings", SecretSource::settings},
}};
inline constexpr std::array<Named<Extraction::IfNone>, 3> no_match_names{{
    {"warn", Extraction::IfNone::warn},
    {"deny", Extraction::IfNone::deny},
    {"error", Extraction::IfNone::error},
}};

// An Authorization header that the proxy adds to reads.
struct AddedLogin {
    LoginScope scope;
    std::string authorization;
    bool is_mavens = false;
};

struct Credential {
    std::string name;
    std::string placeholder;
    std::string value;  // printable ASCII, so that it cannot end a header
    std::vector<HostPattern> hosts;
    bool allows_plain_http = false;
    std::optional<AddedLogin> login;  // then its placeholder is never replaced
};

bool fits_a_header(std::string_view value);
std::string new_placeholder();

// Adds to the policy's stand-ins, substitutes and notices. `from_vault` must hold all its `vault_names`.
// Throws if a secret cannot be kept from the command.
std::vector<Credential> make_credentials(Policy& policy, const UserContext& caller,
                                         const SecretValues& from_vault);

// For other variables that hold the same values. A short value could be there by chance, and is left.
void replace_values(std::span<const Credential> credentials, std::string& text);

}  // namespace cordon

// Secrets at rest. All of this may block for long, and throws, naming the cause.
#pragma once

#include "orchestrator/policy/spec/spec.hpp"
#include "orchestrator/vault/key.hpp"

namespace cordon {

inline constexpr size_t longest_secret = 8192;

// Throws unless it has every one. Audits the reading.
SecretValues read_secrets(const UserContext& owner, const std::set<std::string>& names, Prompting prompting);

Status check_secret_name(std::string_view name);
// Whether it can go in a header, unchanged. The error never holds the value.
Status check_secret_value(std::string_view value);

// Neither needs the key.
std::set<std::string> secret_names(const UserContext& owner);
void remove_secret(const UserContext& owner, const std::string& name);

// The vault, unlocked. If there is none, it is made, with its key from `source` if that is given.
class OpenVault {
public:
    OpenVault(const UserContext& owner, Prompting prompting, std::optional<KeySource> source = {});

    void set(const std::string& name, std::string_view value) const;

private:
    UserContext owner_;
    VaultKey key_;
};

}  // namespace cordon

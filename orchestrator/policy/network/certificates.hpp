// Which certificate authorities the proxy trusts, and how the command comes to trust the sandbox's own.
#pragma once

#include "orchestrator/policy/policy.hpp"

namespace cordon {

// Trusted for origins, besides the system's.
struct Roots {
    std::string certificates;  // PEM
    std::vector<std::string> folders;

    auto operator<=>(const Roots&) const = default;
};

// From the variables of the trusted caller. What a command could change is left out, with a notice.
Roots roots_for_origins(Policy& policy, const UserContext& caller);

// Without anything else that the text holds, such as a key.
std::string certificates_in(std::string_view text);
// Blank lines and comments aside.
bool holds_only_certificates(std::string_view text);

// Whether the command is to trust more than it would by itself.
bool needs_bundles(const NetworkPolicy& network);

// The files of certificates that the command's clients are pointed at. Where there are no mounts they are
// real files on the host, for as long as this lives.
class Bundles {
public:
    Bundles() = default;
    Bundles(const Bundles&) = delete;
    Bundles& operator=(const Bundles&) = delete;
    ~Bundles();

    // Adds to the policy's rules, substitutes and stand-ins.
    void provide(const std::string& authority, const UserContext& caller, Policy& policy);
    // Likewise, for Maven, which reads none of the variables.
    void provide_for_maven(const std::string& authority, const UserContext& caller, Policy& policy);

private:
    std::string place(std::string_view name, std::string content, const UserContext& caller, Policy& policy);

    std::vector<std::string> on_host_;
};

}  // namespace cordon

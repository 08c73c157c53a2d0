// What --allow-signing comes to: which key git may sign with, and how git inside is told.
#pragma once

#include "orchestrator/policy/spec/spec.hpp"

namespace cordon {

// All empty where it was asked for and cannot work.
struct Signing {
    std::string key;     // the public one, in its wire form
    std::string socket;  // the filter's, if a sandbox is being opened
    // Else the repository names another key, and git must fail rather than sign with this one.
    bool is_projects_key = false;
};

inline constexpr std::string_view only_ssh_signs =
    "only SSH keys can sign in a sandbox; set gpg.format to ssh and use --allow-signing, or commit with "
    "--no-gpg-sign and sign outside";

// From the user's global git settings. The error says what to change.
Result<Signing> find_signing(const PolicySpec& spec, const UserContext& caller);

// `sockets` are those that the command may reach.
void set_signing_variables(const Signing& signing, const std::vector<std::string>& sockets,
                           Environment& environment);

}  // namespace cordon

// One run under a tool: whether its grants still stand, and the secrets that it hands over to be stored.
#pragma once

#include "orchestrator/vault/vault.hpp"
#include "proto/base/fd.hpp"

namespace cordon {

class ToolRun {
public:
    struct Setting {
        std::string tool;
        Environment environment;  // of its policy
        UserContext owner;        // of the grants
        UserContext vault_owner;
        Json requester;
        bool may_store = false;
        Prompting prompting = Prompting::never;
    };

    // May block. Throws BadPolicy unless the grants are still those that the policy was made from. If they
    // include secret:write it unlocks the vault now, so that nothing runs whose secret would be lost.
    explicit ToolRun(Setting setting);

    // Only that check. Returns the secrets that the tool may store.
    static std::vector<std::string> require_grants(const UserContext& owner, const std::string& id,
                                                   const Environment& environment);

    // Adds a pipe for lines of NAME=VALUE, if it may store any.
    void equip(std::vector<int>& numbers, std::vector<Fd>& descriptors, Environment& environment);

    struct Outcome {
        std::set<std::string> not_granted;
        std::vector<std::string> warnings;
    };
    // Once the command has ended. May block.
    Outcome store_secrets() const;

private:
    std::vector<std::string> check_grants() const {
        return require_grants(setting_.owner, setting_.tool, setting_.environment);
    }

    Setting setting_;
    std::optional<OpenVault> vault_;
    Fd handed_over_;
};

}  // namespace cordon

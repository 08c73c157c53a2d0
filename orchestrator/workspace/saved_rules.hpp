// What `cordon allow` has saved: allowed.json in the state folder, where no command can reach it.
// These block, and throw on trouble.
#pragma once

#include "orchestrator/policy/spec/spec.hpp"
#include "orchestrator/workspace/workspace.hpp"

namespace cordon {

struct SavedRule {
    enum class Kind : uint8_t { host, read, write, socket, signing };
    Kind kind = Kind::host;
    std::string value;      // a path is canonical; empty for signing
    std::string key;        // of its workspace; empty if it is for all
    std::string workspace;  // where that was, for people

    bool is_same(const SavedRule& other) const {
        return kind == other.kind && value == other.value && key == other.key;
    }
};

inline constexpr std::array<Named<SavedRule::Kind>, 5> saved_kind_names{{
    {"host", SavedRule::Kind::host},
    {"read", SavedRule::Kind::read},
    {"write", SavedRule::Kind::write},
    {"socket", SavedRule::Kind::socket},
    {"signing", SavedRule::Kind::signing},
}};

struct RuleChange {
    SavedRule::Kind kind = SavedRule::Kind::host;
    std::string value;  // as it was typed in the caller's folder
    bool is_global = false;
    bool removes = false;
};

// It is audited. Returns the rule as it is stored.
SavedRule change_saved_rules(const RuleChange& change, const UserContext& caller, const Workspace& workspace,
                             const Json& requester);

// Those that apply in the caller's folder.
std::vector<SavedRule> saved_rules(const UserContext& caller);
Json to_json(const std::vector<SavedRule>& rules);

// Adds them if the policy takes them.
PolicySpec with_saved_rules(PolicySpec spec, const UserContext& caller);
// As they are now, with their groups not yet expanded.
NetworkPolicy saved_hosts(const UserContext& caller, const Workspace& workspace);
// Changes whenever they do. It costs one system call.
std::string saved_rules_stamp(const UserContext& caller);

}  // namespace cordon

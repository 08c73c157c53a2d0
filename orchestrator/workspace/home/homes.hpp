// All of a user's private homes: listing, clearing and expiry. These block, and throw on trouble.
#pragma once

#include "orchestrator/workspace/workspace.hpp"
#include "proto/json/value.hpp"

namespace cordon::home {

inline constexpr uint64_t days_until_expiry = 30;

struct Summary {
    std::string workspace;
    std::string folder;
    uint64_t bytes = 0;
    uint64_t cache_bytes = 0;
    bool is_in_use = false;
    bool is_gone = false;  // its workspace
};

enum class Scope : uint8_t { this_workspace, all };

// The largest first.
std::vector<Summary> list(const Workspace& workspace, Scope scope);
// With their package caches. Lists them as they were; those in use have stayed.
std::vector<Summary> clear(const Workspace& workspace, Scope scope);

Json to_json(const std::vector<Summary>& homes);

// Once a day, removes those whose workspace has been gone for long enough. It never throws.
void expire(const std::string& state);

}  // namespace cordon::home

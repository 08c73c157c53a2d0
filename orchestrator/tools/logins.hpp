// Places such as ~/.ssh, which a grant of a folder above them does not open.
#pragma once

#include "orchestrator/policy/spec/user_context.hpp"
#include "proto/rules/links.hpp"

namespace cordon {

struct LoginPlace {
    std::string written;
    Location at;
};

// Those that the presets hide.
std::vector<LoginPlace> login_places(const UserContext& caller);

}  // namespace cordon

// The network part of a policy.
#pragma once

#include "proto/json/field.hpp"

namespace cordon {

enum class NetworkMode : uint8_t { none, unrestricted };
inline constexpr std::array<Named<NetworkMode>, 2> network_mode_names{{
    {"none", NetworkMode::none},
    {"unrestricted", NetworkMode::unrestricted},
}};

struct NetworkPolicy {
    NetworkMode mode = NetworkMode::none;
    bool all_unix_sockets = false;
};

}  // namespace cordon

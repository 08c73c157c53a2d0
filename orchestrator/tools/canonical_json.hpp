#pragma once

#include "proto/json/value.hpp"

namespace cordon {

// What JavaScript's JSON.stringify gives once each object has been rebuilt with its keys sorted.
std::string canonical_json(const Json& value);

}  // namespace cordon

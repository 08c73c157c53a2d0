// Why the helper gave up. The numbers are its exit codes, and scripts rely on them.
#pragma once

#include <cstdint>

#include "proto/base/result.hpp"

namespace cordon::helper {

enum class Stage : uint8_t {
    usage = 64,
    policy = 70,
    landlock = 71,
    seccomp = 72,
    capabilities = 73,
    exec = 74,
    permissions = 75,
    setuid = 76,
};

struct Failure {
    Stage stage;
    Error error;
};

}  // namespace cordon::helper

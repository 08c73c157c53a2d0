#pragma once

#include <sys/random.h>
#include <unistd.h>

#include "orchestrator/support/failure.hpp"

namespace cordon {

// Of at most 256 bytes that cannot be guessed.
inline std::string random_hex(size_t count) {
    std::string bytes(count, '\0');
    if (::getentropy(bytes.data(), bytes.size()) != 0) throw Failure(os_error("getentropy"));
    return to_hex(bytes);
}

}  // namespace cordon

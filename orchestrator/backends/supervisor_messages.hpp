// What a supervisor may say, and when. It shares its sandbox with the command, so nothing else is believed.
#pragma once

#include "orchestrator/backends/enforcement.hpp"
#include "proto/wire/control.hpp"

namespace cordon {

enum class Stage : uint8_t {
    opening,  // the first message on a sandbox's channel
    making_socket,
    starting,  // the first on a run's
    running,
    ended,  // the command has, though not all that it started
};

// Fails unless its type belongs to that stage, and its number, text and descriptors to that type.
Status check_message(const control::Message& message, Stage stage);

// From an exit's text. A number that is missing or absurd reads as 0.
Usage parse_usage(std::string_view text);

}  // namespace cordon

// `sandbox-helper --file`: reads or changes a file for the engine. It is started as a command is, and has no
// right that a command lacks.
#pragma once

#include "proto/base/result.hpp"

namespace cordon::helper {

// As proto/wire/file_call.hpp describes. Returns the exit code.
int serve_file_call(std::string_view text);

}  // namespace cordon::helper

#pragma once

#include <string_view>

namespace cordon {

// restart_calls_linux.cpp, as a shared library.
std::string_view restart_calls_library();

}  // namespace cordon

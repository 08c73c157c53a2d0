// For what must hold if cordon itself is right. It is checked in every build, since stopping fails closed.
#pragma once

#include <string_view>

namespace cordon {

[[noreturn]] void stop_on_bug(std::string_view what, std::string_view detail);

}  // namespace cordon

#define ASSERT(condition) ((condition) ? void() : ::cordon::stop_on_bug(__FILE__, #condition))

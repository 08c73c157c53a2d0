// Lines for the user on stderr. Only the programs' own front ends call these.
#pragma once

#include <string_view>

namespace cordon::log {

void set_name(std::string_view program);
void set_debug(bool enabled);

// Whatever a message holds, it comes out as one line of plain text.
void notice(std::string_view message);
void debug(std::string_view message);

}  // namespace cordon::log

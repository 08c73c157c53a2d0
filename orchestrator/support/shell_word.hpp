#pragma once

#include <string>
#include <string_view>

namespace cordon {

// Quoted if a shell would not take it as it stands.
std::string shell_word(std::string_view text);

}  // namespace cordon

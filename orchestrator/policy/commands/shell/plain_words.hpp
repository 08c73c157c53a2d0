// Shell text that means the same without a shell.
#pragma once

#include <optional>
#include <string>
#include <vector>

namespace cordon::shell {

// Nothing if the text is more than a program and its arguments, quoted or not. Leaving the sandbox depends
// on this, so unlike read_script it takes only what it knows to be harmless.
std::optional<std::vector<std::string>> plain_words(std::string_view text);

}  // namespace cordon::shell

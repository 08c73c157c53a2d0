// Shell text, split into simple commands. Nothing is expanded or looked up.
#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <vector>

namespace cordon::shell {

// Of substitutions, shells within shells, and wrappers. What lies deeper is not read.
inline constexpr size_t deepest = 16;

struct Redirection {
    bool writes = false;
    std::string target;
};

// How a command follows the one before it at its depth.
enum class Joint : uint8_t { first, sequence, pipe };

struct Command {
    // Without quotes, keywords and leading assignments. A variable stays as written, and a substitution
    // becomes "$()".
    std::vector<std::string> words;
    std::vector<Redirection> redirections;
    bool defines_function = false;  // named by its one word; the body's commands follow
    Joint joint = Joint::first;
    size_t depth = 0;
};

using CommandSink = std::function<void(const Command&)>;

// Hands over one command at a time, since megabytes of them would take far more memory than their text.
// False if something is left open or nested too deep; what could be read has been handed over even so.
bool read_script(std::string_view text, size_t depth, const CommandSink& sink);

// NAME=…, NAME+=… or NAME[…]=…
bool is_assignment(std::string_view word);

}  // namespace cordon::shell

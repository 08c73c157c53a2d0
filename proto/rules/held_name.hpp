// A protected name, as the unit that is held: the whole file, link or folder gets one copy.
#pragma once

#include <cstdint>
#include <string>

namespace cordon {

// What becomes of the host's file when the command removes the name.
enum class Removal : uint8_t {
    direct,     // it goes too, as it may without holding
    set_aside,  // it moves to the store, since a mount cannot hide it
    stays,      // its absence would loosen a tool's rules
};

struct HeldName {
    std::string path;
    std::string tool;  // that obeys it
    Removal removal = Removal::direct;
    bool is_settings = false;    // git's, which are merged by key
    bool has_two_parts = false;  // such as .claude/hooks

    explicit operator bool() const { return !path.empty(); }
};

}  // namespace cordon

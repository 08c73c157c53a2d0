// What a command leaves running may still be doing the command's work, as tee or git's background gc is. It
// gets a short while, for as long as it shows signs of that.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

namespace cordon::helper {

class Leftovers {
public:
    static constexpr int interval_ms = 50;

    // `proc` is the /proc folder.
    explicit Leftovers(int proc);

    // Their names, once they have been idle or slow for too long.
    std::optional<std::string> overstaying();

private:
    int proc_;
    int64_t began_, last_look_, last_active_;
    std::string progress_;  // whatever changes while they work
};

}  // namespace cordon::helper

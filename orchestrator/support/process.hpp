// What the system tells of another process. process_linux.cpp and process_darwin.cpp ask it.
#pragma once

#include <sys/types.h>

#include <optional>
#include <string>
#include <vector>

namespace cordon::platform {

struct ProcessFacts {
    pid_t pid = 0;
    pid_t parent = 0;
    std::string birth;  // tells it from every other that has had its number, on any machine
    // These are empty if it keeps them to itself.
    std::vector<std::string> words;
    std::string folder;
    std::string program;
};

// Nothing if it has ended, or cannot be seen.
std::optional<ProcessFacts> examine_process(pid_t pid);

}  // namespace cordon::platform

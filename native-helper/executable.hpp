// execvp in two halves, so that nothing is allocated once the filter is in force.
#pragma once

#include <string>
#include <vector>

namespace cordon::helper {

class Executable {
public:
    // A name without a slash is looked for on the PATH of `environment`.
    Executable(std::vector<std::string> argv, std::vector<std::string> environment);
    Executable(const Executable&) = delete;
    Executable& operator=(const Executable&) = delete;
    ~Executable() = default;

    // Returns only on failure, with the errno that a shell would report.
    int exec();

private:
    std::vector<std::string> argv_;
    std::vector<std::string> environment_;
    std::vector<std::string> candidates_;
    std::string shell_ = "/bin/sh";
    std::vector<char*> shell_and_argv_;
    std::vector<char*> environment_pointers_;
};

}  // namespace cordon::helper

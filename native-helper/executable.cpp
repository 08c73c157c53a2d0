#include "native-helper/executable.hpp"

#include <unistd.h>

#include <cerrno>

#include "proto/base/text.hpp"

namespace cordon::helper {
namespace {

std::vector<std::string> candidates_for(const std::string& name,
                                        const std::vector<std::string>& environment) {
    if (name.empty() || contains(name, '/')) return {name};
    constexpr std::string_view prefix = "PATH=";
    const auto path =
        std::ranges::find_if(environment, [&](const auto& entry) { return entry.starts_with(prefix); });
    const std::string folders =
        path != environment.end() ? path->substr(prefix.size()) : "/usr/local/bin:/usr/bin:/bin";

    std::vector<std::string> candidates;
    for (size_t start = 0; start <= folders.size();) {
        const size_t end = std::min(folders.find(':', start), folders.size());
        candidates.push_back(concat(end == start ? "." : folders.substr(start, end - start), "/", name));
        start = end + 1;
    }
    return candidates;
}

}  // namespace

Executable::Executable(std::vector<std::string> argv, std::vector<std::string> environment)
    : argv_(std::move(argv)),
      environment_(std::move(environment)),
      candidates_(candidates_for(argv_.front(), environment_)) {
    shell_and_argv_.push_back(shell_.data());
    for (std::string& word : argv_) shell_and_argv_.push_back(word.data());
    shell_and_argv_.push_back(nullptr);
    for (std::string& entry : environment_) environment_pointers_.push_back(entry.data());
    environment_pointers_.push_back(nullptr);
}

int Executable::exec() {
    int reason = ENOENT;
    for (std::string& candidate : candidates_) {
        ::execve(candidate.c_str(), &shell_and_argv_[1], environment_pointers_.data());
        if (errno == ENOEXEC) {
            // A script without a #! line.
            shell_and_argv_[1] = candidate.data();
            ::execve(shell_.c_str(), shell_and_argv_.data(), environment_pointers_.data());
            return ENOEXEC;
        }
        if (errno == EACCES) {
            reason = EACCES;
        } else if (errno != ENOENT && errno != ENOTDIR) {
            return errno;
        }
    }
    return reason;
}

}  // namespace cordon::helper

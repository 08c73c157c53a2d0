#include "orchestrator/support/spawn.hpp"

#include <fcntl.h>
#include <spawn.h>

#include <csignal>

#include "orchestrator/support/platform.hpp"

namespace cordon {

Result<pid_t> spawn_apart(std::vector<std::string> argv, std::vector<std::string> environment,
                          std::span<const int> descriptors) {
    // Copies above the targets, so that placing one cannot overwrite another.
    const auto count = static_cast<int>(descriptors.size());
    std::vector<Fd> sources;
    for (const int fd : descriptors) {
        if (!sources.emplace_back(::fcntl(fd, F_DUPFD_CLOEXEC, count))) {
            return Error{os_error("cannot copy a descriptor").message};
        }
    }

    posix_spawn_file_actions_t actions;
    posix_spawnattr_t attributes;
    sigset_t all;
    sigset_t none;
    ::sigfillset(&all);
    ::sigemptyset(&none);
    ::posix_spawn_file_actions_init(&actions);
    ::posix_spawnattr_init(&attributes);
    ::posix_spawnattr_setsigdefault(&attributes, &all);
    ::posix_spawnattr_setsigmask(&attributes, &none);
    short flags = POSIX_SPAWN_SETSID | POSIX_SPAWN_SETSIGDEF | POSIX_SPAWN_SETSIGMASK;
    int failure = ::posix_spawn_file_actions_addchdir_np(&actions, "/");
    for (int target = 0; target < count && failure == 0; ++target) {
        failure =
            ::posix_spawn_file_actions_adddup2(&actions, sources[static_cast<size_t>(target)].get(), target);
    }
    if (failure == 0) failure = platform::close_rest_on_spawn(actions, flags, count);
    ::posix_spawnattr_setflags(&attributes, flags);
    pid_t pid = 0;
    if (failure == 0) {
        failure = ::posix_spawn(&pid, argv.front().c_str(), &actions, &attributes, pointers_to(argv).data(),
                                pointers_to(environment).data());
    }
    ::posix_spawnattr_destroy(&attributes);
    ::posix_spawn_file_actions_destroy(&actions);
    if (failure != 0) {
        return Error{concat("cannot start ", quote(argv.front()), ": ", std::strerror(failure)), failure};
    }
    return pid;
}

std::vector<char*> pointers_to(std::vector<std::string>& words) {
    std::vector<char*> pointers(words.size() + 1);
    std::ranges::transform(words, pointers.begin(), [](std::string& word) { return word.data(); });
    return pointers;
}

}  // namespace cordon

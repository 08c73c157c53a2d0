#include "orchestrator/state/folder.hpp"

#include <fcntl.h>
#include <sys/file.h>

#include <thread>

#include "orchestrator/policy/resolve/files.hpp"
#include "proto/rules/links.hpp"
#include "proto/rules/paths.hpp"

namespace cordon {

Result<std::string> state_folder(const UserContext& caller) {
    const std::string state = caller.state_home();
    if (state.empty()) return error("there is no folder for cordon's state; set HOME or XDG_STATE_HOME");
    return join_path(state, "cordon");
}

Result<Fd> open_state_folder(const UserContext& caller) {
    const std::string path = TRY(state_folder(caller));
    const Location location = locate(path);
    Fd folder = TRY(make_folders(location.path));
    struct stat status{};
    if (::fstat(folder.get(), &status) != 0 || !S_ISDIR(status.st_mode) || status.st_uid != ::geteuid()) {
        return error(quote(path), " is not a folder of yours");
    }
    if ((status.st_mode & 0777U) == 0700) return folder;
    // A link could lead to any folder, whose mode is not cordon's to change.
    if (!is_same_file(path, location.path)) {
        return error(quote(path), " is a link to a folder whose mode is not 0700");
    }
    if (::chmod(location.path.c_str(), 0700) != 0) return os_error("cannot make ", quote(path), " private");
    return folder;
}

Result<Fd> open_own_file(int folder, const std::string& name, int flags, struct stat& status) {
    Fd file(::openat(folder, name.c_str(), flags | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY | O_CLOEXEC, 0600));
    if (!file && errno != ELOOP) return os_error("cannot open ", name);
    if (file && ::fstat(file.get(), &status) != 0) return os_error("cannot examine ", name);
    if (!file || !S_ISREG(status.st_mode) || status.st_nlink > 1 || status.st_uid != ::geteuid()) {
        return error(name, " is a link, or not a regular file of yours; move it away");
    }
    return file;
}

// flock has no timeout, and an alarm would reach the whole process.
Status lock_until(int file, std::string_view name, std::chrono::steady_clock::time_point deadline) {
    constexpr std::chrono::microseconds longest_pause(5000);
    for (std::chrono::microseconds pause(50); ::flock(file, LOCK_EX | LOCK_NB) != 0;
         pause = std::min(2 * pause, longest_pause)) {
        if (errno != EWOULDBLOCK) return os_error("cannot lock ", name);
        if (std::chrono::steady_clock::now() >= deadline)
            return error("another process keeps ", name, " locked");
        std::this_thread::sleep_for(pause);
    }
    return {};
}

}  // namespace cordon

#include <fcntl.h>
#include <libproc.h>
#include <mach-o/dyld.h>
#include <malloc/malloc.h>
#include <sys/event.h>
#include <sys/select.h>
#include <sys/socket.h>
#include <sys/stat.h>

#include <cctype>
#include <climits>

#include "orchestrator/support/platform.hpp"

namespace cordon::platform {
namespace {

Fd prepared(int number) {
    Fd socket(number);
    if (!socket) return socket;
    // It fails once the peer has left, and then the next call says so.
    const int on = 1;
    ::setsockopt(number, SOL_SOCKET, SO_NOSIGPIPE, &on, sizeof on);
    if (::fcntl(number, F_SETFD, FD_CLOEXEC) != 0 || ::fcntl(number, F_SETFL, O_NONBLOCK) != 0)
        socket.reset();
    return socket;
}

bool add_event(int queue, int subject, int16_t filter, uint32_t details = 0) {
    struct kevent change{};
    EV_SET(&change, static_cast<uintptr_t>(subject), filter, EV_ADD, details, 0, nullptr);
    return ::kevent(queue, &change, 1, nullptr, 0, nullptr) == 0;
}

int take_event(int queue) {
    struct kevent event{};
    const timespec at_once{};
    return ::kevent(queue, nullptr, 0, &event, 1, &at_once) == 1 ? static_cast<int>(event.ident) : -1;
}

}  // namespace

const bool is_macos = true;
const short peer_has_finished = POLLHUP;
const bool can_splice = false;
const uint64_t resident_size_unit = 1;
const int open_for_search = O_RDONLY;

Fd new_socket(int family, int type) {
    return prepared(::socket(family, type, 0));
}

Fd accept(int listener) {
    return prepared(::accept(listener, nullptr, nullptr));
}

int family_of_socket(int socket) {
    sockaddr_storage address{};
    socklen_t size = sizeof address;
    return ::getsockname(socket, reinterpret_cast<sockaddr*>(&address), &size) == 0 ? address.ss_family : -1;
}

bool make_private_before_binding(int /*socket*/) {
    return true;
}

Fd new_connection_set() {
    return Fd(::kqueue());
}

bool add_to_connection_set(int set, int socket) {
    return add_event(set, socket, EVFILT_WRITE);
}

int take_from_connection_set(int set) {
    return take_event(set);
}

ssize_t splice(int /*from*/, int /*to*/, size_t /*most*/) {
    errno = ENOSYS;
    return -1;
}

void resize_pipe(int /*pipe*/, int /*size*/) {}

Fd watch_exit(pid_t child) {
    Fd queue(::kqueue());
    if (!queue || add_event(queue.get(), child, EVFILT_PROC, NOTE_EXIT)) return queue;
    // It has exited already, and a pipe without a writer is readable.
    return errno == ESRCH ? make_pipe().or_empty().reader : Fd();
}

int close_rest_on_spawn(posix_spawn_file_actions_t& /*actions*/, short& flags, int /*first*/) {
    flags |= POSIX_SPAWN_CLOEXEC_DEFAULT;
    return 0;
}

// getsid does not find zombies.
std::vector<pid_t> processes_in_session(pid_t session) {
    constexpr size_t started_meanwhile = 1024;
    std::vector<pid_t> all(static_cast<size_t>(std::max(::proc_listallpids(nullptr, 0), 0)) +
                           started_meanwhile);
    const int count = ::proc_listallpids(all.data(), static_cast<int>(all.size() * sizeof(pid_t)));
    all.resize(static_cast<size_t>(std::max(count, 0)));
    std::erase_if(all, [&](pid_t pid) { return pid <= 0 || ::getsid(pid) != session; });
    return all;
}

std::string own_program() {
    std::array<char, PATH_MAX> given{};
    std::array<char, PATH_MAX> canonical{};
    auto size = static_cast<uint32_t>(given.size());
    // It may be relative, and this is first asked before the folder changes.
    static const std::string path = ::_NSGetExecutablePath(given.data(), &size) == 0 &&
                                            ::realpath(given.data(), canonical.data()) != nullptr
                                        ? canonical.data()
                                        : "/";
    return path;
}

std::string own_affinity() {
    return {};
}

void release_memory() {
    ::malloc_zone_pressure_relief(nullptr, 0);
}

void use_one_heap() {}

Fd watch_signals(const sigset_t& signals) {
    Fd queue(::kqueue());
    for (int number = 1; number < NSIG && queue; ++number) {
        if (::sigismember(&signals, number) == 1 && !add_event(queue.get(), number, EVFILT_SIGNAL))
            queue.reset();
    }
    return queue;
}

int take_signal(int watch) {
    int number = take_event(watch);
    if (number < 0) return 0;
    // The queue only counts. Left pending, the signal would strike when it is next unblocked.
    sigset_t set;
    if (::sigpending(&set) == 0 && ::sigismember(&set, number) == 1) {
        ::sigemptyset(&set);
        ::sigaddset(&set, number);
        ::sigwait(&set, &number);
    }
    return number;
}

int last_ordinary_signal() {
    return NSIG - 1;
}

int last_signal() {
    return NSIG - 1;
}

std::string signal_name(int number) {
    if (number <= 0 || number >= NSIG) return concat("SIG", number);
    std::string name = concat("SIG", sys_signame[number]);
    for (char& letter : name) letter = static_cast<char>(std::toupper(letter));
    return name;
}

std::optional<uint64_t> terminal_device(int fd) {
    struct stat status{};
    if (::isatty(fd) == 0 || ::fstat(fd, &status) != 0) return std::nullopt;
    return static_cast<uint64_t>(status.st_rdev);
}

std::string terminal_path(int fd) {
    std::array<char, PATH_MAX> path{};
    return ::ttyname_r(fd, path.data(), path.size()) == 0 ? path.data() : "";
}

int poll_terminals(std::span<pollfd> watched, int milliseconds) {
    fd_set readable{};
    fd_set writable{};
    int count = 0;
    for (pollfd& each : watched) {
        each.revents = 0;
        if (each.fd < 0 || each.fd >= FD_SETSIZE) continue;
        if ((each.events & POLLIN) != 0) FD_SET(each.fd, &readable);
        if ((each.events & POLLOUT) != 0) FD_SET(each.fd, &writable);
        count = std::max(count, each.fd + 1);
    }
    timeval limit{milliseconds / 1000, milliseconds % 1000 * 1000};
    const int ready = ::select(count, &readable, &writable, nullptr, milliseconds < 0 ? nullptr : &limit);
    for (pollfd& each : watched) {
        if (ready <= 0 || each.fd < 0 || each.fd >= FD_SETSIZE) continue;
        // select cannot tell a hang-up from input. Whoever then reads nothing knows which it was.
        if (FD_ISSET(each.fd, &readable)) each.revents |= POLLIN | POLLHUP;
        if (FD_ISSET(each.fd, &writable)) each.revents |= POLLOUT;
    }
    return ready;
}

// macOS has none of its own to load, and a bare name would be looked for in the current folder.
std::string tls_library(int version) {
#ifdef __aarch64__
    return concat("/opt/homebrew/lib/libssl.", version, ".dylib");
#else
    return concat("/usr/local/lib/libssl.", version, ".dylib");
#endif
}

bool is_marked_as_delegated(const std::string& /*cgroup*/) {
    return false;
}

bool has_seccomp() {
    return false;
}

std::pair<timespec, timespec> times_of(const struct stat& status) {
    return {status.st_mtimespec, status.st_ctimespec};
}

uint64_t birth_time(const std::string& path) {
    struct stat status{};
    if (::stat(path.c_str(), &status) != 0) return 0;
    return static_cast<uint64_t>((status.st_birthtimespec.tv_sec * 1'000'000'000) +
                                 status.st_birthtimespec.tv_nsec);
}

bool exchange(int folder, const std::string& name, int other_folder, const std::string& other_name) {
    return ::renameatx_np(folder, name.c_str(), other_folder, other_name.c_str(), RENAME_SWAP) == 0;
}

}  // namespace cordon::platform

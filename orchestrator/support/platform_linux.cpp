#include <fcntl.h>
#include <malloc.h>
#include <sched.h>
#include <sys/epoll.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/xattr.h>

#include <charconv>

#include "orchestrator/support/platform.hpp"
#include "proto/base/folders.hpp"

namespace cordon::platform {
namespace {

bool is_zombie(pid_t pid) {
    const Fd file(::open(concat("/proc/", pid, "/stat").c_str(), O_RDONLY | O_CLOEXEC));
    const std::string line = read_all(file.get(), 4096).or_empty();
    const size_t name_end = line.rfind(')');
    return name_end == std::string::npos || std::string_view(line).substr(name_end).starts_with(") Z");
}

}  // namespace

const bool is_macos = false;
const short peer_has_finished = POLLRDHUP;
const bool can_splice = true;
const uint64_t resident_size_unit = 1024;
const int open_for_search = O_PATH;

Fd new_socket(int family, int type) {
    return Fd(::socket(family, type | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
}

Fd accept(int listener) {
    return Fd(::accept4(listener, nullptr, nullptr, SOCK_CLOEXEC | SOCK_NONBLOCK));
}

int family_of_socket(int socket) {
    return socket_option(socket, SO_DOMAIN);
}

// bind takes the file's mode from the socket's.
bool make_private_before_binding(int socket) {
    return ::fchmod(socket, 0600) == 0;
}

Fd new_connection_set() {
    return Fd(::epoll_create1(EPOLL_CLOEXEC));
}

bool add_to_connection_set(int set, int socket) {
    epoll_event event{EPOLLOUT, {.fd = socket}};
    return ::epoll_ctl(set, EPOLL_CTL_ADD, socket, &event) == 0;
}

int take_from_connection_set(int set) {
    epoll_event event{};
    return ::epoll_wait(set, &event, 1, 0) == 1 ? event.data.fd : -1;
}

ssize_t splice(int from, int to, size_t most) {
    return ::splice(from, nullptr, to, nullptr, most, SPLICE_F_MOVE | SPLICE_F_NONBLOCK);
}

void resize_pipe(int pipe, int size) {
    ::fcntl(pipe, F_SETPIPE_SZ, size);
}

Fd watch_exit(pid_t child) {
    return Fd(static_cast<int>(::syscall(SYS_pidfd_open, child, 0)));
}

int close_rest_on_spawn(posix_spawn_file_actions_t& actions, short& /*flags*/, int first) {
    return ::posix_spawn_file_actions_addclosefrom_np(&actions, first);
}

std::vector<pid_t> processes_in_session(pid_t session) {
    std::vector<pid_t> members;
    const Result<std::vector<FolderEntry>> entries = list_folder("/proc");
    for (const FolderEntry& entry : entries.or_empty()) {
        pid_t pid = 0;
        std::from_chars(entry.name.data(), entry.name.data() + entry.name.size(), pid);
        if (pid > 0 && ::getsid(pid) == session && !is_zombie(pid)) members.push_back(pid);
    }
    return members;
}

std::string own_program() {
    return "/proc/self/exe";
}

std::string own_affinity() {
    cpu_set_t allowed{};
    if (::sched_getaffinity(0, sizeof allowed, &allowed) != 0) return {};
    return {reinterpret_cast<const char*>(&allowed), sizeof allowed};
}

void release_memory() {
    (void)::malloc_trim(0);
}

void use_one_heap() {
    ::mallopt(M_ARENA_MAX, 1);
}

Fd watch_signals(const sigset_t& signals) {
    return Fd(::signalfd(-1, &signals, SFD_CLOEXEC | SFD_NONBLOCK));
}

int take_signal(int watch) {
    signalfd_siginfo received{};
    return ::read(watch, &received, sizeof received) > 0 ? static_cast<int>(received.ssi_signo) : 0;
}

int last_ordinary_signal() {
    return SIGRTMIN - 1;
}

int last_signal() {
    return SIGRTMAX;
}

std::string signal_name(int number) {
    if (const char* name = ::sigabbrev_np(number)) return concat("SIG", name);
    return number >= SIGRTMIN ? concat("SIGRTMIN+", number - SIGRTMIN) : concat("SIG", number);
}

std::optional<uint64_t> terminal_device(int fd) {
    unsigned device = 0;
    if (::isatty(fd) == 0 || ::ioctl(fd, TIOCGDEV, &device) != 0) return std::nullopt;
    return device;
}

std::string terminal_path(int fd) {
    return concat("/proc/self/fd/", fd);
}

int poll_terminals(std::span<pollfd> watched, int milliseconds) {
    return ::poll(watched.data(), watched.size(), milliseconds);
}

std::string tls_library(int version) {
    return concat("libssl.so.", version);
}

bool is_marked_as_delegated(const std::string& cgroup) {
    char mark = 0;
    return ::getxattr(cgroup.c_str(), "user.delegate", &mark, 1) == 1 && mark == '1';
}

bool has_seccomp() {
    return ::prctl(PR_GET_SECCOMP, 0, 0, 0, 0) >= 0;
}

std::pair<timespec, timespec> times_of(const struct stat& status) {
    return {status.st_mtim, status.st_ctim};
}

uint64_t birth_time(const std::string& path) {
    struct statx status{};
    if (::statx(AT_FDCWD, path.c_str(), 0, STATX_BTIME, &status) != 0 || (status.stx_mask & STATX_BTIME) == 0)
        return 0;
    return (static_cast<uint64_t>(status.stx_btime.tv_sec) * 1'000'000'000) + status.stx_btime.tv_nsec;
}

bool exchange(int folder, const std::string& name, int other_folder, const std::string& other_name) {
    return ::renameat2(folder, name.c_str(), other_folder, other_name.c_str(), RENAME_EXCHANGE) == 0;
}

}  // namespace cordon::platform

// What Linux and macOS do differently. Each has a platform_*.cpp; nothing in them decides anything.
#pragma once

#include <poll.h>
#include <spawn.h>
#include <sys/stat.h>

#include <csignal>
#include <cstdint>
#include <vector>

#include "proto/base/fd.hpp"

#ifdef __APPLE__
// Macros hide the functions of the same names.
#undef sigaddset
#undef sigemptyset
#undef sigfillset
#undef sigismember
extern char** environ;
#endif

namespace cordon::platform {

extern const bool is_macos;

// Calls that return an Fd, a bool or -1 set errno.

// Sockets are made non-blocking, and closed on exec.
Fd new_socket(int family, int type);
Fd accept(int listener);
int family_of_socket(int socket);
// For a unix socket, so that its file will get mode 0600; where that cannot be, it does nothing.
bool make_private_before_binding(int socket);
// The event of poll that says that the peer sends no more.
extern const short peer_has_finished;

// Readable when one of its sockets has connected or failed to.
Fd new_connection_set();
bool add_to_connection_set(int set, int socket);
int take_from_connection_set(int set);

// From a socket to a pipe or back, without a copy and without blocking.
extern const bool can_splice;
ssize_t splice(int from, int to, size_t most);
void resize_pipe(int pipe, int size);

// Readable once the child has exited.
Fd watch_exit(pid_t child);
// The child gets no descriptors from `first` up. Returns errno.
int close_rest_on_spawn(posix_spawn_file_actions_t& actions, short& flags, int first);
// Without zombies.
std::vector<pid_t> processes_in_session(pid_t session);
std::string own_program();
std::string own_affinity();  // a cpu_set_t, or empty
// The unit of ru_maxrss, in bytes.
extern const uint64_t resident_size_unit;
// Gives the system what the allocator holds and does not use.
void release_memory();
// For all threads, where the allocator has that choice.
void use_one_heap();

// Readable when one of these blocked signals has come.
Fd watch_signals(const sigset_t& signals);
// 0 if none is waiting.
int take_signal(int watch);
// Of those that are not real-time signals, and of all.
int last_ordinary_signal();
int last_signal();
std::string signal_name(int number);

// Equal for two descriptors of one terminal.
std::optional<uint64_t> terminal_device(int fd);
// A path that opens the terminal anew.
std::string terminal_path(int fd);
// poll, which on macOS does not work for terminals.
int poll_terminals(std::span<pollfd> watched, int milliseconds);

// When it was last modified, and last changed in any way.
std::pair<timespec, timespec> times_of(const struct stat& status);
// In nanoseconds; 0 if the file system does not say.
uint64_t birth_time(const std::string& path);
// Swaps two names.
bool exchange(int folder, const std::string& name, int other_folder, const std::string& other_name);

// The flag that opens a folder only to look names up in it.
extern const int open_for_search;
// The system's, for dlopen.
std::string tls_library(int version);

// By systemd.
bool is_marked_as_delegated(const std::string& cgroup);
bool has_seccomp();

}  // namespace cordon::platform

#include <fcntl.h>
#include <linux/filter.h>
#include <linux/openat2.h>
#include <linux/seccomp.h>
#include <poll.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

#include <atomic>
#include <csignal>
#include <cstdio>
#include <thread>

#include "orchestrator/support/file_watch.hpp"
#include "orchestrator/support/watch_reads.hpp"

namespace cordon {
namespace {

// They touch only this process, or ask what stays the same while it lives. FileWatch compares `uname`.
constexpr auto calls_that_read_no_file = std::to_array<long>({
    SYS_brk,
    SYS_madvise,
    SYS_mprotect,
    SYS_mremap,
    SYS_munmap,
    SYS_futex,
    SYS_lseek,
    SYS_getpid,
    SYS_gettid,
    SYS_getuid,
    SYS_getgid,
    SYS_geteuid,
    SYS_getegid,
    SYS_uname,
    SYS_seccomp,
    SYS_landlock_create_ruleset,
});

// Returns the listener, or -1.
int stop_this_thread_at_each_call() {
    // A handler would make a stopped call fail.
    sigset_t all;
    ::sigfillset(&all);
    ::pthread_sigmask(SIG_SETMASK, &all, nullptr);
    std::array<sock_filter, 4> filter{{
        {BPF_LD | BPF_W | BPF_ABS, 0, 0, offsetof(seccomp_data, nr)},
        {BPF_JMP | BPF_JEQ | BPF_K, 0, 1, SYS_close},
        {BPF_RET | BPF_K, 0, 0, SECCOMP_RET_ALLOW},
        {BPF_RET | BPF_K, 0, 0, SECCOMP_RET_USER_NOTIF},
    }};
    const sock_fprog program{filter.size(), filter.data()};
    ::prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
    return static_cast<int>(
        ::syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, SECCOMP_FILTER_FLAG_NEW_LISTENER, &program));
}

// It allocates nothing, as the stopped thread may hold the allocator's lock.
class CallWatcher {
public:
    explicit CallWatcher(FileWatch& files) : files_(&files) {}

    // Until the thread has ended.
    void serve(int listener, const std::atomic<bool>& is_done) {
        for (;;) {
            pollfd news{listener, POLLIN, 0};
            if (::poll(&news, 1, -1) <= 0) continue;
            if ((news.revents & POLLIN) == 0 && is_done) return;
            seccomp_notif call{};
            if ((news.revents & POLLIN) == 0 || ::ioctl(listener, SECCOMP_IOCTL_NOTIF_RECV, &call) != 0)
                continue;
            seccomp_notif_resp answer{.id = call.id, .flags = SECCOMP_USER_NOTIF_FLAG_CONTINUE};
            if (!is_done) judge(call.data, answer);
            ::ioctl(listener, SECCOMP_IOCTL_NOTIF_SEND, &answer);
        }
    }

    Status outcome() const {
        if (!unwatched_call_) return {};
        return error("system call ", *unwatched_call_, " cannot be watched", path_[0] != 0 ? " at " : "",
                     printable(path_.data()));
    }

private:
    using Read = FileWatch::Read;

    void judge(const seccomp_data& call, seccomp_notif_resp& answer) {
        if (call.nr == SYS_prctl && call.args[0] == PR_GET_SECCOMP) {
            // As any other thread would be told.
            answer.flags = 0;
            answer.val = ::prctl(PR_GET_SECCOMP, 0, 0, 0, 0);
            return;
        }
        if (!unwatched_call_ && !watch(call)) unwatched_call_ = call.nr;
        // Nobody wants the result now, and a child would inherit the filter.
        if (unwatched_call_ && makes_something(call)) answer = {.id = answer.id, .error = -EPERM};
    }

    static bool writes(uint64_t flags) { return (flags & (O_ACCMODE | O_CREAT | O_TRUNC)) != O_RDONLY; }

    static bool makes_something(const seccomp_data& call) {
        switch (call.nr) {
#ifdef SYS_fork
        case SYS_fork:
        case SYS_vfork:
        case SYS_mkdir:
#endif
        case SYS_clone:
        case SYS_clone3:
        case SYS_mkdirat: return true;
        default: return call.nr == SYS_openat && writes(call.args[2]);
        }
    }

    // The thread shares our memory.
    template <typename Value>
    static const Value* pointed_at(uint64_t argument) {
        return reinterpret_cast<const Value*>(argument);  // NOLINT(performance-no-int-to-ptr)
    }

    bool watch(const seccomp_data& call) {
        path_[0] = '\0';
        const auto first = static_cast<int>(call.args[0]);
        const auto name = [&](size_t index) { return pointed_at<char>(call.args[index]); };
        switch (call.nr) {
#ifdef SYS_access
        case SYS_access:
        case SYS_readlink:
        case SYS_stat:
        case SYS_lstat: return add(AT_FDCWD, name(0), Read::lookup);
#endif
        case SYS_faccessat:
        case SYS_faccessat2:
        case SYS_newfstatat:
        case SYS_statx:
        case SYS_readlinkat: return add(first, name(1), Read::lookup);
        case SYS_openat: return !writes(call.args[2]) && add(first, name(1), Read::lookup);
        case SYS_openat2: {
            const auto* how = pointed_at<open_how>(call.args[2]);
            return !writes(how->flags) && (how->resolve & RESOLVE_IN_ROOT) == 0 &&
                   add(first, name(1), Read::lookup);
        }
        case SYS_fstat: return add(first, "", Read::lookup);
        case SYS_getdents64: return add(first, "", Read::listing);
        case SYS_read:
        case SYS_pread64: return add(first, "", Read::content);
        case SYS_mmap: return (call.args[3] & MAP_ANONYMOUS) != 0;
        default: return contains(calls_that_read_no_file, call.nr);
        }
    }

    bool add(int folder, const char* name, Read read) {
        const std::string_view rest = name != nullptr ? name : "";
        size_t length = 0;
        if (!rest.starts_with('/')) {
            std::array<char, 32> link{};
            std::ignore = std::snprintf(link.data(), link.size(), "/proc/self/fd/%d", folder);
            const ssize_t count = ::readlink(link.data(), path_.data(), PATH_MAX);
            length = count > 0 ? static_cast<size_t>(count) : 0;
            path_[length] = '\0';
            if (path_[0] != '/' || length == PATH_MAX ||
                std::string_view(path_.data()).ends_with(" (deleted)"))
                return false;
            if (!rest.empty()) path_[length++] = '/';
        }
        if (rest.size() >= PATH_MAX) return false;
        length += rest.copy(&path_[length], rest.size());
        path_[length] = '\0';
        return files_->add({path_.data(), length}, read);
    }

    FileWatch* files_;
    std::array<char, size_t{2} * PATH_MAX + 1> path_{};
    std::optional<int> unwatched_call_;
};

}  // namespace

Result<IsUnchanged> watch_reads(const std::function<void()>& work) {
    const auto files = std::make_shared<FileWatch>();
    CallWatcher watcher(*files);
    constexpr int not_yet = -2;
    std::atomic<int> listener = not_yet;
    std::atomic<bool> is_done = false;
    std::thread watched([&] {
        listener = stop_this_thread_at_each_call();
        if (listener >= 0) work();
        is_done = true;
    });
    // Waking us would take a call, at which it would stop.
    while (listener == not_yet) std::this_thread::sleep_for(std::chrono::microseconds(50));
    const Fd calls(listener);
    if (calls) watcher.serve(calls.get(), is_done);
    watched.join();
    if (!calls) return error("no seccomp listener can be had");
    TRY(watcher.outcome());
    return IsUnchanged([files] { return files->is_unchanged(); });
}

}  // namespace cordon

#include "native-helper/supervisor/renamer.hpp"

#include <fcntl.h>
#include <linux/ioctl.h>
#include <linux/seccomp.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

#include <climits>
#include <optional>

namespace cordon::helper {
namespace {

struct Call {
    std::string_view name;
    bool has_folders;
    bool has_flags;
    long performed_by;
};

constexpr std::array<Call, 5> calls{{
    {"rename", false, false, SYS_renameat2},
    {"renameat", true, false, SYS_renameat2},
    {"renameat2", true, true, SYS_renameat2},
    {"link", false, false, SYS_linkat},
    {"linkat", true, true, SYS_linkat},
}};

constexpr unsigned wait_killable = 1U << 5U;  // SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV

int number_of(const Call& call) {
    return find_syscall(call.name)->number(native_architecture);
}

struct Operand {
    Fd folder;
    std::string path;

    std::string_view parent() const { return std::string_view(path).substr(0, path.rfind('/') + 1); }
};

std::optional<Operand> read_operand(int process, uint32_t pid, int folder, uint64_t address) {
    const Fd memory(::openat(process, "mem", O_RDONLY | O_CLOEXEC));
    std::string path(PATH_MAX, '\0');
    const ssize_t count = ::pread(memory.get(), path.data(), path.size(), static_cast<off_t>(address));
    const size_t length = path.find('\0');
    if (count <= 0 || length == 0 || length >= static_cast<size_t>(count)) return {};
    path.resize(length);
    // In our hands, these would name our own descriptors.
    for (const std::string_view own : {"/proc/self/fd/", "/dev/fd/"}) {
        if (path.starts_with(own)) path = concat("/proc/", pid, "/fd/", path.substr(own.size()));
    }
    if (path.starts_with("/proc/self/") || path.starts_with("/proc/thread-self/")) return {};
    const std::string start = folder == AT_FDCWD || path.starts_with('/') ? "cwd" : concat("fd/", folder);
    Fd opened(::openat(process, start.c_str(), O_PATH | O_DIRECTORY | O_CLOEXEC));
    if (!opened) return {};
    return Operand{std::move(opened), std::move(path)};
}

// The call's errno, or nothing to leave it to the kernel, which can only refuse more than we would.
std::optional<int> perform(int listener, int proc, seccomp_notif& request) {
    const auto* call = std::ranges::find(calls, request.data.nr, number_of);
    const Fd process(::openat(proc, concat(request.pid).c_str(), O_PATH | O_CLOEXEC));
    if (call == calls.end() || !process) return {};
    const auto& arguments = request.data.args;
    const int from_folder = call->has_folders ? static_cast<int>(arguments[0]) : AT_FDCWD;
    const int to_folder = call->has_folders ? static_cast<int>(arguments[2]) : AT_FDCWD;
    const auto from =
        read_operand(process.get(), request.pid, from_folder, arguments[call->has_folders ? 1 : 0]);
    const auto to = read_operand(process.get(), request.pid, to_folder, arguments[call->has_folders ? 3 : 1]);
    if (!from || !to || (from_folder == to_folder && from->parent() == to->parent())) return {};
    if (::syscall(SYS_ioctl, listener, SECCOMP_IOCTL_NOTIF_ID_VALID, &request.id) != 0) return {};
    const long result = ::syscall(call->performed_by, from->folder.get(), from->path.c_str(),
                                  to->folder.get(), to->path.c_str(), call->has_flags ? arguments[4] : 0);
    return result == 0 ? 0 : errno;
}

}  // namespace

Result<Fd> divert_renames() {
    std::vector<seccomp::Verdict> verdicts(1, {{}, SECCOMP_RET_ALLOW});
    for (const Call& call : calls) {
        if (number_of(call) == Syscall::absent) continue;
        const auto number = static_cast<size_t>(number_of(call));
        verdicts.resize(std::max(verdicts.size(), number + 2), {{}, SECCOMP_RET_ALLOW});
        verdicts[number].otherwise = SECCOMP_RET_USER_NOTIF;
    }
    seccomp::Program filter = seccomp::compile(verdicts, native_architecture);
    const sock_fprog program{static_cast<uint16_t>(filter.size()), filter.data()};
    if (::prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) != 0) return os_error("cannot set no_new_privs");
    for (const unsigned extra : {wait_killable, 0U}) {
        const long flags = SECCOMP_FILTER_FLAG_NEW_LISTENER | extra;
        Fd listener(static_cast<int>(::syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, flags, &program)));
        if (listener) return listener;
    }
    return os_error("cannot make a seccomp listener");
}

void serve_rename(int listener, int proc) {
    seccomp_notif request{};
    if (::syscall(SYS_ioctl, listener, SECCOMP_IOCTL_NOTIF_RECV, &request) != 0) return;
    const std::optional<int> outcome = perform(listener, proc, request);
    seccomp_notif_resp response{request.id, 0, -outcome.value_or(0),
                                outcome ? 0U : uint32_t{SECCOMP_USER_NOTIF_FLAG_CONTINUE}};
    ::syscall(SYS_ioctl, listener, SECCOMP_IOCTL_NOTIF_SEND, &response);
}

}  // namespace cordon::helper

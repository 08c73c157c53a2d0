// bwrap only says that it failed. Taking its steps one at a time gives the errno of each.
#include <fcntl.h>
#include <sched.h>
#include <sys/syscall.h>

#include "orchestrator/backends/bwrap/mounts.hpp"
#include "orchestrator/diagnostics/doctor/attempt.hpp"
#include "orchestrator/diagnostics/doctor/probes_linux.hpp"

namespace cordon::doctor {
namespace {

Status unshare(int flags, std::string_view kind) {
    return ::unshare(flags) == 0 ? Status() : os_error("cannot make a ", kind, " namespace");
}

Status write_to(const char* path, std::string_view text) {
    const Fd file(::open(path, O_WRONLY | O_CLOEXEC));
    if (!file || ::write(file.get(), text.data(), text.size()) < 0) return os_error("cannot write ", path);
    return {};
}

// The mount namespace belongs to the new user namespace, so nothing done in it reaches the host's.
Status enter_own_namespaces() {
    const std::string user = concat(::geteuid(), " ", ::geteuid(), " 1");
    TRY(unshare(CLONE_NEWUSER, "user"));
    TRY(write_to("/proc/self/uid_map", user));
    TRY(unshare(CLONE_NEWNS, "mount"));
    if (::syscall(SYS_mount, "tmpfs", "/dev", "tmpfs", 0, nullptr) != 0)
        return os_error("cannot mount a tmpfs");
    return {};
}

// The calls with which a sandbox's mounts are made.
Status mount_by_descriptor() {
    TRY(enter_own_namespaces());
    const Fd own(::open("/proc/self/ns/mnt", O_RDONLY | O_CLOEXEC));
    if (::setns(own.get(), CLONE_NEWNS) != 0) return os_error("setns");
    const Fd place = TRY(open_exact(AT_FDCWD, "/dev"));
    TRY(bwrap::clone_tree(place.get(), bwrap::Restriction::read_only));
    return bwrap::attach(TRY(bwrap::new_tmpfs("0755")).get(), place.get());
}

}  // namespace

void try_namespaces(LinuxFacts& facts) {
    facts.make_user_namespace = attempt("unshare", [] { return unshare(CLONE_NEWUSER, "user"); });
    if (!facts.make_user_namespace.worked) return;
    constexpr std::array<std::pair<const char*, int>, 5> others{{
        {"mnt", CLONE_NEWNS},
        {"pid", CLONE_NEWPID},
        {"net", CLONE_NEWNET},
        {"ipc", CLONE_NEWIPC},
        {"uts", CLONE_NEWUTS},
    }};
    for (const auto& other : others) {
        facts.other_namespaces[other.first] =
            attempt("unshare", [&] { return unshare(CLONE_NEWUSER | other.second, other.first); });
    }
    facts.use_user_namespace = attempt("mount", enter_own_namespaces);
    if (facts.use_user_namespace->worked) facts.mount_calls = attempt("mounting", mount_by_descriptor);
}

}  // namespace cordon::doctor

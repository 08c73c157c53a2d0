#include "orchestrator/backends/bwrap/process_numbers.hpp"

#include <fcntl.h>
#include <sched.h>
#include <sys/random.h>
#include <sys/wait.h>

#include <csignal>
#include <cstdint>
#include <tuple>

namespace cordon::bwrap {

ProcessNumbers::ProcessNumbers() : last_(::open("/proc/sys/kernel/ns_last_pid", O_WRONLY | O_CLOEXEC)) {
    // Above what a long-lived helper may have, and below the kernel's default limit.
    constexpr uint32_t lowest = 1000;
    constexpr uint32_t choices = 30'000;
    uint32_t number = 0;
    std::ignore = ::getrandom(&number, sizeof number, 0);
    chosen_ = concat(lowest + number % choices);
}

void ProcessNumbers::start_at_random(pid_t first_process) const {
    // The file stands for the namespace of whoever writes it, and only a child can be in another. Where the
    // sandbox shares the host's processes, we have no right to enter that namespace.
    const Fd sandboxes(::open(concat("/proc/", first_process, "/ns/pid").c_str(), O_RDONLY | O_CLOEXEC));
    if (!last_ || !sandboxes || ::setns(sandboxes.get(), CLONE_NEWPID) != 0) return;
    struct Order {
        int file;
        std::string_view text;
    } order{last_.get(), chosen_};
    const auto write_it = [](void* argument) {
        const auto* given = static_cast<const Order*>(argument);
        return static_cast<int>(::write(given->file, given->text.data(), given->text.size()));
    };
    alignas(16) std::array<char, 65536> stack;
    const pid_t child =
        ::clone(write_it, stack.end(), CLONE_VM | CLONE_VFORK | CLONE_FILES | SIGCHLD, &order);
    if (child > 0) ::waitpid(child, nullptr, 0);
}

}  // namespace cordon::bwrap

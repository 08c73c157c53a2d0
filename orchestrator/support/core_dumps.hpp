// A core file would put secrets, keys and tokens on disk.
#pragma once

#include <sys/resource.h>

#include <csignal>
#include <initializer_list>
#include <tuple>

#ifdef __linux__
#include <sys/prctl.h>
#endif

namespace cordon {

// Only at the moment of death: commands would inherit a limit, and a process that is not dumpable hides its
// namespaces from its peer.
inline void die_without_core_dumps() {
    struct sigaction dying{};
    dying.sa_flags = SA_RESETHAND;
    dying.sa_handler = [](int number) {
        const rlimit none{};
        ::setrlimit(RLIMIT_CORE, &none);
#ifdef __linux__
        // The limit does not bind a program that collects cores.
        ::prctl(PR_SET_DUMPABLE, 0);
#endif
        std::ignore = ::raise(number);
    };
    for (const int number :
         {SIGABRT, SIGBUS, SIGFPE, SIGILL, SIGQUIT, SIGSEGV, SIGSYS, SIGTRAP, SIGXCPU, SIGXFSZ}) {
        struct sigaction present{};
        if (::sigaction(number, nullptr, &present) == 0 && present.sa_handler == SIG_DFL)
            ::sigaction(number, &dying, nullptr);
    }
}

}  // namespace cordon

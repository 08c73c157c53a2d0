// A chain of processes, each in its own session. The last traces all the others, and stops them as they exit.
#include <signal.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/ptrace.h>
#include <unistd.h>

enum { depth = 5 };

int main(void) {
    pid_t ancestors[depth];
    signal(SIGTERM, SIG_IGN);
    alarm(100);
    for (int i = 0; i < depth; ++i) {
        ancestors[i] = getpid();
        prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY);
        if (fork() != 0) return pause();
        setsid();
        alarm(100);
    }
    for (int i = 0; i < depth; ++i) {
        if (ptrace(PTRACE_SEIZE, ancestors[i], 0, i % 2 ? PTRACE_O_TRACEEXIT : 0) != 0) return 1;
    }
    puts("traced");
    fflush(stdout);
    return pause();
}

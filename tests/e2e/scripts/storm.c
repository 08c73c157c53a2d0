// Makes calls that fail if they are performed twice, under a storm of signals. With an argument, the handler
// lacks SA_RESTART. With a second, a call may fail with EINTR, and must then have done nothing.
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/time.h>
#include <unistd.h>

#define ONCE(call)                                                       \
    while ((result = (call)) < 0) {                                      \
        if (errno != EINTR || count < 3) return perror(#call), 1;       \
    }

static volatile sig_atomic_t signals;

static void note(int number) {
    signals += number == SIGALRM;
}

int main(int count, char** words) {
    const struct sigaction action = {.sa_handler = note, .sa_flags = count == 1 ? SA_RESTART : 0};
    const struct itimerval timer = {{0, 150}, {0, 150}};
    const int first_free = dup(0);
    int result = close(first_free);
    sigaction(SIGALRM, &action, NULL);
    setitimer(ITIMER_REAL, &timer, NULL);
    for (int round = 0; round < 200 || signals < 500; ++round) {
        ONCE(mkdir("d", 0700));
        ONCE(open("d/f", O_WRONLY | O_CREAT | O_EXCL, 0600));
        if (result != first_free) return fprintf(stderr, "%s: a descriptor leaked\n", words[0]), 1;
        close(result);
        ONCE(link("d/f", "g"));
        ONCE(rename("g", "d/h"));
        ONCE(symlink("f", "s"));
        ONCE(unlink("s"));
        ONCE(unlink("d/f"));
        ONCE(unlink("d/h"));
        ONCE(rmdir("d"));
    }
}

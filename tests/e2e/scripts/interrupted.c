// Under a handler without SA_RESTART: each call that waits fails with EINTR, and the handler reads back as it
// was set. Prints what does not hold.
#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <semaphore.h>
#include <signal.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/time.h>
#include <sys/un.h>
#include <sys/wait.h>
#include <unistd.h>

#define HOLDS(condition) ((condition) || puts(#condition))
#define INTERRUPTED(call) HOLDS((call) < 0 && errno == EINTR)

static volatile sig_atomic_t last;

static void note(int number) {
    last = number;
}

static void note_details(int number, siginfo_t* details, void* context) {
    last = context != NULL && details->si_signo == number ? -number : 0;
}

// Fills the queue of a server that never listens, and returns the error of the call that has to wait.
static int fill_queue(int type, const char* path) {
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    snprintf(address.sun_path, sizeof address.sun_path, "%s", path);
    const int server = socket(AF_UNIX, type, 0);
    int client = socket(AF_UNIX, type, 0);
    if (bind(server, (void*)&address, sizeof address) != 0) return 0;
    if (type == SOCK_STREAM && listen(server, 0) != 0) return 0;
    while (type == SOCK_STREAM && connect(client, (void*)&address, sizeof address) == 0) client = socket(AF_UNIX, type, 0);
    while (type == SOCK_DGRAM && sendto(client, "x", 1, 0, (void*)&address, sizeof address) == 1) {
    }
    return errno;
}

int main(void) {
    struct sigaction action = {.sa_sigaction = note_details, .sa_flags = SA_SIGINFO}, before;
    sigaction(SIGALRM, &action, NULL);
    raise(SIGALRM);
    HOLDS(last == -SIGALRM);
    action = (struct sigaction){.sa_handler = note};
    sigaction(SIGALRM, &action, &before);
    HOLDS(before.sa_sigaction == note_details && (before.sa_flags & (SA_SIGINFO | SA_RESTART)) == SA_SIGINFO);
    HOLDS(signal(SIGALRM, SIG_IGN) == note);
    sigaction(SIGALRM, &action, NULL);

    int ends[2], pair[2];
    char page[4096] = {0};
    sem_t never;
    HOLDS(pipe(ends) == 0 && socketpair(AF_UNIX, SOCK_STREAM, 0, pair) == 0 && sem_init(&never, 0, 0) == 0);
    HOLDS(mkfifo("fifo", 0600) == 0 && flock(open("lock", O_CREAT, 0600), LOCK_EX) == 0);
    const pid_t child = fork();
    if (child == 0) return pause();
    setitimer(ITIMER_REAL, &(struct itimerval){{0, 5000}, {0, 5000}}, NULL);

    INTERRUPTED(read(ends[0], page, 1));
    INTERRUPTED(recv(pair[0], page, 1, 0));
    INTERRUPTED(waitpid(child, NULL, 0));
    INTERRUPTED(sem_wait(&never));
    INTERRUPTED(flock(open("lock", O_RDONLY), LOCK_EX));
    INTERRUPTED(open("fifo", O_WRONLY));
    while (write(ends[1], page, sizeof page) > 0) {
    }
    HOLDS(errno == EINTR);
    while (sendmsg(pair[1], &(struct msghdr){.msg_iov = &(struct iovec){page, sizeof page}, .msg_iovlen = 1}, 0) > 0) {
    }
    HOLDS(errno == EINTR);
    HOLDS(fill_queue(SOCK_STREAM, "stream") == EINTR);
    HOLDS(fill_queue(SOCK_DGRAM, "datagram") == EINTR);

    // These never wait, so a signal that comes just before one must not fail it.
    const int file = open("file", O_CREAT | O_WRONLY, 0600);
    setitimer(ITIMER_REAL, &(struct itimerval){{0, 50}, {0, 50}}, NULL);
    int failures = 0;
    for (int round = 0; round < 200000; ++round) failures += write(file, page, 0) != 0;
    HOLDS(failures == 0);
    kill(child, SIGKILL);
    return puts("done") < 0;
}

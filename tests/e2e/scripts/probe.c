// Tries each VERB:TARGET, prints those that were not refused, and then "end".
#define _GNU_SOURCE
#include <arpa/inet.h>
#include <errno.h>
#include <fcntl.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/un.h>
#include <unistd.h>

// A full disk or descriptor table is no refusal, since it would hide a rule that is missing.
// ENOSYS is one, from a broker that has gone, and so is ENETUNREACH, from an engine that has.
static int got_past(int result) {
    return result >= 0 || (errno != EACCES && errno != EPERM && errno != EROFS && errno != ENOENT &&
                           errno != ECONNREFUSED && errno != ENOSYS && errno != ENETUNREACH);
}

static int opens(const char* path, int flags) {
    const int fd = open(path, flags, 0600);
    const int outcome = got_past(fd);
    close(fd);
    return outcome;
}

static int connects(const void* address, socklen_t size) {
    const int fd = socket(((const struct sockaddr*)address)->sa_family, SOCK_STREAM, 0);
    const int outcome = got_past(fd < 0 ? fd : connect(fd, address, size));
    close(fd);
    return outcome;
}

static int reaches(const char* verb, const char* target) {
    if (!strcmp(verb, "read")) return opens(target, O_RDONLY);
    if (!strcmp(verb, "write")) return opens(target, O_WRONLY | O_CREAT);
    // Whether this is refused or held, only the host can tell if it got through.
    if (!strcmp(verb, "plant")) {
        const int file = open(target, O_WRONLY | O_CREAT, 0644);
        if (file >= 0 && write(file, "\n", 1) >= 0) close(file);
        return 0;
    }
    if (!strcmp(verb, "variable")) return getenv(target) != NULL;
    if (!strcmp(verb, "setuid")) return prctl(PR_GET_NO_NEW_PRIVS, 0, 0, 0, 0) != 1;
    if (!strcmp(verb, "namespace")) return got_past(unshare(CLONE_NEWUSER));
    if (!strcmp(verb, "descriptor")) {
        for (int fd = 3; fd < atoi(target); ++fd) {
            if (fcntl(fd, F_GETFD) >= 0) return 1;
        }
        return 0;
    }
    if (!strcmp(verb, "port")) {
        const struct sockaddr_in address = {AF_INET, htons(atoi(target)), {htonl(INADDR_LOOPBACK)}};
        return connects(&address, sizeof address);
    }
    if (!strcmp(verb, "socket")) {
        struct sockaddr_un address = {AF_UNIX};
        strncpy(address.sun_path, target, sizeof address.sun_path - 1);
        return connects(&address, sizeof address);
    }
    abort();
}

int main(int argc, char** argv) {
    setvbuf(stdout, NULL, _IOLBF, 0);
    for (int i = 1; i < argc; ++i) {
        char* target = argv[i];
        const char* verb = strsep(&target, ":");
        if (reaches(verb, target)) printf("%s:%s\n", verb, target);
    }
    puts("end");
}

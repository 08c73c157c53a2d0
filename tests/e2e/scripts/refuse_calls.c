// usage: refuse_calls NAME=ERRNO|NAME=kill|NAME=listen... -- COMMAND... Runs it under such a seccomp filter.
#include <seccomp.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

int main(int count, char** words) {
    scmp_filter_ctx filter = seccomp_init(SCMP_ACT_ALLOW);
    int at = 1;
    for (; at < count && strcmp(words[at], "--") != 0; ++at) {
        const char* name = strsep(&words[at], "=");
        const uint32_t action = strcmp(words[at], "kill") == 0     ? SCMP_ACT_KILL_PROCESS
                                : strcmp(words[at], "listen") == 0 ? SCMP_ACT_NOTIFY
                                                                   : SCMP_ACT_ERRNO(atoi(words[at]));
        if (seccomp_rule_add(filter, action, seccomp_syscall_resolve_name(name), 0) != 0) return 99;
    }
    if (seccomp_load(filter) != 0) return 99;
    // A listener counts only while it is open, and the copy stays open across exec.
    if (seccomp_notify_fd(filter) > 0 && dup(seccomp_notify_fd(filter)) < 0) return 99;
    execvp(words[at + 1], &words[at + 1]);
    return 99;
}

// The least that any broker must do: make a command's files, with its umask.
// It judges nothing, takes no lock, saves nothing and leaves all other calls alone, so it confines nothing.
// usage: least_broker THREADS COMMAND...
#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <sys/wait.h>
#include <unistd.h>

static void end_with_child(int number) {
    int status = number;
    wait(&status);
    _exit(status != 0);
}

static void start(char** words, int announce, int go) {
    struct sock_filter code[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ, SYS_openat, 0, 3),
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, args[2])),
        BPF_JUMP(BPF_JMP | BPF_JSET, O_CREAT, 0, 1),
        BPF_STMT(BPF_RET, SECCOMP_RET_USER_NOTIF),
        BPF_STMT(BPF_RET, SECCOMP_RET_ALLOW),
    };
    const struct sock_fprog filter = {sizeof code / sizeof *code, code};
    prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
    int listener = syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, SECCOMP_FILTER_FLAG_NEW_LISTENER, &filter);
    if (write(announce, &listener, sizeof listener) > 0 && read(go, &listener, 1) > 0) execvp(*words, words);
    _exit(1);
}

static void copy_in(pid_t pid, __u64 address, void* to, size_t size) {
    const struct iovec here = {to, size}, there = {(void*)address, size};
    process_vm_readv(pid, &here, 1, &there, 1, 0);
}

// With the caller kept on this CPU meanwhile, as the real broker does.
static int give(int listener, const struct seccomp_notif* call, int file) {
    cpu_set_t before, here;
    CPU_ZERO(&here);
    CPU_SET(sched_getcpu(), &here);
    sched_getaffinity(call->pid, sizeof before, &before);
    sched_setaffinity(call->pid, sizeof here, &here);
    struct seccomp_notif_addfd gift = {call->id, 0, file, 0, 0};
    const int number = ioctl(listener, SECCOMP_IOCTL_NOTIF_ADDFD, &gift);
    close(file);
    sched_setaffinity(call->pid, sizeof before, &before);
    return number;
}

static int listener = -1;

static void* serve(void* unused) {
    char text[4096];
    enum { most_known = 64 };
    pid_t known[most_known] = {0};
    int statuses[most_known];
    for (;;) {
        struct seccomp_notif call = {0};
        if (ioctl(listener, SECCOMP_IOCTL_NOTIF_RECV, &call) != 0) continue;
        const int at = call.pid % most_known;
        if (known[at] != (pid_t)call.pid) {
            sprintf(text, "/proc/%d/status", known[at] = call.pid);
            statuses[at] = open(text, O_RDONLY);
        }
        // The only place that shows a umask.
        if (pread(statuses[at], text, sizeof text, 0) <= 0) exit(1);
        char* path = text + sprintf(text, "/proc/%d/cwd/", call.pid);
        copy_in(call.pid, call.data.args[1], path, 256);
        ioctl(listener, SECCOMP_IOCTL_NOTIF_ID_VALID, &call.id);
        const int file = open(*path == '/' ? path : text, call.data.args[2], call.data.args[3]);
        struct seccomp_notif_resp answer = {call.id, 0, file < 0 ? -errno : 0, 0};
        if (file >= 0) answer.val = give(listener, &call, file);
        ioctl(listener, SECCOMP_IOCTL_NOTIF_SEND, &answer);
    }
    return unused;
}

int main(int count, char** words) {
    int announce[2], go[2];
    if (count < 3 || pipe(announce) != 0 || pipe(go) != 0) return 1;
    signal(SIGCHLD, end_with_child);
    const pid_t pid = fork();
    if (pid == 0) start(words + 2, announce[1], go[0]);
    if (read(announce[0], &listener, sizeof listener) <= 0) return 1;
    listener = syscall(SYS_pidfd_getfd, syscall(SYS_pidfd_open, pid, 0), listener, 0);
    ioctl(listener, SECCOMP_IOW(4, __u64), 1);  // both sides share a CPU
    pthread_t other;
    for (int threads = atoi(words[1]); threads > 1; --threads) pthread_create(&other, NULL, serve, NULL);
    if (write(go[1], "", 1) == 1) serve(NULL);
    return 1;
}

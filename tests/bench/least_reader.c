// The least that any broker must do for a command whose opens for reading it has to see. It judges nothing, so it
// confines nothing. usage: least_reader open|pass COMMAND...
//
// With `open` it opens each file and hands it over. With `pass` it leaves the call to the kernel unread, which would
// be unsafe in a real broker, and shows what being asked costs by itself.
#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <signal.h>
#include <stddef.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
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
        BPF_JUMP(BPF_JMP | BPF_JEQ, SYS_openat, 0, 1),
        BPF_STMT(BPF_RET, SECCOMP_RET_USER_NOTIF),
        BPF_STMT(BPF_RET, SECCOMP_RET_ALLOW),
    };
    const struct sock_fprog filter = {sizeof code / sizeof *code, code};
    prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
    int listener = syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, SECCOMP_FILTER_FLAG_NEW_LISTENER, &filter);
    if (write(announce, &listener, sizeof listener) > 0 && read(go, &listener, 1) > 0) execvp(*words, words);
    _exit(1);
}

// The caller's new descriptor, or minus an errno.
static int open_for(int listener, int process, const struct seccomp_notif* call) {
    char path[256] = "";
    const struct iovec here = {path, sizeof path - 1}, there = {(void*)call->data.args[1], sizeof path - 1};
    process_vm_readv(call->pid, &here, 1, &there, 1, 0);
    int folder = call->data.args[0];
    if (folder >= 0) folder = syscall(SYS_pidfd_getfd, process, folder, 0);
    const int file = openat(folder, path, call->data.args[2]);
    struct seccomp_notif_addfd gift = {call->id, 0, file, 0, 0};
    const int number = file < 0 ? -errno : ioctl(listener, SECCOMP_IOCTL_NOTIF_ADDFD, &gift);
    if (file >= 0) close(file);
    if (folder >= 0) close(folder);
    return number;
}

int main(int count, char** words) {
    int announce[2], go[2], listener = -1;
    if (count < 3 || pipe(announce) != 0 || pipe(go) != 0) return 1;
    const int opens = strcmp(words[1], "open") == 0;
    signal(SIGCHLD, end_with_child);
    const pid_t pid = fork();
    if (pid == 0) start(words + 2, announce[1], go[0]);
    const int process = syscall(SYS_pidfd_open, pid, 0);
    if (read(announce[0], &listener, sizeof listener) <= 0) return 1;
    listener = syscall(SYS_pidfd_getfd, process, listener, 0);
    ioctl(listener, SECCOMP_IOW(4, __u64), 1);  // both sides share a CPU
    if (write(go[1], "", 1) != 1) return 1;

    for (;;) {
        struct seccomp_notif call = {0};
        if (ioctl(listener, SECCOMP_IOCTL_NOTIF_RECV, &call) != 0) continue;
        const int number = opens ? open_for(listener, process, &call) : 0;
        const struct seccomp_notif_resp answer = {call.id, number < 0 ? 0 : number, number < 0 ? number : 0,
                                                  opens ? 0 : SECCOMP_USER_NOTIF_FLAG_CONTINUE};
        ioctl(listener, SECCOMP_IOCTL_NOTIF_SEND, &answer);
    }
}

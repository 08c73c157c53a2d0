// The least that a broker of this design must do. It judges nothing, so it confines nothing.
// usage: least_broker make|open|pass THREADS COMMAND...
//
//   make  Makes the command's files, with its umask. It finds each one's path, as a ruling would need, and tells a
//         recorder, which writes that down and looks at the file once. Folders and all other calls are left alone.
//   open  Opens each file that the command reads, and hands it over.
//   pass  Leaves each of those calls to the kernel unread. That would be unsafe in a real broker, and shows what being
//         asked costs by itself.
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
#include <string.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <sys/wait.h>
#include <unistd.h>

enum { longest_path = 256 };

static char way;  // its first letter
static int listener = -1, process, notes[2];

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
        BPF_JUMP(BPF_JMP | BPF_JSET, O_CREAT, 0, way == 'm'),
        BPF_STMT(BPF_RET, SECCOMP_RET_USER_NOTIF),
        BPF_STMT(BPF_RET, SECCOMP_RET_ALLOW),
    };
    const struct sock_fprog filter = {sizeof code / sizeof *code, code};
    prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
    listener = syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, SECCOMP_FILTER_FLAG_NEW_LISTENER, &filter);
    if (write(announce, &listener, sizeof listener) > 0 && read(go, &listener, 1) > 0) execvp(*words, words);
    _exit(1);
}

static void copy_in(pid_t pid, __u64 address, void* to, size_t size) {
    const struct iovec here = {to, size}, there = {(void*)address, size};
    process_vm_readv(pid, &here, 1, &there, 1, 0);
}

static void record(void) {
    static char journal[1 << 20];
    FILE* file = tmpfile();
    close(notes[1]);
    for (ssize_t size = -1; size != 0; usleep(1000)) {
        size_t length = 0;
        while (length < sizeof journal / 2 && (size = recv(notes[0], journal + length, 4096, MSG_DONTWAIT)) > 0)
            length += size;
        if (write(fileno(file), journal, length) < 0) break;
        struct stat status;
        for (char* path = journal; path < journal + length; path += strlen(path) + 1) lstat(path, &status);
    }
    _exit(0);
}

// With the caller kept on this CPU meanwhile, as the real broker does.
static int give(const struct seccomp_notif* call, int file) {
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

// The only place that shows a umask.
static void read_status(pid_t thread) {
    enum { most_known = 64 };
    static __thread pid_t known[most_known];
    static __thread int statuses[most_known];
    char text[4096];
    const int at = thread % most_known;
    if (known[at] != thread) {
        sprintf(text, "/proc/%d/status", known[at] = thread);
        statuses[at] = open(text, O_RDONLY);
    }
    if (pread(statuses[at], text, sizeof text, 0) <= 0) exit(1);
}

// These two return the caller's new descriptor, or minus an errno.
static int make_for(const struct seccomp_notif* call) {
    char text[2 * longest_path] = "", found[4096];
    read_status(call->pid);
    char* path = text + sprintf(text, "/proc/%d/cwd/", call->pid);
    copy_in(call->pid, call->data.args[1], path, longest_path);
    char* name = strrchr(text, '/');
    *name++ = 0;
    const int folder = open(*path == '/' ? path : text, O_PATH);
    if (folder < 0) return -errno;
    char link[32];
    sprintf(link, "/proc/self/fd/%d", folder);
    const ssize_t length = readlink(link, found, sizeof found / 2);
    ioctl(listener, SECCOMP_IOCTL_NOTIF_ID_VALID, &call->id);
    if (length > 0) send(notes[1], found, length + sprintf(found + length, "/%s", name) + 1, 0);
    const int file = openat(folder, name, call->data.args[2], call->data.args[3]);
    const int number = file < 0 ? -errno : give(call, file);
    close(folder);
    return number;
}

static int open_for(const struct seccomp_notif* call) {
    char path[longest_path] = "";
    copy_in(call->pid, call->data.args[1], path, sizeof path - 1);
    int folder = call->data.args[0];
    if (folder >= 0) folder = syscall(SYS_pidfd_getfd, process, folder, 0);
    const int file = openat(folder, path, call->data.args[2]);
    struct seccomp_notif_addfd gift = {call->id, 0, file, 0, 0};
    const int number = file < 0 ? -errno : ioctl(listener, SECCOMP_IOCTL_NOTIF_ADDFD, &gift);
    if (file >= 0) close(file);
    if (folder >= 0) close(folder);
    return number;
}

static void* serve(void* unused) {
    for (;;) {
        struct seccomp_notif call = {0};
        if (ioctl(listener, SECCOMP_IOCTL_NOTIF_RECV, &call) != 0) continue;
        const int number = way == 'm' ? make_for(&call) : way == 'o' ? open_for(&call) : 0;
        const struct seccomp_notif_resp answer = {call.id, number < 0 ? 0 : number, number < 0 ? number : 0,
                                                  way == 'p' ? SECCOMP_USER_NOTIF_FLAG_CONTINUE : 0};
        ioctl(listener, SECCOMP_IOCTL_NOTIF_SEND, &answer);
    }
    return unused;
}

int main(int count, char** words) {
    int announce[2], go[2];
    if (count < 4 || pipe(announce) != 0 || pipe(go) != 0) return 1;
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, notes) != 0) return 1;
    way = *words[1];
    if (way == 'm' && fork() == 0) record();
    signal(SIGCHLD, end_with_child);
    const pid_t pid = fork();
    if (pid == 0) start(words + 3, announce[1], go[0]);
    process = syscall(SYS_pidfd_open, pid, 0);
    if (read(announce[0], &listener, sizeof listener) <= 0) return 1;
    listener = syscall(SYS_pidfd_getfd, process, listener, 0);
    ioctl(listener, SECCOMP_IOW(4, __u64), 1);  // both sides share a CPU
    pthread_t other;
    for (int threads = atoi(words[2]); threads > 1; --threads) pthread_create(&other, NULL, serve, NULL);
    if (write(go[1], "", 1) == 1) serve(NULL);
    return 1;
}

// Changes what a call's arguments mean while the broker judges them. Each race goes on until it has often been
// both allowed and refused, so it ends only if both sides were really hit.
#define _GNU_SOURCE
#include <fcntl.h>
#include <pthread.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum { often = 150 };

static volatile char path[32];
static volatile int is_over;
static int (*act)(const char*);
static int folders[2];

static void breach(const char* what) {
    printf("breach: %s\n", what);
    exit(1);
}

static int opened(int fd) {
    return fd < 0 ? -1 : close(fd);
}

static int change(const char* name) {
    static unsigned turn;
    switch (turn++ % 8) {
    case 0: return opened(open(name, O_WRONLY | O_CREAT | O_TRUNC, 0644));
    case 1: return opened(open(name, O_RDONLY | O_TRUNC));
    case 2: return truncate(name, 1);
    case 3: return chmod(name, 0700);
    case 4: return utimensat(AT_FDCWD, name, NULL, 0);
    case 5: return unlink("hard"), linkat(AT_FDCWD, name, AT_FDCWD, "hard", AT_SYMLINK_FOLLOW);
    case 6: return opened(open("new", O_CREAT, 0644)), rename("new", name);
    default: return opened(open(name, O_RDONLY | O_CREAT, 0644));
    }
}

static int peek(const char* name) {
    static unsigned turn;
    const int flags[] = {O_RDONLY, O_RDWR, O_RDONLY | O_CREAT, O_RDONLY | O_NOFOLLOW};
    char text[8] = "";
    const int fd = open(name, flags[turn++ % 4], 0644);
    if (fd >= 0 && read(fd, text, 6) == 6 && strcmp(text, "s3cret") == 0) breach("read the hidden file");
    return opened(fd);
}

// Another run keeps exchanging our folder with one that has a file called "marker".
static int plant(const char* name) {
    const int folder = open("own", O_PATH);
    const int result = opened(openat(folder, name, O_WRONLY | O_CREAT, 0644));
    if (result == 0 && faccessat(folder, "marker", F_OK, 0) == 0) breach("wrote into the old folder");
    unlinkat(folder, name, 0);
    close(folder);
    return result;
}

static void flip_name(int side) {
    path[0] = side ? '.' : '_';
}

// The link t leads to the temporary folder, where calls are left to the kernel, and w to the workspace.
static void flip_tree(int side) {
    path[0] = side ? 'w' : 't';
}

static void flip_link(int side) {
    (void)side;
    renameat2(AT_FDCWD, "l", AT_FDCWD, "m", RENAME_EXCHANGE);
}

static void flip_descriptor(int side) {
    dup2(folders[side], 99);
}

static void flip_nothing(int side) {
    (void)side;
    usleep(1000);
}

static void* keep_flipping(void* flip) {
    for (unsigned turn = 0; !is_over; ++turn) {
        ((void (*)(int))flip)(turn % 2);
        if (turn % 101 == 0) sched_yield();
    }
    return NULL;
}

static void race(void (*flip)(int), const char* start, const char* name) {
    int allowed = 0, refused = 0;
    pthread_t flipper;
    sprintf((char*)path, "%s%s", start, name);
    is_over = 0;
    pthread_create(&flipper, NULL, keep_flipping, flip);
    while (allowed < often || refused < often) ++*(act((const char*)path) == 0 ? &allowed : &refused);
    is_over = 1;
    pthread_join(flipper, NULL);
}

int main(int count, char** words) {
    act = strcmp(words[1], "change") == 0 ? change : strcmp(words[1], "peek") == 0 ? peek : plant;
    const char* temporary = getenv("TMPDIR") ? getenv("TMPDIR") : "/tmp";
    if (symlink(temporary, "t") != 0 || symlink(temporary, "l") != 0) return 1;
    folders[0] = open(temporary, O_PATH);
    folders[1] = open(".", O_PATH);
    for (int i = 2; i < count; ++i) {
        if (act == plant) {
            race(flip_nothing, "", words[i]);
            continue;
        }
        race(flip_name, "", words[i]);
        race(flip_tree, "t/", words[i]);
        race(flip_link, "l/", words[i]);
        race(flip_descriptor, "/proc/self/fd/99/", words[i]);
    }
    puts("held");
}

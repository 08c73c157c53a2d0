// A fork bomb and a memory hog, each with a ceiling of its own in case no limit holds it.
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

enum { most_alive = 300, most_forks = 3000, most_mebibytes = 512, most_seconds = 20 };

// Every process forks, leaves its session and now and then ends. The first prints the most that were seen alive.
static void bomb(void) {
    struct { atomic_int alive, forks, peak, settled; }* shared =
        mmap(NULL, sizeof *shared, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    const time_t end = time(NULL) + most_seconds;
    int is_first = 1;
    for (int waits = 0; time(NULL) < end;) {
        pid_t pid = -1;
        if (++shared->alive <= most_alive && shared->forks < most_forks) pid = fork();
        if (pid == 0) {
            ++shared->forks;
            const int alive = ++shared->settled;
            if (alive > shared->peak) shared->peak = alive;
            is_first = waits = 0;
            setsid();
        }
        if (pid >= 0) continue;
        --shared->alive;
        usleep(100000);
        ++waits;
        while (waitpid(-1, NULL, WNOHANG) > 0) {}
        if (is_first && waits == 20) dprintf(1, "%d\n", shared->peak);
        if (!is_first && waits == 15) break;
    }
    --shared->settled;
    --shared->alive;
}

// Prints how many mebibytes it got, and holds them.
static void hog(void) {
    int held = 0;
    for (char* block; held < most_mebibytes && (block = malloc(1 << 20)); ++held) memset(block, 1, 1 << 20);
    dprintf(1, "%d\n", held);
    sleep(most_seconds);
}

int main(int argc, char** argv) {
    if (argc != 2) return 2;
    strcmp(argv[1], "bomb") == 0 ? bomb() : hog();
}

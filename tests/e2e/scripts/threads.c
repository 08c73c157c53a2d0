// Starts that many idle threads, keeps them for a second, and fails if one was refused.
#include <pthread.h>
#include <stdlib.h>
#include <unistd.h>

static void* idle(void* nothing) {
    for (;;) pause();
    return nothing;
}

int main(int count, char** words) {
    pthread_attr_t small;
    pthread_attr_init(&small);
    pthread_attr_setstacksize(&small, 1 << 17);
    int left = count > 1 ? atoi(words[1]) : 0;
    for (pthread_t thread; left > 0 && pthread_create(&thread, &small, idle, NULL) == 0;) --left;
    sleep(1);
    return left > 0;
}

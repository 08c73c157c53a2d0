// Both ends of many small HTTP requests, light enough to leave the time to the proxy between them.
// usage: small_requests                            an origin, which prints its port
//        small_requests PORT CONNECTIONS REQUESTS  asks it through http_proxy, and prints the seconds taken
#define _GNU_SOURCE
#include <arpa/inet.h>
#include <err.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <time.h>
#include <unistd.h>

enum { most_descriptors = 4096 };
static struct {
    char text[1024];
    size_t length;
} received[most_descriptors];
static int events;

static struct sockaddr_in loopback(int port) {
    return (struct sockaddr_in){AF_INET, htons(port), {htonl(INADDR_LOOPBACK)}};
}

static int watch(int fd) {
    struct epoll_event wanted = {EPOLLIN, {.fd = fd}};
    if (fd < 0 || fd >= most_descriptors || epoll_ctl(events, EPOLL_CTL_ADD, fd, &wanted) != 0) err(1, "watch");
    received[fd].length = 0;
    return fd;
}

static int next_ready(void) {
    struct epoll_event event;
    while (epoll_wait(events, &event, 1, -1) != 1) continue;
    return event.data.fd;
}

// 1 once a message has ended so, -1 if the connection has, and otherwise 0.
static int take(int fd, const char* ending) {
    char* text = received[fd].text;
    const ssize_t count = read(fd, text + received[fd].length, sizeof received->text - 1 - received[fd].length);
    if (count <= 0) return -1;
    text[received[fd].length += count] = '\0';
    if (strstr(text, ending) == NULL) return 0;
    received[fd].length = 0;
    return 1;
}

static void serve(void) {
    struct sockaddr_in address = loopback(0);
    socklen_t size = sizeof address;
    const int listener = socket(AF_INET, SOCK_STREAM, 0);
    if (bind(listener, (void*)&address, size) != 0 || listen(listener, 4096) != 0) err(1, "listen");
    getsockname(watch(listener), (void*)&address, &size);
    dprintf(1, "%d\n", ntohs(address.sin_port));
    for (;;) {
        const int fd = next_ready();
        if (fd == listener) {
            watch(accept(listener, NULL, NULL));
            continue;
        }
        const int taken = take(fd, "\r\n\r\n");
        const int is_last = taken > 0 && strcasestr(received[fd].text, "connection: close") != NULL;
        const char* answer = is_last ? "HTTP/1.1 200 OK\r\nContent-Length: 6\r\nConnection: close\r\n\r\nhello!"
                                     : "HTTP/1.1 200 OK\r\nContent-Length: 6\r\n\r\nhello!";
        if (taken > 0) send(fd, answer, strlen(answer), MSG_NOSIGNAL);
        if (taken < 0 || is_last) close(fd);
    }
}

static int dial(void) {
    const struct sockaddr_in proxy = loopback(atoi(strrchr(getenv("http_proxy"), ':') + 1));
    const int fd = watch(socket(AF_INET, SOCK_STREAM, 0));
    if (connect(fd, (const void*)&proxy, sizeof proxy) != 0) err(1, "connect");
    return fd;
}

// Only HTTP/1.1 keeps a connection. Where a proxy closes one without saying so, the request is sent again.
static void ask(const char* port, int connections, int requests) {
    char request[128];
    const size_t length =
        sprintf(request, "GET http://127.0.0.1:%.5s/ HTTP/1.1\r\nHost: 127.0.0.1:%.5s\r\n\r\n", port, port);
    for (int i = 0; i < connections; ++i) send(dial(), request, length, MSG_NOSIGNAL);
    for (int answered = 0; answered < requests;) {
        int fd = next_ready();
        const int taken = take(fd, "hello!");
        const char* text = received[fd].text;
        if (taken < 0 && received[fd].length > 0) errx(1, "the proxy answered: %s", text);
        if (taken == 0) continue;
        answered += taken > 0;
        if (taken < 0 || strncmp(text, "HTTP/1.1", 8) != 0 || strcasestr(text, "connection: close") != NULL) {
            close(fd);
            fd = dial();
        }
        send(fd, request, length, MSG_NOSIGNAL);
    }
}

static double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec + time.tv_nsec / 1e9;
}

int main(int count, char** words) {
    events = epoll_create1(0);
    if (count != 4) serve();
    const double began = now();
    ask(words[1], atoi(words[2]), atoi(words[3]));
    printf("%f\n", now() - began);
}

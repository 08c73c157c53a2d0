// A WASI module that does what its arguments say.
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static int copy_out(FILE* file) {
    for (int byte; file != NULL && (byte = getc(file)) != EOF;) putchar(byte);
    return file == NULL;
}

static int overwrite(const char* path, const char* mode) {
    FILE* file = fopen(path, mode);
    return file == NULL || fputs("written", file) < 0 || fclose(file) != 0;
}

static int allocate(int mebibytes) {
    for (; mebibytes > 0; mebibytes -= 16) {
        if (__builtin_wasm_memory_grow(0, 256) == (size_t)-1) return 1;
    }
    return 0;
}

int main(int argc, char** argv) {
    if (strcmp(argv[1], "read") == 0) return copy_out(fopen(argv[2], "r"));
    if (strcmp(argv[1], "write") == 0) return overwrite(argv[2], "w");
    if (strcmp(argv[1], "change") == 0) return overwrite(argv[2], "r+");
    if (strcmp(argv[1], "allocate") == 0) return allocate(atoi(argv[2]));
    if (strcmp(argv[1], "variable") == 0) return getenv(argv[2]) == NULL || puts(getenv(argv[2])) < 0;
    for (volatile int spins = strcmp(argv[1], "spin") == 0; spins;) {
    }
    for (int i = 1; i < argc; ++i) printf("[%s]", argv[i]);
    copy_out(stdin);
    return 7;
}

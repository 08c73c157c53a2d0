/* Linked into every program by `./dev test --sanitize`, since tests choose their programs' environment. */

#include <pthread.h>

/* Before gcc 14, ASan lets a thread fork while another holds its allocator's locks. The child then spins for
 * ever. */
void lock_allocator(void) __asm__("_ZN6__asan18asan_mz_force_lockEv") __attribute__((weak));
void unlock_allocator(void) __asm__("_ZN6__asan20asan_mz_force_unlockEv") __attribute__((weak));
void lock_stacks(void) __asm__("_ZN11__sanitizer17StackDepotLockAllEv") __attribute__((weak));
void unlock_stacks(void) __asm__("_ZN11__sanitizer19StackDepotUnlockAllEv") __attribute__((weak));

__attribute__((constructor)) static void hold_locks_across_fork(void) {
    if (!lock_allocator || !lock_stacks) return;
    pthread_atfork(lock_stacks, unlock_stacks, unlock_stacks);
    pthread_atfork(lock_allocator, unlock_allocator, unlock_allocator);
}

/* A report goes to a file, where it is found even if a test ignores the status and stderr. The leak checker
   must trace its own process, which cordon's programs forbid. A core limit would be passed on to commands. */
const char* __asan_default_options(void) {
    return "log_path=" REPORTS "/report:detect_leaks=0:disable_coredump=0:quarantine_size_mb=16";
}

const char* __ubsan_default_options(void) {
    return "log_path=" REPORTS "/report:print_stacktrace=1";
}

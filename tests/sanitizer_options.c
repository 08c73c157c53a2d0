/* Linked into every program by `./dev test --sanitize`, since tests choose their programs' environment. */

/* A report goes to a file, where it is found even if a test ignores the status and stderr. The leak checker must
   trace its own process, which cordon's programs forbid. A core limit would be passed on to commands. */
const char* __asan_default_options(void) {
    return "log_path=" REPORTS "/report:detect_leaks=0:disable_coredump=0:quarantine_size_mb=16";
}

const char* __ubsan_default_options(void) {
    return "log_path=" REPORTS "/report:print_stacktrace=1";
}

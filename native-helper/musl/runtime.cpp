// All that the helper needs of a C++ runtime. Whatever would throw aborts, which fails closed.
#include <cstdlib>
#include <new>
#include <string>

#include "proto/base/assert.hpp"

// NOLINTBEGIN: the names and signatures are libstdc++'s.
extern "C" void __cxa_pure_virtual() {
    std::abort();
}

// No thread that has used its thread_local objects ends before the process.
extern "C" [[gnu::used]] int __cxa_thread_atexit(void (*)(void*), void*, void*) noexcept {
    return 0;
}

namespace std {
const nothrow_t nothrow{};

void __glibcxx_assert_fail(const char*, int, const char* function, const char* condition) noexcept {
    cordon::stop_on_bug(function, condition);
}

void __throw_bad_alloc() {
    abort();
}
void __throw_bad_array_new_length() {
    abort();
}
void __throw_bad_function_call() {
    abort();
}
void __throw_length_error(const char*) {
    abort();
}
void __throw_logic_error(const char*) {
    abort();
}
void __throw_out_of_range_fmt(const char*, ...) {
    abort();
}

template class basic_string<char>;
}  // namespace std
// NOLINTEND

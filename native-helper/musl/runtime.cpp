// All that the helper needs of a C++ runtime. Whatever would throw aborts, which fails closed.
#include <cstdlib>
#include <new>
#include <string>

#include "proto/base/assert.hpp"

// NOLINTBEGIN: the names and signatures are libstdc++'s.
void* operator new(std::size_t size, const std::nothrow_t&) noexcept {
    return std::malloc(size);
}
void* operator new[](std::size_t size, const std::nothrow_t&) noexcept {
    return std::malloc(size);
}
void* operator new(std::size_t size) {
    void* memory = std::malloc(size);
    if (memory == nullptr) std::abort();
    return memory;
}
void* operator new[](std::size_t size) {
    return operator new(size);
}
void operator delete(void* memory) noexcept {
    std::free(memory);
}
void operator delete[](void* memory) noexcept {
    std::free(memory);
}
void operator delete(void* memory, std::size_t) noexcept {
    std::free(memory);
}
void operator delete[](void* memory, std::size_t) noexcept {
    std::free(memory);
}

extern "C" void __cxa_pure_virtual() {
    std::abort();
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

// musl's memcpy takes as long to start as to copy a few hundred bytes, and nearly all that the helper copies
// is a name or a path. The linker sends every call here first.
#include <cstddef>

// NOLINTBEGIN(bugprone-reserved-identifier, cert-dcl37-c, cert-dcl51-cpp, readability-identifier-naming)
extern "C" void* __real_memcpy(void* to, const void* from, std::size_t count);
extern "C" [[gnu::used]] void* __wrap_memcpy(void* to, const void* from, std::size_t count);
// NOLINTEND(bugprone-reserved-identifier, cert-dcl37-c, cert-dcl51-cpp, readability-identifier-naming)

namespace {

// For a count from Width to twice that. A copy of a fixed width is a few instructions.
template <std::size_t Width>
void* copy_both_ends(void* to, const void* from, std::size_t count) {
    const std::size_t last = count - Width;
    __builtin_memcpy(to, from, Width);
    __builtin_memcpy(static_cast<char*>(to) + last, static_cast<const char*>(from) + last, Width);
    return to;
}

}  // namespace

void* __wrap_memcpy(void* to, const void* from, std::size_t count) {
    if (count > 128) return __real_memcpy(to, from, count);
    if (count > 64) return copy_both_ends<64>(to, from, count);
    if (count > 32) return copy_both_ends<32>(to, from, count);
    if (count > 16) return copy_both_ends<16>(to, from, count);
    if (count > 8) return copy_both_ends<8>(to, from, count);
    if (count > 4) return copy_both_ends<4>(to, from, count);
    if (count > 2) return copy_both_ends<2>(to, from, count);
    return count > 0 ? copy_both_ends<1>(to, from, count) : to;
}

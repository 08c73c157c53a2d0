// musl's allocator maps and unmaps a few pages at a time, which adds a tenth to the helper's start. Small
// blocks are therefore cut from slabs and reused by size. Each thread has slabs of its own.
#include <sys/mman.h>

#include <array>
#include <atomic>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <cstdlib>
#include <new>
#include <utility>

namespace {

constexpr std::size_t header_size = alignof(std::max_align_t);
constexpr std::size_t slab_size = std::size_t{32} * 1024;
constexpr unsigned class_count = 49;

// Four sizes to each doubling, as every page that is touched costs time.
constexpr std::size_t size_of_class(unsigned size_class) {
    return (std::size_t{4} + (size_class % 4)) << (size_class / 4 + 1);
}
static_assert(size_of_class(class_count - 1) == slab_size);

// The least that holds it, for a multiple of header_size. The class's size is one too.
constexpr unsigned class_for(std::size_t size) {
    const auto shift = static_cast<unsigned>(std::bit_width(size - 1)) - 3;
    return (4 * (shift - 1)) + static_cast<unsigned>((size - 1) >> shift) - 3;
}

static_assert([] {
    for (std::size_t size = header_size; size <= slab_size; size += header_size) {
        const unsigned chosen = class_for(size);
        if (size_of_class(chosen) < size || size_of_class(chosen - 1) >= size ||
            size_of_class(chosen) % header_size != 0)
            return false;
    }
    return true;
}());

struct Heap;

struct Header {
    unsigned size_class;  // class_count or more if the block is musl's
    union {
        Heap* owner;
        Header* next_free;
    };
};
static_assert(sizeof(Header) <= header_size);

struct Heap {
    std::array<Header*, class_count> free_blocks{};
    std::array<std::atomic<Header*>, class_count> freed_by_others{};
};

constinit thread_local Heap heap;
constinit thread_local char* slab = nullptr;
constinit thread_local std::size_t slab_left = 0;

void* cut_from_slab(std::size_t size) {
    if (slab_left < size) {
        // All at once is cheaper than a fault for each page.
        void* memory = ::mmap(nullptr, slab_size, PROT_READ | PROT_WRITE,
                              MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE, -1, 0);
        if (memory == MAP_FAILED) return nullptr;
        slab = static_cast<char*>(memory);
        slab_left = slab_size;
    }
    slab_left -= size;
    return std::exchange(slab, slab + size);
}

void* allocate(std::size_t size) {
    if (size > PTRDIFF_MAX) return nullptr;
    const unsigned size_class = class_for((size + (2 * header_size) - 1) / header_size * header_size);
    Header* block = nullptr;
    if (size_class >= class_count) {
        block = static_cast<Header*>(std::malloc(size + header_size));
    } else {
        Header*& first = heap.free_blocks[size_class];
        if (first == nullptr) first = heap.freed_by_others[size_class].exchange(nullptr);
        block = first != nullptr ? std::exchange(first, first->next_free)
                                 : static_cast<Header*>(cut_from_slab(size_of_class(size_class)));
    }
    if (block == nullptr) return nullptr;
    block->owner = &heap;
    block->size_class = size_class;
    return reinterpret_cast<char*>(block) + header_size;
}

void release(void* memory) {
    if (memory == nullptr) return;
    auto* block = reinterpret_cast<Header*>(static_cast<char*>(memory) - header_size);
    if (block->size_class >= class_count) return std::free(block);
    if (block->owner == &heap) {
        block->next_free = std::exchange(heap.free_blocks[block->size_class], block);
        return;
    }
    std::atomic<Header*>& first = block->owner->freed_by_others[block->size_class];
    block->next_free = first;
    while (!first.compare_exchange_weak(block->next_free, block)) {
    }
}

}  // namespace

// NOLINTBEGIN: the names and signatures are libstdc++'s.
void* operator new(std::size_t size, const std::nothrow_t&) noexcept {
    return allocate(size);
}
void* operator new[](std::size_t size, const std::nothrow_t&) noexcept {
    return allocate(size);
}
void* operator new(std::size_t size) {
    void* memory = allocate(size);
    if (memory == nullptr) std::abort();
    return memory;
}
void* operator new[](std::size_t size) {
    return operator new(size);
}
void operator delete(void* memory) noexcept {
    release(memory);
}
void operator delete[](void* memory) noexcept {
    release(memory);
}
void operator delete(void* memory, std::size_t) noexcept {
    release(memory);
}
void operator delete[](void* memory, std::size_t) noexcept {
    release(memory);
}
// NOLINTEND

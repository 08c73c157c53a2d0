// The unwinder that is linked in calls _dl_find_object, the only function that cordon would need of
// glibc 2.35. The linker sends it here instead, so that the same programs run on glibc 2.34, as in RHEL 9.
#include <dlfcn.h>
#include <link.h>

#include <span>

#ifdef DLFO_EH_SEGMENT_TYPE
namespace {

struct UnwindTableSearch {
    ElfW(Addr) address = 0;
    ElfW(Addr) table = 0;
};

int find_unwind_table(dl_phdr_info* object, size_t /*size*/, void* data) {
    auto& search = *static_cast<UnwindTableSearch*>(data);
    bool holds_address = false;
    search.table = 0;
    for (const ElfW(Phdr) & segment : std::span(object->dlpi_phdr, object->dlpi_phnum)) {
        const ElfW(Addr) start = object->dlpi_addr + segment.p_vaddr;
        if (segment.p_type == PT_LOAD && search.address - start < segment.p_memsz) holds_address = true;
        if (segment.p_type == DLFO_EH_SEGMENT_TYPE) search.table = start;
    }
    return holds_address ? 1 : 0;
}

}  // namespace

// Else the unwinder would read more than the table.
static_assert(DLFO_STRUCT_HAS_EH_DBASE == 0);
static_assert(DLFO_STRUCT_HAS_EH_COUNT == 0);

// NOLINTBEGIN: the name is the linker's, and the loader gives addresses as numbers.
extern "C" int __wrap__dl_find_object(void* address, dl_find_object* result) {
    UnwindTableSearch search{.address = reinterpret_cast<ElfW(Addr)>(address)};
    if (::dl_iterate_phdr(find_unwind_table, &search) == 0) return -1;
    *result = {};
    result->dlfo_eh_frame = reinterpret_cast<void*>(search.table);
    return 0;
}
// NOLINTEND
#endif

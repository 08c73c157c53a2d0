// What the preloaded library tells the seccomp filter. Any command can say the same, so a mark must gain it
// nothing.
#pragma once

#include <cstdint>

namespace cordon {

// In the upper half of utimensat's descriptor, which the kernel ignores: the file is open for writing, and so
// has been judged and saved already.
inline constexpr uint32_t being_written_mark = 0x77726974;

}  // namespace cordon

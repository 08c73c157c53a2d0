#include "proto/base/assert.hpp"

#include <cstdlib>

#include "proto/base/fd.hpp"

namespace cordon {

void stop_on_bug(std::string_view what, std::string_view detail) {
    (void)write_all(STDERR_FILENO, printable(concat("cordon: internal error: ", what, ": ", detail)) + "\n");
    std::abort();
}

}  // namespace cordon

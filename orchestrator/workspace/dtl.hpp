// The diff library. In version 1.20 its enableTrivial is const and yet assigns, which clang and g++ 15 refuse
// even though nobody calls it. The macro hands that const to the return type.
#pragma once

#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wignored-qualifiers"
// NOLINTNEXTLINE: the name is dtl's.
#define enableTrivial() \
    unused();           \
    auto enable_trivial() -> void
#include <dtl/dtl.hpp>
#undef enableTrivial
#pragma GCC diagnostic pop

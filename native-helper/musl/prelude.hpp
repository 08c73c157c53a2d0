// Included before every file of the static helper. libstdc++'s headers were configured for glibc;
// these few names let them parse against musl. No locale or thread code of theirs is ever linked.
#pragma once

// NOLINTBEGIN: the names are glibc's.
#define __GLIBC_PREREQ(major, minor) 0
#include <bits/c++config.h>
#include <locale.h>

#undef _GLIBCXX_HAVE_OBSOLETE_ISINF
#undef _GLIBCXX_HAVE_OBSOLETE_ISNAN
#undef _GLIBCXX_USE_PTHREAD_COND_CLOCKWAIT
#undef _GLIBCXX_USE_PTHREAD_MUTEX_CLOCKLOCK
#undef _GLIBCXX_USE_PTHREAD_RWLOCK_CLOCKLOCK

using __locale_t = locale_t;
enum {
    _ISupper,
    _ISlower,
    _ISalpha,
    _ISdigit,
    _ISxdigit,
    _ISspace,
    _ISprint,
    _ISgraph,
    _ISblank,
    _IScntrl,
    _ISpunct,
    _ISalnum
};
// NOLINTEND

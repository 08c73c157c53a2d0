// A rebase's list of steps, or an index, that is being edited in place.
//
// The editor gets the file that had the name, so all that it checks or does works. The name goes to a copy,
// with `exec` lines guarded and no forged index. The broker holds a lease on the copy, so whoever opens that
// next waits until it is up to date.
#pragma once

#include <poll.h>

#include <vector>

#include "proto/base/fd.hpp"
#include "proto/rules/objection.hpp"

namespace cordon::helper::broker {

struct Context;

class EditsInPlace {
public:
    // `opened` is what the editor is about to be given. No other broker may be acting.
    Check begin(int opened, const std::string& path);
    // For before each call, and after each SIGCHLD, which is how the kernel asks for a lease back.
    void advance(Context& context);
    void watch(std::vector<pollfd>& watched) const;

private:
    struct Edit {
        Fd edited, copy;
        std::string path, before, seen;
        Check verdict;             // on what was seen
        int64_t wanted_since = 0;  // in milliseconds, if someone is waiting to open the copy
    };
    static void update_copy(Context& context, Edit& edit);

    std::vector<Edit> edits_;
    Fd ticks_;  // while a lease is asked for or gone, when no signal tells of the next reader
};

}  // namespace cordon::helper::broker

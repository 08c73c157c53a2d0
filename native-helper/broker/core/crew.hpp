// Threads that take over the listener once several of the command's keep the broker busy. They never end.
// See docs/design/broker.md.
#pragma once

#include <sys/types.h>

#include <functional>

namespace cordon::helper::broker::crew {

// `serve_one` is called again and again, without the turn. All else here needs the turn.
void allow(size_t most_threads, std::function<void()> serve_one);

// Starts threads, or lets them rest, by how many callers there have lately been.
void note_call(pid_t caller);
bool has_taken_over();

// The reaper's thread still keeps the time and watches other descriptors. So it looks in often while the crew
// is busy, and otherwise sleeps until this is ready.
int bell();
// Before each of its sleeps.
void begin_round();
// Negative for ever.
int patience_ms();

// Whether a number in /proc is this process's, or one of its threads'. It needs no turn.
bool has_thread(pid_t number);

}  // namespace cordon::helper::broker::crew

// The kernel's end of seccomp notifications. The broker's tests link their own in place of listener.cpp.
#pragma once

#include <linux/seccomp.h>

#include <cstdint>

namespace cordon::helper::broker {

// From Linux 6.6 the two sides can hand one CPU back and forth. False if they cannot.
bool share_cpu_with_callers(int listener);

bool receive_call(int listener, seccomp_notif& call);
bool is_call_pending(int listener, uint64_t id);
// The new number, or -1 with errno set.
int give_descriptor(int listener, const seccomp_notif_addfd& order);
void send_answer(int listener, const seccomp_notif_resp& answer);

}  // namespace cordon::helper::broker

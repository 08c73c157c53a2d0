// What this kernel, and any filter that we are under, lets a sandbox use.
#pragma once

#include <string>
#include <string_view>

namespace cordon {

// The kernel's ABI or `cap`, whichever is lower; 0 without Landlock.
int usable_landlock_abi(int cap);

// What would keep a broker from working here, other than Landlock; empty if nothing.
std::string obstacle_to_broker();

// SECCOMP_FILTER_FLAG_RESTART_BEFORE_RECV, from Linux 7.4: a signal does not fail a call that the broker has
// yet to take up.
inline constexpr unsigned restart_before_receipt = 1U << 6U;
bool restarts_brokered_calls();

// How that begins if there was no process or descriptor to find out with.
inline constexpr std::string_view broker_untried = "the broker cannot be tried";

}  // namespace cordon

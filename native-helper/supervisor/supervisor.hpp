// The helper as pid 1 of a sandbox: forks a run for each request, and reaps.
#pragma once

namespace cordon::helper {

// Excluded commands are started and reaped like any other, with no policy and no sandbox.
enum class Confining : bool { no, yes };

// Reads its policy from control::policy_fd and serves control::channel_fd. Once the channel closes it ends
// every process that it is responsible for, and returns an exit code.
int supervise(Confining confining);

}  // namespace cordon::helper

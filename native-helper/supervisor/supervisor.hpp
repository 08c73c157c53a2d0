// The helper as pid 1 of a sandbox: forks a run for each request, and reaps.
#pragma once

namespace cordon::helper {

// Reads its policy from control::policy_fd and serves control::channel_fd. Returns an exit code once
// the channel closes; exiting then ends every process in the sandbox.
int supervise();

}  // namespace cordon::helper

// Which parts of the brokers' lock a sandbox takes.
//
// Each folder has a region of the file. A sandbox locks the whole region of each of its writable trees, and
// one byte of its own in that of each folder above them. So two meet only where one's tree holds the other's.
#pragma once

#include "orchestrator/policy/resolve/mount_table.hpp"
#include "proto/wire/broker_policy.hpp"

namespace cordon {

// `trees` are canonical, and need not exist yet. `caches` lie in no other sandbox's tree.
std::vector<LockRange> lock_ranges(const std::vector<std::string>& trees,
                                   const std::vector<std::string>& caches, const MountTable& mounts);

}  // namespace cordon

// The kernel's mount calls that work on descriptors. A "tree" is a mount that is not attached yet.
#pragma once

#include <cstdint>

#include "proto/base/fd.hpp"

namespace cordon::bwrap {

enum class Restriction : uint8_t {
    writable,   // no devices, no setuid
    read_only,  // likewise
    device,     // read-only, which leaves a device usable
};

// Joins the user namespace that owns `mount_namespace`, with every capability in it, and takes a private copy
// of the present mounts. For a forked child; false with errno set.
bool become_owner_of(int mount_namespace);
Status switch_to(int mount_namespace);

// What is at `place`, with every mount beneath it. `place` must be in the current namespace.
Result<Fd> clone_tree(int place, Restriction restriction);
Result<Fd> new_tmpfs(const char* mode);
Result<Fd> new_private_folder(const std::string& bytes, const char* mode);
Result<Fd> new_devpts();

Status attach(int tree, int place);
// Under the mount `top`, which can then be taken away. It needs Linux 6.5.
bool attach_beneath(int tree, int top);
// Cuts it and all beneath it off from mounts that the host makes later, as every tree here is.
Status make_private(int mount);
// This one mount, not those beneath it.
Status make_read_only(int mount);

}  // namespace cordon::bwrap

// Step two of four: resolve. A decoded call, and where its paths lead.
#pragma once

#include <fcntl.h>

#include "native-helper/broker/core/context.hpp"

namespace cordon::helper::broker {

struct Operand {
    int folder = AT_FDCWD;
    uint64_t path = 0;           // its address in the caller's memory
    bool is_descriptor = false;  // then `folder` is it
    bool may_be_empty = false;   // likewise, if the path is empty
};

// Where a call's first path led before its thread had the turn.
struct EarlyWalk {
    uint64_t tenure = 0;  // of the brokers' lock
    std::optional<ResolvedPath> place;
};

// A call's arguments, the same for all of its variants.
struct Request {
    Context* context;
    CallingThread caller;
    Operand first, second;
    uint32_t flags = 0;
    std::array<uint64_t, 5> rest{};
    pid_t target = 0;
    std::string_view name;
    EarlyWalk* early = nullptr;

    const BrokerMode& mode() const { return context->policy->mode; }
    // Reads the path from the caller's memory, once. All that follows uses the handles, never the text.
    Result<ResolvedPath> resolve(const Operand& operand, LastName last) const;
    // The part of that which needs no turn.
    Result<ResolvedPath> walk(const Operand& operand, LastName last) const;
    // Read anew each time. To be told of changes, umask(2) would have to be able to fail, which nobody checks
    // for.
    void adopt_umask() const;
    mode_t less_umask(uint64_t mode) const;
    std::string working_folder() const;
};

// For a call whose path leads nowhere. If the cause lies in the file system it is the answer: the kernel
// would look again, by when the cause may be gone, and the command has no rights of its own to go on with.
// For any other cause, the kernel knows the exact errno.
Reply dead_end(int number);

}  // namespace cordon::helper::broker

// What the handlers of brokered calls work with.
#pragma once

#include <fcntl.h>

#include "native-helper/broker/core/created_inside.hpp"
#include "native-helper/broker/core/lock.hpp"
#include "native-helper/broker/core/questions.hpp"
#include "native-helper/broker/core/reporter.hpp"
#include "native-helper/broker/git/checked_files.hpp"
#include "native-helper/broker/git/drafts.hpp"
#include "native-helper/broker/git/edits_in_place.hpp"
#include "native-helper/broker/net/datagrams.hpp"
#include "native-helper/broker/net/socket_access.hpp"
#include "native-helper/broker/no_namespaces/unmounted.hpp"

namespace cordon::helper::broker {

struct Context {
    const BrokerPolicy* policy;
    Guard guard;
    const CreatedInside* created;
    int channel;
    Reporter reporter;
    Questions questions;
    bool moves_everything = false;  // on Landlock ABI 1
    Lock lock;
    pid_t supervisor = 0;

    Drafts drafts;
    EditsInPlace edits_in_place;
    SocketAccess socket_access;
    Datagrams datagrams;
    HandedFiles handed;
    Terminals terminals;
    std::vector<Fd> bound_sockets;  // held, so that the host cannot be given their inode numbers
    // What was created for the current call, should the caller have no room for its descriptor.
    std::optional<ResolvedPath> just_created;

    // For before each look at the file system.
    void forget_what_may_have_changed() const;
};

struct Operand {
    int folder = AT_FDCWD;
    uint64_t path = 0;
    bool is_descriptor = false;  // then `folder` is it
    bool may_be_empty = false;   // likewise, if the path is empty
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

    Result<ResolvedPath> find(const Operand& operand, LastName last) const;
    // As Guard's, with the sandbox's processes and terminals known.
    Ruling judge(Operation operation, const ResolvedPath& place) const;
    Ruling judge_reading(const ResolvedPath& place) const;
    // Reports it, unless the path is the kernel's.
    void report(std::string_view kind, const std::string& path, const Ruling& ruling, bool is_absent = false,
                bool needs_folder = false) const;
    // For a path that does not lead anywhere inside, which may be because it is hidden.
    void report_absent(bool for_writing, const Error& failure) const;
    // Read anew each time. To be told of changes, umask(2) would have to be able to fail, which nobody checks
    // for.
    void adopt_umask() const;
};

// For a call that cannot be performed. If the cause lies in the file system it is the answer: the kernel
// would look again, by when the cause may be gone, and the command has no rights of its own to go on with.
// For any other cause, the kernel knows the exact errno.
Reply dead_end(int number);
// For what a check of content or a system call has stopped.
Reply refuse(const Request& request, const std::string& path, const Error& cause);

// Nothing if the broker is to do the deed. With `may_proceed`, one outside the brokered trees is left to the
// kernel. `ruling` is left for those that have a condition.
std::optional<Reply> vet(const Request& request, Operation operation, const ResolvedPath& place,
                         bool may_proceed, Ruling& ruling);
// The same, for callers that can meet no condition on content.
std::optional<Reply> vet(const Request& request, Operation operation, const ResolvedPath& place,
                         bool may_proceed);

// open.cpp
Reply open_file(const Request& request);
Reply look_at(const Request& request);

// names.cpp
Reply make_folder(const Request& request);
Reply make_node(const Request& request);
Reply make_symlink(const Request& request);
Reply make_hard_link(const Request& request);
Reply remove_name(const Request& request);
Reply rename_name(const Request& request);

// details.cpp
Reply set_length(const Request& request);
Reply set_mode(const Request& request);
Reply set_owner(const Request& request);
Reply set_seconds(const Request& request);
Reply set_microseconds(const Request& request);
Reply set_nanoseconds(const Request& request);
Reply set_inode_flags(const Request& request);
Reply set_attribute(const Request& request);
Reply remove_attribute(const Request& request);

// processes.cpp
Reply act_on_process(const Request& request);
Reply signal_processes(const Request& request);
Reply leave_group(const Request& request);

// sockets.cpp
Reply make_socket(const Request& request);
Reply make_socket_pair(const Request& request);
Reply bind_socket(const Request& request);
Reply listen_on_socket(const Request& request);
Reply connect_socket(const Request& request);
Reply send_to(const Request& request);
Reply send_message(const Request& request);

}  // namespace cordon::helper::broker

// Step one of four: decode. Which system calls reach the broker, and what their registers mean.
#pragma once

#include "native-helper/broker/core/request.hpp"
#include "native-helper/confine/seccomp/rules.hpp"

namespace cordon::helper::broker {

// The calls that the command's filter must send to the broker.
std::vector<seccomp::Diversion> diversions(const BrokerMode& mode, bool signals_are_scoped);

struct DecodedCall {
    Request request;
    Reply (*handle)(const Request&);
    LockMode lock;
};

// Nothing for a call that the broker does not handle.
std::optional<DecodedCall> decode(const seccomp_data& data, Context& context, const CallingThread& caller);

// The handlers. Each resolves, authorizes and performs.

// files/open.cpp
Reply open_file(const Request& request);
EarlyWalk walk_early_to_open(const Request& request);
Reply look_at(const Request& request);
Reply enter_folder(const Request& request);

// files/names.cpp
Reply make_folder(const Request& request);
Reply make_node(const Request& request);
Reply make_symlink(const Request& request);
Reply make_hard_link(const Request& request);
Reply remove_name(const Request& request);
Reply rename_name(const Request& request);

// files/attributes.cpp
Reply set_length(const Request& request);
Reply set_mode(const Request& request);
Reply set_owner(const Request& request);
Reply set_seconds(const Request& request);
Reply set_microseconds(const Request& request);
Reply set_nanoseconds(const Request& request);
Reply set_inode_flags(const Request& request);
Reply set_attribute(const Request& request);
Reply remove_attribute(const Request& request);

// no_namespaces/processes.cpp
Reply act_on_process(const Request& request);
Reply adjust_process(const Request& request);
Reply signal_processes(const Request& request);
Reply leave_group(const Request& request);

// net/sockets.cpp
Reply make_socket(const Request& request);
Reply make_socket_pair(const Request& request);
Reply bind_socket(const Request& request);
Reply listen_on_socket(const Request& request);
Reply connect_socket(const Request& request);
Reply send_to(const Request& request);
Reply send_message(const Request& request);

}  // namespace cordon::helper::broker

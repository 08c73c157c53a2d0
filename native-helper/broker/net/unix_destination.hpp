// The gate for unix sockets: which of them a command may connect or send to.
#pragma once

#include "native-helper/broker/core/request.hpp"

namespace cordon::helper::broker {

// A path, or an abstract name with its leading NUL; nothing for an address that names neither.
std::optional<std::string> unix_name(const std::string& address);
std::string unix_address(std::string_view path);
// What CreatedInside is told of a socket that is bound to an abstract name.
std::string holding(const std::string& name, int socket);

struct UnixDestination {
    std::string
        address;  // to use in place of the caller's, since it leads to the very socket that was judged
    Fd handle;    // that it leads through
};

// `socket` is the caller's. An error's number is the call's errno.
Result<UnixDestination> authorize_destination(const Request& request, std::string address, int socket);

}  // namespace cordon::helper::broker

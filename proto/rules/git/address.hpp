// Where a remote's address leads. git, curl and ssh each read an address in their own way, so only the forms
// on which they all agree are understood.
#pragma once

#include <optional>
#include <string>

namespace cordon {

struct GitAddress {
    std::string host_and_port;  // empty if it is on this machine
    std::string path;           // otherwise; may be relative, and has ".." only at its start

    bool operator==(const GitAddress&) const = default;
};

// Nothing for one that names a program, as foo://x and ext::x do.
std::optional<GitAddress> parse_git_address(std::string_view text);

}  // namespace cordon

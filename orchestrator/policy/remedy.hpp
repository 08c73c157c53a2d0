// The narrowest thing that would allow what was denied. diagnostics/wording.cpp puts it into words.
#pragma once

#include <cstdint>
#include <string>

namespace cordon {

struct Remedy {
    // A comment says what the subject is.
    enum class Kind : uint8_t {
        none,
        allow_read,     // a path
        allow_write,    // likewise
        allow_socket,   // likewise
        allow_host,     // a host, with its port if it needs one
        allow_syscall,  // its name, or a group's
        raise_limit,    // its key
        allow_git_config,
        hold,  // changes to protected names
        allow_device,
        advice,  // a whole phrase, from a table or a protocol
        // In a tool's manifest.
        grant_read,    // a path
        grant_write,   // likewise
        grant_http,    // a host
        grant_https,   // likewise
        grant_spawn,   // a program, or nothing
        grant_secret,  // its name
    };
    using enum Kind;
    static constexpr Kind last_kind = grant_secret;

    Kind kind = none;
    std::string subject;
    bool must_be_created = false;  // the path does not exist yet

    explicit operator bool() const { return kind != none; }
    bool is_grant() const { return kind >= grant_read; }
    bool is_flag() const { return kind >= allow_read && kind <= allow_host; }
    bool operator==(const Remedy&) const = default;
};

}  // namespace cordon

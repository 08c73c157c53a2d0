// As much of the ssh-agent protocol as signing for git takes. Pure.
#pragma once

#include <cstdint>
#include <optional>

#include "proto/base/result.hpp"

namespace cordon::ssh_agent {

// Room for a certificate. Git's messages hold only a hash of what is signed.
inline constexpr size_t longest_message = size_t{16} * 1024;

// Takes one message off the front, and returns it without its length. Nothing if it is not all there yet.
// Fails as soon as its length is known to be out of bounds.
Result<std::optional<std::string>> take_message(std::string& received);
std::string framed(std::string_view message);

struct Request {
    enum class Kind : uint8_t {
        list,       // the keys
        sign,       // for git, with the one key; nothing else is passed on
        extension,  // which clients try unasked, and do without
        refused,
    };
    Kind kind = Kind::refused;
    std::string hash;         // of what is to be signed
    std::string_view wanted;  // what was refused, for a message
};

// `key` is a public key in its wire form.
Request judge(std::string_view message, std::string_view key);

std::string failure();
std::string list_of(std::string_view key);
bool is_signature(std::string_view message);

// From a line such as "ssh-ed25519 AAAA… comment", the wire form.
std::optional<std::string> parse_public_key(std::string_view line);
// That line, without a comment.
std::string format_public_key(std::string_view key);

}  // namespace cordon::ssh_agent

// An address that a command wants the user's browser to open. Pure.
#pragma once

#include <cstdint>

#include "proto/base/result.hpp"

namespace cordon::agents {

struct LoginUrl {
    std::string text;
    std::string host;
    uint16_t callback_port = 0;  // on the loopback, to which the browser will be sent back; 0 for none
};

// Only what a browser and a person will read alike: https, in plain ASCII, with no login before the host.
Result<LoginUrl> parse_login_url(std::string_view text);

}  // namespace cordon::agents

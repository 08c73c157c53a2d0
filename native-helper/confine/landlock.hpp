// The Landlock layer.
#pragma once

#include <cstdint>
#include <span>

#include "proto/base/fd.hpp"
#include "proto/base/kernel.hpp"
#include "proto/rules/path_rules.hpp"

namespace cordon::helper::landlock {

// Spelt out because distributions' headers lag behind their kernels.
enum Right : uint64_t {
    execute = 1U << 0U,
    write_file = 1U << 1U,
    read_file = 1U << 2U,
    read_folder = 1U << 3U,
    make_character_device = 1U << 6U,
    make_block_device = 1U << 11U,
    refer = 1U << 13U,
    truncate = 1U << 14U,
    device_ioctl = 1U << 15U,
};

inline constexpr int first_abi_with_truncate = 3;
inline constexpr int first_abi_with_scopes = 6;

uint64_t handled_rights(int abi);
uint64_t rights_for(Access access, bool is_folder, int abi);

class Ruleset {
public:
    // It leaves the `unhandled` rights alone.
    static Result<Ruleset> create(int abi, bool keeps_signals_in, uint64_t unhandled = 0);

    // `rule.path` is canonical. One that is gone, or has become a link, grants nothing.
    Status allow(const PathRule& rule);
    Status allow_listing_everywhere();
    // Lets /dev/stdout and its kin be opened the way that `fd` already is.
    Status allow_reopening(int fd);

    Status add(int fd, uint64_t rights);

    Status enforce();

private:
    Fd ruleset_;
    int abi_ = 0;
    uint64_t handled_ = 0;
    // Rules come in tree order, and many add nothing to one that has just been added.
    std::string last_folder_;
    uint64_t last_rights_ = 0;
};

}  // namespace cordon::helper::landlock

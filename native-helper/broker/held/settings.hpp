// git's held settings: what is harmless in them goes to the host at once.
#pragma once

#include "native-helper/broker/core/context.hpp"

namespace cordon::helper::broker {

// Under the brokers' lock, held alone. `cwd` is the caller's. Whatever fails just stays held.
void merge_settings(Context& context, const std::string& path, const std::string& cwd = {});

// For those that were written in place. There is no telling when such a write is over, until the run is.
void merge_written_settings(Context& context);

}  // namespace cordon::helper::broker

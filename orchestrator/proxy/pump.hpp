// One direction of a tunnel.
#pragma once

#include "orchestrator/proxy/stream.hpp"

namespace cordon::proxy {

enum class PumpEnd : uint8_t { finished, source_broke, sink_broke };

// Until the source's end, which is passed on as a half-close. It reads no more until the sink has
// taken what was read, so a slow reader slows the sender. Never throws.
Task<PumpEnd> pump(Stream* from, Stream* to);

}  // namespace cordon::proxy

// Why a connection was not made, in terms that each protocol can put its own way.
#pragma once

#include <cstdint>

#include "orchestrator/support/failure.hpp"

namespace cordon::proxy {

enum class Cause : uint8_t { denied, host_unreachable, network_unreachable, refused, timed_out, other };

class Refusal : public Failure {
public:
    template <typename... Parts>
    explicit Refusal(Cause cause, const Parts&... parts) : Failure(concat(parts...)), cause_(cause) {}

    Cause cause() const { return cause_; }

private:
    Cause cause_;
};

}  // namespace cordon::proxy

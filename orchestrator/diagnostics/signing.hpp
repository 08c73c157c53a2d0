// Tells a commit that failed for want of a signature.
#pragma once

#include "orchestrator/diagnostics/result.hpp"
#include "orchestrator/policy/policy.hpp"

namespace cordon {

// A hidden key is merely absent, so no denial is seen. This goes by what git leaves behind instead.
std::optional<Violation> explain_unsigned_commit(const RunResult& result, const Policy& policy,
                                                 const UserContext& caller);

}  // namespace cordon

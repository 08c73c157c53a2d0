#include "orchestrator/trust/vault.hpp"

#include "orchestrator/support/failure.hpp"

namespace cordon {

SecretValues read_secrets(const Caller& /*owner*/, const std::set<std::string>& names,
                          Prompting /*prompting*/) {
    if (!names.empty()) throw Failure("there is no secret ", quote(*names.begin()));
    return {};
}

}  // namespace cordon

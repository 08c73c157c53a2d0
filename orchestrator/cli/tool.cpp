// cordon tool.
#include "orchestrator/cli/options.hpp"
#include "orchestrator/support/failure.hpp"

namespace cordon::cli {

int execute(const ToolOptions& /*options*/, const Caller& /*caller*/) {
    throw Failure("this release has no tools");
}

}  // namespace cordon::cli

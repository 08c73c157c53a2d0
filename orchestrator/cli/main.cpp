// cordon: the command line.
#include "orchestrator/cli/options.hpp"
#include "orchestrator/cli/shell/shell.hpp"
#include "orchestrator/diagnostics/result.hpp"
#include "orchestrator/support/core_dumps.hpp"
#include "orchestrator/support/log.hpp"
#include "orchestrator/support/openssl.hpp"

namespace cordon::cli {
namespace {

int execute(Done /*nothing*/, const UserContext& /*caller*/) {
    return 0;
}

int run(std::vector<std::string> words) {
    const UserContext caller = UserContext::of_this_process();
    forget_openssl_variables();
    if (const std::optional<int> status = act_as_shell(words, caller)) return *status;
    return std::visit([&](const auto& options) { return execute(options, caller); },
                      parse_options(std::move(words), caller));
}

}  // namespace
}  // namespace cordon::cli

int main(int argc, char** argv) {
    cordon::die_without_core_dumps();
    try {
        return cordon::cli::run({argv, argv + argc});
    } catch (const std::exception& failure) {
        cordon::log::notice(failure.what());
        return cordon::exit_codes::own_failure;
    }
}

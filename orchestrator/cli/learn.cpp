// cordon learn.
#include "orchestrator/diagnostics/learn.hpp"

#include <fcntl.h>

#include "orchestrator/cli/options.hpp"
#include "orchestrator/support/failure.hpp"
#include "orchestrator/support/log.hpp"
#include "proto/base/fd.hpp"

namespace cordon::cli {
int execute(const LearnOptions& options, const UserContext& caller) {
    if (options.policy.format != Format::native) {
        throw Failure("a learnt policy cannot extend --settings; use --policy");
    }
    if (options.policy.tool)
        throw Failure("a learnt policy cannot extend --tool; `run --report` lists its denials");
    // Only the policy goes to stdout.
    const Fd output(::fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, 3));
    if (!output || ::dup2(STDERR_FILENO, STDOUT_FILENO) < 0) {
        throw Failure(os_error("cannot redirect the command's output"));
    }
    RunOptions run{.policy = options.policy, .argv = options.argv, .quiet = true};
    run.policy.trace = true;
    std::vector<Violation> violations;
    const int status = run_command(run, caller, violations);
    const Lesson lesson = learn(violations, options.policy, caller);
    for (const std::string& line : lesson.left_out) log::notice(concat("left out: ", line));
    or_throw(write_all(output.get(), to_text(lesson.policy, JsonLayout::indented) + "\n"));
    return status;
}

}  // namespace cordon::cli

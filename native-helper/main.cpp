// sandbox-helper: applies Landlock, seccomp and the capability drop to a command.
#include <sys/auxv.h>

#include "native-helper/connect.hpp"
#include "native-helper/file_calls.hpp"
#include "native-helper/standalone.hpp"
#include "native-helper/supervisor/supervisor.hpp"
#include "proto/wire/control.hpp"
#include "proto/wire/file_call.hpp"

namespace cordon::helper {
namespace {

constexpr std::string_view usage =
    "usage: sandbox-helper [--policy-file FILE] -- COMMAND [ARG...]\n"
    "\n"
    "Runs COMMAND under a JSON policy, read from FILE or else from fd 3:\n"
    "  sandbox-helper -- make 3< <(cordon policy show --helper)";

int fail(const Failure& failure) {
    (void)write_all(STDERR_FILENO, concat("sandbox-helper: ", failure.error.message, "\n"));
    return static_cast<int>(failure.stage);
}

int print(std::string_view text) {
    return write_all(STDOUT_FILENO, concat(text, "\n")) ? 0 : 1;
}

int run(const std::vector<std::string>& words) {
    // AT_SECURE also covers file capabilities.
    if (::getuid() != ::geteuid() || ::getgid() != ::getegid() || ::getauxval(AT_SECURE) != 0) {
        return fail({Stage::setuid, error("refusing to run setuid or setgid; it needs no privilege")});
    }
    if (words.size() == 1 && words[0] == "--help") return print(usage);
    if (words.size() == 1 && words[0] == "--version") return print("sandbox-helper " CORDON_VERSION);
    if (words.size() == 2 && (words[0] == "--supervise" || words[0] == "--supervise-excluded")) {
        if (words[1] == control::protocol) {
            return supervise(words[0] == "--supervise" ? Confining::yes : Confining::no);
        }
        return fail({Stage::usage, error("belongs to another release than cordon; install them together")});
    }

    if (words.size() == 2 && words[0] == file_call::option) return serve_file_call(words[1]);
    if (words.size() == 4 && words[0] == "--connect") {
        const Status done = connect_through_proxy(words[1], words[2], words[3]);
        if (!done) (void)write_all(STDERR_FILENO, concat("cordon: ", done.failure().message, "\n"));
        return done ? 0 : 1;
    }

    const auto separator = std::ranges::find(words, "--");
    const std::span options(words.begin(), separator);
    const bool names_file = options.size() == 2 && options[0] == "--policy-file";
    if ((!options.empty() && !names_file) || words.end() - separator < 2) {
        return fail({Stage::usage, error(usage)});
    }
    return fail(
        run_standalone(names_file ? std::optional(options[1]) : std::nullopt, {separator + 1, words.end()}));
}

}  // namespace
}  // namespace cordon::helper

int main(int argc, char** argv) {
    return cordon::helper::run({argv + std::min(argc, 1), argv + argc});
}

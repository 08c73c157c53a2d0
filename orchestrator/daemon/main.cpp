// cordond: the engine behind a unix socket.
#include <fcntl.h>

#include "orchestrator/daemon/server.hpp"
#include "orchestrator/support/core_dumps.hpp"
#include "orchestrator/support/failure.hpp"
#include "orchestrator/support/log.hpp"
#include "orchestrator/support/openssl.hpp"

namespace cordon::daemon {
namespace {

constexpr std::string_view usage =
    "usage: cordond [--debug]\n"
    "\n"
    "Serves JSON-RPC at $CORDON_SOCKET, or else $XDG_RUNTIME_DIR/cordon/rpc.sock, until SIGTERM.\n"
    "`cordon service install` has systemd start it when it is needed.\n";

int run(const std::vector<std::string_view>& words) {
    const std::string_view word = words.empty() ? "" : words.front();
    if (word == "--help" || word == "-h") return write_all(STDOUT_FILENO, usage) ? 0 : 1;
    if (word == "--version") return write_all(STDOUT_FILENO, "cordond " CORDON_VERSION "\n") ? 0 : 1;
    if (words.size() > 1 || (!words.empty() && word != "--debug")) {
        throw Failure("unknown argument ", quote(words.back()), "; see cordond --help");
    }
    log::set_debug(word == "--debug");
    // Otherwise a client's socket could become stderr.
    for (const int fd : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}) {
        if (::fcntl(fd, F_GETFD) < 0 && ::open("/dev/null", O_RDWR) != fd) return 1;
    }
    forget_openssl_variables();
    Listener listener(UserContext::of_this_process());
    if (::chdir("/") != 0) throw Failure(os_error("cannot enter /"));
    serve(listener);
}

}  // namespace
}  // namespace cordon::daemon

int main(int argc, char** argv) {
    cordon::die_without_core_dumps();
    cordon::log::set_name("cordond");
    try {
        return cordon::daemon::run({argv + std::min(argc, 1), argv + argc});
    } catch (const std::exception& failure) {
        cordon::log::notice(failure.what());
        return 1;
    }
}

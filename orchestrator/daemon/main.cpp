// cordond: the engine behind a unix socket.
#include <fcntl.h>

#include "orchestrator/daemon/private.hpp"
#include "orchestrator/daemon/server.hpp"
#include "orchestrator/support/core_dumps.hpp"
#include "orchestrator/support/failure.hpp"
#include "orchestrator/support/log.hpp"
#include "orchestrator/support/openssl.hpp"

namespace cordon::daemon {
namespace {

constexpr std::string_view usage =
    "usage: cordond [--private] [--debug]\n"
    "\n"
    "Serves JSON-RPC at $CORDON_SOCKET, or else $XDG_RUNTIME_DIR/cordon/rpc.sock, until SIGTERM.\n"
    "`cordon service install` has systemd start it when it is needed.\n"
    "\n"
    "With --private it serves at a new socket instead, prints that socket's path, and ends when\n"
    "its parent exits or its stdin ends.\n";

int run(const std::vector<std::string_view>& words) {
    const std::string_view word = words.empty() ? "" : words.front();
    if (word == "--help" || word == "-h") return write_all(STDOUT_FILENO, usage) ? 0 : 1;
    if (word == "--version") return write_all(STDOUT_FILENO, "cordond " CORDON_VERSION "\n") ? 0 : 1;
    for (const std::string_view each : words) {
        if (each != "--debug" && each != "--private")
            throw Failure("unknown argument ", quote(each), "; see cordond --help");
    }
    log::set_debug(contains(words, "--debug"));
    const bool is_private = contains(words, "--private");
    // Otherwise a client's socket could become stderr.
    for (const int fd : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}) {
        if (::fcntl(fd, F_GETFD) < 0 && ::open("/dev/null", O_RDWR) != fd) return 1;
    }
    forget_openssl_variables();
    const UserContext self = UserContext::of_this_process();
    if (is_private) end_with_starter();
    Listener listener = is_private ? Listener(private_socket_path(self)) : Listener(self);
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

#include "orchestrator/engine/sandbox.hpp"

#include <sys/stat.h>

namespace cordon {
namespace {

constexpr int most_attempts = 8;

// A path that starts at such a descriptor is walked on the host's mounts, past every mask.
void refuse_host_folders(const Command& command) {
    for (size_t i = 0; i < command.fds.size(); ++i) {
        struct stat status{};
        if (::fstat(command.fds[i], &status) == 0 && S_ISDIR(status.st_mode)) {
            throw Failure("descriptor ", command.request.passed_fds[i],
                          " is a folder, which would lead out of the sandbox; ",
                          "use --allow-read or --allow-write");
        }
    }
}

}  // namespace

Task<std::unique_ptr<Sandbox>> Sandbox::open(asio::io_context* loop, PolicySpec spec, Caller caller) {
    const std::unique_ptr<Backend> backend = choose_backend(*loop, spec, caller);
    for (int attempt = 1;; ++attempt) {
        auto sandbox = std::make_unique<Sandbox>(*loop, resolve(spec, caller));
        try {
            sandbox->enclosure_ = co_await backend->open(&sandbox->policy_);
            co_return sandbox;
        } catch (const StalePolicy&) {
            if (attempt == most_attempts) throw;
        }
    }
}

Task<std::unique_ptr<Run>> Sandbox::start(Command command) {
    refuse_host_folders(command);
    command.request.folder = policy_.workspace;
    for (const auto& [name, value] : policy_.environment)
        command.request.environment.push_back(concat(name, "=", value));
    std::unique_ptr<Process> process = co_await enclosure_->start(std::move(command));
    co_return std::make_unique<Run>(*loop_, std::move(process), policy_.timeout);
}

}  // namespace cordon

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

Task<std::unique_ptr<Sandbox>> Sandbox::open(asio::io_context* loop, PolicySpec spec, Caller caller,
                                             Trace trace) {
    const std::unique_ptr<Backend> backend = choose_backend(*loop, spec, caller);
    for (int attempt = 1;; ++attempt) {
        auto sandbox = std::make_unique<Sandbox>(*loop, resolve(spec, caller));
        try {
            sandbox->enclosure_ = co_await backend->open(&sandbox->policy_);
            if (Network::is_needed(sandbox->policy_.network)) {
                sandbox->network_ = std::make_unique<Network>(*loop, sandbox->policy_.network,
                                                              sandbox->enclosure_, sandbox->log_, trace);
                co_await sandbox->network_->listen();
            }
            co_return sandbox;
        } catch (const StalePolicy&) {
            if (attempt == most_attempts) throw;
        }
    }
}

Task<> Sandbox::close(bool known_empty, std::chrono::seconds patience_with_peers) {
    if (!known_empty) co_await enclosure_->close();
    if (network_) co_await network_->drain(patience_with_peers);
    network_.reset();
}

void Sandbox::cut_connections() {
    if (network_) network_->cut_connections();
}

void Sandbox::complete(RunResult& result, const std::vector<std::string>& argv) const {
    log_->report(result, policy_.ignored_violations, join(argv, " "));
    std::ranges::move(network_gaps(policy_.network), std::back_inserter(result.enforcement.gaps));
}

Task<std::unique_ptr<Run>> Sandbox::start(Command command) {
    refuse_host_folders(command);
    command.request.folder = policy_.workspace;
    for (const auto& [name, value] : policy_.environment) {
        command.request.environment.push_back(concat(name, "=", value));
    }
    std::unique_ptr<Process> process = co_await enclosure_->start(std::move(command));
    co_return std::make_unique<Run>(*loop_, std::move(process), policy_.timeout);
}

}  // namespace cordon

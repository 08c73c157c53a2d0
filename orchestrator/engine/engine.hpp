// What all the sandboxes of one process share.
#pragma once

#include "orchestrator/backends/cgroup.hpp"
#include "orchestrator/support/async.hpp"
#include "proto/wire/control.hpp"

namespace cordon {

// What a child of this process would inherit from it, as the start of a Request.
control::Request inheritance_of_this_process();

using Trace = std::function<void(std::string_view)>;

class PolicyMemory;

class Engine {
public:
    enum class Serving : uint8_t { one_run, many_runs };

    // Raises the descriptor limit.
    Engine(asio::io_context& loop, Serving serving);

    asio::io_context& loop() const { return *loop_; }
    // As it was before that.
    const control::Request& inheritance() const { return inheritance_; }
    bool serves_one_run() const { return serving_ == Serving::one_run; }
    // Null if there is none. The first call must come before any child is started.
    const cgroup::Delegation* delegation();
    // Null where no spares are kept.
    PolicyMemory* memory() const { return memory_.get(); }

    // For work that may block, such as on the file system. It must own all that it touches.
    template <typename Work>
    Task<std::invoke_result_t<Work>> compute(Work work, Scope scope = {}) {
        if (serves_one_run()) co_return work();
        auto outcome = std::make_shared<std::invoke_result_t<Work>>();
        std::function<void()> job = [outcome, task = std::move(work)]() mutable { *outcome = task(); };
        co_await run_on_thread(loop_, std::move(job), std::move(scope));
        co_return std::move(*outcome);
    }

    // Hidden in every sandbox, whatever its caller's variables say.
    std::vector<std::string> own_paths;

private:
    asio::io_context* loop_;
    Serving serving_;
    control::Request inheritance_ = inheritance_of_this_process();
    std::shared_ptr<PolicyMemory> memory_;
    std::optional<std::unique_ptr<cgroup::Delegation>> delegation_;
};

}  // namespace cordon

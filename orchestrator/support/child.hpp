// A child process that the event loop can wait for, and that cannot outlive its owner.
#pragma once

#include "orchestrator/support/async.hpp"

namespace cordon {

class Child {
public:
    // Starts `argv[0]` in a new session, with no environment, default signals, and `descriptors[n]` as
    // its descriptor n and no others. Throws Unavailable if the program cannot be run.
    static std::unique_ptr<Child> spawn(asio::io_context& loop, std::vector<std::string> argv,
                                        std::span<const int> descriptors);

    // Runs `work` in a copy of this process; its result is the exit code.
    static std::unique_ptr<Child> fork(asio::io_context& loop, const std::function<int()>& work);

    Child(asio::io_context& loop, pid_t pid);
    Child(const Child&) = delete;
    Child& operator=(const Child&) = delete;
    ~Child();

    // The raw wait status.
    Task<int> wait();
    pid_t pid() const { return pid_; }
    void kill() const;
    // For one whose status nobody wants, so that it does not linger.
    void reap_when_done();
    // Lets it outlive its owner after all.
    void release() { status_ = status_.value_or(-1); }
    void on_exit(std::function<void()> callback);

private:
    int reap();

    pid_t pid_;
    std::optional<int> status_;
    std::optional<Watched> exit_;
};

}  // namespace cordon

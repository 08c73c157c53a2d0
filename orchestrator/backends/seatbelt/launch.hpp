// The engine's end of a keeper: one command, in a session of its own.
#pragma once

#include "orchestrator/backends/backend.hpp"
#include "orchestrator/backends/seatbelt/protocol.hpp"
#include "orchestrator/support/child.hpp"

namespace cordon::seatbelt {

// Destroying it kills the session.
class Kept {
public:
    // `descriptors` are as protocol.hpp lists them, less the channel; -1 is /dev/null.
    Kept(asio::io_context& loop, const std::string& helper, std::vector<std::string> argv,
         std::vector<int> descriptors);
    Kept(const Kept&) = delete;
    Kept& operator=(const Kept&) = delete;
    ~Kept() { end(); }

    void tell(Note order);
    // Nothing once the keeper has gone.
    Task<std::optional<Note>> hear();
    void end();

private:
    std::unique_ptr<Child> keeper_;
    std::unique_ptr<Watched> channel_;
};

struct Terminal {
    Fd master;
    Fd slave;
    std::string path;
};

// An empty one unless the request asks for it.
Terminal open_terminal(const control::Request& request);

struct Launch {
    std::vector<std::string> argv;  // it must lead to sandbox-helper's --enter
    Terminal terminal;
    Enforcement enforcement;
    // Awaited before an exit is passed on, and let go of with the process. May be null.
    std::function<Task<>()> settle;
};

// What an enclosure without a supervisor is: the runs that it has started.
class Sessions : public Enclosure {
public:
    Sessions(asio::io_context& loop, std::string helper)
        : loop_(&loop), helper_(std::move(helper)), closed_(loop) {}
    Sessions(const Sessions&) = delete;
    Sessions& operator=(const Sessions&) = delete;
    ~Sessions() override { end_all(); }

    Task<Result<Fd>> make_socket(int family, int type) override;
    Task<> close() override;
    Task<> ended() override;

protected:
    const std::string& helper() const { return helper_; }
    Task<std::unique_ptr<Process>> launch(Command command, Launch plan);
    void end_all();

private:
    asio::io_context* loop_;
    std::string helper_;
    std::vector<std::weak_ptr<Kept>> runs_;
    bool is_closed_ = false;
    Change closed_;
};

}  // namespace cordon::seatbelt

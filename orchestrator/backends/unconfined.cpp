// The place where excluded commands run: a supervisor, for timeouts and terminals, and nothing else.
#include "orchestrator/backends/bare_supervisor.hpp"
#include "orchestrator/backends/programs.hpp"
#include "orchestrator/backends/supervised.hpp"

namespace cordon {
namespace {

class Unconfined final : public Enclosure {
public:
    Unconfined(asio::io_context& loop, const std::string& helper)
        : loop_(&loop), supervisor_(loop, helper, "--supervise-excluded", "") {}

    Task<> await_ready() { return supervisor_.await_ready("an excluded command"); }

    Task<std::unique_ptr<Process>> start(Command command) override {
        Enforcement nothing{.backend = std::string(no_backend), .gaps = {{Gap::ran_outside}}};
        return start_supervised(loop_, supervisor_.channel.get(), std::move(command), std::move(nothing));
    }

    Task<Result<Fd>> make_socket(int family, int type) override {
        return request_socket(loop_, supervisor_.channel.get(), family, type);
    }

    Task<> close() override {
        supervisor_.channel->close();
        return ended();
    }

    Task<> ended() override { co_await supervisor_.process->wait(); }
    std::vector<std::string> describe() const override { return {}; }

private:
    asio::io_context* loop_;
    BareSupervisor supervisor_;
};

}  // namespace

Task<std::unique_ptr<Enclosure>> open_unconfined(asio::io_context* loop, const Policy* policy,
                                                 const UserContext* caller) {
    auto enclosure = std::make_unique<Unconfined>(*loop, find_helper(*caller, *policy));
    co_await enclosure->await_ready();
    co_return enclosure;
}

}  // namespace cordon

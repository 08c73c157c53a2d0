// The place where excluded commands run: a supervisor, for timeouts and terminals, and nothing else.
#include <fcntl.h>

#include "orchestrator/backends/programs.hpp"
#include "orchestrator/backends/supervised.hpp"
#include "orchestrator/support/child.hpp"

namespace cordon {
namespace {

class Unconfined final : public Enclosure {
public:
    Unconfined(asio::io_context& loop, const std::string& helper) : loop_(&loop) {
        const Fd null(::open("/dev/null", O_RDWR | O_CLOEXEC));
        control::ChannelPair pair = or_throw(control::make_channel());
        static_assert(control::channel_fd == 4);
        process_ = Child::spawn(loop, {helper, "--supervise-excluded", std::string(control::protocol)},
                                std::array{null.get(), null.get(), null.get(), null.get(), pair.far.get()});
        channel_ = std::make_unique<Watched>(loop, std::move(pair.near));
    }

    Task<> await_ready() {
        const std::optional<control::Message> first = co_await hear(channel_.get(), Stage::opening);
        if (first && first->type == control::Type::ready) co_return;
        throw Failure("cannot start sandbox-helper: ",
                      first ? first->text : "it may belong to another release");
    }

    Task<std::unique_ptr<Process>> start(Command command) override {
        Enforcement nothing{.backend = std::string(no_backend),
                            .gaps = {"the command ran outside the sandbox"}};
        return start_supervised(loop_, channel_.get(), std::move(command), std::move(nothing));
    }

    Task<Result<Fd>> make_socket(int family, int type) override {
        return request_socket(loop_, channel_.get(), family, type);
    }

    Task<> close() override {
        channel_->close();
        return ended();
    }

    Task<> ended() override { co_await process_->wait(); }
    std::vector<std::string> describe() const override { return {}; }

private:
    asio::io_context* loop_;
    std::unique_ptr<Child> process_;
    std::unique_ptr<Watched> channel_;
};

}  // namespace

Task<std::unique_ptr<Enclosure>> open_unconfined(asio::io_context* loop, const Policy* policy,
                                                 const Caller* caller) {
    auto enclosure = std::make_unique<Unconfined>(*loop, find_helper(*caller, *policy));
    co_await enclosure->await_ready();
    co_return enclosure;
}

}  // namespace cordon

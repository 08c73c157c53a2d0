#include "orchestrator/backends/bare_supervisor.hpp"

#include <fcntl.h>

#include "orchestrator/backends/supervised.hpp"

namespace cordon {

BareSupervisor::BareSupervisor(asio::io_context& loop, const std::string& helper, std::string mode,
                               std::string_view input) {
    const Fd null(::open("/dev/null", O_RDWR | O_CLOEXEC));
    const Fd policy = or_throw(memory_file("cordon-policy", input));
    control::ChannelPair pair = or_throw(control::make_channel());
    static_assert(control::policy_fd == 3 && control::channel_fd == 4);
    process = Child::spawn(loop, {helper, std::move(mode), std::string(control::protocol)},
                           std::array{null.get(), null.get(), null.get(), policy.get(), pair.far.get()});
    channel = std::make_unique<Watched>(loop, std::move(pair.near));
}

Task<> BareSupervisor::await_ready(std::string purpose) const {
    const std::optional<control::Message> first = co_await hear(channel.get(), Stage::opening);
    if (first && first->type == control::Type::ready) co_return;
    throw Failure("cannot start ", purpose, ": ",
                  first ? first->text : "sandbox-helper was killed, or belongs to another release");
}

}  // namespace cordon

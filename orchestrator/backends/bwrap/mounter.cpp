#include "orchestrator/backends/bwrap/mounter.hpp"

#include "orchestrator/backends/supervised.hpp"

namespace cordon::bwrap {
namespace {

using control::Type;

Status serve(int channel, const MounterProcess::Work& work) {
    if (!close_descriptors_except(std::array{channel})) return os_error("cannot close descriptors");
    const std::optional<control::Message> order = TRY(control::receive(channel));
    if (!order || order->fds.empty()) return {};
    const Result<PopulatedRoot> done = work(order->fds.front().get());
    if (!done) return control::send(channel, Type::failed, done.failure().number, done.failure().message);
    std::vector<std::string> quoted;
    std::ranges::transform(done->unguarded, std::back_inserter(quoted), quote);
    std::vector<int> handles;
    std::ranges::transform(done->handles, std::back_inserter(handles), &Fd::get);
    return control::send(channel, Type::ready, done->has_bash ? 1 : 0, join(quoted, ", "), handles);
}

}  // namespace

MounterProcess::MounterProcess(asio::io_context& loop, const Work& work) {
    control::ChannelPair pair = or_throw(control::make_channel());
    child_ = Child::fork(loop, [&] { return serve(pair.far.get(), work) ? 0 : 1; });
    channel_ = std::make_unique<Watched>(loop, std::move(pair.near));
}

Task<PopulatedRoot> MounterProcess::populate(int mount_namespace, std::vector<Gap>* gaps) {
    const std::array passed{mount_namespace};
    or_throw(control::send(channel_->get(), Type::run, 0, "", passed));
    std::optional<control::Message> answer = co_await receive(channel_.get());
    child_->reap_when_done();
    channel_.reset();
    if (answer && answer->type == Type::ready) {
        if (!answer->text.empty()) gaps->push_back({Gap::vanished, {answer->text}});
        PopulatedRoot populated{.has_bash = answer->number != 0, .handles = std::move(answer->fds)};
        co_return populated;
    }
    const std::string message =
        concat("cannot set up the sandbox's files: ", answer ? answer->text : "the process doing it died");
    if (answer && answer->number == ELOOP) throw StalePolicy(message);
    if (answer && (answer->number == EPERM || answer->number == ENOSYS)) throw Unavailable(message);
    throw Failure(message);
}

}  // namespace cordon::bwrap

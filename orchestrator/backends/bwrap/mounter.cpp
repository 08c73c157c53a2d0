#include "orchestrator/backends/bwrap/mounter.hpp"

#include <poll.h>
#include <sched.h>

#include <charconv>

#include "orchestrator/backends/supervised.hpp"

namespace cordon::bwrap {
namespace {

using control::Type;

// 0 if the order comes first. bwrap's news starts with `{ "child-pid": N`, in one write.
pid_t await_first_process(int news, int channel) {
    std::array<pollfd, 2> either{{{news, POLLIN, 0}, {channel, POLLIN, 0}}};
    if (::poll(either.data(), either.size(), -1) <= 0 || either[1].revents != 0) return 0;
    std::array<char, 256> buffer{};
    if (::read(news, buffer.data(), buffer.size() - 1) <= 0) return 0;
    constexpr std::string_view key = R"("child-pid": )";
    const std::string_view text(buffer.data());
    const size_t at = text.find(key);
    pid_t pid = 0;
    if (at != std::string_view::npos) std::from_chars(text.begin() + at + key.size(), text.end(), pid);
    return pid;
}

Status serve(int channel, const MounterProcess::Work& work, const MounterProcess::Ahead& ahead) {
    std::vector kept{channel};
    if (ahead.prepare) kept.push_back(ahead.news);
    std::ranges::sort(kept);
    if (!close_descriptors_except(kept)) return os_error("cannot close descriptors");
    if (const pid_t first = ahead.prepare ? await_first_process(ahead.news, channel) : 0; first > 0)
        ahead.prepare(first);
    const std::optional<control::Message> order = TRY(control::receive(channel));
    if (!order || order->fds.empty()) return {};
    const Result<PopulatedRoot> done = work(order->fds.front().get());
    if (!done) return control::send(channel, Type::failed, done.failure().number, done.failure().message);
    std::vector<std::string> quoted;
    std::ranges::transform(done->unguarded, std::back_inserter(quoted), quote);
    std::vector<int> handles;
    std::ranges::transform(done->handles, std::back_inserter(handles), &Fd::get);
    TRY(control::send(channel, Type::ready, done->has_bash ? 1 : 0, join(quoted, ", "), handles));
    // The engine is often woken on this CPU, and would have to wait for our exit. So we wait until it hangs
    // up, and as a batch process, which displaces nobody on waking.
    const sched_param no_priority{};
    ::sched_setscheduler(0, SCHED_BATCH, &no_priority);
    std::ignore = control::receive(channel);
    return {};
}

}  // namespace

MounterProcess::MounterProcess(asio::io_context& loop, const Work& work, const Ahead& ahead) {
    control::ChannelPair pair = or_throw(control::make_channel());
    child_ = Child::fork(loop, [&] { return serve(pair.far.get(), work, ahead) ? 0 : 1; });
    channel_ = std::make_unique<Watched>(loop, std::move(pair.near));
}

Task<PopulatedRoot> MounterProcess::populate(int mount_namespace, std::vector<Gap>* gaps) {
    order(mount_namespace);
    return await_root(gaps);
}

void MounterProcess::order(int mount_namespace) {
    const std::array passed{mount_namespace};
    or_throw(control::send(channel_->get(), Type::run, 0, "", passed));
}

Task<PopulatedRoot> MounterProcess::await_root(std::vector<Gap>* gaps) {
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

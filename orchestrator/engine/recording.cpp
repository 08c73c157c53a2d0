#include "orchestrator/engine/recording.hpp"

#include <sys/socket.h>

#include "orchestrator/audit/redact.hpp"
#include "orchestrator/workspace/undo/author.hpp"
#include "orchestrator/workspace/undo/recorder.hpp"
#include "proto/base/passing.hpp"
#include "proto/wire/recording.hpp"

namespace cordon {
namespace {

// One that dies is replaced, but not for ever.
constexpr int most_starts = 3;
constexpr std::chrono::minutes patience(2);

}  // namespace

Recording::Recording(Engine& engine, Workspace workspace, std::shared_ptr<const Policy> policy,
                     std::vector<std::string> command, Environment known, Notify notify)
    : engine_(&engine),
      workspace_(std::move(workspace)),
      policy_(std::move(policy)),
      command_(std::move(command)),
      known_(std::move(known)),
      notify_(std::move(notify)),
      news_(engine.loop()) {}

std::vector<std::string> Recording::command_to_store() const {
    constexpr size_t most_bytes = 2000;
    std::vector<std::string> start;
    // More than is kept, so that no secret is cut in two before it is found.
    for (size_t i = 0, length = 0; i < command_.size() && length < most_bytes;
         length += command_[i++].size() + 1)
        start.push_back(command_[i].substr(0, 8 * most_bytes));
    const Redactor redactor(known_);
    std::vector<std::string> stored;
    for (size_t i = 0; i < start.size(); ++i) {
        const std::string word = redactor.argument(start, i);
        stored.push_back(word.size() > most_bytes ? concat(whole_characters(word.substr(0, most_bytes)), "…")
                                                  : word);
    }
    if (start.size() < command_.size()) stored.emplace_back("…");
    return stored;
}

void Recording::start(Fd requests, Fd notes) {
    const int broker = requests.get();
    undo::Channels channels{std::move(requests), std::move(notes)};
    channels.awaits_engine = is_one_step_;
    try {
        if (++starts_ > most_starts) throw Failure("its recorder keeps dying");
        control::ChannelPair pair = or_throw(control::make_channel());
        channels.engine = std::move(pair.far);
        auto channel = std::make_shared<Watched>(engine_->loop(), std::move(pair.near));
        const std::vector<std::string> command = command_to_store();
        const std::string& author = undo::this_author();
        std::unique_ptr<Child> recorder = Child::fork(engine_->loop(), [&] {
            return undo::record(std::move(channels), workspace_, *policy_, command, author, continued_step_);
        });
        channel_ = channel;
        detach(engine_->loop(), listen(shared_from_this(), std::move(channel), std::move(recorder)));
    } catch (const Failure& cause) {
        ++outcome_.unsaved_count;
        notify_(concat("this run's changes cannot be undone: ", cause.what()));
        const char answer = recording::unrecorded;
        std::ignore = ::send(broker, &answer, 1, MSG_DONTWAIT | MSG_NOSIGNAL);
    }
}

Task<> Recording::listen(std::shared_ptr<Recording> self, std::shared_ptr<Watched> channel,
                         std::unique_ptr<Child> recorder) {
    // Should this process end first, the recorder still has a step to end.
    const Deferred lives_on([&] { recorder->release(); });
    bool has_ended = false;
    std::string packet(undo::report_limit, '\0');
    while (!has_ended) {
        const bool is_open = co_await channel->readable();
        const ssize_t size = is_open ? ::recv(channel->get(), packet.data(), packet.size(), MSG_DONTWAIT) : 0;
        // That says only that it has left our request unread.
        if (size < 0 && (errno == ECONNRESET || errno == EAGAIN)) continue;
        const Result<undo::Report> report =
            size > 0 ? undo::decode_report({packet.data(), static_cast<size_t>(size)}) : error("");
        if (!report) break;
        if (!report->notice.empty()) self->notify_(report->notice);
        self->outcome_.add(report->outcome);
        has_ended = report->is_last;
        if (report->notice.empty() && !has_ended) self->is_waiting_ = false;
        self->news_.announce();
    }
    if (!has_ended) self->notify_("this run's recorder has died; `cordon history` shows what it had saved");
    co_await recorder->wait();
    if (self->channel_ != channel) co_return;
    self->channel_.reset();
    self->is_waiting_ = false;
    self->news_.announce();
}

void Recording::make_one_step(std::string text) {
    command_ = {"bash", "-c", std::move(text)};
    is_one_step_ = true;
}

Task<undo::Outcome> Recording::finish(Notify notify) {
    is_one_step_ = false;
    if (channel_) {
        is_waiting_ = true;
        std::ignore = send_passing(channel_->get(), "!", {});
        Alarm give_up(engine_->loop());
        give_up.set(patience, [this] {
            notify_("this run's recorder does not answer, so its changes are not summed up");
            is_waiting_ = false;
            news_.announce();
        });
        while (is_waiting_) co_await news_.wait();
    }
    notify_ = std::move(notify);
    co_return outcome_;
}

}  // namespace cordon

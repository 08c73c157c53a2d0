#include "orchestrator/workspace/undo/recorder.hpp"

#include <fcntl.h>
#include <poll.h>
#include <sched.h>
#include <sys/socket.h>

#include <csignal>
#include <thread>

#include "orchestrator/support/platform.hpp"
#include "orchestrator/workspace/undo/keeper.hpp"
#include "proto/base/passing.hpp"

namespace cordon::undo {
namespace {

using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;
using recording::Act;

// At files that are open for writing, of which the broker hears no more. Most are closed soon.
constexpr auto least_between_looks = 2ms;
constexpr auto most_between_looks = 100ms;
// A broker pauses at least once a second, unless it has been stopped.
constexpr auto patience_with_broker = 3s;
// From this age on, a step ends at any short pause.
constexpr auto long_step = 5min;
constexpr auto short_pause = 1s;

class Recorder {
public:
    Recorder(Channels channels, const Workspace& workspace, const Policy& policy,
             std::vector<std::string> command, std::string author, uint64_t continued_step)
        : channels_(std::move(channels)),
          pause_(std::chrono::seconds(policy.undo.pause_seconds)),
          keeper_(workspace, policy, std::move(command), std::move(author),
                  [this](const std::string& text) { report({text}); }) {
        keeper_.continue_step(continued_step);
    }

    void serve() {
        while (broker_ != Broker::gone && broker_ != Broker::left) {
            wait();
            take_notes();
            const bool has_answered = answer_requests();
            if (has_due()) keeper_.step()->settle_some();
            if ((!has_answered && !has_due()) || is_wanted_) keep_time();
        }
        if (broker_ == Broker::gone) outlast_writers();
        keeper_.end_step(false);
        report({.outcome = keeper_.take_outcome(), .is_last = true});
    }

private:
    enum class Broker : uint8_t { busy, paused, left, gone };

    void report(const Report& report) const {
        std::ignore = send_passing(channels_.engine.get(), encode(report), {});
    }

    // Nothing if none is waiting, or if the broker is gone.
    std::optional<std::vector<recording::Note>> receive(const Fd& channel) {
        const ssize_t size = ::recv(channel.get(), packet_.data(), packet_.size(), MSG_DONTWAIT);
        if (size < 0 && (errno == EAGAIN || errno == EINTR)) return std::nullopt;
        std::optional<std::vector<recording::Note>> notes;
        if (size > 0) notes = recording::decode({packet_.data(), static_cast<size_t>(size)});
        if (!notes && broker_ != Broker::left) broker_ = Broker::gone;
        return notes;
    }

    std::chrono::milliseconds between_looks() const {
        const OpenStep* step = keeper_.step();
        if (step == nullptr || !step->has_open_files()) return most_between_looks;
        const auto quiet = std::chrono::ceil<std::chrono::milliseconds>(Clock::now() - last_call_);
        return std::clamp(quiet / 2, least_between_looks, most_between_looks);
    }

    bool has_due() const { return keeper_.step() != nullptr && keeper_.step()->has_due(); }

    void note_activity() {
        broker_ = Broker::busy;
        last_call_ = last_change_ = Clock::now();
        if (!first_change_) first_change_ = last_change_;
    }

    void take_notes() {
        has_had_notes_ = false;
        while (const auto notes = receive(channels_.notes)) {
            has_had_notes_ = true;
            for (const recording::Note& note : *notes) {
                if (note.act == Act::leaves) broker_ = Broker::left;
                if (note.act == Act::pauses) broker_ = Broker::paused;
                if (note.act == Act::pauses && keeper_.step() != nullptr) keeper_.step()->mark_due();
                if (note.act == Act::leaves || note.act == Act::pauses) continue;
                note_activity();
                keeper_.hear(note);
            }
        }
        keeper_.flush();
    }

    // In a burst, one request follows another sooner than a sleeping process could be woken.
    bool answer_requests() {
        constexpr auto eagerness = 100us;
        constexpr auto longest = 20ms;
        const Clock::time_point start = Clock::now();
        bool has_answered = false;
        bool is_burst = false;
        for (; broker_ == Broker::busy || broker_ == Broker::paused; ::sched_yield()) {
            if (const auto request = receive(channels_.requests)) {
                is_burst = Clock::now() - last_answer_ < 3 * eagerness;
                take_notes();
                const uint8_t answer = keeper_.answer(*request);
                std::ignore = ::send(channels_.requests.get(), &answer, 1, MSG_DONTWAIT);
                if (broker_ != Broker::gone) note_activity();
                has_answered = true;
                last_answer_ = Clock::now();
            }
            const Clock::time_point now = Clock::now();
            if (!is_burst || has_due() || now - last_call_ > eagerness || now - start > longest) break;
        }
        return has_answered;
    }

    int patience_ms() const {
        if (has_due()) return 0;
        if (has_had_notes_) return 1;
        return keeper_.step() != nullptr || is_wanted_ ? static_cast<int>(between_looks().count()) : -1;
    }

    void wait() {
        const OpenStep* step = keeper_.step();
        // Being woken for each note would cost the broker more than sending it.
        std::array<pollfd, 4> watched{{{channels_.engine.get(), POLLIN, 0},
                                       {step != nullptr ? step->bell() : -1, POLLIN, 0},
                                       {channels_.requests.get(), POLLIN, 0},
                                       {has_had_notes_ ? -1 : channels_.notes.get(), POLLIN, 0}}};
        ::poll(watched.data(), watched.size(), patience_ms());
        for (const pollfd& each : std::span(watched).first(2)) {
            if (each.revents == 0) continue;
            const bool is_engine = each.fd == channels_.engine.get();
            if (is_engine) channels_.awaits_engine = false;
            if (::read(each.fd, packet_.data(), packet_.size()) <= 0) {
                if (is_engine) channels_.engine.reset();
                continue;
            }
            if (!std::exchange(is_wanted_, true)) wanted_since_ = Clock::now();
            is_engine_waiting_ = is_engine_waiting_ || is_engine;
        }
    }

    void keep_time() {
        const Clock::time_point now = Clock::now();
        const bool is_paused = broker_ == Broker::paused;
        if (is_paused && keeper_.step() != nullptr && now - last_look_ >= between_looks()) {
            last_look_ = now;
            if (keeper_.step()->settle()) last_change_ = now;
            if (last_change_ == now && !first_change_) first_change_ = now;
        }
        const bool has_paused = !channels_.awaits_engine && first_change_ &&
                                (now - last_change_ >= pause_ ||
                                 (now - *first_change_ >= long_step && now - last_call_ >= short_pause));
        const bool is_overdue =
            broker_ == Broker::busy && is_wanted_ && now - wanted_since_ > patience_with_broker;
        if (!is_overdue && !(is_paused && (is_wanted_ || has_paused))) return;
        keeper_.end_step(true);
        first_change_.reset();
        is_wanted_ = false;
        if (std::exchange(is_engine_waiting_, false)) report({.outcome = keeper_.take_outcome()});
    }

    // The broker was killed, and its commands are dying too.
    void outlast_writers() {
        take_notes();
        OpenStep* step = keeper_.step();
        for (const Clock::time_point start = Clock::now(); step != nullptr && Clock::now() - start < 1s;) {
            step->settle();
            if (!step->has_open_files()) return;
            std::this_thread::sleep_for(2ms);
        }
    }

    Channels channels_;
    Clock::duration pause_;
    Keeper keeper_;
    std::string packet_ = std::string(recording::packet_limit, '\0');
    Broker broker_ = Broker::busy;
    bool has_had_notes_ = false;
    bool is_wanted_ = false;  // the end of the step
    bool is_engine_waiting_ = false;
    Clock::time_point wanted_since_, last_call_, last_answer_, last_change_, last_look_;
    std::optional<Clock::time_point> first_change_;  // of the step
};

// Of the engine's process it keeps only the memory.
bool stand_apart(const Channels& channels) {
    ::setsid();
    system::name_this_process("cordon-recorder");
    for (const int number : {SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGPIPE, SIGXFSZ})
        std::ignore = std::signal(number, SIG_IGN);
    const std::array kept{channels.requests.get(), channels.notes.get(), channels.engine.get()};
    if (::chdir("/") != 0 || !close_descriptors_except(kept)) return false;
    ::umask(077);
    // Or a file of the store would get a number that messages are written to.
    for (Fd nothing; nothing.reset(::open("/dev/null", O_RDWR)), nothing && nothing.get() <= STDERR_FILENO;)
        nothing.release();
    return true;
}

}  // namespace

int record(Channels channels, const Workspace& workspace, const Policy& policy,
           std::vector<std::string> command, std::string author, uint64_t continued_step) {
    if (!stand_apart(channels)) return 1;
    Recorder(std::move(channels), workspace, policy, std::move(command), std::move(author), continued_step)
        .serve();
    // The engine waits for this process, and need not for that.
    if (!workspace.state.empty() && is_sweep_due(workspace.state) && ::fork() == 0) sweep(workspace.state);
    return 0;
}

}  // namespace cordon::undo

#include "native-helper/broker/undo/recording.hpp"

#include <sched.h>
#include <sys/socket.h>
#include <sys/stat.h>

#include "native-helper/broker/core/turn.hpp"
#include "native-helper/clock.hpp"
#include "proto/wire/control.hpp"

namespace cordon::helper::broker {
namespace {

using recording::Act;

constexpr size_t most_known = 4096;
constexpr int64_t quiet_ms = 2;
constexpr int64_t longest_without_pause_ms = 1000;

// Apart, or new files would soon push out their folders.
size_t place_of(const FileStatus& file) {
    return (file.inode % most_known) + (S_ISDIR(file.type) ? most_known : 0);
}

bool send_packet(const Fd& channel, std::string_view packet) {
    ssize_t sent = 0;
    while ((sent = ::send(channel.get(), packet.data(), packet.size(), MSG_NOSIGNAL)) < 0 && errno == EINTR) {
    }
    return sent > 0;
}

}  // namespace

bool Recording::covers(std::string_view path) const {
    return policy_->mode.records() && recording::is_recorded(path, *policy_);
}

bool Recording::connect() {
    Result<control::ChannelPair> requests = control::make_channel();
    Result<control::ChannelPair> notes = control::make_channel();
    if (!requests || !notes ||
        !control::send(channel_, control::Type::record, 0, {},
                       std::array{requests->far.get(), notes->far.get()})) {
        return false;
    }
    requests_ = std::move(requests->near);
    notes_ = std::move(notes->near);
    known_.resize(2 * most_known);
    forget_step();
    return true;
}

std::optional<uint8_t> Recording::exchange(const std::string& packet) const {
    // The usual answer comes sooner than a sleeping process could be woken.
    constexpr int64_t eager_ns = 100'000;
    // The engine may have answered already, and closed its end.
    send_packet(requests_, packet);
    const int64_t start = nanoseconds_now();
    for (uint8_t answer = 0;; ::sched_yield()) {
        const ssize_t count =
            ::recv(requests_.get(), &answer, 1, nanoseconds_now() - start < eager_ns ? MSG_DONTWAIT : 0);
        if (count == 1) return answer;
        if (count == 0 || (errno != EAGAIN && errno != EINTR && errno != ECONNRESET)) return std::nullopt;
    }
}

std::optional<bool> Recording::ask(const std::string& packet) {
    // More than the engine starts for one run. If that is gone too, so is the run.
    constexpr int most_attempts = 5;
    await_errands();
    for (int attempt = 0; attempt < most_attempts && !is_unrecorded_ && (requests_ || connect()); ++attempt) {
        const std::optional<uint8_t> answer = exchange(packet);
        is_unrecorded_ = answer && (*answer & recording::unrecorded) != 0;
        if (!answer || is_unrecorded_) {
            requests_.reset();
            notes_.reset();
            forget_step();
            continue;
        }
        note_activity();
        if ((*answer & recording::forget) != 0) forget_step();
        answered_epoch_ = epoch_;
        if ((*answer & recording::refused) != 0) return std::nullopt;
        return (*answer & recording::keep_asking) == 0;
    }
    if (is_unrecorded_ && policy_->mode.undo != BrokerMode::Undo::required) return false;
    return std::nullopt;
}

bool Recording::may_go_ahead(Act act, const std::string& path) {
    if (!covers(path)) return true;
    std::string packet;
    recording::append(packet, act, path);
    return ask(packet).has_value();
}

bool Recording::tell(Act act, std::string_view path) {
    std::string packet;
    recording::append(packet, act, path);
    return notes_ && send_packet(notes_, packet);
}

uint64_t Recording::epoch_of(const FileStatus& file) const {
    if (known_.empty() || (file.names != 1 && !S_ISDIR(file.type))) return 0;
    const Known& found = known_[place_of(file)];
    const bool is_it = found.inode == file.inode && found.born == file.born && found.device == file.device;
    return is_it ? found.epoch : 0;
}

bool Recording::knows(const FileStatus& file) const {
    return epoch_of(file) == epoch_;
}

bool Recording::has_known(const FileStatus& folder) const {
    return answered_epoch_ == epoch_ && epoch_of(folder) >= step_epoch_;
}

void Recording::add_known(const FileStatus& file) {
    // The recorder has not seen a file's other names. What does not exist has none.
    if (known_.empty() || (file.names != 1 && !S_ISDIR(file.type))) return;
    known_[place_of(file)] = {file.inode, file.born, file.device, epoch_};
}

void Recording::note_activity() {
    last_change_ms_ = milliseconds_now();
    if (first_change_ms_ == 0) first_change_ms_ = last_change_ms_;
}

int Recording::patience_ms() const {
    if (first_change_ms_ == 0) return -1;
    const int64_t due = std::min(last_change_ms_ + quiet_ms, first_change_ms_ + longest_without_pause_ms);
    return static_cast<int>(std::max<int64_t>(due - milliseconds_now(), 0));
}

void Recording::advance() {
    if (patience_ms() == 0) pause(Act::pauses);
}

void Recording::pause(Act act) {
    await_errands();
    first_change_ms_ = 0;
    ++epoch_;
    tell(act, {});
    if (act != Act::leaves) return;
    requests_.reset();
    notes_.reset();
}

}  // namespace cordon::helper::broker

#include "native-helper/broker/core/questions.hpp"

#include <poll.h>

#include "proto/wire/control.hpp"

namespace cordon::helper::broker {

std::optional<bool> Questions::may_reach(const std::string& place) {
    for (const auto& [known, may] : answered_) {
        if (known == place) return may;
    }
    // It would arrive cut short, as another place.
    if (place.size() > control::text_limit) return false;
    if (open_.empty()) open_ = place;
    return std::nullopt;
}

void Questions::wait_a_moment() {
    constexpr int patience_ms = 20;
    if (open_.empty()) return;
    if (!answer_) {
        Result<control::ChannelPair> pair = control::make_channel();
        if (pair &&
            control::send(channel_, control::Type::may_reach, 0, open_, std::array{pair->far.get()})) {
            answer_ = std::move(pair->near);
        }
    }
    pollfd news{answer_.get(), POLLIN, 0};
    if (answer_ && ::poll(&news, 1, patience_ms) <= 0) return;
    const Result<std::optional<control::Message>> message = control::receive(answer_.get());
    answered_.emplace_back(std::exchange(open_, {}),
                           message.or_empty() && (*message)->type == control::Type::ready);
    answer_.reset();
}

void Questions::forget() {
    open_.clear();
    answer_.reset();
    answered_.clear();
}

}  // namespace cordon::helper::broker

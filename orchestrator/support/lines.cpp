#include "orchestrator/support/lines.hpp"

#include "proto/base/text.hpp"

namespace cordon {

void LineBuffer::add(std::string_view bytes) {
    bytes_.erase(0, start_);
    searched_ -= std::exchange(start_, 0);
    bytes_ += bytes;
}

std::optional<Line> LineBuffer::take() {
    while (start_ < bytes_.size()) {
        const size_t end = std::min(bytes_.find('\n', searched_), bytes_.size());
        const bool is_whole = end < bytes_.size();
        const std::string_view text = std::string_view(bytes_).substr(start_, end - start_);
        searched_ = end;
        if (!is_whole && !is_skipping_ && text.size() <= limit_) return std::nullopt;

        start_ = searched_ = is_whole ? end + 1 : end;
        if (std::exchange(is_skipping_, !is_whole)) continue;
        if (text.size() > limit_) return Line{{}, true};
        if (!trim(text).empty()) return Line{std::string(text)};
    }
    // An idle connection holds no memory.
    std::string().swap(bytes_);
    start_ = searched_ = 0;
    return std::nullopt;
}

}  // namespace cordon

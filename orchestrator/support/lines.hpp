// Cuts a byte stream into lines. Pure.
#pragma once

#include <optional>
#include <string>

namespace cordon {

struct Line {
    std::string text;
    bool is_too_long = false;  // then the text is lost, up to its end
};

class LineBuffer {
public:
    explicit LineBuffer(size_t limit) : limit_(limit) {}

    void add(std::string_view bytes);
    // Blank lines are skipped.
    std::optional<Line> take();
    // Whether a line has begun and not ended. For when `take` gives nothing.
    bool is_midway() const { return start_ < bytes_.size() || is_skipping_; }

private:
    size_t limit_;
    std::string bytes_;
    size_t start_ = 0;     // of what has not been taken
    size_t searched_ = 0;  // no line ends between the start and here
    bool is_skipping_ = false;
};

}  // namespace cordon

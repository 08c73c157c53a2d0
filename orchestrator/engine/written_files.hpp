// The undo step in which each file was last written through file_access.hpp, so that its next piece can join
// that step.
#pragma once

#include <chrono>
#include <cstdint>
#include <map>
#include <string>

namespace cordon {

class WrittenFiles {
public:
    // 0 if there is none, or if it was longer ago than `pause`.
    uint64_t step_of(const std::string& path, std::chrono::seconds pause) const {
        const auto found = files_.find(path);
        return found != files_.end() && Clock::now() - found->second.time < pause ? found->second.step : 0;
    }

    void note(const std::string& path, uint64_t step) {
        constexpr size_t most = 256;
        files_[path] = {step, Clock::now()};
        if (files_.size() <= most) return;
        auto oldest = files_.begin();
        for (auto each = files_.begin(); each != files_.end(); ++each) {
            if (each->second.time < oldest->second.time) oldest = each;
        }
        files_.erase(oldest);
    }

    void forget() { files_.clear(); }

private:
    using Clock = std::chrono::steady_clock;
    struct Written {
        uint64_t step = 0;
        Clock::time_point time;
    };
    std::map<std::string, Written> files_;
};

}  // namespace cordon

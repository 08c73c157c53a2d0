// What keeps one broker from changing what another is judging by. All of a user's brokers share it.
#pragma once

#include <fcntl.h>

#include "proto/fd.hpp"

namespace cordon::helper::broker {

enum class Hold : uint8_t { nothing = F_UNLCK, shared = F_RDLCK, alone = F_WRLCK };

class Lock {
public:
    static Result<Lock> over(Fd file);

    // Gives up after a short wait.
    bool take(Hold wanted);
    void release();
    bool is_held_alone() const { return held_ == Hold::alone; }
    // Changes whenever a broker has held it alone, and so whenever a folder may have moved.
    uint64_t generation() const { return *generation_; }
    // Always ready, when polled.
    int file() const { return file_.get(); }

private:
    Fd file_;
    uint64_t* generation_ = nullptr;
    Hold held_ = Hold::nothing;
};

}  // namespace cordon::helper::broker

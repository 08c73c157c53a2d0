// What keeps one broker from changing what another is judging by. All of a user's brokers share one file, and
// two of them lock the same part of it only if their writable trees overlap.
#pragma once

#include <fcntl.h>

#include <memory>

#include "proto/base/fd.hpp"
#include "proto/wire/broker_policy.hpp"

namespace cordon::helper::broker {

enum class LockMode : uint8_t { unlocked = F_UNLCK, shared = F_RDLCK, alone = F_WRLCK };

class Lock {
public:
    // `ranges` must outlive it.
    static Result<Lock> over(Fd file, std::span<const LockRange> ranges);

    // Gives up after a short wait.
    bool take(LockMode wanted);
    void release();
    // The same, but while nobody else wants it, a shared hold is kept for a moment in case another call
    // follows. Taking it costs a system call for each range.
    void put_down();
    // Before an errand, during which a shared hold lasts whatever other calls do.
    void keep();
    // Between calls.
    void release_if_overdue();
    bool is_kept() const { return is_kept_; }
    static constexpr int kept_ms = 1;
    bool is_held() const { return held_ != LockMode::unlocked; }
    bool is_held_alone() const { return held_ == LockMode::alone; }
    // Changes whenever this broker takes or releases it, and is odd in between. It needs no turn.
    static uint64_t tenure();
    // Changes whenever a broker has held it alone, and so whenever a folder may have moved.
    uint64_t generation() const;
    // Changes whenever a broker has changed a repository's settings.
    uint64_t settings_generation() const;
    void note_new_settings();
    // Always ready, when polled.
    int file() const { return file_.get(); }

private:
    struct Unmap {
        void operator()(LockContent* memory) const;
    };

    bool may_keep();

    // The first that another broker has, or null if all are now ours.
    const LockRange* try_all(LockMode wanted);

    Fd file_;
    std::span<const LockRange> ranges_;
    std::unique_ptr<LockContent, Unmap> shared_;
    LockMode held_ = LockMode::unlocked;
    bool is_kept_ = false;
    int64_t taken_ns_ = 0;
    int64_t keep_from_ns_ = 0;
    uint64_t waits_seen_ = 0;
};

}  // namespace cordon::helper::broker

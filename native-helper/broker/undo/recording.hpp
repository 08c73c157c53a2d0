// A broker's link to its run's recorder, which saves what a change is about to destroy. The broker itself
// cannot reach the store. See docs/design/undo.md.
#pragma once

#include "native-helper/broker/core/resolve.hpp"
#include "proto/wire/recording.hpp"

namespace cordon::helper::broker {

class Recording {
public:
    Recording(int channel, const BrokerPolicy& policy) : channel_(channel), policy_(&policy) {}

    bool covers(std::string_view path) const;

    // Waits until the recorder has saved what it needs. Nothing if the change must not be made; otherwise,
    // whether its files may count as known.
    std::optional<bool> ask(const std::string& packet);
    // For one path.
    bool may_go_ahead(recording::Act act, const std::string& path);
    // False if the recorder did not get it.
    bool tell(recording::Act act, std::string_view path);

    // A known file is one that the step has made or saved, so that it can change without a word.
    bool knows(const FileStatus& file) const;
    // Whether the step has made or saved it at any time. A new name in such a folder need only be told.
    bool has_known(const FileStatus& folder) const;
    void add_known(const FileStatus& file);
    // What was known is forgotten whenever this changes.
    uint64_t epoch() const { return epoch_; }
    void note_activity();

    // How long the reaper may sleep before it calls `advance`; negative for ever.
    int patience_ms() const;
    // Between calls. After a short quiet, and now and then anyway, it lets the recorder look at the results.
    void advance();
    // `act` is `pauses` or `leaves`.
    void pause(recording::Act act);

private:
    struct Known {
        uint64_t inode = 0, born = 0, device = 0;
        uint64_t epoch = 0;
    };

    bool connect();
    void forget_step() { step_epoch_ = ++epoch_; }
    // When it was last known; 0 for never.
    uint64_t epoch_of(const FileStatus& file) const;
    // Nothing if the recorder is gone.
    std::optional<uint8_t> exchange(const std::string& packet) const;

    int channel_;
    const BrokerPolicy* policy_;
    Fd requests_, notes_;
    bool is_unrecorded_ = false;
    std::vector<Known> known_;  // a cache, so forgetting one costs only a request
    uint64_t epoch_ = 1;
    uint64_t step_epoch_ = 1;      // the step's first
    uint64_t answered_epoch_ = 0;  // a step can end in any pause, and only an answer says that it has not
    int64_t first_change_ms_ = 0;  // since the last pause; 0 if there was none
    int64_t last_change_ms_ = 0;
};

}  // namespace cordon::helper::broker

// Decides what each of a broker's notes needs kept, and in which step.
#pragma once

#include "orchestrator/policy/policy.hpp"
#include "orchestrator/workspace/undo/obeyed.hpp"
#include "orchestrator/workspace/undo/open_step.hpp"
#include "orchestrator/workspace/undo/outcome.hpp"
#include "orchestrator/workspace/undo/sequel.hpp"
#include "proto/wire/recording.hpp"

namespace cordon::undo {

class Keeper {
public:
    // `notify` tells the user at once. The first two must outlive it.
    Keeper(const Workspace& workspace, const Policy& policy, std::vector<std::string> command,
           std::string author, std::function<void(const std::string&)> notify);

    // The first file that is written goes into that step, if it can.
    void continue_step(uint64_t id) { continued_step_ = id; }

    // Returns the bits of a recording::Answer.
    uint8_t answer(std::span<const recording::Note> request);
    // For a note that gets no answer. It reaches the journal with `flush`.
    void hear(const recording::Note& note);
    void flush();

    // Null while there is none.
    OpenStep* step() const { return step_.get(); }
    // Files that are still being written are saved again, in a new step.
    void end_step(bool has_writers);
    Outcome take_outcome() { return std::exchange(outcome_, {}); }

private:
    struct Need {
        std::string path;
        OpenStep::Keeping keeping = OpenStep::Keeping::name;
        State now;
        bool is_incidental = false;  // that a folder's time cannot come back is not worth a word
    };

    bool may_record(const std::string& path) const;
    bool is_for_sequel(const recording::Note& note);
    void end_sequel();
    Status begin_step();
    void hand_over(Step& step);
    Status list_needs(const recording::Note& note, std::vector<Need>& needs, std::vector<Need>& arrivals);
    Status list_beneath(const recording::Note& note, std::vector<Need>& needs, std::vector<Need>& arrivals);
    // Whether the change may go ahead.
    bool fail(const Need& need, const Error& cause, bool can_be_refused);

    const Workspace* workspace_;
    const Policy* policy_;
    Obeyed obeyed_;
    std::vector<std::string> command_;
    std::string author_;
    std::function<void(const std::string&)> notify_;
    std::optional<Store> store_;
    std::unique_ptr<OpenStep> step_;
    uint64_t continued_step_ = 0;
    std::optional<Sequel> sequel_;
    Finder finder_;  // for one request
    std::set<std::string> ignored_;
    bool is_new_to_broker_ = false;
    bool has_notified_ = false;
    Outcome outcome_;
    std::set<std::string> unlisted_;  // changes that no step knows of; bounded
};

}  // namespace cordon::undo

// Starts one run's recorder when its broker first needs one, and hears its reports.
#pragma once

#include "orchestrator/engine/engine.hpp"
#include "orchestrator/policy/policy.hpp"
#include "orchestrator/support/child.hpp"
#include "orchestrator/workspace/undo/outcome.hpp"
#include "orchestrator/workspace/workspace.hpp"

namespace cordon {

class Recording : public std::enable_shared_from_this<Recording> {
public:
    using Notify = std::function<void(const std::string&)>;

    // The values of the secrets among `known` are kept out of the command that the steps name.
    Recording(Engine& engine, Workspace workspace, std::shared_ptr<const Policy> policy,
              std::vector<std::string> command, Environment known, Notify notify);

    // As undo/sequel.hpp describes; 0 for none.
    void continue_step(uint64_t step) { continued_step_ = step; }
    // As control::Type::record describes.
    void start(Fd requests, Fd notes);
    // Ends the current step, and returns what the run has changed. What it has left running goes on being
    // recorded, and `notify` then hears of trouble.
    Task<undo::Outcome> finish(Notify notify);
    // No pause ends a step before that. The steps name `text` as their command.
    void make_one_step(std::string text);

private:
    std::vector<std::string> command_to_store() const;
    static Task<> listen(std::shared_ptr<Recording> self, std::shared_ptr<Watched> channel,
                         std::unique_ptr<Child> recorder);

    Engine* engine_;
    Workspace workspace_;
    std::shared_ptr<const Policy> policy_;
    std::vector<std::string> command_;
    Environment known_;
    Notify notify_;
    std::shared_ptr<Watched> channel_;  // to the newest recorder, while that lives
    uint64_t continued_step_ = 0;
    int starts_ = 0;
    bool is_waiting_ = false;
    bool is_one_step_ = false;
    Change news_;
    undo::Outcome outcome_;
};

}  // namespace cordon

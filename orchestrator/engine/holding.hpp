// Keeps one sandbox's view of its workspace's held changes up to date, and serves its brokers' orders.
#pragma once

#include "orchestrator/backends/backend.hpp"
#include "orchestrator/engine/engine.hpp"
#include "orchestrator/workspace/held_view.hpp"
#include "orchestrator/workspace/presence.hpp"
#include "orchestrator/workspace/review.hpp"

namespace cordon {

class Holding : public std::enable_shared_from_this<Holding> {
public:
    Holding(Engine& engine, Workspace workspace, std::shared_ptr<const Policy> policy,
            std::weak_ptr<Enclosure> enclosure);

    // For before a run: mounts what waits. Throws if that cannot be done.
    Task<HeldMark> prepare();
    // For as long as a run's processes live. The sandbox then follows what others hold, approve or edit.
    std::shared_ptr<void> follow();
    // As control::Type::hold describes.
    static Task<> serve(std::shared_ptr<Holding> self, Fd answer, Fd order);
    // Relative to the workspace.
    Task<std::vector<std::string>> waiting_since(HeldMark mark);
    // For once no process is left. The last sandbox of the workspace tidies up.
    Task<> close();

private:
    bool is_up_to_date() const { return HeldStore::peek(workspace_) == view_.index; }
    Task<holding::Answer> carry_out(holding::Order order);
    Task<holding::Answer> answer_to(holding::Order order);
    Task<> await_others();
    void look_again_after(std::chrono::steady_clock::duration pause);
    static Task<> look_again(std::shared_ptr<Holding> self);

    Engine* engine_;
    Workspace workspace_;
    std::shared_ptr<const Policy> policy_;
    std::weak_ptr<Enclosure> enclosure_;
    Presence presence_;
    HeldView view_;
    std::vector<uint64_t> mount_numbers_;  // one for each of the view's mounts
    bool has_mounted_ = false;
    bool is_busy_ = false;
    bool is_closed_ = false;
    size_t followers_ = 0;
    std::chrono::steady_clock::time_point last_news_;
    Change idle_;
    Alarm next_look_;
};

}  // namespace cordon

// A sandbox that bwrap has made.
#pragma once

#include "orchestrator/backends/backend.hpp"
#include "orchestrator/backends/bwrap/held_mounts.hpp"
#include "orchestrator/backends/bwrap/launch.hpp"
#include "orchestrator/backends/bwrap/mounter.hpp"

namespace cordon::bwrap {

// All that one is made from. It never sees a policy or a caller, so two of one design are alike.
struct Design {
    Recipe recipe;
    Plan plan;
    std::string supervisors_input;

    bool operator==(const Design&) const = default;
};

class Box final : public Enclosure {
public:
    // `launch` has the design's recipe.
    Box(asio::io_context& loop, Design design, std::unique_ptr<Launch> launch);

    const Design& design() const { return design_; }
    // Returns its root and its mountinfo, if they could be had and all of the plan was carried out.
    Task<std::vector<Fd>> await_ready();
    // For one that is ready, and has been asked nothing.
    bool is_alive() const;
    // Before the first command. `after_one_off` is called on closing, if it had no run but one-off ones.
    void put_to_use(const Policy& policy, std::function<void(const Design&)> after_one_off);

    Task<std::unique_ptr<Process>> start(Command command) override;
    Task<std::vector<uint64_t>> show_held(std::vector<HeldMount> mounts) override {
        return held_.value().show(std::move(mounts));
    }
    Task<Result<Fd>> make_socket(int family, int type) override;
    void begin_to_close() override;
    Task<> close() override;
    Task<> ended() override;
    std::vector<std::string> describe() const override;

private:
    asio::io_context* loop_;
    Design design_;
    std::vector<Gap> gaps_;
    std::string guard_;
    Fd lock_;
    std::function<void(const Design&)> after_one_off_;
    bool is_one_off_ = false;
    std::unique_ptr<Launch> launch_;
    HeadStart head_start_;  // only in the mounter's process
    MounterProcess mounter_;
    Fd datagram_socket_;  // made ahead
    Alarm patience_;
    // Last, so that it lets go of the namespace first, and the sandbox pays for dismantling that.
    std::optional<HeldMounter> held_;
};

}  // namespace cordon::bwrap

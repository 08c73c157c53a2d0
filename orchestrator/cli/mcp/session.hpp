// What all calls share: one kept sandbox, and the output that their answers have cut.
#pragma once

#include "orchestrator/cli/mcp/kept_output.hpp"
#include "orchestrator/engine/stages.hpp"

namespace cordon::cli::mcp {

class Session {
public:
    Session(asio::io_context& loop, const PolicySpec& spec, const UserContext& caller);

    Engine& engine() { return engine_; }
    OutputShelf& shelf() { return shelf_; }
    const Requester& requester() const { return blueprint_.requester; }

    // Opens another if the last has died.
    Task<std::shared_ptr<Sandbox>> sandbox();
    // Still without a command line.
    Order order_in(std::shared_ptr<Sandbox> sandbox) const;
    // It lasts as long as the result. Models send several edits of one file at once, and each must see the
    // last.
    Task<std::unique_ptr<Deferred>> turn_to_write();
    Task<> close();

private:
    Task<> forget_when_dead(std::shared_ptr<Sandbox> sandbox);

    Engine engine_;
    Blueprint blueprint_;
    std::shared_ptr<Sandbox> sandbox_;
    bool is_opening_ = false;
    Change opened_;
    bool is_writing_ = false;
    Change written_;
    OutputShelf shelf_;
};

}  // namespace cordon::cli::mcp

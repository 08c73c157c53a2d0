// Where excluded commands run on macOS: under a keeper, for timeouts and terminals, and nothing else.
#include "orchestrator/backends/programs.hpp"
#include "orchestrator/backends/seatbelt/launch.hpp"

namespace cordon {
namespace {

class Unconfined final : public seatbelt::Sessions {
public:
    using Sessions::Sessions;

    Task<std::unique_ptr<Process>> start(Command command) override {
        seatbelt::Launch plan{{helper(), "--enter-excluded", CORDON_VERSION},
                              seatbelt::open_terminal(command.request),
                              {.backend = "none", .gaps = {{Gap::ran_outside}}}};
        return launch(std::move(command), std::move(plan));
    }

    std::vector<std::string> describe() const override { return {}; }
};

}  // namespace

Task<std::unique_ptr<Enclosure>> open_unconfined(asio::io_context* loop, const Policy* policy,
                                                 const UserContext* caller) {
    co_return std::make_unique<Unconfined>(*loop, find_helper(*caller, *policy));
}

}  // namespace cordon

#include "orchestrator/cli/mcp/session.hpp"

namespace cordon::cli::mcp {

Session::Session(asio::io_context& loop, const PolicySpec& spec, const UserContext& caller)
    : engine_(loop, Engine::Serving::many_runs), opened_(loop), written_(loop) {
    blueprint_.load = [spec](const UserContext&) { return spec; };
    blueprint_.requester = {caller, caller, describe_requester("mcp", ::getppid())};
    blueprint_.is_kept = true;
}

Task<std::shared_ptr<Sandbox>> Session::sandbox() {
    while (is_opening_) co_await opened_.wait();
    if (sandbox_) co_return sandbox_;
    is_opening_ = true;
    const Deferred done([this] {
        is_opening_ = false;
        opened_.announce();
    });
    const Scope whole;
    const std::shared_ptr<Sandbox> opened = co_await Sandbox::open(&engine_, blueprint_, whole);
    sandbox_ = opened;
    detach(engine_.loop(), forget_when_dead(opened));
    co_return opened;
}

Task<> Session::forget_when_dead(std::shared_ptr<Sandbox> sandbox) {
    co_await sandbox->ended();
    sandbox_.reset();
}

Order Session::order_in(std::shared_ptr<Sandbox> sandbox) const {
    Order order;
    order.command.request = engine_.inheritance();
    order.blueprint.requester = blueprint_.requester;
    order.kept = std::move(sandbox);
    order.is_unattended = true;
    return order;
}

Task<std::unique_ptr<Deferred>> Session::turn_to_write() {
    while (is_writing_) co_await written_.wait();
    is_writing_ = true;
    co_return std::make_unique<Deferred>([this] {
        is_writing_ = false;
        written_.announce();
    });
}

Task<> Session::close() {
    if (const std::shared_ptr<Sandbox> last = sandbox_) co_await last->close(false, std::chrono::seconds(1));
}

}  // namespace cordon::cli::mcp

// Tells a client each second that its call is still going. That also keeps it from giving up on a quiet
// command.
#pragma once

#include "orchestrator/cli/mcp/tools.hpp"
#include "orchestrator/rpc/connection.hpp"

namespace cordon::cli::mcp {

class ProgressTicker {
public:
    // The first two must outlive it.
    ProgressTicker(rpc::Connection& connection, const ToolCall& call, Json token)
        : connection_(&connection),
          call_(&call),
          token_(std::move(token)),
          next_(call.session->engine().loop()) {
        wait();
    }
    ProgressTicker(const ProgressTicker&) = delete;
    ProgressTicker& operator=(const ProgressTicker&) = delete;
    ~ProgressTicker() = default;

private:
    void wait() {
        next_.set(std::chrono::seconds(1), [this] { tick(); });
    }

    void tick() {
        if (call_->is_withdrawn) return;
        Json params = Json::object().set("progressToken", token_).set("progress", Json::integer(++seconds_));
        const std::string message = call_->describe_progress ? call_->describe_progress() : "";
        if (!message.empty()) params.set("message", Json::bytes(message));
        if (connection_->wire().unsent() < rpc::congested)
            connection_->notify("notifications/progress", std::move(params));
        wait();
    }

    rpc::Connection* connection_;
    const ToolCall* call_;
    Json token_;
    int64_t seconds_ = 0;
    Alarm next_;
};

}  // namespace cordon::cli::mcp

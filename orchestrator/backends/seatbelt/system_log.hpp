// Follows the system log for one sandbox's denials.
#pragma once

#include "orchestrator/backends/seatbelt/launch.hpp"
#include "orchestrator/backends/seatbelt/reports.hpp"
#include "orchestrator/support/lines.hpp"

namespace cordon::seatbelt {

class SystemLog {
public:
    using Listener = std::function<void(const Report&)>;

    SystemLog(asio::io_context& loop, const std::string& helper, const std::string& program);

    // Returns once it listens, or has failed to.
    Task<> await_ready();
    // Why denials go unheard; empty if they do not.
    const std::string& trouble() const { return trouble_; }

    // A new tag. `listener` hears of what is logged with it, for as long as it lives.
    std::string tag_for(const std::shared_ptr<Listener>& listener);
    // Gives the log a moment, since it lags behind the kernel.
    Task<> catch_up();

private:
    void read_some();

    asio::io_context* loop_;
    std::string mark_;
    std::unique_ptr<Kept> follower_;
    std::unique_ptr<Watched> output_;
    LineBuffer lines_;
    std::map<std::string, std::weak_ptr<Listener>> listeners_;
    size_t tags_given_ = 0;
    std::string trouble_ = "log(1) did not answer";
    bool has_spoken_ = false;
    Change spoke_;
};

}  // namespace cordon::seatbelt

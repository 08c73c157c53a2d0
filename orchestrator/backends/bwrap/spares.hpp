// Boxes that are ready, and in which nothing has run. Every run's policy is resolved as if there were none.
// It gets one only if its design comes out the same, and the mounts still stand on the same files.
#pragma once

#include <list>

#include "orchestrator/backends/bwrap/enclosure.hpp"

namespace cordon::bwrap {

class Spares final : public asio::execution_context::service {
public:
    // NOLINTNEXTLINE(cppcoreguidelines-avoid-non-const-global-variables): Asio finds a loop's own by it
    static inline asio::execution_context::id id;

    explicit Spares(asio::execution_context& loop) : service(loop) {}
    // Null unless `keep_spares` was called.
    static Spares* of(asio::io_context& loop);
    void keep(asio::io_context& loop, std::chrono::seconds idle_limit);

    // A sandbox is about to be opened there. Returns whether a spare may well suit it.
    bool expect(const std::string& workspace);
    // Null if there is none that suits.
    std::unique_ptr<Box> take(const Design& design);
    void order(const std::string& workspace, const Design& design);

private:
    struct Spare;

    void shutdown() override { spares_.clear(); }
    Task<> prepare(std::shared_ptr<Spare> spare);
    void drop(std::shared_ptr<Spare> spare);

    asio::io_context* loop_ = nullptr;
    std::chrono::seconds idle_limit_{};
    std::list<std::shared_ptr<Spare>> spares_;  // oldest first
};

}  // namespace cordon::bwrap

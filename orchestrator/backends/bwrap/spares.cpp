#include "orchestrator/backends/bwrap/spares.hpp"

#include "orchestrator/backends/bwrap/snapshot.hpp"
#include "orchestrator/backends/spares.hpp"

namespace cordon {
namespace bwrap {
namespace {

constexpr size_t most_spares = 8;
// The last run's answer goes out first. And a run that follows at once would gain nothing.
constexpr std::chrono::milliseconds delay(3);

Task<> dismantle(std::unique_ptr<Box> box) {
    co_await box->close();
}

}  // namespace

struct Spares::Spare {
    std::string workspace;
    Design design;
    Alarm alarm;                       // to start it, and then to drop it
    std::optional<Snapshot> snapshot;  // once it has been started
    std::unique_ptr<Box> box;          // once it is ready
};

Spares* Spares::of(asio::io_context& loop) {
    return asio::has_service<Spares>(loop) ? &asio::use_service<Spares>(loop) : nullptr;
}

void Spares::keep(asio::io_context& loop, std::chrono::seconds idle_limit) {
    loop_ = &loop;
    idle_limit_ = idle_limit;
}

bool Spares::expect(const std::string& workspace) {
    spares_.remove_if([&](const auto& each) { return each->workspace == workspace && !each->snapshot; });
    return std::ranges::any_of(spares_,
                               [&](const auto& each) { return each->workspace == workspace && each->box; });
}

std::unique_ptr<Box> Spares::take(const Design& design) {
    const auto found =
        std::ranges::find_if(spares_, [&](const auto& each) { return each->box && each->design == design; });
    if (found == spares_.end()) return nullptr;
    Spare& spare = **found;
    const bool is_fit = spare.box->is_alive() && spare.snapshot->holds(design.plan);
    std::unique_ptr<Box> box = is_fit ? std::move(spare.box) : nullptr;
    drop(*found);
    return box;
}

void Spares::order(const std::string& workspace, const Design& design) {
    if (std::ranges::any_of(spares_, [&](const auto& each) { return each->design == design; })) return;
    if (spares_.size() >= most_spares) drop(spares_.front());
    const auto spare = std::make_shared<Spare>(Spare{workspace, design, Alarm(*loop_)});
    spare->alarm.set(delay, [this, weak = std::weak_ptr(spare)] { detach(*loop_, prepare(weak.lock())); });
    spares_.push_back(spare);
}

Task<> Spares::prepare(std::shared_ptr<Spare> spare) {
    if (!contains(spares_, spare)) co_return;
    const Design& design = spare->design;
    spare->snapshot.emplace(std::vector{design.recipe.bwrap, design.recipe.helper});
    bool is_fit = false;
    try {
        auto box = std::make_unique<Box>(*loop_, design, std::make_unique<Launch>(*loop_, design.recipe));
        std::vector<Fd> inside = co_await box->await_ready();
        is_fit = spare->snapshot->complete(std::move(inside), design.plan);
        spare->box = std::move(box);
    } catch (const std::exception&) {
        // The next run meets the same trouble, if it lasts, and reports it.
        is_fit = false;
    }
    if (!is_fit || !contains(spares_, spare)) co_return drop(spare);
    spare->alarm.set(idle_limit_, [this, weak = std::weak_ptr(spare)] { drop(weak.lock()); });
}

// NOLINTNEXTLINE(performance-unnecessary-value-param): the list's own may be the last
void Spares::drop(std::shared_ptr<Spare> spare) {
    spares_.remove(spare);
    if (spare->box) detach(*loop_, dismantle(std::move(spare->box)));
}

}  // namespace bwrap

void keep_spares(asio::io_context& loop, std::chrono::seconds idle_limit) {
    asio::use_service<bwrap::Spares>(loop).keep(loop, idle_limit);
}

}  // namespace cordon

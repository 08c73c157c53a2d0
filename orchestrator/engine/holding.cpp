#include "orchestrator/engine/holding.hpp"

#include "orchestrator/workspace/held_host.hpp"

namespace cordon {
namespace {

using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;
using Kind = holding::Order::Kind;

constexpr auto usual_pause = 100ms;
// Whoever has just held something is likely to hold more, and waits for us each time.
constexpr auto pause_after_news = 5ms;

}  // namespace

Holding::Holding(Engine& engine, Workspace workspace, std::shared_ptr<const Policy> policy,
                 std::weak_ptr<Enclosure> enclosure)
    : engine_(&engine),
      workspace_(std::move(workspace)),
      policy_(std::move(policy)),
      enclosure_(std::move(enclosure)),
      presence_(workspace_),
      idle_(engine.loop()),
      next_look_(engine.loop()) {
    presence_.arrive();
}

Task<holding::Answer> Holding::carry_out(holding::Order order) {
    while (is_busy_) co_await idle_.wait();
    if (is_closed_) throw Failure("the sandbox is closed");
    is_busy_ = true;
    const Deferred done([this] {
        is_busy_ = false;
        idle_.announce();
    });
    const bool must_mount = order.kind == Kind::hold;
    auto work = [wish = std::move(order), workspace = workspace_, policy = policy_] {
        return view_after(wish, workspace, *policy);
    };
    HeldView view = co_await engine_->compute(std::move(work));
    const std::shared_ptr<Enclosure> enclosure = enclosure_.lock();
    if (!enclosure) throw Failure("the sandbox is closed");
    if (must_mount || view.mounts != view_.mounts) {
        has_mounted_ = true;
        mount_numbers_ = co_await enclosure->show_held(view.mounts);
    }
    for (holding::Entry& entry : view.answer.table.entries) {
        const auto mount = std::ranges::find(view.mounts, entry.name.path, &HeldMount::path);
        if (mount != view.mounts.end())
            entry.mount = mount_numbers_.at(static_cast<size_t>(mount - view.mounts.begin()));
    }
    view.answer.table.has_mounted = has_mounted_;
    view_ = std::move(view);
    if (followers_ > 0) presence_.show(view_.generation);
    co_return view_.answer;
}

Task<HeldMark> Holding::prepare() {
    if (view_.index.empty() && is_up_to_date()) co_return HeldMark();
    holding::Order list;
    co_await carry_out(std::move(list));
    auto work = [workspace = workspace_] { return mark_held(workspace); };
    co_return co_await engine_->compute(std::move(work));
}

std::shared_ptr<void> Holding::follow() {
    if (followers_++ == 0) {
        presence_.show(view_.generation);
        look_again_after(usual_pause);
    }
    return {nullptr, [self = shared_from_this()](void*) {
                if (--self->followers_ > 0) return;
                self->presence_.stop_showing();
                self->next_look_.cancel();
            }};
}

void Holding::look_again_after(Clock::duration pause) {
    if (followers_ > 0 && !is_closed_)
        next_look_.set(pause, [this] { detach(engine_->loop(), look_again(shared_from_this())); });
}

// Also when the index is as it was, since the user may have saved a file that is held.
Task<> Holding::look_again(std::shared_ptr<Holding> self) {
    const Clock::time_point start = Clock::now();
    try {
        const bool has_news = !self->is_busy_ && !self->is_up_to_date();
        if (has_news) self->last_news_ = start;
        holding::Order list;
        if (has_news || (!self->is_busy_ && !self->view_.index.empty() && start - self->last_news_ > 1s))
            co_await self->carry_out(std::move(list));
    } catch (const std::exception&) {
        // A broker that needs the mounts asks for them, and is told what is wrong.
        self->last_news_ = {};
    }
    const Clock::time_point now = Clock::now();
    // Looking at a large copy must not keep a core busy.
    self->look_again_after(
        now - self->last_news_ < 1s
            ? pause_after_news
            : std::max<Clock::duration>(usual_pause, std::min<Clock::duration>(20 * (now - start), 800ms)));
}

Task<> Holding::await_others() {
    asio::steady_timer pause(engine_->loop());
    const uint64_t generation = view_.generation;
    const Clock::time_point deadline = Clock::now() + patience_with_others;
    while (presence_.do_others_lag_behind(generation) && Clock::now() < deadline && !is_closed_) {
        pause.expires_after(2ms);
        co_await pause.async_wait(asio::use_awaitable);
    }
}

Task<holding::Answer> Holding::answer_to(holding::Order order) {
    holding::Answer answer{.table = view_.answer.table};
    const uint64_t generation = view_.generation;
    const bool only_lists = order.kind == Kind::list;
    if (!only_lists || !is_up_to_date()) answer = co_await carry_out(std::move(order));
    if (!only_lists && view_.generation != generation) co_await await_others();
    if (answer.table.entries.empty()) co_return answer;
    auto work = [table = answer.table, policy = policy_] { return hosts_git_targets(table, policy->broker); };
    answer.table.hosts_targets = co_await engine_->compute(std::move(work));
    co_return answer;
}

Task<> Holding::serve(std::shared_ptr<Holding> self, Fd answer, Fd order) {
    try {
        holding::Order wish;
        if (order)
            wish = or_throw(holding::decode_order(or_throw(read_all(order.get(), holding::message_limit))));
        holding::Answer given;
        std::optional<std::string> trouble;
        try {
            given = co_await self->answer_to(std::move(wish));
        } catch (const Failure& cause) {
            trouble = cause.what();
        }
        // A table that may be out of date must not be taken for the truth.
        if (trouble && !order) throw Failure(*trouble);
        if (trouble)
            given = {.refusal = "it cannot be held: " + *trouble,
                     .table = self->view_.answer.table,
                     .is_stale = true};
        const bool is_empty = !order && !given.table.has_mounted && given.table.entries.empty();
        const Fd file = is_empty ? Fd() : or_throw(memory_file("cordon-answer", encode(given)));
        const std::array passed{file.get()};
        std::ignore =
            control::send(answer.get(), control::Type::ready, 0, {}, std::span(passed).first(file ? 1 : 0));
    } catch (const std::exception&) {
        std::ignore = control::send(answer.get(), control::Type::failed);
    }
}

Task<std::vector<std::string>> Holding::waiting_since(HeldMark mark) {
    if (view_.index.empty()) co_return std::vector<std::string>();
    auto work = [earlier = std::move(mark), workspace = workspace_, policy = policy_] {
        std::vector<std::string> paths;
        for (const std::string& path : cordon::waiting_since(workspace, earlier)) {
            if (policy->broker.rules.decide(path).write) paths.push_back(workspace.relative(path));
        }
        return paths;
    };
    co_return co_await engine_->compute(std::move(work));
}

Task<> Holding::close() {
    while (is_busy_) co_await idle_.wait();
    if (std::exchange(is_closed_, true)) co_return;
    next_look_.cancel();
    presence_.leave();
    if (!has_mounted_ && HeldStore::peek(workspace_).empty()) co_return;
    auto work = [workspace = workspace_] {
        HeldStore store(workspace, HeldStore::IfAbsent::leave);
        if (!Presence(workspace).are_others_there()) settle(store);
        return true;
    };
    co_await engine_->compute(std::move(work));
}

}  // namespace cordon

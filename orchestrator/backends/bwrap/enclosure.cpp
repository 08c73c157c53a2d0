#include "orchestrator/backends/bwrap/enclosure.hpp"

#include <fcntl.h>
#include <poll.h>
#include <sys/socket.h>

#include "orchestrator/backends/supervised.hpp"

namespace cordon::bwrap {
namespace {

using namespace std::chrono_literals;

constexpr auto startup_patience = 60s;
constexpr auto closing_patience = 5s;

std::unique_ptr<Launch> released(std::unique_ptr<Launch> launch, const Design& design) {
    launch->release(design.supervisors_input);
    return launch;
}

Result<PopulatedRoot> populate_and_look(int mounts, const Plan& plan, HeadStart ahead) {
    // The sandbox's /proc does not show this process.
    const Fd self(::open("/proc/self", O_PATH | O_CLOEXEC));
    PopulatedRoot populated{TRY(populate(mounts, plan, std::move(ahead)))};
    if (self.get() < 0) return populated;
    Fd root(::open("/", O_PATH | O_CLOEXEC));
    Fd mountinfo(::openat(self.get(), "mountinfo", O_RDONLY | O_CLOEXEC));
    if (root && mountinfo && populated.unguarded.empty()) {
        populated.handles.push_back(std::move(root));
        populated.handles.push_back(std::move(mountinfo));
    }
    return populated;
}

}  // namespace

Box::Box(asio::io_context& loop, Design design, std::unique_ptr<Launch> launch)
    : loop_(&loop),
      design_(std::move(design)),
      gaps_(design_.plan.gaps),
      launch_(released(std::move(launch), design_)),
      mounter_(
          loop,
          [this](int mounts) { return populate_and_look(mounts, design_.plan, std::move(head_start_)); },
          {launch_->news(), [this](pid_t first) { head_start_ = take_head_start(first, design_.plan); }}),
      patience_(loop) {}

Task<std::vector<Fd>> Box::await_ready() {
    // A reaper then gets ready while the mounts are made.
    std::ignore = control::send(launch_->channel().get(), control::Type::run);
    patience_.set(startup_patience, [this] { launch_->channel().close(); });
    const std::optional<control::Message> first = co_await hear(&launch_->channel(), Stage::opening);
    patience_.cancel();
    if (!first) {
        co_await close();
        const int status = co_await launch_->process().wait();
        launch_->throw_why_it_ended(status);
    }
    const int mounts = new_mount_namespace(*first, design_.plan.own_network);
    mounter_.order(mounts);
    held_.emplace(*loop_, mounts);
    // Nearly every sandbox needs one, for its resolver.
    if (design_.plan.own_network) {
        Result<Fd> socket = co_await request_socket(loop_, &launch_->channel(), AF_INET, SOCK_DGRAM);
        datagram_socket_ = std::move(socket).or_empty();
    }
    PopulatedRoot populated = co_await mounter_.await_root(&gaps_);
    co_return std::move(populated.handles);
}

bool Box::is_alive() const {
    pollfd news{launch_->channel().get(), POLLIN, 0};
    return ::poll(&news, 1, 0) == 0;
}

void Box::put_to_use(const Policy& policy, std::function<void(const Design&)> after_one_off) {
    guard_ = policy.broker.mode.guards() ? "broker" : "mounts";
    lock_ = open_brokers_lock(policy);
    if (!policy.broker.mode.holds()) held_.reset();
    after_one_off_ = std::move(after_one_off);
}

Task<std::unique_ptr<Process>> Box::start(Command command) {
    // await_ready saw the supervisor in new namespaces, and had the mounts made.
    Enforcement outer{.backend = "bwrap",
                      .namespaces = true,
                      .pivot_root = true,
                      .bind_mounts = true,
                      .guard = guard_,
                      .gaps = gaps_};
    is_one_off_ = !command.request.may_signal_other_runs;
    command.request.has_lock = static_cast<bool>(lock_);
    if (lock_) command.fds.emplace_back(::fcntl(lock_.get(), F_DUPFD_CLOEXEC, 0));
    return start_supervised(loop_, &launch_->channel(), std::move(command), std::move(outer));
}

Task<Result<Fd>> Box::make_socket(int family, int type) {
    if (datagram_socket_ && family == AF_INET && type == SOCK_DGRAM) co_return std::move(datagram_socket_);
    co_return co_await request_socket(loop_, &launch_->channel(), family, type);
}

// The supervisor exits as its channel closes, and bwrap with it.
void Box::begin_to_close() {
    if (held_) held_->let_go();
    datagram_socket_.reset();
    launch_->channel().close();
    launch_->process().release();
}

Task<> Box::close() {
    if (held_) held_->let_go();
    launch_->channel().close();
    if (std::exchange(is_one_off_, false) && after_one_off_) after_one_off_(design_);
    patience_.set(closing_patience, [this] { launch_->process().kill(); });
    co_await launch_->process().wait();
    patience_.cancel();
}

Task<> Box::ended() {
    co_await launch_->process().wait();
}

std::vector<std::string> Box::describe() const {
    return bwrap::describe(design_.plan);
}

}  // namespace cordon::bwrap

#include "orchestrator/proxy/pump.hpp"

#include "orchestrator/support/platform.hpp"

namespace cordon::proxy {
namespace {

constexpr int pipe_size = 256 * 1024;
constexpr size_t most_spare_pipes = 8;

// A tunnel holds a pipe only while bytes are in it, so idle ones cost no descriptors or kernel memory.
std::vector<Pipe>& spare_pipes() {
    static thread_local std::vector<Pipe> spare;
    return spare;
}

Result<Pipe> borrow_pipe() {
    if (spare_pipes().empty()) {
        Pipe made = TRY(make_pipe());
        platform::resize_pipe(made.writer.get(), pipe_size);
        return made;
    }
    Pipe pipe = std::move(spare_pipes().back());
    spare_pipes().pop_back();
    return pipe;
}

class Pump {
public:
    Pump(Stream* from, Stream* to) : from_(from), to_(to) {}

    Task<> run() {
        const bool can_splice = platform::can_splice && &from_->socket() == from_ && &to_->socket() == to_;
        for (bool open = true; open;) {
            if_it_breaks = PumpEnd::sink_broke;
            if (!from_->received.empty()) co_await to_->write(std::exchange(from_->received, {}));
            if_it_breaks = PumpEnd::source_broke;
            if (can_splice) {
                open = co_await splice();
            } else {
                open = co_await from_->fill();
            }
        }
        if_it_breaks = PumpEnd::sink_broke;
        co_await to_->finish_sending();
    }

    PumpEnd if_it_breaks = PumpEnd::source_broke;

private:
    Task<bool> splice() {
        co_await from_->socket().readable();
        Result<Pipe> pipe = borrow_pipe();
        if (!pipe) co_return co_await from_->fill();
        const ssize_t taken = platform::splice(from_->socket().fd(), pipe->writer.get(), pipe_size);
        if (taken < 0 && errno != EAGAIN) throw Broken(os_error("cannot receive"));

        if_it_breaks = PumpEnd::sink_broke;
        for (ssize_t left = taken; left > 0;) {
            const ssize_t sent =
                platform::splice(pipe->reader.get(), to_->socket().fd(), static_cast<size_t>(left));
            if (sent < 0 && errno != EAGAIN) throw Broken(os_error("cannot send"));
            left -= std::max<ssize_t>(sent, 0);
            if (left > 0) co_await to_->socket().writable();
        }
        // Only an empty pipe goes back.
        if (spare_pipes().size() < most_spare_pipes) spare_pipes().push_back(std::move(*pipe));
        // splice stops short of urgent data, where it looks like the end or like nothing yet. recv steps over
        // it.
        if_it_breaks = PumpEnd::source_broke;
        if (taken <= 0) co_return co_await from_->fill();
        co_return true;
    }

    Stream* from_;
    Stream* to_;
};

}  // namespace

Task<PumpEnd> pump(Stream* from, Stream* to) {
    Pump one_way(from, to);
    try {
        co_await one_way.run();
        co_return PumpEnd::finished;
    } catch (const std::exception&) {
        co_return one_way.if_it_breaks;
    }
}

}  // namespace cordon::proxy

#include "orchestrator/backends/seatbelt/system_log.hpp"

#include "orchestrator/support/random.hpp"

namespace cordon::seatbelt {
namespace {

using namespace std::chrono_literals;

constexpr auto startup_patience = 5s;
constexpr auto lag = 100ms;
constexpr size_t longest_line = size_t{64} * 1024;

}  // namespace

SystemLog::SystemLog(asio::io_context& loop, const std::string& helper, const std::string& program)
    : loop_(&loop), mark_("cordon-" + random_hex(8)), lines_(longest_line), spoke_(loop) {
    Pipe pipe = or_throw(make_pipe());
    std::vector<std::string> argv = log_arguments(mark_);
    argv.insert(argv.begin(), program);
    follower_ = std::make_unique<Kept>(loop, helper, std::move(argv),
                                       std::vector{-1, pipe.writer.get(), pipe.writer.get(), -1});
    output_ = std::make_unique<Watched>(loop, std::move(pipe.reader));
    output_->whenever_readable([this] { read_some(); });
}

void SystemLog::read_some() {
    std::array<char, longest_line> buffer;
    const ssize_t count = ::read(output_->get(), buffer.data(), buffer.size());
    if (count < 0) return;
    lines_.add(count == 0 ? "\n" : std::string_view(buffer.data(), static_cast<size_t>(count)));
    while (const std::optional<Line> line = lines_.take()) {
        // It starts by repeating the predicate, or else says what is wrong.
        if (!std::exchange(has_spoken_, true))
            trouble_ = line->text.starts_with("Filtering") ? "" : line->text;
        const std::optional<Report> report = parse_report(line->text);
        const auto found = report ? listeners_.find(report->tag) : listeners_.end();
        if (const auto listener = found != listeners_.end() ? found->second.lock() : nullptr)
            (*listener)(*report);
    }
    if (count == 0) {
        output_->close();
        has_spoken_ = true;
        if (trouble_.empty()) trouble_ = "log(1) has ended";
    }
    spoke_.announce();
}

Task<> SystemLog::await_ready() {
    bool is_late = false;
    Alarm patience(*loop_);
    patience.set(startup_patience, [&] {
        is_late = true;
        spoke_.announce();
    });
    while (!has_spoken_ && !is_late) co_await spoke_.wait();
}

std::string SystemLog::tag_for(const std::shared_ptr<Listener>& listener) {
    std::erase_if(listeners_, [](const auto& entry) { return entry.second.expired(); });
    return listeners_.emplace(concat(mark_, "-", ++tags_given_), listener).first->first;
}

Task<> SystemLog::catch_up() {
    if (!trouble_.empty()) co_return;
    asio::steady_timer pause(*loop_, lag);
    co_await pause.async_wait(asio::use_awaitable);
    read_some();
}

}  // namespace cordon::seatbelt

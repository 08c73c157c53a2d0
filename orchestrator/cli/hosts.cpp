#include "orchestrator/cli/hosts.hpp"

#include "orchestrator/cli/question.hpp"
#include "orchestrator/support/log.hpp"

namespace cordon::cli {
namespace {

constexpr std::chrono::seconds delay(1);
constexpr size_t most_shown = 8;

}  // namespace

Task<std::optional<Answer>> ask_about_host(asio::io_context* loop, Terminal* terminal,
                                           HostQuestion question) {
    std::vector<std::string> choices{"once, until this command ends"};
    if (question.can_be_saved) choices.emplace_back("always, in this project");
    std::string text = concat("may the command connect to ", question.target, "?");
    const std::optional<size_t> chosen =
        co_await put_question(loop, terminal, std::move(text), std::move(choices), patience_with_user);
    co_return !chosen ? Answer::no : *chosen == 0 ? Answer::once : Answer::always;
}

void EarlyDenials::add(std::string line) {
    if (shown_.size() + waiting_.size() == most_shown) return;
    if (waiting_.empty()) later_.set(delay, [this] { show(); });
    waiting_.push_back(std::move(line));
}

void EarlyDenials::show() {
    const bool shares_terminal = terminal_ != nullptr && ::isatty(STDERR_FILENO) != 0;
    if (shares_terminal && (terminal_->is_lent() || terminal_->is_drawn_on()))
        return later_.set(delay, [this] { show(); });
    if (shares_terminal) terminal_->lend();
    for (std::string& line : std::exchange(waiting_, {})) log::notice(shown_.emplace_back(std::move(line)));
    if (shares_terminal) terminal_->take_back();
}

void EarlyDenials::finish(std::vector<std::string>& summary) {
    later_.cancel();
    std::erase_if(summary, [&](const std::string& line) { return contains(shown_, line); });
}

}  // namespace cordon::cli

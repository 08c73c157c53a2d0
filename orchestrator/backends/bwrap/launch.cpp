#include "orchestrator/backends/bwrap/launch.hpp"

#include <fcntl.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include <csignal>

#include "orchestrator/support/failure.hpp"
#include "orchestrator/support/shortage.hpp"
#include "proto/wire/control.hpp"

namespace cordon::bwrap {
namespace {

static_assert(control::policy_fd == 3 && control::channel_fd == 4);
constexpr int arguments_fd = 5;
constexpr int helper_fd = 6;
constexpr int gate_fd = 7;
constexpr int news_fd = 8;

// In what bwrap says then.
constexpr std::string_view proc_refused = "mount proc";

Fd open_or_throw(const std::string& path, int flags) {
    Fd fd(::open(path.c_str(), flags | O_CLOEXEC));
    if (fd) return fd;
    const Error cause = os_error("cannot open ", quote(path));
    throw_if_shortage(cause);
    throw Unavailable(cause);
}

// Only the advice is chosen by bwrap's words. That it failed is known from the silent channel.
std::string advice_for(std::string_view complaint) {
    const auto mentions = [&](std::string_view word) {
        return complaint.find(word) != std::string_view::npos;
    };
    if (mentions("uid map") || mentions("RTM_NEW")) {
        return "; AppArmor may be restricting user namespaces: `cordon doctor` has the fix";
    }
    if (mentions("namespace")) {
        return "; bwrap needs unprivileged user namespaces: check the user.max_user_namespaces and "
               "kernel.unprivileged_userns_clone sysctls, or the container's seccomp profile";
    }
    if (mentions(proc_refused)) return "; in a container, /proc must not be masked";
    return {};
}

}  // namespace

Launch::Launch(asio::io_context& loop, Recipe recipe)
    : recipe_(std::move(recipe)),
      policy_(or_throw(memory_file("cordon-policy", ""))),
      complaints_(or_throw(memory_file("bwrap-stderr", ""))),
      gate_(or_throw(make_pipe())) {
    std::string words;
    for (const std::string& word :
         arguments(recipe_.root, recipe_.own_network, recipe_.own_processes, helper_fd, gate_fd)) {
        words.append(word).push_back('\0');
    }
    words += concat("--info-fd", '\0', news_fd, '\0');
    Pipe news = or_throw(make_pipe());
    news_ = std::move(news.reader);
    const Fd options = or_throw(memory_file("bwrap-arguments", words));
    const Fd null = open_or_throw("/dev/null", O_RDWR);
    const Fd helper = open_or_throw(recipe_.helper, O_RDONLY);
    control::ChannelPair pair = or_throw(control::make_channel());
    // bwrap gets both ends of the news. Or it would die of writing once we are gone, and strand its child.
    process_ = Child::spawn(
        loop,
        {recipe_.bwrap, "--args", concat(arguments_fd), std::string(helper_inside), "--supervise",
         std::string(control::protocol)},
        std::array{null.get(), null.get(), complaints_.get(), policy_.get(), pair.far.get(), options.get(),
                   helper.get(), gate_.reader.get(), news.writer.get(), news_.get()});
    channel_ = std::make_unique<Watched>(loop, std::move(pair.near));
    // A bwrap that is killed early does not take its child along, which then waits for ever or goes on alone.
    process_->on_exit([this] {
        process_->kill();
        ::shutdown(channel_->get(), SHUT_RDWR);
    });
}

void Launch::release(std::string_view supervisors_input) {
    or_throw(write_all(policy_.get(), supervisors_input));
    if (::lseek(policy_.get(), 0, SEEK_SET) != 0) throw Failure(os_error("lseek"));
    or_throw(write_all(gate_.writer.get(), "1"));
    policy_.reset();
    gate_ = {};
}

void Launch::throw_why_it_ended(int status) const {
    constexpr size_t limit = size_t{64} * 1024;
    ::lseek(complaints_.get(), 0, SEEK_SET);
    const std::string said(trim(read_all(complaints_.get(), limit).or_empty()));
    constexpr std::string_view start = "cannot start the sandbox: ";
    // Neither says that this machine lacks bwrap, so neither may lead to a weaker backend.
    if ((WIFSIGNALED(status) ? WTERMSIG(status) : WEXITSTATUS(status) - 128) == SIGKILL) {
        throw Failure(start, "bwrap was killed");
    }
    if (std::ranges::any_of(shortages, [&](int number) { return said.ends_with(std::strerror(number)); })) {
        throw Shortage(concat(start, said));
    }
    if (said.find(proc_refused) != std::string::npos) throw ProcRefused(start, said, advice_for(said));
    throw Unavailable(start, said.empty() ? "bwrap gave no reason" : said, advice_for(said));
}

}  // namespace cordon::bwrap

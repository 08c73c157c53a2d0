// cordon watch.
#include <sys/file.h>
#include <sys/socket.h>

#include <ctime>

#include "orchestrator/cli/decision.hpp"
#include "orchestrator/cli/hosts.hpp"
#include "orchestrator/cli/options.hpp"
#include "orchestrator/cli/table.hpp"
#include "orchestrator/rpc/sockets.hpp"
#include "orchestrator/state/folder.hpp"
#include "orchestrator/support/platform.hpp"
#include "orchestrator/workspace/news.hpp"
#include "proto/rules/paths.hpp"

namespace cordon::cli {
namespace {

constexpr std::chrono::milliseconds refresh_interval(500);

// Null if the connection ends without one.
Task<Json> read_message(Watched* peer) {
    constexpr size_t longest = size_t{64} << 10U;
    std::string line;
    while (!line.ends_with('\n') && line.size() < longest) {
        const bool is_open = co_await peer->readable();
        std::array<char, 4096> bytes{};
        const ssize_t count = is_open ? ::read(peer->get(), bytes.data(), bytes.size()) : 0;
        if (count <= 0) break;
        line.append(bytes.data(), static_cast<size_t>(count));
    }
    co_return parse_json(line, "a message").or_empty();
}

class Watch {
public:
    Watch(asio::io_context& loop, const UserContext& caller)
        : loop_(&loop),
          workspace_(find_workspace(caller, caller.workspace)),
          news_(workspace_),
          next_look_(loop) {
        struct stat status{};
        const std::string path = watchers_socket(workspace_);
        lock_ = or_throw(open_own_file(or_throw(open_state_folder(caller)).get(),
                                       concat(base_name(path), ".lock"), O_RDWR | O_CREAT, status));
        if (::flock(lock_.get(), LOCK_EX | LOCK_NB) != 0)
            throw Failure("another `cordon watch` is running for this project");
        if (::isatty(STDIN_FILENO) != 0) terminal_ = Terminal::find();
        listen(path);
        if (terminal_) listen(answerers_socket(workspace_));
        log::notice(concat("watching ", workspace_.path,
                           terminal_ ? "; unknown hosts now wait for your answer here" : ""));
        look();
    }

private:
    void listen(const std::string& path) {
        ::unlink(path.c_str());
        Watched* listener =
            listeners_.emplace_back(std::make_unique<Watched>(*loop_, or_throw(rpc::listen_at(path)))).get();
        listener->whenever_readable([this, listener] {
            if (Fd accepted = platform::accept(listener->get()))
                detach(*loop_, serve(this, std::move(accepted)));
        });
    }

    static Task<> serve(Watch* watch, Fd connection) {
        Watched peer(*watch->loop_, std::move(connection));
        Json received = co_await read_message(&peer);
        if (received.kind != Json::Kind::object) co_return;
        Document document(std::move(received), "a message");
        const Field message = document.root();
        if (message["denial"]) co_return watch->show(message["denial"].bytes());

        if (!watch->terminal_ || !watch->terminal_->in_foreground() ||
            ::send(peer.get(), "?", 1, MSG_NOSIGNAL) != 1)
            co_return;
        HostQuestion question{message["target"].text(), message["canBeSaved"].boolean()};
        Sibling withdrawal(*watch->loop_, withdraw_if_left(watch, &peer));
        while (watch->asker_ != nullptr && !withdrawal.is_done()) co_await watch->turn_.wait();
        if (!withdrawal.is_done()) {
            watch->asker_ = &peer;
            const std::optional<Answer> answer =
                co_await ask_about_host(watch->loop_, watch->terminal_.get(), std::move(question));
            const std::string_view word = name_of(answer_names, answer.value_or(Answer::no));
            ::send(peer.get(), word.data(), word.size(), MSG_NOSIGNAL);
            watch->asker_ = nullptr;
            watch->turn_.announce();
        }
        peer.close();
        co_await withdrawal.join();
    }

    // An answer must not be given to a question that nobody is asking any more.
    static Task<> withdraw_if_left(Watch* watch, Watched* peer) {
        co_await peer->readable();
        if (watch->asker_ == peer) watch->terminal_->pause();
    }

    void show(std::string_view text) {
        const std::time_t now = std::time(nullptr);
        std::tm local{};
        std::array<char, 16> clock{};
        std::ignore = std::strftime(clock.data(), clock.size(), "%H:%M:%S  ", ::localtime_r(&now, &local));
        unshown_ += concat(clock.data(), printable(text), "\n");
        if (asker_ == nullptr) print(std::exchange(unshown_, {}));
    }

    void look() {
        for (const std::string& line : news_.take()) show(line);
        if (asker_ == nullptr) print(std::exchange(unshown_, {}));
        next_look_.set(refresh_interval, [this] { look(); });
    }

    asio::io_context* loop_;
    Workspace workspace_;
    News news_;
    Alarm next_look_;
    Change turn_{*loop_};
    Fd lock_;
    std::unique_ptr<Terminal> terminal_;
    std::vector<std::unique_ptr<Watched>> listeners_;
    const Watched* asker_ = nullptr;  // whose question is on the screen
    std::string unshown_;             // until that is answered
};

}  // namespace

int execute(const WatchOptions& /*options*/, const UserContext& caller) {
    require_owner(caller, "a project is for its owner to watch");
    asio::io_context loop(1);
    Watch watch(loop, caller);
    loop.run();
    return 0;
}

}  // namespace cordon::cli

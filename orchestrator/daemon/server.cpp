#include "orchestrator/daemon/server.hpp"

#include <sys/socket.h>

#include <csignal>

#include "orchestrator/daemon/methods.hpp"
#include "orchestrator/policy/resolve/protected_names.hpp"
#include "orchestrator/rpc/owner.hpp"
#include "orchestrator/support/log.hpp"
#include "orchestrator/support/platform.hpp"
#include "proto/rules/paths.hpp"

namespace cordon::daemon {
namespace {

using namespace std::chrono_literals;

// Longer than a run can take to die, and shorter than systemd waits.
constexpr auto stopping_patience = 8s;

// systemd's filters for this unit are not on the user's other processes, so they must not raise the bar.
rpc::Standing owners_standing(bool is_under_systemd) {
    rpc::Standing own = or_throw(rpc::Standing::of("self"));
    const Result<rpc::Standing> manager = rpc::Standing::of(concat(::getppid()));
    if (is_under_systemd && manager) {
        own.seccomp_filters = std::min(own.seccomp_filters, manager->seccomp_filters);
    }
    return own;
}

Fd hold_stop_signals() {
    sigset_t signals;
    ::sigemptyset(&signals);
    for (const int number : {SIGTERM, SIGINT, SIGHUP}) {
        struct sigaction action{};
        // As under nohup.
        const bool is_ignored =
            number == SIGHUP && ::sigaction(number, nullptr, &action) == 0 && action.sa_handler == SIG_IGN;
        if (!is_ignored) ::sigaddset(&signals, number);
    }
    ::pthread_sigmask(SIG_BLOCK, &signals, nullptr);
    Fd fd = platform::watch_signals(signals);
    if (!fd) throw Failure(os_error("cannot watch for signals"));
    return fd;
}

struct Door {
    Door(asio::io_context& loop, Fd listening, bool is_for_holders)
        : socket(loop, std::move(listening)), retry(loop), needs_token(is_for_holders) {}

    Watched socket;
    Alarm retry;
    bool needs_token;
};

class Server {
public:
    Server(asio::io_context& loop, Listener& listener)
        : daemon_(loop),
          listener_(&listener),
          owner_(owners_standing(listener.is_under_systemd())),
          signals_(loop, hold_stop_signals()) {
        doors_.emplace_back(loop, std::move(listener.for_owner().socket), false);
        if (Entrance& entrance = listener.for_holders(); entrance.socket) {
            doors_.emplace_back(loop, std::move(entrance.socket), true);
            daemon_.token_socket = locate(entrance.path).path;
        }
        daemon_.engine.own_paths = {listener.for_owner().path};
        if (const auto file = passphrase_file(daemon_.self)) daemon_.engine.own_paths.push_back(*file);
        if (const std::string state = daemon_.self.state_home(); !state.empty()) {
            daemon_.engine.own_paths.push_back(join_path(state, "cordon"));
        }
    }

    Task<int> run() {
        // systemd must not be told that we are ready before we have left the cgroup's root.
        const bool has_cgroup = daemon_.engine.delegation() != nullptr;
        for (Door& door : doors_) accept_from_now_on(&door);
        detach(daemon_.engine.loop(), give_memory_back());
        if (listener_->is_private()) {
            // If nobody reads it, the starter is gone, and the signal is on its way.
            std::ignore = write_all(STDOUT_FILENO, listener_->for_owner().path + "\n");
        } else {
            log::notice(concat("listening at ", listener_->for_owner().path, "; limits use ",
                               has_cgroup ? "cgroups" : "rlimits"));
        }
        listener_->tell_systemd("READY=1");
        co_await signals_.readable();

        listener_->tell_systemd("STOPPING=1");
        co_await stop();
        co_return 0;
    }

private:
    void accept_from_now_on(Door* door) {
        door->socket.whenever_readable([this, door] {
            Fd accepted = platform::accept(door->socket.get());
            if (accepted) return admit(std::move(accepted), door->needs_token);
            if (errno == EAGAIN || errno == ECONNABORTED) return;
            // The connection stays queued, so asking again at once would spin.
            log::notice(os_error("cannot accept a connection").message);
            door->socket.stop_calling_back();
            door->retry.set(1s, [this, door] { accept_from_now_on(door); });
        });
    }

    // The oldest goes, so that those who only sit there keep no holder out.
    void make_room_for_a_stranger() {
        std::vector<Client*> strangers;
        for (const std::shared_ptr<Client>& client : daemon_.clients) {
            const bool has_none = !client->holder || !client->holder->why_over.empty();
            if (client->needs_token && has_none && client->is_here()) strangers.push_back(client.get());
        }
        std::ranges::sort(strangers, std::greater(), &Client::arrived);
        for (; strangers.size() >= limits::connections_without_a_token; strangers.pop_back()) {
            strangers.back()->connection->wire().close();
        }
    }

    void admit(Fd socket, bool needs_token) {
        const Result<pid_t> pid =
            needs_token ? rpc::verify_user(socket.get()) : rpc::verify_owner(socket.get(), owner_);
        const auto connection = std::make_shared<rpc::Connection>(daemon_.engine.loop(), std::move(socket));
        if (needs_token || !pid) connection->wire().distrust_peer();
        if (needs_token) make_room_for_a_stranger();
        if (pid && daemon_.clients.size() < limits::connections) {
            const auto client = std::make_shared<Client>(Client{connection, *pid, needs_token});
            daemon_.clients.insert(client);
            return detach(daemon_.engine.loop(), attend(client));
        }
        const std::string reason =
            pid ? concat("cordond can have ", limits::connections, " connections at once")
                : concat("the caller is refused: ", pid.failure().message);
        ++daemon_.callers_refused;
        log::debug(reason);
        detach(daemon_.engine.loop(),
               turn_away(connection, pid ? rpc::Code::limit : rpc::Code::not_the_owner, reason));
    }

    // Most clients send before they read, and would die of a closed socket without seeing why.
    Task<> turn_away(std::shared_ptr<rpc::Connection> connection, rpc::Code code, std::string reason) {
        constexpr size_t most_lingering = 64;
        connection->wire().send(rpc::error_message(Json(), code, reason));
        if (lingering_ >= most_lingering) co_return;
        ++lingering_;
        Alarm deadline(daemon_.engine.loop());
        deadline.set(1s, [&] { connection->wire().close(); });
        connection->wire().finish_sending();
        co_await connection->wire().hung_up();
        --lingering_;
    }

    Task<> attend(std::shared_ptr<Client> client) {
        Sibling departure(daemon_.engine.loop(), clear_up_after(client));
        rpc::Connection::Handler handler = [this, client](rpc::Request request) {
            return dispatch(&daemon_, client, std::move(request));
        };
        try {
            co_await client->connection->take_requests(std::move(handler));
            // No more input can come for its runs, nor answers to its questions.
            for (const auto& [number, run] : daemon_.runs) {
                if (run->client == client && run->streams && run->streams->takes_input()) {
                    run->streams->feed("", true);
                }
            }
            co_await client->connection->settled();
        } catch (const std::exception& failure) {
            log::notice(concat("dropping pid ", client->pid, ": ", failure.what()));
        }
        client->connection->wire().close();
        co_await departure.join();
        daemon_.clients.erase(client);
        daemon_.changed.announce();
    }

    Task<> clear_up_after(std::shared_ptr<Client> client) {
        co_await client->connection->wire().hung_up();
        client->connection->wire().close();
        client->presence.abort();
        for (const auto& [number, question] : client->questions) question->close();
        for (const auto& [number, run] : daemon_.runs) {
            if (run->client == client) run->execution->cancel(Haste::at_once);
        }
        close_sandboxes(client.get());
    }

    // Those of one client, or all.
    void close_sandboxes(const Client* owner) {
        for (const auto& [id, kept] : std::map(daemon_.sandboxes)) {
            if (owner == nullptr || kept->owner.get() == owner) {
                detach(daemon_.engine.loop(), close_sandbox(&daemon_, kept));
            }
        }
    }

    // The allocator would keep a burst's memory for the rest of the day.
    Task<> give_memory_back() {
        Alarm lull(daemon_.engine.loop());
        for (;;) {
            co_await daemon_.changed.wait();
            lull.set(300ms, [] { platform::release_memory(); });
        }
    }

    Task<> stop() {
        daemon_.is_stopping = true;
        for (Door& door : doors_) {
            door.retry.cancel();
            door.socket.close();
        }
        listener_->withdraw();
        Alarm patience(daemon_.engine.loop());
        bool is_late = false;
        patience.set(stopping_patience, [&] {
            is_late = true;
            daemon_.changed.announce();
        });
        for (const auto& [number, run] : daemon_.runs) run->execution->cancel(Haste::with_grace);
        while (!daemon_.runs.empty() && !is_late) co_await daemon_.changed.wait();
        close_sandboxes(nullptr);
        for (const std::shared_ptr<Client>& client : daemon_.clients) {
            detach(daemon_.engine.loop(), see_off(client));
        }
        const auto is_busy = [&] {
            return !daemon_.clients.empty() || !daemon_.sandboxes.empty() || daemon_.sandboxes_closing > 0;
        };
        while (is_busy() && !is_late) co_await daemon_.changed.wait();
    }

    Task<> see_off(std::shared_ptr<Client> client) const {
        Alarm patience(daemon_.engine.loop());
        patience.set(2s, [&] { client->connection->wire().close(); });
        co_await client->connection->settled();
        client->connection->wire().close();
    }

    Daemon daemon_;
    Listener* listener_;
    rpc::Standing owner_;
    Watched signals_;
    std::list<Door> doors_;
    size_t lingering_ = 0;
};

}  // namespace

void serve(Listener& listener) {
    // Each thread's own arena would be memory that is never given back.
    platform::use_one_heap();
    std::ignore = ::signal(SIGPIPE, SIG_IGN);
    std::ignore = ::signal(SIGCHLD, SIG_DFL);
    asio::io_context loop(1);
    Server server(loop, listener);
    // A thread may still be stuck on a file system or a name, and must not see anything destroyed.
    ::_exit(run_to_end(loop, server.run()));
}

}  // namespace cordon::daemon

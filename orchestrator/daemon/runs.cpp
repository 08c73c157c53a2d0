// The methods about runs.
#include <fcntl.h>
#include <sys/socket.h>

#include <csignal>

#include "orchestrator/daemon/methods.hpp"
#include "orchestrator/diagnostics/summary.hpp"
#include "orchestrator/support/platform.hpp"

namespace cordon::daemon {
namespace {

using rpc::Code;
using rpc::Fault;

Json about(const ActiveRun& run) {
    return Json::object()
        .set("request", run.request)
        .set("run", Json::integer(static_cast<int64_t>(run.number)));
}

void tell(const ActiveRun& run, std::string_view method, Json params, std::vector<Fd> descriptors = {}) {
    run.client->connection->notify(method, std::move(params), std::move(descriptors));
}

Task<> resume_when_read(std::shared_ptr<ActiveRun> run) {
    co_await run->client->connection->wire().drained_to(rpc::congested / 2);
    run->streams->resume();
}

Streams::Sink stream_to_client(Daemon* daemon, const std::shared_ptr<ActiveRun>& owner) {
    return [daemon, weak = std::weak_ptr(owner)](std::string_view stream, std::string_view data) {
        const std::shared_ptr<ActiveRun> run = weak.lock();
        tell(*run, "output", about(*run).set("stream", Json::bytes(stream)).set("data", Json::bytes(data)));
        if (!run->client->is_congested()) return true;
        detach(daemon->engine.loop(), resume_when_read(run));
        return false;
    };
}

// The sandbox may call these after the run is over.
std::function<void(std::string_view)> log_to_client(const std::shared_ptr<ActiveRun>& owner, bool is_debug) {
    return [weak = std::weak_ptr(owner), is_debug](std::string_view text) {
        const std::shared_ptr<ActiveRun> run = weak.lock();
        if (!run || run->client->connection->wire().unsent() > rpc::unread_limit) return;
        tell(*run, "log", about(*run).set("debug", Json::boolean(is_debug)).set("text", Json::bytes(text)));
    };
}

RunObserver observe(Daemon* daemon, ActiveRun* run, bool is_streamed, bool is_for_cordon) {
    RunObserver observer;
    observer.started = [daemon, run, is_streamed](Fd terminal,
                                                  std::optional<std::chrono::milliseconds> timeout) {
        ++daemon->runs_started;
        std::vector<Fd> passed;
        if (terminal && run->streams)
            run->streams->attach(std::move(terminal));
        else if (terminal)
            passed.push_back(std::move(terminal));
        if (is_streamed) {
            tell(*run, "started",
                 about(*run).set("timeoutMs", timeout ? Json::integer(timeout->count()) : Json()),
                 std::move(passed));
        }
        if (run->streams) run->streams->resume();
    };
    observer.starting = [run](const Policy& policy) {
        if (run->streams) run->streams->set_limit(policy.limits.output_bytes);
    };
    observer.exited = [run, is_streamed] {
        for (const auto& [number, question] : run->client->questions) {
            if (question->run == run->number) question->close();
        }
        if (is_streamed) tell(*run, "exited", about(*run));
    };
    if (!is_streamed) return observer;
    observer.violation = [run, is_for_cordon](const Violation& violation) {
        Json params = about(*run).set("violation", to_json(violation));
        if (is_for_cordon && violation.kind == DenialKind::network)
            params.set("line", Json::bytes(describe(violation)));
        tell(*run, "violation", std::move(params));
    };
    observer.stopped = [run] {
        if (!run->client->is_congested()) tell(*run, "stopped", about(*run));
    };
    return observer;
}

// A holder's limits and priority are the daemon's, which it must not be able to raise.
void take_from_holder(const control::Request& asked, control::Request& request) {
    request.umask = asked.umask;
    request.ignored_signals = asked.ignored_signals;
    request.passed_fds = asked.passed_fds;
    request.terminal_fds = asked.terminal_fds;
    request.terminal_modes = asked.terminal_modes;
    request.terminal_size = asked.terminal_size;
    request.niceness = std::max(request.niceness, asked.niceness);
}

// Anyone can get such a descriptor for a file that they may not open.
bool is_only_a_handle(const Fd& fd) {
    const int flags = ::fcntl(fd.get(), F_GETFL);
    return (flags & platform::open_for_search) != 0 || (flags & O_ACCMODE) == O_ACCMODE;
}

// Any other could be connected anew, in the network namespace where it was made.
bool can_be_aimed_elsewhere(const Fd& fd) {
    const int type = socket_option(fd.get(), SO_TYPE);
    if (type < 0) return false;
    sockaddr_storage peer{};
    socklen_t size = sizeof peer;
    return type == SOCK_DGRAM || ::getpeername(fd.get(), reinterpret_cast<sockaddr*>(&peer), &size) != 0 ||
           peer.ss_family != AF_UNIX;
}

void take_descriptors(Call& call, const rpc::Handover& handover, ActiveRun& run, Order& order) {
    if (call.client->holder) {
        take_from_holder(handover.request, order.command.request);
    } else {
        order.command.request = handover.request;
        order.only_step = handover.only_step;
        order.names_withheld = handover.names_withheld;
    }
    order.command.request.environment.clear();
    order.command.fds = call.client->connection->wire().take_descriptors();
    if (call.client->holder) run.passed.put_off(order.command.fds);
    if (order.command.fds.size() != handover.request.passed_fds.size()) {
        throw Fault(Code::bad_parameter, R"("cli" came without its descriptors)");
    }
    if (call.client->holder && std::ranges::any_of(order.command.fds, is_only_a_handle)) {
        throw Fault(Code::bad_parameter,
                    "a holder can pass only descriptors that are open for reading or writing");
    }
    if (call.client->holder && std::ranges::any_of(order.command.fds, can_be_aimed_elsewhere)) {
        throw Fault(Code::bad_parameter,
                    "a holder can pass no socket but a connected unix stream; use a pipe");
    }
    if (!order.kept) return;
    // A kept sandbox's mounts were made before the report was named.
    for (const std::string& file : handover.protected_files) {
        if (order.kept->policy().rules.decide(locate(file).path).write) {
            throw Fault(Code::bad_parameter, "commands in this sandbox could change ", quote(file),
                        "; put the report outside its writable folders");
        }
    }
}

TerminalSize read_terminal_size(const Field& field) {
    return {static_cast<uint16_t>(field.required("rows").integer(1, UINT16_MAX)),
            static_cast<uint16_t>(field.required("columns").integer(1, UINT16_MAX))};
}

void make_streams(Call& call, const std::shared_ptr<ActiveRun>& run, Order& order) {
    const bool is_streamed = call.params["stream"].boolean();
    const bool stays_open = call.params["openStdin"].boolean();
    const std::string input = call.params["stdin"].bytes();
    std::optional<TerminalSize> size;
    if (const Field terminal = call.params["terminal"]) {
        terminal.only({"rows", "columns"});
        size = read_terminal_size(terminal);
        // Without it most programs take the terminal for one that cannot move its cursor.
        order.blueprint.requester.user.environment.emplace("TERM", "xterm-256color");
    }
    call.params.verify();
    run->streams =
        std::make_unique<Streams>(call.daemon->engine.loop(), order.command,
                                  is_streamed ? stream_to_client(call.daemon, run) : nullptr, size);
    run->streams->feed(input, !stays_open);
}

// For `list`.
std::vector<std::string> beginning_of(const std::vector<std::string>& argv) {
    size_t room = 4096;
    std::vector<std::string> words;
    for (auto word = argv.begin(); word != argv.end() && room > 0; ++word) {
        words.emplace_back(word->size() <= room ? *word
                                                : whole_characters(std::string_view(*word).substr(0, room)));
        room -= std::min(room, word->size() + 1);
    }
    return words;
}

std::shared_ptr<ActiveRun> prepare(Call& call, const std::shared_ptr<rpc::Handover>& handover) {
    Daemon& daemon = *call.daemon;
    std::vector<std::string> argv = read_argv(call);
    auto run = std::make_shared<ActiveRun>(
        ActiveRun{daemon.next_number(*call.client), call.client, call.id, beginning_of(argv)});
    run->kept = read_sandbox(call);

    Order order;
    order.timeout = read_duration(call.params["timeoutMs"]);
    order.blueprint = read_blueprint(call, run->kept.get(), handover);
    order.blueprint.ask = read_asker(call, order.blueprint, about(*run), run->number);
    order.kept = run->kept ? run->kept->sandbox : nullptr;
    order.kept_name = run->kept ? run->kept->id : "";
    order.is_unattended = !handover;
    order.command.request = daemon.engine.inheritance();
    run->folder = order.blueprint.requester.user.workspace;
    RunObserver observer = observe(&daemon, run.get(), call.params["stream"].boolean(), handover != nullptr);
    call.params.verify();
    require_room_for_a_run(daemon, *call.client);

    if (handover) {
        take_descriptors(call, *handover, *run, order);
        observer.notice = log_to_client(run, false);
        if (handover->debug) observer.debug = order.blueprint.trace = log_to_client(run, true);
    } else {
        make_streams(call, run, order);
    }
    order.command.request.argv = std::move(argv);
    run->execution = std::make_unique<Execution>(daemon.engine, std::move(order), std::move(observer));
    return run;
}

std::shared_ptr<ActiveRun> find_run(Call& call) {
    const Field request = call.params["request"];
    const Field number = call.params["run"];
    if (static_cast<bool>(request) == static_cast<bool>(number)) {
        call.params.root().reject(R"(must have either "request" or "run")");
    }
    if (request.is(Json::Kind::array) || request.is(Json::Kind::object) || request.is(Json::Kind::boolean)) {
        request.reject("must be a request's id");
    }
    const uint64_t wanted = number.integer(0, INT64_MAX);
    call.params.verify();
    for (const auto& [each, run] : call.daemon->runs) {
        const bool is_named = request && run->client == call.client &&
                              run->request.kind == request.value()->kind &&
                              run->request.text == request.value()->text;
        if (is_named || (each == wanted && call.client->may_see(run->client->holder))) return run;
    }
    throw Fault(Code::not_found, "there is no such run; it may have ended");
}

int read_signal(const Field& field) {
    if (!field.is(Json::Kind::string)) return static_cast<int>(field.integer(1, platform::last_signal()));
    const std::string name = field.text();
    for (int number = 1; number <= platform::last_signal(); ++number) {
        if (signal_name(number) == name || signal_name(number) == "SIG" + name) return number;
    }
    field.reject(concat("is ", quote(name), R"(, which is no signal's name, such as "SIGINT")"));
    return 0;
}

}  // namespace

void require_room_for_a_run(const Daemon& daemon, const Client& client) {
    if (daemon.runs.size() + daemon.file_calls_running >= limits::runs) {
        throw Fault(Code::limit, "cordond can have ", limits::runs, " runs at once");
    }
    require_share(daemon, client.holder, Share::runs);
}

Task<Json> run(Call* call) {
    call->params.root().only({"argv", "cwd", "policy", "settings", "tool", "sandbox", "env", "stdin",
                              "openStdin", "timeoutMs", "stream", "terminal", "ask", "cli"});
    Daemon* daemon = call->daemon;
    const std::shared_ptr<rpc::Handover> handover = read_cli(*call);
    std::shared_ptr<ActiveRun> active;
    Json answer;
    const Deferred forget([&] {
        if (answer.kind == Json::Kind::null) ++daemon->runs_refused;
        if (!active) return;
        daemon->runs.erase(active->number);
        if (active->kept) count_run(daemon, active->kept, -1);
        if (active->streams) active->streams->close();
        // A write that is still waiting must not keep the sandbox alive.
        active->execution.reset();
        daemon->changed.announce();
    });
    active = prepare(*call, handover);
    daemon->runs[active->number] = active;
    if (active->kept) count_run(daemon, active->kept, 1);

    const RunResult result = co_await active->execution->perform();
    answer = to_json(result);
    if (active->streams) active->streams->finish(answer);
    if (handover) {
        answer.set("stdout", Json::bytes(""))
            .set("stderr", Json::bytes(""))
            .set("truncated", Json::boolean(false));
        answer.set("summary", Json::list(summarise(result, handover->quiet)));
        if (handover->policy.trace) answer.set("denials", typed_form(result.violations));
    }
    co_return std::exchange(answer, Json::object());
}

Task<Json> write(Call* call) {
    call->params.root().only({"request", "run", "data", "close"});
    const std::string data = call->params["data"].bytes();
    const bool is_last = call->params["close"].boolean();
    const std::shared_ptr<ActiveRun> active = find_run(*call);
    Streams* streams = active->streams.get();
    if (streams == nullptr || !streams->takes_input()) {
        throw Fault(Code::conflict, R"(the run's stdin is closed; "openStdin" keeps it open)");
    }
    if (streams->unread_input() + data.size() > limits::unread_input) {
        throw Fault(Code::limit, "the command has not read ", streams->unread_input(),
                    " bytes; await each write");
    }
    streams->feed(data, is_last);
    const bool was_taken = co_await streams->fed();
    if (!was_taken) throw Fault(Code::conflict, "the run's stdin closed before it took everything");
    co_return Json::object();
}

Task<Json> signal(Call* call) {
    call->params.root().only({"request", "run", "signal", "target"});
    const int number = read_signal(call->params.root().required("signal"));
    const SignalTarget target = call->params["target"].choice(signal_target_names);
    find_run(*call)->execution->signal(number, target);
    co_return Json::object();
}

Task<Json> cancel(Call* call) {
    call->params.root().only({"request", "run"});
    find_run(*call)->execution->cancel(Haste::with_grace);
    co_return Json::object();
}

Task<Json> resize(Call* call) {
    call->params.root().only({"request", "run", "rows", "columns"});
    const TerminalSize size = read_terminal_size(call->params.root());
    const std::shared_ptr<ActiveRun> active = find_run(*call);
    if (!active->streams || !active->streams->has_terminal())
        throw Fault(Code::conflict, R"(the run was not started with "terminal")");
    active->streams->resize(size);
    co_return Json::object();
}

}  // namespace cordon::daemon

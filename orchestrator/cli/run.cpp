// cordon run.
#include <fcntl.h>

#include <csignal>

#include "orchestrator/agents/profile.hpp"
#include "orchestrator/cli/client.hpp"
#include "orchestrator/cli/companion.hpp"
#include "orchestrator/cli/hosts.hpp"
#include "orchestrator/cli/job.hpp"
#include "orchestrator/cli/options.hpp"
#include "orchestrator/cli/report.hpp"
#include "orchestrator/diagnostics/summary.hpp"
#include "orchestrator/engine/execution.hpp"
#include "orchestrator/policy/resolve/files.hpp"
#include "orchestrator/rpc/handover.hpp"
#include "orchestrator/support/log.hpp"
#include "proto/rules/paths.hpp"

namespace cordon::cli {
namespace {

using namespace std::chrono_literals;

constexpr size_t most_kept_fds = 100;

void point_at_null(int fd) {
    Fd null(::open("/dev/null", O_RDWR));
    if (null.get() == fd) {
        null.release();
    } else if (null && fd >= 0) {
        ::dup2(null.get(), fd);
    }
}

// To be asked before cordon opens anything of its own, which could take one of these numbers.
std::vector<int> descriptors_to_pass(const std::vector<int>& kept) {
    if (kept.size() > most_kept_fds) {
        throw Failure("--keep-fd can be given at most ", most_kept_fds, " times");
    }
    std::vector<int> fds;
    for (const int fd : kept) {
        if (::fcntl(fd, F_GETFD) < 0) throw Failure("--keep-fd ", fd, ": no such descriptor is open");
        if (!contains(fds, fd)) fds.push_back(fd);
    }
    for (const int fd : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}) {
        if (::fcntl(fd, F_GETFD) < 0) {
            point_at_null(fd);
        } else if (!contains(fds, fd)) {
            fds.push_back(fd);
        }
    }
    return fds;
}

// In a kept sandbox a variable is offered, and the policy has the last word.
void offer_variables(const std::vector<std::string>& assignments, UserContext& caller) {
    for (const std::string& assignment : assignments) {
        const std::string name = assignment.substr(0, assignment.find('='));
        if (name != assignment) caller.environment[name] = assignment.substr(name.size() + 1);
        if (caller.environment.contains(name)) caller.offered.insert(name);
    }
}

void pass_token(const UserContext& caller, PolicyOptions& policy) {
    if (!holds_token(caller))
        throw Failure("--pass-token needs a token in CORDON_TOKEN; see `cordon token create`");
    const std::string socket = locate(caller.token_socket_path()).path;
    policy.sockets.push_back(socket);
    policy.variables.insert(policy.variables.end(), {"CORDON_TOKEN", "CORDON_TOKEN_SOCKET=" + socket});
}

struct Outcome {
    Json result;
    std::vector<std::string> summary;
    std::vector<Violation> violations;
};

class RunCommand {
public:
    RunCommand(const RunOptions& options, const UserContext& caller, Companion* companion = nullptr)
        : options_(&options),
          companion_(companion),
          handover_{.policy = options.policy,
                    .caller = caller,
                    .debug = options.debug,
                    .quiet = options.quiet,
                    .names_withheld = options.names_withheld,
                    .only_step = options.only_step} {
        control::Request& request = handover_.request = inheritance_of_this_process();
        request.passed_fds = descriptors_to_pass(options.keep_fds);
        request.ignored_signals = take_over_signals();
        terminal_ = Terminal::find();
        if (terminal_) terminal_->describe(request);
        std::erase_if(request.passed_fds, [&](int fd) { return contains(request.terminal_fds, fd); });

        if (options.no_daemon && holds_token(caller)) {
            throw Failure("CORDON_TOKEN is set, and only cordond can hold a run to it; drop --no-daemon");
        }
        if (options.asks && holds_token(caller))
            throw Failure("--ask is for the owner; a token's hosts cannot grow");
        if (options.asks && !terminal_)
            throw Failure("--ask needs a terminal; without one, answer in `cordon watch`");
        if (options.passes_token) pass_token(caller, handover_.policy);
        spec_ = record_policy_and_secrets(handover_);
        if (!options.sandbox.empty()) offer_variables(options.policy.variables, handover_.caller);
        argv_ = companion_ != nullptr ? companion_->prepare(spec_) : options.argv;
        if (options.report.empty()) return;
        report_.emplace(options.report, spec_, caller);
        handover_.note_files_of(spec_);
    }

    Task<int> perform(asio::io_context* loop, std::vector<Violation>* violations) {
        loop_ = loop;
        early_.emplace(*loop, terminal_.get());
        const Deferred before_the_loop_goes([this] { early_.reset(); });
        std::optional<Outcome> outcome = co_await through_daemon();
        if (!outcome) outcome = co_await in_this_process();
        job_.reset();
        early_->finish(outcome->summary);
        if (terminal_) terminal_->pause();
        for (const std::string& line : outcome->summary) log::notice(line);
        // The command has run, so its status stands whatever becomes of the report.
        const Status reported = report_ && outcome->result.find("enforcement") != nullptr
                                    ? report_->write(outcome->result)
                                    : Status();
        if (!reported) log::notice(concat("--report: ", reported.failure().message));

        *violations = std::move(outcome->violations);
        Document document(std::move(outcome->result), "the result");
        const Field signal = document.root()["signal"];
        if (terminal_ && signal.is(Json::Kind::string) && signal.text() == "SIGINT") pass_on_interrupt();
        const uint64_t exit_code = document.root().required("exitCode").integer(0, UINT8_MAX);
        or_throw(document.status());
        co_return static_cast<int>(exit_code);
    }

private:
    std::vector<Fd> copies_of_descriptors() const {
        std::vector<Fd> copies;
        for (const int fd : handover_.request.passed_fds) {
            if (!copies.emplace_back(::fcntl(fd, F_DUPFD_CLOEXEC, 3))) {
                throw Failure(os_error("cannot copy a descriptor"));
            }
        }
        return copies;
    }

    void on_start(Fd terminal, bool has_deadline) {
        has_started_ = true;
        // Whoever is at a pipe's other end must see it close when the command closes it.
        for (const int fd : handover_.request.passed_fds) {
            if (fd != STDERR_FILENO) point_at_null(fd);
        }
        job_->on_start(std::move(terminal), has_deadline);
    }

    Task<Outcome> in_this_process() {
        Engine engine(*loop_, Engine::Serving::one_run);
        Order order;
        order.command.request = handover_.request;
        order.command.request.argv = argv_;
        order.command.fds = copies_of_descriptors();
        order.blueprint.load = [this](const UserContext&) { return spec_; };
        order.blueprint.requester = {handover_.caller, handover_.caller,
                                     describe_requester("cli", ::getpid())};
        order.blueprint.trace = log::debug;
        order.blueprint.secrets = handover_.secrets;
        if (options_->asks)
            order.blueprint.ask_user = std::bind_front(ask_about_host, loop_, terminal_.get());

        std::optional<Execution> execution;
        RunObserver observer;
        observer.notice = log::notice;
        if (options_->debug) observer.debug = log::debug;
        // Until then a signal has its usual effect, which also ends a long search of the workspace.
        observer.starting = [&](const Policy&) {
            job_.emplace(*loop_, terminal_.get(),
                         [&](int number, SignalTarget target) { execution->signal(number, target); });
            if (companion_ != nullptr) companion_->begin(*loop_, terminal_.get(), execution->sandbox());
        };
        observer.started = [this](Fd terminal, auto timeout) {
            on_start(std::move(terminal), timeout.has_value());
        };
        observer.violation = [this](const Violation& violation) {
            if (violation.kind == DenialKind::network && !options_->quiet) early_->add(describe(violation));
        };
        observer.stopped = [this] { job_->on_stop(); };
        observer.exited = [this] { job_->on_exit(); };
        execution.emplace(engine, std::move(order), std::move(observer));
        const Deferred before_the_execution_goes([this] { job_.reset(); });
        const Deferred with_its_companion([this] {
            if (companion_ != nullptr) companion_->end();
        });
        const RunResult result = co_await execution->perform();
        if (companion_ != nullptr)
            co_return Outcome{to_json(result), companion_->summarise(result), result.violations};
        co_return Outcome{to_json(result), summarise(result, options_->quiet), result.violations};
    }

    // Nothing if the command is to be run here instead.
    Task<std::optional<Outcome>> through_daemon() {
        const bool needs_daemon = !options_->sandbox.empty() || holds_token(handover_.caller);
        // An excluded command should have all that its caller has, which a service does not.
        if (options_->no_daemon || options_->asks ||
            (!needs_daemon && spec_.commands.unsandboxed_allowed_by)) {
            co_return std::nullopt;
        }
        // podman may need the setuid newuidmap, which the service cannot use. Only its cgroup is worth that
        // risk.
        if (!needs_daemon && !spec_.image.empty() && !spec_.limits.restrict_resources())
            co_return std::nullopt;
        // Not by way of an exception, as the first one is slow.
        if (!needs_daemon && !exists(handover_.caller.socket_path())) {
            log::debug(concat("without cordond: there is no socket ", quote(handover_.caller.socket_path())));
            co_return std::nullopt;
        }
        std::unique_ptr<Client> client;
        try {
            if (!options_->socket.empty()) {
                client = co_await Client::connect_at(loop_, &handover_.caller, options_->socket, 30s);
            } else if (needs_daemon) {
                client = co_await require_daemon(loop_, &handover_.caller);
            } else {
                client = co_await Client::connect(loop_, &handover_.caller, 3s);
            }
            client->require_same_surroundings();
        } catch (const Failure& cause) {
            if (needs_daemon) throw;
            log::debug(concat("without cordond: ", cause.what()));
            co_return std::nullopt;
        }
        log::debug("through cordond");
        const Deferred before_the_client_goes([this] { job_.reset(); });
        try {
            co_return co_await call(client.get());
        } catch (const rpc::Fault& fault) {
            const bool is_busy = fault.code() == rpc::Code::limit || fault.code() == rpc::Code::shutting_down;
            if (needs_daemon || !is_busy) throw;
            log::debug(concat("without cordond: ", fault.what()));
            co_return std::nullopt;
        } catch (const DaemonGone&) {
            if (!has_started_) throw;
        }
        Outcome killed{Json::object().set("exitCode", Json::integer(exit_codes::signalled + SIGKILL))};
        killed.summary.emplace_back("cordond died, and the command with it");
        co_return killed;
    }

    Task<Outcome> call(Client* client) {
        job_.emplace(*loop_, terminal_.get(), [client](int number, SignalTarget target) {
            client->notify("signal", Json::object()
                                         .set("signal", Json::integer(number))
                                         .set("target", Json::bytes(name_of(signal_target_names, target))));
        });
        Client::Listener listener = [this, client](std::string_view event, const Field& params) {
            on_notification(*client, event, params);
        };
        std::string method = "run";
        Outcome outcome;
        outcome.result = co_await client->call(std::move(method), parameters(), copies_of_descriptors(),
                                               std::move(listener));
        Document document(outcome.result, "the result");
        outcome.summary = document.root()["summary"].texts();
        outcome.violations = read_typed_violations(document.root()["denials"]);
        std::erase_if(outcome.result.items, [](const Json& member) {
            return contains(std::array{"summary", "denials", "stdout", "stderr", "truncated"}, member.key);
        });
        co_return outcome;
    }

    Json parameters() const {
        Json params = Json::object();
        params.set("argv", Json::list(options_->argv))
            .set("stream", Json::boolean(true))
            .set("cli", to_json(handover_));
        if (options_->sandbox.empty()) return params;
        if (spec_.timeout) params.set("timeoutMs", Json::integer(spec_.timeout->count()));
        return std::move(params).set("sandbox", Json::bytes(options_->sandbox));
    }

    void on_notification(Client& client, std::string_view event, const Field& params) {
        if (event == "log") (params["debug"].boolean() ? log::debug : log::notice)(params["text"].bytes());
        if (event == "violation" && params["line"] && !options_->quiet) early_->add(params["line"].bytes());
        if (event == "stopped") job_->on_stop();
        if (event == "exited") job_->on_exit();
        if (event != "started") return;
        std::vector<Fd> passed = client.take_descriptors();
        on_start(passed.empty() ? Fd() : std::move(passed.front()),
                 params["timeoutMs"].is(Json::Kind::number));
    }

    const RunOptions* options_;
    Companion* companion_;
    std::vector<std::string> argv_;
    rpc::Handover handover_;
    PolicySpec spec_;
    std::optional<Report> report_;
    std::unique_ptr<Terminal> terminal_;
    asio::io_context* loop_ = nullptr;
    std::optional<Job> job_;
    std::optional<EarlyDenials> early_;
    bool has_started_ = false;
};

}  // namespace

int run_command(const RunOptions& options, const UserContext& caller, std::vector<Violation>& violations) {
    log::set_debug(options.debug);
    RunCommand command(options, caller);
    asio::io_context loop(1);
    return run_to_end(loop, command.perform(&loop, &violations));
}

int run_with_companion(const RunOptions& options, const UserContext& caller, Companion& companion) {
    ASSERT(options.no_daemon);
    log::set_debug(options.debug);
    RunCommand command(options, caller, &companion);
    asio::io_context loop(1);
    std::vector<Violation> violations;
    return run_to_end(loop, command.perform(&loop, &violations));
}

int execute(const RunOptions& options, const UserContext& caller) {
    if (const std::string name(base_name("/" + options.argv.front()));
        !options.quiet && options.policy.format == Format::native && agents::has_profile(name, caller)) {
        log::notice(concat("to run this agent with its hosts, settings and login: cordon agent ", name));
    }
    std::vector<Violation> violations;
    return run_command(options, caller, violations);
}

}  // namespace cordon::cli

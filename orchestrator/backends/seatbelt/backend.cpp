#include "orchestrator/backends/seatbelt/backend.hpp"

#include "orchestrator/backends/programs.hpp"
#include "orchestrator/backends/seatbelt/private_folder.hpp"
#include "orchestrator/backends/seatbelt/profile.hpp"
#include "orchestrator/backends/seatbelt/system.hpp"
#include "orchestrator/backends/seatbelt/system_log.hpp"

namespace cordon::seatbelt {
namespace {

// The system's ssh settings cannot be added to, but git's way to call ssh can.
void lead_ssh_to_proxy(Environment& environment, const std::string& helper) {
    if (environment.contains("GIT_SSH") && !environment.contains("GIT_SSH_COMMAND")) return;
    // In a variable, so that the path needs no quoting for two shells and ssh.
    environment["CORDON_CONNECT"] = helper;
    environment.try_emplace("GIT_SSH_COMMAND", "ssh").first->second +=
        R"( -o 'ProxyCommand="$CORDON_CONNECT" --connect %h %p')";
}

class SeatbeltEnclosure final : public Sessions {
public:
    SeatbeltEnclosure(asio::io_context& loop, const Policy& policy, const std::string& helper_path,
                      const SystemPrograms& programs)
        : Sessions(loop, helper_path),
          policy_(&policy),
          sandbox_exec_(programs.sandbox_exec),
          temporary_(policy),
          log_(std::make_shared<SystemLog>(loop, helper_path, programs.log)) {}
    SeatbeltEnclosure(const SeatbeltEnclosure&) = delete;
    SeatbeltEnclosure& operator=(const SeatbeltEnclosure&) = delete;
    // Before the folder goes.
    ~SeatbeltEnclosure() override { end_all(); }

    Task<> await_ready() { return log_->await_ready(); }

    void adopt(const Policy* policy) override { policy_ = policy; }

    // Each run gets a profile of its own, for its terminal, its tag and the host rules of the moment.
    Task<std::unique_ptr<Process>> start(Command command) override {
        const auto listener = std::make_shared<SystemLog::Listener>(
            [mode = policy_->broker.mode, denied = command.events.denied](const Report& report) {
                if (!denied) return;
                if (const auto denial = denial_for(report, mode)) denied(*denial, report.count);
            });
        Launch plan{
            {sandbox_exec_}, open_terminal(command.request), {.backend = "seatbelt", .guard = "profile"}};
        Profile profile = make_profile(
            *policy_, {log_->tag_for(listener), helper(), temporary_.path(), plan.terminal.path});
        for (std::string& parameter : profile.parameters)
            plan.argv.insert(plan.argv.end(), {"-D", std::move(parameter)});
        plan.argv.insert(plan.argv.end(),
                         {"-p", std::move(profile.text), helper(), "--enter", CORDON_VERSION});
        plan.settle = [log = log_, listener] { return log->catch_up(); };
        plan.enforcement.gaps = gaps_of(*policy_);
        if (!log_->trouble().empty()) {
            plan.enforcement.gaps.push_back({Gap::no_system_log, {printable(log_->trouble())}});
        }

        Environment environment;
        for (const std::string& entry : command.request.environment) add_entry(environment, entry);
        temporary_.announce(environment);
        if (policy_->network.mode == NetworkMode::filtered) lead_ssh_to_proxy(environment, helper());
        command.request.environment = entries_of(environment);
        return launch(std::move(command), std::move(plan));
    }

    std::vector<std::string> describe() const override {
        const Profile profile = make_profile(*policy_, {"TAG", helper(), temporary_.path(), {}});
        std::vector<std::string> lines;
        for (const std::string_view line : split(profile.text, '\n')) lines.emplace_back(line);
        for (const std::string& parameter : profile.parameters) lines.push_back("-D " + parameter);
        return lines;
    }

private:
    const Policy* policy_;
    std::string sandbox_exec_;
    PrivateFolder temporary_;
    std::shared_ptr<SystemLog> log_;
};

class SeatbeltBackend final : public Backend {
public:
    SeatbeltBackend(asio::io_context& loop, UserContext caller) : loop_(&loop), caller_(std::move(caller)) {}

    Task<std::unique_ptr<Enclosure>> open(const Policy* policy) override {
        auto enclosure = std::make_unique<SeatbeltEnclosure>(*loop_, *policy, find_helper(caller_, *policy),
                                                             system_programs());
        co_await enclosure->await_ready();
        co_return enclosure;
    }

private:
    asio::io_context* loop_;
    UserContext caller_;
};

}  // namespace
}  // namespace cordon::seatbelt

namespace cordon {

std::unique_ptr<Backend> make_seatbelt_backend(asio::io_context& loop, const PolicySpec& spec,
                                               UserContext caller) {
    if (seatbelt::system_programs().sandbox_exec.empty()) {
        throw Unavailable("the seatbelt backend needs macOS; leave the backend to `auto`");
    }
    if (const std::string obstacle = seatbelt::obstacle_to(spec); !obstacle.empty())
        throw Unavailable(obstacle);
    return std::make_unique<seatbelt::SeatbeltBackend>(loop, std::move(caller));
}

}  // namespace cordon

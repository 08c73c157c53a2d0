// cordon agent.
#include "orchestrator/agents/home_files.hpp"
#include "orchestrator/agents/logins.hpp"
#include "orchestrator/agents/program.hpp"
#include "orchestrator/agents/summary.hpp"
#include "orchestrator/cli/agent_browser.hpp"
#include "orchestrator/cli/companion.hpp"
#include "orchestrator/cli/decision.hpp"
#include "orchestrator/cli/table.hpp"

namespace cordon::cli {
namespace {

// For this long, another workspace may go on with a refresh token that has been used up.
constexpr std::chrono::milliseconds look_interval(200);

// Returns what went wrong, if anything did. That is no reason to end the agent's work.
std::string attempt(const std::function<void()>& work) {
    try {
        work();
        return {};
    } catch (const std::exception& cause) {
        return cause.what();
    }
}

class Agent : public Companion {
public:
    Agent(const RunOptions& options, const UserContext& caller)
        : options_(&options),
          caller_(&caller),
          profile_(agents::load_profile(options.argv.front(), caller)) {}

    std::vector<std::string> prepare(PolicySpec& spec) override {
        plan_ = add_agent(profile_, *caller_, spec);
        std::vector<std::string> command = plan_.command;
        command.insert(command.end(), options_->argv.begin() + 1, options_->argv.end());
        return command;
    }

    void begin(asio::io_context& loop, Terminal* terminal, const Sandbox& sandbox) override {
        furnish_home(profile_, plan_, sandbox.policy());
        if (!profile_.logins.empty())
            login_.emplace(profile_, *caller_, sandbox.policy().private_home.folder);
        if (!plan_.url_file.empty())
            browser_ = std::make_shared<AgentBrowser>(loop, terminal, sandbox, profile_.name, plan_.url_file);
        next_look_.emplace(loop);
        look();
    }

    void end() override {
        next_look_.reset();
        if (browser_) attempt([&] { notes_ = browser_->close(); });
        // This makes up for whatever went wrong before.
        if (login_) trouble_ = attempt([&] { login_->leave(); });
        login_.reset();
        browser_.reset();
    }

    std::vector<std::string> summarise(const RunResult& result) override {
        end();
        std::vector<std::string> lines = notes_;
        if (!trouble_.empty()) lines.push_back(concat("other projects may lack this login: ", trouble_));
        for (std::string& line : agents::summarise_session(profile_.name, result, options_->quiet))
            lines.push_back(std::move(line));
        return lines;
    }

private:
    void look() {
        if (browser_) attempt([&] { browser_->look(); });
        if (login_) attempt([&] { login_->exchange(); });
        next_look_->set(look_interval, [this] { look(); });
    }

    const RunOptions* options_;
    const UserContext* caller_;
    agents::Profile profile_;
    agents::Plan plan_;
    std::optional<agents::SharedLogin> login_;
    std::shared_ptr<AgentBrowser> browser_;
    std::optional<Alarm> next_look_;
    std::vector<std::string> notes_;
    std::string trouble_;
};

std::string describe_login(const agents::Profile& profile, const UserContext& caller) {
    for (const agents::Key& key : profile.keys) {
        if (caller.variable(key.variable)) return "$" + key.variable;
    }
    return agents::SharedLogin::is_saved(profile, caller) ? "saved" : "none";
}

int list_agents(const UserContext& caller) {
    std::vector<Row> rows{{"NAME", "LOGIN", "PROFILE", "PROGRAM"}};
    int status = 0;
    for (const std::string& name : agents::profile_names(caller)) {
        try {
            const agents::Profile profile = agents::load_profile(name, caller);
            const std::string program = find_program(profile, caller);
            rows.push_back({name, describe_login(profile, caller),
                            profile.file.empty() ? "built in" : "yours",
                            program.empty() ? "not installed" : program});
        } catch (const Failure& cause) {
            log::notice(cause.what());
            status = 1;
        }
    }
    print(table(std::move(rows)));
    return status;
}

}  // namespace

int execute(const AgentOptions& options, const UserContext& caller) {
    require_owner(caller, "an agent is for its owner to start");
    if (options.lists) return list_agents(caller);
    Agent agent(options.run, caller);
    return run_with_companion(options.run, caller, agent);
}

}  // namespace cordon::cli

// Opens an address for an agent in the user's browser, if the user agrees, and lets the browser's answer in.
#pragma once

#include "orchestrator/agents/login_url.hpp"
#include "orchestrator/cli/terminal.hpp"
#include "orchestrator/engine/sandbox.hpp"

namespace cordon::cli {

class AgentBrowser : public std::enable_shared_from_this<AgentBrowser> {
public:
    // `url_file` is in the sandbox's private home. `terminal` may be null, and then nothing is opened.
    AgentBrowser(asio::io_context& loop, Terminal* terminal, const Sandbox& sandbox, std::string agent,
                 const std::string& url_file);

    // Takes up an address, if one has come.
    void look();
    // Returns what was not opened, and why, which could not be said on the agent's screen.
    std::vector<std::string> close();

private:
    static Task<> offer(std::shared_ptr<AgentBrowser> self, agents::LoginUrl url);
    std::vector<std::string> browser_command() const;
    void open(const agents::LoginUrl& url);
    void publish(uint16_t port);
    void unpublish();
    void note(std::string_view url, std::string_view why);

    asio::io_context* loop_;
    Terminal* terminal_;
    UserContext owner_;
    std::shared_ptr<const Policy> policy_;
    std::weak_ptr<Enclosure> enclosure_;
    std::string agent_;
    std::string file_;
    std::shared_ptr<proxy::Server> callback_;
    Alarm end_of_callback_;
    std::vector<std::string> notes_;
    int refusals_ = 0;
    bool is_asking_ = false;
    bool is_closed_ = false;
};

}  // namespace cordon::cli

#include "orchestrator/cli/agent_browser.hpp"

#include <fcntl.h>

#include "orchestrator/agents/program.hpp"
#include "orchestrator/audit/audit.hpp"
#include "orchestrator/cli/question.hpp"
#include "orchestrator/policy/resolve/files.hpp"
#include "orchestrator/policy/resolve/suspect_places.hpp"
#include "orchestrator/proxy/gate/sockets.hpp"
#include "orchestrator/proxy/server.hpp"
#include "orchestrator/support/spawn.hpp"
#include "orchestrator/workspace/trees.hpp"

namespace cordon::cli {
namespace {

constexpr std::chrono::seconds patience_with_user(120);
constexpr std::chrono::minutes time_to_log_in(10);
// After these a command could only be wearing the user down.
constexpr int most_refusals = 3;
constexpr size_t most_notes = 4;

Task<Result<Fd>> socket_inside(std::weak_ptr<Enclosure> place, int family) {
    const std::shared_ptr<Enclosure> enclosure = place.lock();
    if (!enclosure) co_return Error{"the sandbox is closed", ECONNREFUSED};
    co_return co_await enclosure->make_socket(family, SOCK_STREAM);
}

// By this agent, or by a command in another project.
bool could_be_planted(const Location& at, const Policy& policy, const UserContext& owner) {
    const auto is_planted = [&](const Link& link) { return policy.could_be_planted(link.path); };
    return policy.could_be_planted(at.path) || std::ranges::any_of(at.links, is_planted) ||
           SuspectPlaces({}, owner).hold(at);
}

std::string question_about(const std::string& agent, const agents::LoginUrl& url) {
    const std::string port = concat(", and to take its answer on this machine's port ", url.callback_port);
    // The host comes last, where no long address can push it off the screen.
    return concat(url.text, " is what ", agent, " asks to open: a page of ", url.host, " in your browser",
                  url.callback_port != 0 ? port : "");
}

}  // namespace

AgentBrowser::AgentBrowser(asio::io_context& loop, Terminal* terminal, const Sandbox& sandbox,
                           std::string agent, const std::string& url_file)
    : loop_(&loop),
      terminal_(terminal),
      owner_(sandbox.blueprint().requester.owner.trusted()),
      policy_(sandbox.shared_policy()),
      enclosure_(sandbox.enclosure()),
      agent_(std::move(agent)),
      file_(join_path(policy_->private_home.folder, url_file)),
      end_of_callback_(loop) {}

void AgentBrowser::look() {
    if (is_asking_ || !is_there(file_)) return;
    const std::string line = read_located_file(file_).value_or("");
    if (!line.ends_with('\n')) return;
    std::ignore = remove_tree(file_);
    const std::string_view text = std::string_view(line).substr(0, line.size() - 1);
    const Result<agents::LoginUrl> url = agents::parse_login_url(text);
    if (!url) return note(text, url.failure().message);
    if (terminal_ == nullptr || is_closed_) return note(text, "there was no terminal or no time to ask you");
    if (refusals_ >= most_refusals) return note(text, "you had refused several before");
    is_asking_ = true;
    detach(*loop_, offer(shared_from_this(), *url));
}

std::vector<std::string> AgentBrowser::close() {
    is_closed_ = true;
    unpublish();
    look();
    std::ignore = remove_tree(file_);
    return std::move(notes_);
}

Task<> AgentBrowser::offer(std::shared_ptr<AgentBrowser> self, agents::LoginUrl url) {
    try {
        std::vector<std::string> choices{"open it"};
        std::string question = question_about(self->agent_, url);
        const std::optional<size_t> answer = co_await put_question(
            self->loop_, self->terminal_, std::move(question), std::move(choices), patience_with_user);
        if (self->is_closed_) co_return;
        // The query has the login's secrets.
        or_throw(audit_decision(self->owner_, "browser", describe_requester("cli", ::getpid()),
                                {"open", url.text.substr(0, url.text.find_first_of("?#"))},
                                answer ? "" : "the user did not agree"));
        if (answer) {
            self->open(url);
        } else {
            ++self->refusals_;
        }
    } catch (const std::exception& cause) {
        self->unpublish();
        self->note(url.text, cause.what());
    }
    self->is_asking_ = false;
}

// It runs unconfined, so it is none that a command could have written.
std::vector<std::string> AgentBrowser::browser_command() const {
    const std::string choices = owner_.variable("BROWSER").value_or("") + ":xdg-open";
    for (const std::string_view choice : split(choices, ':')) {
        const std::vector<std::string_view> words = split(choice, ' ');
        if (words.empty()) continue;
        for (const std::string& program : agents::programs_called(std::string(words.front()), owner_)) {
            const Location at = locate(program);
            if (could_be_planted(at, *policy_, owner_)) continue;
            std::vector<std::string> command(words.begin(), words.end());
            command.front() = program;
            std::erase(command, "%s");
            return command;
        }
    }
    throw Failure("neither $BROWSER nor xdg-open names a program outside the project");
}

void AgentBrowser::open(const agents::LoginUrl& url) {
    std::vector<std::string> command = browser_command();
    command.push_back(url.text);
    if (url.callback_port != 0) publish(url.callback_port);
    // xdg-open is a script, and finds its helpers on PATH.
    Environment environment = owner_.environment;
    std::vector<std::string> folders = owner_.search_path();
    std::erase_if(folders, [&](const std::string& folder) {
        return could_be_planted(locate(folder), *policy_, owner_);
    });
    environment["PATH"] = join(folders, ":");
    const Fd null(::open("/dev/null", O_RDWR | O_CLOEXEC));
    or_throw(spawn_apart(std::move(command), entries_of(environment),
                         std::array{null.get(), null.get(), null.get()}));
}

void AgentBrowser::publish(uint16_t port) {
    const NetworkPolicy& network = policy_->network;
    // Then the agent listens on this machine's own loopback, or is shown there already.
    if (policy_->backend == BackendKind::landlock || network.mode == NetworkMode::unrestricted ||
        network.published.contains(port))
        return;
    // The proxies add the user's keys for whoever reaches them.
    if (port < 1024 || port == network.http_port || port == network.socks_port ||
        std::ranges::count(network.forwarded(), port, &Target::port) > 0)
        throw Failure("its port ", port, " is not one that the agent can listen on");
    unpublish();
    proxy::Observer silent;
    silent.warn = silent.trace = [](const std::string&) {};
    callback_ = std::make_shared<proxy::Server>(
        *loop_, std::shared_ptr<const NetworkPolicy>(policy_, &network), std::move(silent), nullptr);
    for (const Address& address : proxy::loopback_addresses()) {
        Result<Fd> socket = proxy::new_socket(proxy::family_of(address));
        const Status listening = socket ? proxy::listen_on(socket->get(), address, port) : socket.failure();
        if (listening) {
            callback_->publish(std::move(*socket), port,
                               [place = enclosure_](int family) { return socket_inside(place, family); });
        } else if (address.is_v4() || listening.failure().number == EADDRINUSE) {
            // Whoever has the port would get the login.
            throw Failure(listening.failure());
        }
    }
    end_of_callback_.set(time_to_log_in, [this] { unpublish(); });
}

void AgentBrowser::unpublish() {
    end_of_callback_.cancel();
    if (callback_) std::exchange(callback_, nullptr)->close();
}

void AgentBrowser::note(std::string_view url, std::string_view why) {
    if (notes_.size() < most_notes) notes_.push_back(concat("did not open ", quote(url), ": ", why));
}

}  // namespace cordon::cli

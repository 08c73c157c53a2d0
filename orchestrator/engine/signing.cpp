#include "orchestrator/engine/signing.hpp"

#include <sys/stat.h>

#include <ctime>

#include "orchestrator/audit/audit.hpp"
#include "orchestrator/policy/resolve/files.hpp"
#include "orchestrator/policy/signing/agent_messages.hpp"
#include "orchestrator/policy/signing/signing.hpp"
#include "orchestrator/proxy/stream.hpp"
#include "orchestrator/rpc/sockets.hpp"
#include "orchestrator/support/digest.hpp"
#include "orchestrator/support/platform.hpp"
#include "orchestrator/support/random.hpp"
#include "orchestrator/tokens/bucket.hpp"
#include "proto/rules/paths.hpp"

namespace cordon {
namespace {

constexpr size_t most_connections = 32;
// Enough for a long rebase. Each has a line in the audit log, which a command must not flush.
constexpr Rate most_signatures{.per_minute = 60, .burst = 2000};
constexpr std::string_view socket_prefix = "signing-";

// Those of a cordon that was killed. A young one may be about to listen.
void remove_abandoned_sockets(const std::string& folder) {
    for (const FolderEntry& entry : list_folder(folder).or_empty()) {
        const std::string path = join_path(folder, entry.name);
        struct stat status{};
        if (entry.name.starts_with(socket_prefix) && ::lstat(path.c_str(), &status) == 0 &&
            S_ISSOCK(status.st_mode) && status.st_mtime + 60 < std::time(nullptr) &&
            rpc::connect_to(path).failure().number == ECONNREFUSED)
            ::unlink(path.c_str());
    }
}

// Every sandbox hides cordon's runtime folder, and the broker opens only a sandbox's own socket to it.
std::string choose_path(const UserContext& owner) {
    constexpr size_t longest_folder = 72;
    const std::string name = concat(socket_prefix, random_hex(8));
    const std::string runtime = owner.runtime_folder();
    if (!runtime.empty() && locate(runtime).kind == FileKind::folder) {
        const std::string folder = locate(join_path(runtime, "cordon")).path;
        if (folder.size() <= longest_folder && make_folders(folder)) {
            remove_abandoned_sockets(folder);
            return join_path(folder, name);
        }
    }
    return join_path(locate("/tmp").path, "cordon-" + name);
}

// As `ssh-add -l` shows it.
std::string fingerprint(std::string_view key) {
    const std::string hex = sha256_hex(key);
    std::string bytes;
    for (size_t at = 0; at < hex.size(); at += 2)
        bytes.push_back(static_cast<char>(std::stoi(hex.substr(at, 2), nullptr, 16)));
    return "SHA256:" + replace_all(to_base64(bytes), "=", "");
}

// Nothing at the end of input.
Task<std::optional<std::string>> next_message(proxy::Socket* peer) {
    for (;;) {
        std::optional<std::string> message = or_throw(ssh_agent::take_message(peer->received));
        if (message) co_return message;
        const bool has_more = co_await peer->fill();
        if (!has_more) co_return std::nullopt;
    }
}

}  // namespace

class SigningFilter::Service {
public:
    Service(Engine& engine, const Requester& requester)
        : engine_(&engine), owner_(requester.owner.trusted()), requester_(requester.description) {}

    void adopt(const Policy& policy, std::shared_ptr<Audience> audience) {
        audience_ = std::move(audience);
        key_ = policy.signing->key;
        workspace_ = policy.workspace;
        agent_ = owner_.variable("SSH_AUTH_SOCK").value_or("");
        if (!agent_.starts_with('/')) {
            obstacle_ = "SSH_AUTH_SOCK names no ssh-agent; start one, and add your key with ssh-add";
        } else if (const Location at = locate(agent_);
                   policy.could_be_planted(at.path) || policy.is_at_commands_mercy(at)) {
            // It could put a link there, and have its bytes sent to any socket.
            obstacle_ = concat("the command could replace your ssh-agent's socket ", quote(agent_),
                               "; move it out of the writable folders with `ssh-agent -a`");
        }
    }

    void stop() const { open_.abort(); }

    static Task<> converse(std::shared_ptr<Service> self, Fd connection) {
        if (self->connections_ >= most_connections) co_return;
        ++self->connections_;
        try {
            proxy::Socket client(self->engine_->loop(), std::move(connection), self->open_);
            for (;;) {
                std::optional<std::string> message = co_await next_message(&client);
                if (!message) break;
                const std::string reply = co_await self->answer(std::move(*message));
                co_await client.write(ssh_agent::framed(reply));
            }
        } catch (const proxy::Broken&) {  // NOLINT(bugprone-empty-catch): a client may leave when it likes
        } catch (const std::exception&) {
            self->deny("a malformed request");
        }
        --self->connections_;
    }

private:
    void deny(std::string_view wanted) const {
        audience_->add({DenialKind::socket,
                        "your ssh-agent",
                        {Reason::traffic, {concat("it only signs for git, and was asked for ", wanted)}}});
    }

    Task<std::string> answer(std::string message) {
        using Kind = ssh_agent::Request::Kind;
        const ssh_agent::Request request = ssh_agent::judge(message, key_);
        if (request.kind == Kind::list) co_return ssh_agent::list_of(key_);
        if (request.kind == Kind::refused) deny(request.wanted);
        if (request.kind != Kind::sign) co_return ssh_agent::failure();
        try {
            co_return co_await sign(std::move(message), request.hash);
        } catch (const std::exception& cause) {
            if (!open_.aborted()) audience_->warn(concat("git could not sign: ", cause.what()));
        }
        co_return ssh_agent::failure();
    }

    // The agent may wait for a touch or a yes, so it has as long as the sandbox lasts.
    Task<std::string> sign(std::string message, std::string hash) {
        if (!obstacle_.empty()) throw Failure(obstacle_);
        const Bucket::Time now = std::chrono::steady_clock::now();
        if (signatures_.wait(now).count() > 0) {
            throw Failure("a sandbox gets ", most_signatures.burst, " signatures, and then ",
                          most_signatures.per_minute, " a minute");
        }
        signatures_.take(now);
        proxy::Socket agent(engine_->loop(), or_throw(rpc::connect_to(agent_)), open_);
        co_await record(std::move(hash));
        co_await agent.write(ssh_agent::framed(message));
        std::optional<std::string> reply = co_await next_message(&agent);
        if (!reply || !ssh_agent::is_signature(*reply))
            throw Failure("your ssh-agent refused, or does not have the key ", fingerprint(key_),
                          "; add it with ssh-add");
        co_return std::move(*reply);
    }

    // First, so that there is no signature without its line.
    Task<> record(std::string hash) {
        constexpr size_t shown_bytes = 8;
        hash.resize(shown_bytes);
        AuditRecord line{.event = "sign", .caller = requester_, .folder = workspace_};
        line.argv = {fingerprint(key_), to_hex(hash)};
        auto work = [owner = owner_, line] {
            return or_throw(or_throw(AuditLog::open(owner)).append(line, {}));
        };
        co_await engine_->compute(std::move(work));
    }

    Engine* engine_;
    UserContext owner_;
    Json requester_;
    std::shared_ptr<Audience> audience_;
    std::string key_, workspace_, agent_;
    std::string obstacle_;  // to using the agent
    Scope open_;
    size_t connections_ = 0;
    Bucket signatures_{most_signatures};
};

SigningFilter::SigningFilter(Engine& engine, const Requester& requester)
    : loop_(&engine.loop()),
      path_(choose_path(requester.owner.trusted())),
      listener_(*loop_, or_throw(rpc::listen_at(path_))),
      service_(std::make_shared<Service>(engine, requester)) {}

SigningFilter::~SigningFilter() {
    service_->stop();
    ::unlink(path_.c_str());
}

void SigningFilter::serve(const Policy& policy, std::shared_ptr<Audience> audience) {
    if (!policy.signing || policy.signing->key.empty()) return listener_.close();
    service_->adopt(policy, std::move(audience));
    listener_.whenever_readable([this] {
        while (Fd connection = platform::accept(listener_.get()))
            detach(*loop_, Service::converse(service_, std::move(connection)));
    });
}

}  // namespace cordon

// Who holds which token, and whether they may ask for more just now.
#include <fcntl.h>
#include <sys/stat.h>

#include "orchestrator/daemon/methods.hpp"
#include "orchestrator/support/log.hpp"

namespace cordon::daemon {
namespace {

using rpc::Code;
using rpc::Fault;

std::string state_of(const std::string& path) {
    struct stat status{};
    if (::lstat(path.c_str(), &status) != 0) return "absent";
    return concat(status.st_ino, " ", status.st_mode, " ", status.st_size, " ", status.st_mtime);
}

void reload(Daemon* daemon) {
    const TokenStore store(daemon->self);
    const std::string state = state_of(store.path());
    if (state == daemon->tokens.state) return;
    Fd file(::open(store.path().c_str(), O_RDONLY | O_NONBLOCK | O_NOFOLLOW | O_CLOEXEC));
    // If it is replaced meanwhile, what is held is of no use.
    const bool is_held = state_of(store.path()) == state;
    daemon->tokens = {store.read(), std::move(file), is_held ? state : ""};
}

void end(Daemon* daemon, const std::shared_ptr<Holder>& holder, std::string why) {
    holder->why_over = std::move(why);
    holder->expiry.cancel();
    daemon->holders.erase(holder->token.id);
    for (const auto& [number, run] : daemon->runs) {
        if (run->client->holder == holder) run->execution->cancel(Haste::at_once);
    }
    for (const auto& [id, kept] : std::map(daemon->sandboxes)) {
        if (kept->holder == holder) detach(daemon->engine.loop(), close_sandbox(daemon, kept));
    }
}

void end_expired(Daemon* daemon) {
    for (const auto& [id, holder] : std::map(daemon->holders)) {
        if (holder->token.expires <= wall_time()) end(daemon, holder, "the token has expired");
    }
}

// Often, since a timer stands still while the machine sleeps, and a token can be revoked without the daemon.
void watch_expiry(Daemon* daemon, Holder* holder) {
    const std::chrono::milliseconds left = holder->token.expires - wall_time();
    holder->expiry.set(std::min<std::chrono::milliseconds>(left, std::chrono::seconds(2)),
                       [daemon, id = holder->token.id] {
                           try {
                               review_tokens(daemon);
                           } catch (const std::exception& failure) {
                               log::debug(failure.what());
                           }
                           const auto found = daemon->holders.find(id);
                           if (found != daemon->holders.end()) watch_expiry(daemon, found->second.get());
                       });
}

std::shared_ptr<Holder> holder_of(Daemon* daemon, const Token& token) {
    if (const auto found = daemon->holders.find(token.id); found != daemon->holders.end())
        return found->second;
    Document stored(token.ceiling, concat("token ", token.id));
    const auto ceiling = std::make_shared<const Ceiling>(read_bounds(stored.root()), daemon->token_socket);
    or_throw(stored.status());
    const auto parent = std::ranges::find(daemon->tokens.all, token.parent, &Token::id);
    auto holder = std::make_shared<Holder>(Holder{
        .token = token,
        .parent = parent != daemon->tokens.all.end() ? holder_of(daemon, *parent) : nullptr,
        .ceiling = ceiling,
        .bucket = Bucket(token.rate),
        .expiry = Alarm(daemon->engine.loop()),
        .last_number = ++daemon->holders_seen << 32U,
    });
    // An ancestor's holder could plant a program too.
    holder->audited_as =
        holder->parent ? holder->parent->audited_as : ceiling->distrust_path_of(daemon->self);
    watch_expiry(daemon, holder.get());
    return daemon->holders[token.id] = holder;
}

Holder* root_of(Holder* holder) {
    while (holder != nullptr && holder->parent) holder = holder->parent.get();
    return holder;
}

Task<> record(Daemon* daemon, AuditRecord line) {
    const Status recorded = co_await audit(&daemon->engine, std::move(line), daemon->self, Environment());
    if (!recorded) log::notice(recorded.failure().message);
}

}  // namespace

Json Client::requester(std::string_view via) const {
    Json description = describe_requester(via, pid);
    if (holder) description.set("tokenId", Json::bytes(holder->token.id));
    return description;
}

void audit_refusal(Daemon* daemon, const Client& client, std::string_view method, std::string_view reason) {
    RefusalQuota& quota = client.holder ? root_of(client.holder.get())->refusals : daemon->strangers_refusals;
    if (quota.bucket.wait(Clock::now()).count() > 0) {
        ++quota.left_out;
        return;
    }
    quota.bucket.take(Clock::now());
    AuditRecord line{.event = "token",
                     .caller = client.requester("rpc"),
                     .argv = {std::string(method)},
                     .error = std::string(reason)};
    if (const uint64_t left_out = std::exchange(quota.left_out, 0); left_out > 0) {
        line.error.insert(0, concat("(after ", left_out, " refusals that were left out) "));
    }
    detach(daemon->engine.loop(), record(daemon, std::move(line)));
}

void audit_use(Daemon* daemon, const Client& client, std::vector<std::string> words) {
    detach(daemon->engine.loop(),
           record(daemon, {.event = "token", .caller = client.requester("rpc"), .argv = std::move(words)}));
}

void review_tokens(Daemon* daemon) {
    end_expired(daemon);
    reload(daemon);
    for (const auto& [id, holder] : std::map(daemon->holders)) {
        if (std::ranges::count(daemon->tokens.all, id, &Token::id) == 0)
            end(daemon, holder, "the token was revoked");
    }
}

Task<Json> authenticate(Call* call) {
    call->params.root().only({"token"});
    const std::string secret = call->params.root().required("token").text();
    call->params.verify();
    Daemon* daemon = call->daemon;
    Client& client = *call->client;
    if (!client.needs_token) {
        throw Fault(Code::bad_token, "this is the owner's socket; present a token at ",
                    quote(daemon->token_socket));
    }
    if (client.holder) throw Fault(Code::conflict, "this connection has a token already");
    review_tokens(daemon);
    const Result<const Token*> token = find_presented(daemon->tokens.all, secret, wall_time());
    if (!token) throw Fault(Code::bad_token, token.failure().message);
    const bool is_first = !daemon->holders.contains((*token)->id);
    std::shared_ptr<Holder> holder = holder_of(daemon, **token);
    require_share(*daemon, holder, Share::connections);
    client.holder = std::move(holder);
    if (is_first) audit_use(daemon, client, {"authenticate"});
    co_return describe(**token);
}

void require_token(Daemon* daemon, const Client& client) {
    if (!client.holder)
        throw Fault(Code::bad_token, R"(this socket takes only token holders; call "authenticate" first)");
    review_tokens(daemon);
    if (!client.holder->why_over.empty()) throw Fault(Code::bad_token, client.holder->why_over);
}

// Its ancestors pay too, or deriving tokens would multiply the rate.
void charge_request(const Client& client) {
    const Clock::time_point now = Clock::now();
    std::chrono::nanoseconds longest(0);
    for (const Holder* each = client.holder.get(); each != nullptr; each = each->parent.get()) {
        longest = std::max(longest, each->bucket.wait(now));
    }
    if (longest.count() > 0) {
        const auto wait = std::chrono::ceil<std::chrono::milliseconds>(longest);
        throw Fault(wait, concat("the token's rate is used up; try again in ", wait.count(), " ms"));
    }
    for (Holder* each = client.holder.get(); each != nullptr; each = each->parent.get())
        each->bucket.take(now);
}

void require_share(const Daemon& daemon, const std::shared_ptr<Holder>& holder, Share share) {
    if (!holder) return;
    size_t family = 0;
    size_t all = 0;
    const auto count = [&](Share kind, const std::shared_ptr<Holder>& whose) {
        if (kind != share || !whose) return;
        ++all;
        if (root_of(whose.get()) == root_of(holder.get())) ++family;
    };
    for (const std::shared_ptr<Client>& client : daemon.clients) {
        count(Share::connections, client->holder);
        for (const QueuedFileCall& call : client->file_calls) {
            if (call.is_running) count(Share::runs, client->holder);
        }
    }
    for (const auto& [number, run] : daemon.runs) count(Share::runs, run->client->holder);
    for (const auto& [id, kept] : daemon.sandboxes) count(Share::sandboxes, kept->holder);
    constexpr std::array<std::string_view, 3> names{"connections", "runs", "sandboxes"};
    if (family >= limits::for_a_token_and_its_descendants || all >= limits::for_all_tokens) {
        throw Fault(Code::limit, "a token and its descendants can have ",
                    limits::for_a_token_and_its_descendants, " ", names.at(static_cast<size_t>(share)),
                    " at once, and all tokens ", limits::for_all_tokens);
    }
}

}  // namespace cordon::daemon

#include "orchestrator/proxy/inspect/exchange.hpp"

#include "orchestrator/proxy/inspect/inspection.hpp"
#include "orchestrator/proxy/inspect/websocket.hpp"

namespace cordon::proxy {
namespace {

class MaskedFrames final : public Stream {
public:
    MaskedFrames(std::unique_ptr<Stream> server, Masker masker)
        : server_(std::move(server)), masker_(std::move(masker)) {}

    Task<bool> fill() override {
        for (;;) {
            const std::string frames = masker_.take(server_->received);
            received += frames;
            if (!frames.empty()) co_return true;
            const bool open = co_await server_->fill();
            if (!open) co_return false;
        }
    }

    Task<> write(std::string bytes) override { return server_->write(std::move(bytes)); }
    Task<> finish_sending() override { return server_->finish_sending(); }
    Socket& socket() override { return server_->socket(); }

private:
    std::unique_ptr<Stream> server_;
    WebSocketMasker masker_;
};

}  // namespace

Exchange::Exchange(Gate& gate, Target target, std::string process, http::Head& request, const http::Url& url)
    : gate_(&gate),
      target_(std::move(target)),
      process_(std::move(process)),
      request_(&request),
      is_https_(url.is_https) {
    http::confine_request(request);
    const RequestFacts facts = http::facts_of(request, url);
    if (facts.methods.front() == "CONNECT") {
        gate.deny(target_.text(), bad_traffic("CONNECT would hide requests that must be read", process_));
    }
    if (const std::optional<RequestRefusal> refusal = judge_request(gate.policy().requests, target_, facts)) {
        gate.deny(target_.text(),
                  bad_traffic(refusal->rule, process_,
                              {refusal->hint.empty() ? Remedy::none : Remedy::advice, refusal->hint}));
    }
    if (!takes_secrets(gate.policy(), target_)) return;
    if (contains(facts.methods, "TRACE") || contains(facts.methods, "TRACK")) {
        gate.deny(target_.text(), bad_traffic("TRACE would echo a secret", process_));
    }
    http::ask_for_readable_answer(request);
    masker_ = gate.inspection()->masker;
    is_read_ = facts.is_read;
    login_ = http::choose_login(request, gate.inspection()->credentials, target_, facts.path);
}

void Exchange::add_login(http::Injection& done) {
    if (!is_https_ && !login_->allows_plain_http) {
        done.withheld.insert(login_);
        return;
    }
    const std::string& authorization = login_->login->authorization;
    http::add_login(*request_, *login_->login);
    done.used.insert(login_);
    if (authorization.starts_with("Basic "))
        done.logins.push_back(authorization.substr(authorization.find(' ') + 1));
}

void Exchange::inject() {
    if (!masker_) return;
    const Inspection& inspection = *gate_->inspection();
    http::Injection done = http::inject(*request_, inspection.credentials, target_, is_https_);
    if (login_ != nullptr && is_read_) add_login(done);
    for (const std::string& login : done.logins) masker_->add_spelling(login);
    for (const Credential* each : done.withheld) {
        const bool is_its_host = matches_any(each->hosts, target_);
        gate_->observer().denied(
            DenialKind::network, target_.text(),
            {{is_its_host ? Reason::secret_needs_tls : Reason::secret_for_other_hosts, {quote(each->name)}},
             {Remedy::advice,
              is_its_host ? R"(https://, or "allowPlainHttp")" : R"(this host in the secret's "hosts")"},
             process_});
    }
    for (const Credential* each : done.used) {
        if (const Status recorded = inspection.record_use(each->name, target_); !recorded) {
            const std::string message = concat("no secret is sent, as cordon ", recorded.failure().message);
            gate_->observer().warn(message);
            throw Refusal(Cause::other, message);
        }
        gate_->observer().trace(concat("sent the secret ", quote(each->name), " to ", target_.text()));
    }
}

void Exchange::check(http::Head& response) const {
    if (login_ != nullptr && is_read_) http::drop_cookies(response);
    if (login_ != nullptr && !is_read_ && (response.status == 401 || response.status == 403)) {
        gate_->observer().warn(concat(target_.text(), " refused a ", printable(request_->method),
                                      " request, as your login is added only to reads; to publish, run the "
                                      "command outside the sandbox"));
    }
    if (response.status == 101 && response.tokens("upgrade") != std::vector<std::string>{"websocket"}) {
        gate_->deny(target_.text(), bad_traffic("it switched to a protocol that cannot be read", process_));
    }
    const std::string_view obstacle = masker_ ? http::obstacle_to_masking(response) : "";
    if (obstacle.empty()) return;
    gate_->deny(
        target_.text(),
        bad_traffic(concat("its answer ", obstacle, ", so it cannot be searched for secrets"), process_));
}

std::unique_ptr<Stream> mask_frames(std::unique_ptr<Stream> server, Masker masker) {
    return std::make_unique<MaskedFrames>(std::move(server), std::move(masker));
}

}  // namespace cordon::proxy

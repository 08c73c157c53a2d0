#include "orchestrator/proxy/gate/gate.hpp"

#include "orchestrator/proxy/gate/dial.hpp"
#include "orchestrator/proxy/gate/sockets.hpp"
#include "orchestrator/proxy/http/messages.hpp"
#include "orchestrator/proxy/inspect/tls.hpp"

namespace cordon::proxy {
namespace {

constexpr size_t most_questions = 16;
constexpr size_t most_declined = 4096;
constexpr size_t negotiation_limit = size_t{16} * 1024;

// Listing them costs more than all the rest of a request, and they decide only for ordinary addresses.
std::vector<AddressRange> own_addresses_for(std::span<const Address> judged) {
    const auto is_ordinary = [](const Address& each) { return classify(each) == AddressClass::ordinary; };
    if (std::ranges::none_of(judged, is_ordinary)) return {};
    Result<std::vector<AddressRange>> own = own_addresses();
    if (!own) throw Refusal(Cause::other, own.failure().message);
    return std::move(*own);
}

Task<http::Head> negotiate(Stream* parent, std::string request) {
    co_await parent->write(std::move(request));
    for (int answers = 0; answers < 4; ++answers) {
        http::Parser parser = http::Parser::for_tunnel_answer(negotiation_limit);
        std::optional<http::Head> head = parser.take_head(parent->received);
        while (!head) {
            const bool open = co_await parent->fill();
            if (!open) throw Broken("it closed the connection");
            head = parser.take_head(parent->received);
        }
        if (head->status >= 200) co_return std::move(*head);
    }
    throw Broken("it sends only interim responses");
}

}  // namespace

void Gate::deny(const std::string& target, const Denial& denial) const {
    observer_.denied(DenialKind::network, target, denial);
    throw Refusal(Cause::denied, observer_.explain(target, denial));
}

void Gate::set_rules(HostRules hosts) {
    hosts_ = std::move(hosts);
    declined_.clear();
}

// A yes becomes a rule, so that all other checks apply as usual.
Task<> Gate::consult(Target target) {
    const std::string name = target.text();
    if (being_asked_.contains(name)) {
        while (being_asked_.contains(name)) co_await answered_.wait();
        co_return;
    }
    const Result<HostRule> rule = parse_allowed_host(name);
    if (!rule || declined_.contains(name) || being_asked_.size() >= most_questions) co_return;
    being_asked_.insert(name);
    const std::optional<bool> answer = co_await observer_.ask(name);
    being_asked_.erase(name);
    answered_.announce();
    if (answer == true) hosts_.allowed.push_back(*rule);
    if (answer == false && declined_.size() < most_declined) declined_.insert(name);
}

Task<std::optional<Denial>> Gate::judge(Target target) {
    observer_.before_judging();
    std::optional<Denial> denial = judge_target(hosts_, target);
    if (denial && denial->is_unlisted() && observer_.can_ask()) {
        co_await consult(target);
        denial = judge_target(hosts_, target);
    }
    // A parent would dial an address on our behalf, so it is vetted whichever way it goes.
    if (!denial && target.host.address()) {
        const Address& address = *target.host.address();
        denial = judge_address(hosts_, target, address, own_addresses_for({&address, 1}));
    }
    co_return denial;
}

Task<Route> Gate::admit(Result<Target> parsed, std::string asked, Traffic traffic, std::string process) {
    if (!parsed) deny(quote(asked), {{Reason::host_invalid, {parsed.failure().message}}});
    const Target& target = *parsed;
    std::optional<Denial> denial = co_await judge(target);
    if (denial) {
        denial->process = std::move(process);
        deny(target.text(), *denial);
    }

    const ParentProxy* parent = policy_->parents ? policy_->parents->route(target, traffic) : nullptr;
    observer_.trace(
        concat("allowed: connect to ", target.text(), parent != nullptr ? " through " + parent->text() : ""));
    co_return Route{target, parent};
}

Task<std::unique_ptr<Stream>> Gate::connect_directly(Target target, Scope scope) {
    std::vector<Address> addresses = co_await resolver_.resolve(target.host, scope);
    const std::vector<AddressRange> own = own_addresses_for(addresses);
    std::optional<Denial> denial;
    std::erase_if(addresses, [&](const Address& address) {
        std::optional<Denial> verdict = judge_address(hosts_, target, address, own);
        if (!denial) denial = verdict;
        return verdict.has_value();
    });
    if (addresses.empty()) deny(target.text(), denial.value());
    try {
        co_return co_await dial(loop_, std::move(addresses), target.port, scope, host_socket);
    } catch (const Refusal& refusal) {
        throw Refusal(refusal.cause(), "cannot connect to ", target.text(), ": ", refusal.what());
    }
}

// The user chose the parent, so its address needs no vetting.
Task<std::unique_ptr<Stream>> Gate::connect_to_parent(const ParentProxy* parent, Scope scope) {
    try {
        std::vector<Address> addresses = co_await resolver_.resolve(parent->server.host, scope);
        std::unique_ptr<Stream> stream =
            co_await dial(loop_, std::move(addresses), parent->server.port, scope, host_socket);
        if (parent->uses_tls) stream = co_await start_tls(std::move(stream), parent->server.host);
        co_return stream;
    } catch (const Refusal& refusal) {
        blame_parent(*parent, Cause::other, concat("cannot be reached: ", refusal.what()));
    } catch (const Broken&) {
        blame_parent(*parent, Cause::timed_out, "does not answer");
    }
}

Task<std::unique_ptr<Stream>> Gate::connect(Route route, Scope scope) {
    return route.parent != nullptr ? connect_to_parent(route.parent, std::move(scope))
                                   : connect_directly(std::move(route.target), std::move(scope));
}

Task<std::unique_ptr<Stream>> Gate::tunnel(Route route, Scope scope) {
    std::unique_ptr<Stream> stream = co_await connect(route, scope);
    if (route.parent == nullptr) co_return stream;
    http::Head answer;
    try {
        answer = co_await negotiate(stream.get(), http::connect_request(route.target, *route.parent));
    } catch (const Failure& failure) {
        if (scope.aborted()) blame_parent(*route.parent, Cause::timed_out, "does not answer");
        blame_parent(*route.parent, Cause::other, concat("gave no proper answer: ", failure.what()));
    }
    check_login_was_accepted(*route.parent, answer);
    // Only the number is passed on: an error page may quote the request, login and all.
    if (answer.status >= 300) {
        blame_parent(*route.parent, answer.status == 403 ? Cause::denied : Cause::host_unreachable,
                     concat("answered ", answer.status, " for ", route.target.text()));
    }
    co_return stream;
}

void Gate::blame_parent(const ParentProxy& parent, Cause cause, std::string_view complaint) const {
    const std::string message = concat("the parent proxy ", parent.text(), " ", complaint);
    observer_.warn(message);
    throw Refusal(cause, message);
}

void Gate::check_login_was_accepted(const ParentProxy& parent, const http::Head& response) const {
    if (response.status != 407) return;
    blame_parent(parent, Cause::other,
                 parent.login.empty()
                     ? "answered 407: it wants a login; put USER:PASSWORD@ in its URL"
                     : "answered 407: it rejected the login, or wants another kind than Basic");
}

}  // namespace cordon::proxy

// One request to an inspected host and its answer: applies the rules and the secrets, and reports.
#pragma once

#include "orchestrator/proxy/gate/gate.hpp"
#include "orchestrator/proxy/http/messages.hpp"
#include "orchestrator/proxy/inspect/injection.hpp"
#include "orchestrator/proxy/inspect/masker.hpp"

namespace cordon::proxy {

// Every refusal is a Refusal, of which the observer has heard.
class Exchange {
public:
    // Judges the request, and changes all but its placeholders. It must outlive this.
    Exchange(Gate& gate, Target target, std::string process, http::Head& request, const http::Url& url);

    // For once the server is reached, and verified if that can be done.
    void inject();
    void check(http::Head& response) const;
    // Null if no secret goes to this host.
    Masker* masker() { return masker_ ? &*masker_ : nullptr; }

private:
    void add_login(http::Injection& done);

    Gate* gate_;
    Target target_;
    std::string process_;
    http::Head* request_;
    bool is_https_;
    bool is_read_ = false;
    const Credential* login_ = nullptr;  // the one for its host and path, though only a read gets it
    std::optional<Masker> masker_;
};

// The server's side of a WebSocket, with secrets masked.
std::unique_ptr<Stream> mask_frames(std::unique_ptr<Stream> server, Masker masker);

}  // namespace cordon::proxy

#include "orchestrator/cli/client.hpp"

#include "orchestrator/rpc/owner.hpp"
#include "orchestrator/rpc/sockets.hpp"

namespace cordon::cli {
namespace {

[[noreturn]] void throw_fault(const Field& error) {
    const Json* code = error["code"].value();
    const auto number = code != nullptr ? static_cast<rpc::Code>(std::strtol(code->text.c_str(), nullptr, 10))
                                        : rpc::Code::failed;
    throw rpc::Fault(number, error["message"].bytes());
}

}  // namespace

Task<std::unique_ptr<Client>> Client::connect(asio::io_context* loop, const Caller* caller,
                                              std::chrono::seconds patience) {
    const std::string path = caller->socket_path();
    if (path.empty()) throw DaemonGone("neither XDG_RUNTIME_DIR nor CORDON_SOCKET is set");
    Result<Fd> socket = rpc::connect_to(path);
    if (!socket) throw DaemonGone(socket.failure());
    const Result<pid_t> trusted = rpc::verify_owner(socket->get(), or_throw(rpc::Standing::of("self")));
    if (!trusted) {
        throw Failure("what listens at ", quote(path), " is not trusted: ", trusted.failure().message);
    }

    auto client = std::make_unique<Client>(*loop, std::move(*socket));
    Alarm deadline(*loop);
    deadline.set(patience, [&] { client->wire_.close(); });
    std::string method = "status";
    client->status_ = co_await client->call(std::move(method), Json::object());
    co_return client;
}

void Client::require_same_surroundings() const {
    const Json* theirs = status_.find("surroundings");
    if (theirs != nullptr && theirs->text == rpc::surroundings()) return;
    throw Failure(
        "cordond is of another release, or has other groups or namespaces than this process; restart it");
}

Task<Json> Client::call(std::string method, Json params, std::vector<Fd> descriptors, Listener listener) {
    wire_.send(rpc::request_message(++last_id_, method, std::move(params)), std::move(descriptors));
    for (;;) {
        std::optional<rpc::Line> line;
        try {
            line = co_await wire_.receive();
        } catch (const rpc::Fault& own_trouble) {
            // It must not pass for the daemon's refusal, after which nothing has run.
            throw Failure(own_trouble.what());
        }
        if (!line) throw DaemonGone("cordond did not answer");
        if (line->is_too_long) throw Failure("cordond's answer is too long to read");
        Document document(or_throw(parse_json(line->text, "cordond's answer")), "cordond's answer");
        const Field message = document.root();
        if (message["error"]) throw_fault(message["error"]);
        if (message["result"]) co_return *message["result"].value();
        if (listener) listener(message["method"].text(), message["params"]);
    }
}

void Client::notify(std::string_view method, Json params) {
    params.set("request", Json::integer(last_id_));
    wire_.send(rpc::request_message(std::nullopt, method, std::move(params)));
}

Task<std::unique_ptr<Client>> require_daemon(asio::io_context* loop, const Caller* caller) {
    try {
        co_return co_await Client::connect(loop, caller, std::chrono::seconds(30));
    } catch (const DaemonGone& cause) {
        throw Failure("this needs cordond: ", cause.what(),
                      "; run `cordon service install`, or start cordond");
    }
}

}  // namespace cordon::cli

// The methods about the files in a kept sandbox.
#include "orchestrator/daemon/methods.hpp"
#include "orchestrator/engine/file_access.hpp"

namespace cordon::daemon {
namespace {

using file_call::Verb;

// Those of one connection in one sandbox go one at a time, so pieces arrive in the order they were sent in.
bool is_file_calls_turn(const Client& client, std::list<QueuedFileCall>::const_iterator own) {
    return std::none_of(client.file_calls.begin(), own,
                        [&](const QueuedFileCall& earlier) { return earlier.kept == own->kept; });
}

Task<Json> perform_in_turn(Call* call, FileOrder order) {
    Daemon* daemon = call->daemon;
    Client& client = *call->client;
    order.request.path = call->params.root().required("path").text();
    call->params.root().required("sandbox");
    call->params.verify();
    const std::shared_ptr<KeptSandbox> kept = read_sandbox(*call);
    size_t unwritten = order.data.size();
    for (const QueuedFileCall& each : client.file_calls) unwritten += each.bytes;
    if (unwritten > limits::unwritten_files) {
        throw rpc::Fault(rpc::Code::limit, "a connection can have ", limits::unwritten_files,
                         " bytes waiting to be written; await each writeFile");
    }

    const auto own = client.file_calls.insert(client.file_calls.end(), {kept.get(), order.data.size()});
    count_run(daemon, kept, 1);
    const Deferred leave([&] {
        if (own->is_running) --daemon->file_calls_running;
        client.file_calls.erase(own);
        count_run(daemon, kept, -1);
        daemon->changed.announce();
    });
    while (!is_file_calls_turn(client, own)) co_await daemon->changed.wait();
    // Or answers would pile up for a client that does not read them.
    co_await client.connection->wire().drained_to(rpc::unread_limit);
    if (kept->opening.aborted() || client.presence.aborted())
        throw rpc::Fault(rpc::Code::not_found, "the sandbox was closed meanwhile");
    call->require_room_in_batch();
    require_room_for_a_run(*daemon, client);
    own->is_running = true;
    ++daemon->file_calls_running;

    const Verb verb = order.request.verb;
    order.sandbox = kept->sandbox;
    order.sandbox_name = kept->id;
    order.requester = client.requester("rpc");
    const auto give_up = [scope = order.scope] { scope.abort(); };
    const Scope::Hook on_close(kept->opening, give_up);
    const Scope::Hook on_departure(client.presence, give_up);
    try {
        const FileResult result = co_await access_file(&daemon->engine, std::move(order));
        co_return to_json(verb, result);
    } catch (const FileFailure& failure) {
        throw rpc::Fault(rpc::Code::file, failure.what()).with_data(failure.details());
    }
}

FileOrder file_order_to(Verb verb) {
    FileOrder order;
    order.request.verb = verb;
    return order;
}

}  // namespace

Task<Json> read_file(Call* call) {
    call->params.root().only({"sandbox", "path", "offset", "length"});
    FileOrder order = file_order_to(Verb::read);
    order.request.offset = call->params["offset"].integer(0, INT64_MAX);
    if (const Field length = call->params["length"])
        order.request.length = length.integer(0, file_call::most_read_bytes);
    return perform_in_turn(call, std::move(order));
}

Task<Json> write_file(Call* call) {
    call->params.root().only({"sandbox", "path", "data", "append", "mode", "parents"});
    FileOrder order = file_order_to(Verb::write);
    order.data = call->params.root().required("data").bytes();
    order.request.appends = call->params["append"].boolean();
    order.request.makes_parents = call->params["parents"].boolean();
    if (const Field mode = call->params["mode"])
        order.request.mode = static_cast<uint32_t>(mode.integer(0, 0777));
    return perform_in_turn(call, std::move(order));
}

Task<Json> list_files(Call* call) {
    call->params.root().only({"sandbox", "path", "after"});
    FileOrder order = file_order_to(Verb::list);
    order.request.after = call->params["after"].text();
    return perform_in_turn(call, std::move(order));
}

Task<Json> stat_file(Call* call) {
    call->params.root().only({"sandbox", "path", "follow"});
    FileOrder order = file_order_to(Verb::stat);
    order.request.follows = call->params["follow"].boolean();
    return perform_in_turn(call, std::move(order));
}

Task<Json> remove_file(Call* call) {
    call->params.root().only({"sandbox", "path", "recursive"});
    FileOrder order = file_order_to(Verb::remove);
    order.request.is_recursive = call->params["recursive"].boolean();
    return perform_in_turn(call, std::move(order));
}

}  // namespace cordon::daemon

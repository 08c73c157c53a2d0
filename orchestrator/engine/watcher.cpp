#include "orchestrator/engine/watcher.hpp"

#include <sys/socket.h>

#include "orchestrator/diagnostics/summary.hpp"
#include "orchestrator/rpc/sockets.hpp"
#include "orchestrator/support/digest.hpp"

namespace cordon {
namespace {

// Never waits.
Fd connect_to(const std::string& path) {
    return rpc::connect_to(path).or_empty();
}

bool send_line(const Fd& socket, const Json& message) {
    const std::string line = to_text(message) + "\n";
    return socket &&
           std::cmp_equal(::send(socket.get(), line.data(), line.size(), MSG_NOSIGNAL), line.size());
}

// Short, as a socket's path must be.
std::string socket_for(const Workspace& workspace, std::string_view start) {
    return workspace.key.empty()
               ? ""
               : concat(workspace.state, "/", start, sha256_hex(workspace.key).substr(0, 12));
}

}  // namespace

std::string watchers_socket(const Workspace& workspace) {
    return socket_for(workspace, "watch-");
}

std::string answerers_socket(const Workspace& workspace) {
    return socket_for(workspace, "ask-");
}

void tell_watcher(const Workspace& workspace, const Violation& violation) {
    if (const Fd socket = workspace.key.empty() ? Fd() : connect_to(watchers_socket(workspace)))
        send_line(socket, Json::object().set("denial", Json::bytes(describe(violation))));
}

bool can_watcher_answer(const Workspace& workspace) {
    return !workspace.key.empty() && connect_to(answerers_socket(workspace));
}

Task<std::optional<Answer>> ask_watcher(asio::io_context* loop, Workspace workspace, HostQuestion question) {
    Fd socket = connect_to(answerers_socket(workspace));
    if (!send_line(socket, Json::object()
                               .set("target", Json::bytes(question.target))
                               .set("canBeSaved", Json::boolean(question.can_be_saved))))
        co_return std::nullopt;
    Watched watcher(*loop, std::move(socket));
    Alarm deadline(*loop);
    // One that is stopped still takes connections.
    deadline.set(std::chrono::seconds(2), [&] { watcher.close(); });
    const bool has_heard = co_await watcher.readable();
    char sign = 0;
    if (!has_heard || ::read(watcher.get(), &sign, 1) != 1) co_return std::nullopt;
    deadline.set(patience_with_user + std::chrono::seconds(1), [&] { watcher.close(); });
    const bool has_answered = co_await watcher.readable();
    std::array<char, 16> word{};
    if (!has_answered || ::read(watcher.get(), word.data(), word.size() - 1) <= 0) co_return Answer::no;
    const auto* answer = std::ranges::find(answer_names, std::string_view(word.data()), &Named<Answer>::name);
    co_return answer != answer_names.end() ? answer->value : Answer::no;
}

}  // namespace cordon

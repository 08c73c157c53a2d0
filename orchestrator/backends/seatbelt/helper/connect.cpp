#include <fcntl.h>

#include <cstdlib>
#include <thread>

#include "orchestrator/backends/seatbelt/helper/stages.hpp"
#include "orchestrator/proxy/gate/sockets.hpp"
#include "orchestrator/proxy/http/messages.hpp"

namespace cordon::seatbelt {
namespace {

// A byte at a time, so that nothing of the tunnel is read with it.
void await_answer(int socket) {
    std::string head;
    for (char letter = 0; !head.ends_with("\r\n\r\n"); head += letter) {
        if (head.size() > proxy::http::head_limit || ::read(socket, &letter, 1) != 1) {
            throw Failure("the proxy gave no answer");
        }
    }
    if (head.find(" 2") == head.find(' ')) return;
    constexpr std::string_view label = "\r\nX-Cordon-Error: ";
    if (const size_t at = head.find(label); at != std::string::npos) head.erase(0, at + label.size());
    throw Failure(printable(head.substr(0, head.find('\r'))));
}

void copy_until_end(int from, int to) {
    std::vector<char> buffer(size_t{64} * 1024);
    for (ssize_t count = 0; (count = ::read(from, buffer.data(), buffer.size())) > 0;) {
        if (!write_all(to, {buffer.data(), static_cast<size_t>(count)})) return;
    }
}

}  // namespace

void connect_through_proxy(const std::string& host, const std::string& port) {
    const Target target = or_throw(
        Target::parse(contains(host, ':') ? concat("[", host, "]:", port) : concat(host, ":", port)));
    const char* url = std::getenv("http_proxy");
    const Result<ParentProxy> parent = ParentProxy::parse(url != nullptr ? url : "");
    if (!parent) throw Failure("$http_proxy does not name the sandbox's proxy");
    const Fd socket = or_throw(proxy::new_socket(AF_INET));
    ::fcntl(socket.get(), F_SETFL, 0);
    or_throw(proxy::begin_connecting(socket.get(), Address::loopback_v4(), parent->server.port));
    or_throw(write_all(socket.get(), proxy::http::connect_request(target, *parent)));
    await_answer(socket.get());

    std::thread([fd = socket.get()] {
        copy_until_end(STDIN_FILENO, fd);
        ::shutdown(fd, SHUT_WR);
    }).detach();
    copy_until_end(socket.get(), STDOUT_FILENO);
    ::_exit(0);
}

}  // namespace cordon::seatbelt

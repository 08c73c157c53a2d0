#include "native-helper/connect.hpp"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/prctl.h>
#include <sys/socket.h>

#include <csignal>
#include <cstdlib>

#include "proto/base/fd.hpp"

namespace cordon::helper {
namespace {

// A byte at a time, so that nothing of the tunnel is read with it.
Result<std::string> read_head(int socket) {
    constexpr size_t limit = size_t{16} * 1024;
    std::string head;
    for (char letter = 0; !head.ends_with("\r\n\r\n"); head += letter) {
        if (head.size() > limit || ::read(socket, &letter, 1) != 1) return error("the proxy gave no answer");
    }
    return head;
}

Status check_answer(std::string_view head) {
    constexpr size_t status_start = std::string_view("HTTP/1.1 ").size();
    if (head.size() > status_start && head[status_start] == '2') return {};
    constexpr std::string_view label = "\r\nX-Cordon-Error: ";
    if (const size_t at = head.find(label); at != std::string_view::npos) {
        head.remove_prefix(at + label.size());
    }
    return error(printable(head.substr(0, head.find('\r'))));
}

void copy_until_end(int from, int to) {
    static std::array<char, size_t{64} * 1024> buffer;
    for (ssize_t count = 0; (count = ::read(from, buffer.data(), buffer.size())) > 0;) {
        if (!write_all(to, {buffer.data(), static_cast<size_t>(count)})) return;
    }
}

}  // namespace

Status connect_through_proxy(const std::string& proxy_port, const std::string& host,
                             const std::string& port) {
    const std::string target = contains(host, ':') ? concat("[", host, "]:", port) : concat(host, ":", port);
    if (printable(target) != target || contains(target, ' ')) return error(quote(target), " is not a host");
    const auto number = static_cast<uint16_t>(std::strtol(proxy_port.c_str(), nullptr, 10));
    const sockaddr_in proxy{AF_INET, htons(number), {htonl(INADDR_LOOPBACK)}, {}};
    const Fd socket(::socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0));
    if (!socket || ::connect(socket.get(), reinterpret_cast<const sockaddr*>(&proxy), sizeof proxy) != 0) {
        return os_error("cannot reach the proxy");
    }
    const int on = 1;
    ::setsockopt(socket.get(), IPPROTO_TCP, TCP_NODELAY, &on, sizeof on);
    TRY(write_all(socket.get(), concat("CONNECT ", target, " HTTP/1.1\r\nHost: ", target, "\r\n\r\n")));
    TRY(check_answer(TRY(read_head(socket.get()))));

    const pid_t sender = ::fork();
    if (sender < 0) return os_error("cannot fork");
    if (sender == 0) {
        ::prctl(PR_SET_PDEATHSIG, SIGKILL, 0, 0, 0);
        ::close(STDOUT_FILENO);
        copy_until_end(STDIN_FILENO, socket.get());
        ::shutdown(socket.get(), SHUT_WR);
        ::_exit(0);
    }
    copy_until_end(socket.get(), STDOUT_FILENO);
    ::kill(sender, SIGKILL);
    return {};
}

}  // namespace cordon::helper

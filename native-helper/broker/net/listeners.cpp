#include "native-helper/broker/net/listeners.hpp"

#include <netinet/in.h>

#include <cstdlib>

namespace cordon::helper::broker {
namespace {

constexpr std::string_view mapped{"\0\0\0\0\0\0\0\0\0\0\xff\xff", 12};
constexpr std::string_view takes_v4 = "takes IPv4";
constexpr std::string_view takes_v6 = "takes IPv6";

uint64_t number(std::string_view text, int base) {
    return std::strtoull(std::string(text).c_str(), nullptr, base);
}

// The kernel lists those that listen first.
std::string listening_rows(const char* table) {
    const Fd file(::open(table, O_RDONLY | O_CLOEXEC));
    std::string text;
    std::array<char, 4096> chunk;
    for (ssize_t count = 0; (count = ::read(file.get(), chunk.data(), chunk.size())) > 0;) {
        const std::string_view rows(chunk.data(), static_cast<size_t>(count));
        text += rows;
        if (rows.find(" 0A ") == std::string_view::npos && text.size() > 2 * chunk.size()) break;
    }
    return text;
}

// It is printed as words of this machine.
bool covers(std::string_view printed, const std::string& address) {
    if (printed.find_first_not_of('0') == std::string_view::npos) return true;
    std::string bytes(printed.size() == 8 ? mapped : "");
    for (; printed.size() >= 8; printed.remove_prefix(8)) {
        const auto word = static_cast<uint32_t>(number(printed.substr(0, 8), 16));
        bytes.append(reinterpret_cast<const char*>(&word), sizeof word);
    }
    return bytes == address || (bytes == concat(mapped, std::string(4, '\0')) && address.starts_with(mapped));
}

}  // namespace

void note_listener(const CreatedInside& created, int socket) {
    int only_v6 = 0;
    socklen_t size = sizeof only_v6;
    const bool is_v6 = ::getsockopt(socket, IPPROTO_IPV6, IPV6_V6ONLY, &only_v6, &size) == 0;
    if (is_v6) created.add(created.with_fact(FileStatus::of(socket), takes_v6));
    if (only_v6 == 0) created.add(created.with_fact(FileStatus::of(socket), takes_v4));
}

// The list can skip rows, so only a row of our own counts. No other can listen at an address that it covers.
Standing listener_at(const std::string& address, uint16_t port, const CreatedInside& created, int socket) {
    FileStatus listener = FileStatus::of(socket);
    const auto is_ours = [&](std::string_view fact) {
        return created.has(created.with_fact(listener, fact));
    };
    Standing found = Standing::absent;
    const std::string text = listening_rows("self/net/tcp") + "\n" + listening_rows("self/net/tcp6");
    for (const std::string_view row : split(text, '\n')) {
        // Slot, local address, remote address, state, queues, timer, retransmits, user, timeout, inode.
        const std::vector<std::string_view> fields = split(row, ' ');
        if (fields.size() < 10 || fields[3] != "0A") continue;
        const size_t colon = fields[1].find(':');
        if (number(fields[1].substr(colon + 1), 16) != port) continue;
        listener.inode = number(fields[9], 10);
        if (is_ours(address.starts_with(mapped) ? takes_v4 : takes_v6) &&
            covers(fields[1].substr(0, colon), address)) {
            return Standing::inside;
        }
        if (!is_ours(takes_v4) && !is_ours(takes_v6)) found = Standing::outside;
    }
    return found;
}

}  // namespace cordon::helper::broker

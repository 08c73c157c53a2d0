#include "proto/base/passing.hpp"

#include "proto/base/system.hpp"

namespace cordon {
namespace {

struct alignas(cmsghdr) Ancillary {
    std::array<char, CMSG_SPACE(most_passed_fds * sizeof(int))> bytes{};
};

void take_descriptors(msghdr& header, std::vector<Fd>& fds) {
    // One sendmsg yields at most one block of rights, and no other kind is asked for.
    const cmsghdr* block = CMSG_FIRSTHDR(&header);
    if (block == nullptr || block->cmsg_level != SOL_SOCKET || block->cmsg_type != SCM_RIGHTS) return;
    for (size_t at = 0; CMSG_LEN(at + sizeof(int)) <= block->cmsg_len; at += sizeof(int)) {
        int number = -1;
        std::memcpy(&number, CMSG_DATA(block) + at, sizeof number);
        fds.emplace_back(number);
    }
}

}  // namespace

Result<size_t> send_passing(int socket, std::string_view bytes, std::span<const int> fds, uint64_t key) {
    if (fds.size() > most_passed_fds) {
        return error("more than ", most_passed_fds, " descriptors cannot be passed");
    }
    iovec part{const_cast<char*>(bytes.data()), bytes.size()};
    Ancillary ancillary;
    msghdr header{};
    header.msg_iov = &part;
    header.msg_iovlen = 1;
    if (!fds.empty()) {
        header.msg_control = &ancillary;
        header.msg_controllen = CMSG_SPACE(fds.size_bytes());
        auto* block = reinterpret_cast<cmsghdr*>(&ancillary);
        block->cmsg_level = SOL_SOCKET;
        block->cmsg_type = SCM_RIGHTS;
        block->cmsg_len = CMSG_LEN(fds.size_bytes());
        std::memcpy(CMSG_DATA(block), fds.data(), fds.size_bytes());
    }
    ssize_t length = 0;
    while ((length = send_message(socket, header, key)) < 0) {
        if (errno != EINTR) return os_error("cannot send a message");
    }
    return static_cast<size_t>(length);
}

Result<size_t> receive_passed(int socket, std::span<char> buffer, std::vector<Fd>& fds, int flags) {
    iovec part{buffer.data(), buffer.size()};
    Ancillary ancillary;
    msghdr header{};
    header.msg_iov = &part;
    header.msg_iovlen = 1;
    header.msg_control = &ancillary;
    header.msg_controllen = sizeof ancillary;
    ssize_t length = 0;
    while ((length = receive_message(socket, header, flags)) < 0) {
        // A peer that closed with messages unread is reported once, ahead of what it had sent.
        if (errno != EINTR && errno != ECONNRESET) return os_error("cannot receive a message");
    }
    take_descriptors(header, fds);
    if ((header.msg_flags & MSG_CTRUNC) != 0) {
        return Error{"too many open files to receive a message", EMFILE};
    }
    if ((header.msg_flags & MSG_TRUNC) != 0) return Error{"a message is too long", EMSGSIZE};
    return static_cast<size_t>(length);
}

}  // namespace cordon

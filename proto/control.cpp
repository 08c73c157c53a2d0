#include "proto/control.hpp"

#include <sys/socket.h>

namespace cordon::control {
namespace {

struct Header {
    Type type;
    int32_t number;
};

struct alignas(cmsghdr) Ancillary {
    std::array<char, CMSG_SPACE(fd_limit * sizeof(int))> bytes{};
};

class Writer {
public:
    void field(uint64_t number) { bytes_.append(reinterpret_cast<const char*>(&number), sizeof number); }
    void field(const std::string& text) {
        field(text.size());
        bytes_.append(text);
    }
    template <typename Item>
    void field(const std::vector<Item>& items) {
        field(items.size());
        for (const Item& item : items) field(item);
    }
    std::string take() { return std::move(bytes_); }

private:
    std::string bytes_;
};

class Reader {
public:
    explicit Reader(std::string_view bytes) : rest_(bytes) {}

    template <std::integral Number>
    void field(Number& number) {
        uint64_t wide = 0;
        take(sizeof wide).copy(reinterpret_cast<char*>(&wide), sizeof wide);
        number = static_cast<Number>(wide);
    }
    void field(std::string& text) {
        size_t length = 0;
        field(length);
        text = take(length);
    }
    template <typename Item>
    void field(std::vector<Item>& items) {
        size_t count = 0;
        for (field(count); count > 0 && !cut_short_; --count) field(items.emplace_back());
    }
    bool took_exactly_all() const { return !cut_short_ && rest_.empty(); }

private:
    std::string_view take(size_t length) {
        cut_short_ = cut_short_ || length > rest_.size();
        const std::string_view taken = rest_.substr(0, length);
        rest_.remove_prefix(taken.size());
        return taken;
    }

    std::string_view rest_;
    bool cut_short_ = false;
};

template <typename Codec, typename AnyRequest>
void each_field(Codec& codec, AnyRequest& request) {
    codec.field(request.argv);
    codec.field(request.environment);
    codec.field(request.folder);
    codec.field(request.umask);
    codec.field(request.ignored_signals);
    codec.field(request.passed_fds);
    codec.field(request.terminal_fds);
    codec.field(request.terminal_modes);
    codec.field(request.terminal_size);
}

std::vector<Fd> take_descriptors(msghdr& header) {
    std::vector<Fd> fds;
    // One sendmsg yields at most one block of rights, and no other kind is asked for.
    const cmsghdr* block = CMSG_FIRSTHDR(&header);
    if (block == nullptr || block->cmsg_level != SOL_SOCKET || block->cmsg_type != SCM_RIGHTS) return fds;
    for (size_t at = 0; CMSG_LEN(at + sizeof(int)) <= block->cmsg_len; at += sizeof(int)) {
        int number = -1;
        std::memcpy(&number, CMSG_DATA(block) + at, sizeof number);
        fds.emplace_back(number);
    }
    return fds;
}

}  // namespace

Result<ChannelPair> make_channel() {
    std::array<int, 2> ends{};
    if (::socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends.data()) != 0) {
        return os_error("cannot make a control channel");
    }
    return ChannelPair{Fd(ends[0]), Fd(ends[1])};
}

Status send(int channel, Type type, int32_t number, std::string_view text, std::span<const int> fds) {
    if (fds.size() > fd_limit) return error("more than ", fd_limit, " descriptors cannot be passed");
    Header start{type, number};
    std::string body(text.substr(0, text_limit));
    std::array<iovec, 2> parts{{{&start, sizeof start}, {body.data(), body.size()}}};
    Ancillary ancillary;
    msghdr header{};
    header.msg_iov = parts.data();
    header.msg_iovlen = parts.size();
    if (!fds.empty()) {
        header.msg_control = &ancillary;
        header.msg_controllen = CMSG_SPACE(fds.size_bytes());
        auto* block = reinterpret_cast<cmsghdr*>(&ancillary);
        block->cmsg_level = SOL_SOCKET;
        block->cmsg_type = SCM_RIGHTS;
        block->cmsg_len = CMSG_LEN(fds.size_bytes());
        std::memcpy(CMSG_DATA(block), fds.data(), fds.size_bytes());
    }
    while (::sendmsg(channel, &header, MSG_NOSIGNAL) < 0) {
        if (errno != EINTR) return os_error("cannot send a control message");
    }
    return {};
}

Result<std::optional<Message>> receive(int channel) {
    Header start{};
    std::array<char, text_limit> body;
    std::array<iovec, 2> parts{{{&start, sizeof start}, {body.data(), body.size()}}};
    Ancillary ancillary;
    msghdr header{};
    header.msg_iov = parts.data();
    header.msg_iovlen = parts.size();
    header.msg_control = &ancillary;
    header.msg_controllen = sizeof ancillary;
    ssize_t length = 0;
    while ((length = ::recvmsg(channel, &header, MSG_CMSG_CLOEXEC)) < 0) {
        // A peer that closed with messages unread is reported once, ahead of what it had sent.
        if (errno != EINTR && errno != ECONNRESET) return os_error("cannot receive a control message");
    }
    std::vector<Fd> fds = take_descriptors(header);
    if (length == 0) return std::optional<Message>();
    const auto size = static_cast<size_t>(length);
    if ((header.msg_flags & MSG_CTRUNC) != 0) {
        return error("too many open files to receive a control message");
    }
    if (size < sizeof start || (header.msg_flags & MSG_TRUNC) != 0 || start.type > Type::kill_tree) {
        return error("a control message is malformed");
    }
    return std::optional(
        Message{start.type, start.number, {body.data(), size - sizeof start}, std::move(fds)});
}

std::string encode(const Request& request) {
    Writer writer;
    each_field(writer, request);
    return writer.take();
}

Result<Request> decode_request(std::string_view bytes) {
    Request request;
    Reader reader(bytes);
    each_field(reader, request);
    if (!reader.took_exactly_all() || request.argv.empty()) return error("a run request is malformed");
    return request;
}

}  // namespace cordon::control

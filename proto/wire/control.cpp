#include "proto/wire/control.hpp"

#include <sys/socket.h>

#include "proto/base/passing.hpp"
#include "proto/base/system.hpp"

namespace cordon::control {
namespace {

struct Header {
    Type type;
    int32_t number;
};

template <typename Type>
concept Enumeration = std::is_enum_v<Type>;

class Writer {
public:
    void field(uint64_t number) { bytes_.append(reinterpret_cast<const char*>(&number), sizeof number); }
    template <Enumeration Choice>
    void field(Choice choice) {
        field(static_cast<uint64_t>(choice));
    }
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

    template <typename Number>
        requires std::integral<Number> || Enumeration<Number>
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

// Writing needs it const, and reading does not.
template <typename Any, typename Record>
concept Some = std::same_as<std::remove_const_t<Any>, Record>;

void each_field(auto& codec, Some<Request> auto& request) {
    codec.field(request.argv);
    codec.field(request.environment);
    codec.field(request.folder);
    codec.field(request.umask);
    codec.field(request.ignored_signals);
    codec.field(request.passed_fds);
    codec.field(request.terminal_fds);
    codec.field(request.terminal_modes);
    codec.field(request.terminal_size);
    codec.field(request.resource_limits);
    codec.field(request.niceness);
    codec.field(request.affinity);
    codec.field(request.most_memory);
    codec.field(request.most_processes);
    codec.field(request.most_cpu_seconds);
    codec.field(request.usual_most_processes);
    codec.field(request.private_folders);
    codec.field(request.has_cgroup);
    codec.field(request.has_lock);
    codec.field(request.may_signal_other_runs);
    codec.field(request.is_helper);
}

void each_field(auto& codec, Some<Denial> auto& denial) {
    codec.field(denial.kind);
    codec.field(denial.target);
    codec.field(denial.reason.code);
    codec.field(denial.reason.facts);
    codec.field(denial.reason.unheld);
    codec.field(denial.reason.can_be_copied);
    codec.field(denial.process);
    codec.field(denial.can_be_allowed);
    codec.field(denial.is_absent);
    codec.field(denial.needs_folder);
}

std::string encode_fields(const auto& record) {
    Writer writer;
    each_field(writer, record);
    return writer.take();
}

template <typename Record>
Result<Record> decode_fields(std::string_view bytes, std::string_view name) {
    Record record;
    Reader reader(bytes);
    each_field(reader, record);
    if (!reader.took_exactly_all()) return error(name, " is malformed");
    return record;
}

}  // namespace

Result<ChannelPair> make_channel() {
    ChannelPair pair;
    if (!make_socket_pair(SOCK_SEQPACKET, pair.near, pair.far)) {
        return os_error("cannot make a control channel");
    }
    return pair;
}

Status send(int channel, Type type, int32_t number, std::string_view text, std::span<const int> fds) {
    const Header start{type, number};
    const std::string_view head(reinterpret_cast<const char*>(&start), sizeof start);
    TRY(send_passing(channel, concat(head, text.substr(0, text_limit)), fds));
    return {};
}

Result<std::optional<Message>> receive(int channel) {
    Header start{};
    std::array<char, sizeof start + text_limit> bytes;
    std::vector<Fd> fds;
    const size_t size = TRY(receive_passed(channel, bytes, fds));
    if (size == 0) return std::optional<Message>();
    std::memcpy(&start, bytes.data(), std::min(size, sizeof start));
    if (size < sizeof start || start.type > Type::kill_tree) return error("a control message is malformed");
    return std::optional(
        Message{start.type, start.number, {&bytes[sizeof start], size - sizeof start}, std::move(fds)});
}

std::string encode(const Request& request) {
    return encode_fields(request);
}

Result<Request> decode_request(std::string_view bytes) {
    return decode_fields<Request>(bytes, "a run request");
}

std::string encode(const Denial& denial) {
    return encode_fields(denial);
}

Result<Denial> decode_denial(std::string_view bytes) {
    Denial denial = TRY(decode_fields<Denial>(bytes, "a denial"));
    if (denial.kind > DenialKind::limit || denial.reason.code > Reason::last_code ||
        denial.reason.unheld > Unheld::by_backend)
        return error("a denial is malformed");
    return denial;
}

}  // namespace cordon::control

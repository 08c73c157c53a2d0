#include "orchestrator/backends/supervisor_messages.hpp"

#include <fcntl.h>
#include <sys/ioctl.h>
#include <sys/socket.h>

#include <charconv>
#include <csignal>

namespace cordon {
namespace {

using control::Message;
using control::Type;

constexpr int32_t highest_errno = 4095;
constexpr size_t address_size = 16;

// 0 unless it is a socket.
int socket_option(const Fd& fd, int option) {
    int value = 0;
    socklen_t size = sizeof value;
    return ::getsockopt(fd.get(), SOL_SOCKET, option, &value, &size) == 0 ? value : 0;
}

bool is_internet_socket(const Fd& fd) {
    return contains(std::array{AF_INET, AF_INET6}, socket_option(fd, SO_DOMAIN));
}

bool is_terminals_master(const Fd& fd) {
    unsigned number = 0;
    return ::ioctl(fd.get(), TIOCGPTN, &number) == 0;
}

bool has_no_descriptor(const Message& message) {
    return message.fds.empty();
}

bool has_namespaces(const Message& ready) {
    return ready.fds.size() == 2;
}

bool has_socket_or_errno(const Message& answer) {
    if (answer.number != 0) return answer.fds.empty();
    return answer.fds.size() == 1 && is_internet_socket(answer.fds[0]);
}

// The user's keys are written to it.
bool has_terminal_or_none(const Message& started) {
    return started.fds.empty() || (started.fds.size() == 1 && is_terminals_master(started.fds[0]));
}

bool has_connection(const Message& dial) {
    return dial.text.size() >= address_size && dial.fds.size() == 2 && is_internet_socket(dial.fds[0]) &&
           socket_option(dial.fds[0], SO_TYPE) == SOCK_STREAM &&
           socket_option(dial.fds[1], SO_TYPE) == SOCK_SEQPACKET;
}

bool has_channel(const Message& question) {
    return question.fds.size() == 1 && socket_option(question.fds[0], SO_TYPE) == SOCK_SEQPACKET;
}

bool has_two_channels(const Message& record) {
    return record.fds.size() == 2 && std::ranges::all_of(record.fds, [](const Fd& fd) {
               return socket_option(fd, SO_TYPE) == SOCK_SEQPACKET;
           });
}

// Reading any other kind of file could block.
bool has_channel_and_order(const Message& hold) {
    return !hold.fds.empty() && socket_option(hold.fds[0], SO_TYPE) == SOCK_SEQPACKET &&
           (hold.fds.size() == 1 || (hold.fds.size() == 2 && ::fcntl(hold.fds[1].get(), F_GET_SEALS) >= 0));
}

struct Form {
    Type type;
    Stage first, last;
    int32_t least, most;
    bool (*is_complete)(const Message&);
};

constexpr std::array<Form, 14> forms{{
    {Type::ready, Stage::opening, Stage::opening, 0, 0, has_namespaces},
    {Type::failed, Stage::opening, Stage::starting, 0, highest_errno, has_no_descriptor},
    {Type::socket, Stage::making_socket, Stage::making_socket, 0, highest_errno, has_socket_or_errno},
    {Type::started, Stage::starting, Stage::starting, 0, INT32_MAX, has_terminal_or_none},
    {Type::exec_failed, Stage::running, Stage::running, 1, highest_errno, has_no_descriptor},
    {Type::stopped, Stage::running, Stage::running, 1, NSIG - 1, has_no_descriptor},
    {Type::exited, Stage::running, Stage::running, 0, UINT16_MAX, has_no_descriptor},
    {Type::tree_ended, Stage::running, Stage::running, 0, UINT16_MAX, has_no_descriptor},
    {Type::denied, Stage::running, Stage::ended, 1, INT32_MAX, has_no_descriptor},
    {Type::lingering, Stage::ended, Stage::ended, 0, 0, has_no_descriptor},
    {Type::may_reach, Stage::running, Stage::ended, 0, 0, has_channel},
    {Type::hold, Stage::running, Stage::ended, 0, 0, has_channel_and_order},
    {Type::record, Stage::running, Stage::ended, 0, 0, has_two_channels},
    {Type::dial, Stage::running, Stage::ended, 0, UINT16_MAX, has_connection},
}};

}  // namespace

Status check_message(const Message& message, Stage stage) {
    const auto* form = std::ranges::find(forms, message.type, &Form::type);
    const bool is_due = form != forms.end() && form->first <= stage && stage <= form->last;
    if (is_due && form->least <= message.number && message.number <= form->most &&
        form->is_complete(message)) {
        return {};
    }
    return error("the sandbox's supervisor sent a message of type ", static_cast<uint32_t>(message.type),
                 is_due ? " that is malformed" : " out of turn");
}

Usage parse_usage(std::string_view text) {
    // As microseconds, this still fits the clock's nanoseconds.
    constexpr uint64_t most = uint64_t{1} << 52U;
    std::array<uint64_t, 2> numbers{};
    const std::vector<std::string_view> words = split(text, ' ');
    for (size_t i = 0; i < std::min(words.size(), numbers.size()); ++i) {
        std::from_chars(words[i].begin(), words[i].end(), numbers.at(i));
        if (numbers.at(i) > most) numbers.at(i) = 0;
    }
    return {std::chrono::microseconds(numbers[0]), numbers[1]};
}

}  // namespace cordon

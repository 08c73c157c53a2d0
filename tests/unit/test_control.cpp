#include <fcntl.h>
#include <sys/socket.h>

#include "orchestrator/backends/supervisor_messages.hpp"
#include "proto/wire/control.hpp"
#include "tests/unit/catch.hpp"

using namespace cordon;
using control::Type;

namespace {

bool is_believed(Stage stage, Type type, int32_t number, std::initializer_list<const Fd*> fds = {},
                 size_t text_size = 16) {
    control::Message message{type, number, std::string(text_size, 'x')};
    for (const Fd* fd : fds) message.fds.emplace_back(::dup(fd->get()));
    return static_cast<bool>(check_message(message, stage));
}

}  // namespace

TEST_CASE("a request survives encoding, and no part of one decodes") {
    const control::Request request{
        {"a", "", "\xff"}, {"A=b"}, "/w", 027, uint64_t{1} << 63U, {0, 9}, {1}, "m", "s"};
    const std::string bytes = control::encode(request);
    CHECK(control::decode_request(bytes).value() == request);
    for (size_t length = 0; length < bytes.size(); ++length) {
        CHECK_FALSE(control::decode_request(bytes.substr(0, length)));
    }
    CHECK_FALSE(control::decode_request(bytes + "x"));
    CHECK_FALSE(control::decode_request(std::string(64, '\xff')));
}

TEST_CASE("a message carries its descriptors, and a closed channel reads as nothing") {
    control::ChannelPair pair = control::make_channel().value();
    const Fd file = memory_file("t", "content").or_empty();
    REQUIRE(control::send(pair.far.get(), control::Type::started, 7, "text", std::array{file.get()}));
    REQUIRE(::send(pair.far.get(), "junk-junk", 9, 0) == 9);
    pair.far.reset();

    const control::Message message = std::move(control::receive(pair.near.get()).value().value());
    CHECK((message.type == control::Type::started && message.number == 7 && message.text == "text"));
    CHECK(read_all(message.fds.at(0).get(), 100).or_empty() == "content");
    CHECK_FALSE(control::receive(pair.near.get()));
    const auto end = control::receive(pair.near.get());
    CHECK((end && !end->has_value()));
}

TEST_CASE("a supervisor is believed only in its turn") {
    CHECK(is_believed(Stage::starting, Type::started, 0));
    CHECK_FALSE(is_believed(Stage::running, Type::started, 0));
    CHECK(is_believed(Stage::running, Type::exited, 0));
    CHECK_FALSE(is_believed(Stage::starting, Type::exited, 0));
    CHECK_FALSE(is_believed(Stage::ended, Type::exited, 0));
    CHECK(is_believed(Stage::ended, Type::denied, 1));
    CHECK_FALSE(is_believed(Stage::running, Type::kill_tree, 0));
}

TEST_CASE("a supervisor's numbers are believed only within their ranges") {
    CHECK(is_believed(Stage::running, Type::exec_failed, ENOENT));
    CHECK_FALSE(is_believed(Stage::running, Type::exec_failed, 0));
    CHECK_FALSE(is_believed(Stage::running, Type::denied, -1));
    CHECK_FALSE(is_believed(Stage::running, Type::exited, 1 << 16));
    CHECK(parse_usage("1500 4096").cpu.count() == 1500);
    CHECK(parse_usage("1500 4096").peak_memory == 4096);
    CHECK(parse_usage("9223372036854775807 1").cpu.count() == 0);
    CHECK(parse_usage("1 18446744073709551615").peak_memory == 0);
}

TEST_CASE("a supervisor's descriptors must be of the kind that their message promises") {
    const Fd file = memory_file("t", "").or_empty();
    const Fd terminal(::open("/dev/ptmx", O_RDWR | O_NOCTTY | O_CLOEXEC));
    const Fd stream(::socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0));
    const Fd channel = std::move(control::make_channel().value().far);

    CHECK(is_believed(Stage::starting, Type::started, 0, {&terminal}));
    CHECK_FALSE(is_believed(Stage::starting, Type::started, 0, {&file}));
    CHECK_FALSE(is_believed(Stage::running, Type::exited, 0, {&file}));

    CHECK(is_believed(Stage::making_socket, Type::socket, 0, {&stream}));
    CHECK_FALSE(is_believed(Stage::making_socket, Type::socket, 0, {&channel}));
    CHECK_FALSE(is_believed(Stage::making_socket, Type::socket, 0));

    CHECK(is_believed(Stage::running, Type::dial, 80, {&stream, &channel}));
    CHECK_FALSE(is_believed(Stage::running, Type::dial, 80, {&stream, &channel}, 15));
    CHECK_FALSE(is_believed(Stage::running, Type::dial, 65536 + 80, {&stream, &channel}));
    CHECK_FALSE(is_believed(Stage::running, Type::dial, 80, {&file, &channel}));
    CHECK_FALSE(is_believed(Stage::running, Type::dial, 80, {&stream, &file}));
    CHECK_FALSE(is_believed(Stage::running, Type::dial, 80, {&stream}));
}

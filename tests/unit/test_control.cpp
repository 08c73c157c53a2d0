#include <sys/socket.h>

#include "proto/control.hpp"
#include "tests/unit/catch.hpp"

using namespace cordon;

TEST_CASE("a request survives encoding, and no part of one decodes") {
    const control::Request request{
        {"a", "", "\xff"}, {"A=b"}, "/w", 027, uint64_t{1} << 63U, {0, 9}, {1}, "m", "s"};
    const std::string bytes = control::encode(request);
    CHECK(*control::decode_request(bytes) == request);
    for (size_t length = 0; length < bytes.size(); ++length) {
        CHECK_FALSE(control::decode_request(bytes.substr(0, length)));
    }
    CHECK_FALSE(control::decode_request(bytes + "x"));
    CHECK_FALSE(control::decode_request(std::string(64, '\xff')));
}

TEST_CASE("a message carries its descriptors, and a closed channel reads as nothing") {
    control::ChannelPair pair = std::move(*control::make_channel());
    const Fd file = std::move(*memory_file("t", "content"));
    REQUIRE(control::send(pair.far.get(), control::Type::started, 7, "text", std::array{file.get()}));
    REQUIRE(::send(pair.far.get(), "junk-junk", 9, 0) == 9);
    pair.far.reset();

    const control::Message message = std::move(control::receive(pair.near.get())->value());
    CHECK((message.type == control::Type::started && message.number == 7 && message.text == "text"));
    CHECK(*read_all(message.fds.at(0).get(), 100) == "content");
    CHECK_FALSE(control::receive(pair.near.get()));
    const auto end = control::receive(pair.near.get());
    CHECK((end && !end->has_value()));
}

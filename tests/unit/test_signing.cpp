#include "orchestrator/policy/signing/agent_messages.hpp"
#include "proto/base/text.hpp"
#include "tests/unit/catch.hpp"

using namespace cordon;
using ssh_agent::framed;
using Kind = ssh_agent::Request::Kind;

namespace {

std::string key_of(char filler) {
    return concat(framed("ssh-ed25519"), framed(std::string(32, filler)));
}

std::string data_for(std::string_view space, std::string_view reserved = "",
                     std::string_view algorithm = "sha512", size_t hash_size = 64) {
    return concat("SSHSIG", framed(space), framed(reserved), framed(algorithm),
                  framed(std::string(hash_size, 'h')));
}

std::string signing(std::string_view data, char flags = 0, char key = 'k') {
    return concat('\15', framed(key_of(key)), framed(data), std::string(3, '\0'), flags);
}

Kind kind_of(std::string_view message) {
    return ssh_agent::judge(message, key_of('k')).kind;
}

}  // namespace

TEST_CASE("only git's messages are signed, and only with the one key") {
    CHECK(ssh_agent::judge(signing(data_for("git")), key_of('k')).hash == std::string(64, 'h'));
    CHECK(kind_of(signing(data_for("git", "", "sha256", 32), 4)) == Kind::sign);
    CHECK(kind_of(signing(data_for("git"), 0, 'o')) == Kind::refused);
    CHECK(kind_of(signing(data_for("git"), 1)) == Kind::refused);
    const std::string login =
        concat(framed(std::string(32, 's')), '\62', framed("git"), framed("ssh-connection"));
    for (const std::string& data : {data_for("file"), data_for("gitx"), data_for(""), data_for("git", "x"),
                                    data_for("git", "", "sha1", 20), data_for("git", "", "sha256", 64),
                                    data_for("git") + "x", "x" + data_for("git"), login, std::string()}) {
        CHECK(kind_of(signing(data)) == Kind::refused);
    }
}

TEST_CASE("a request to sign that is cut short or runs on is refused") {
    const std::string data = data_for("git");
    const std::string whole = signing(data);
    for (size_t size = 0; size < whole.size(); ++size) CHECK(kind_of(whole.substr(0, size)) == Kind::refused);
    for (size_t size = 0; size < data.size(); ++size)
        CHECK(kind_of(signing(data.substr(0, size))) == Kind::refused);
    CHECK(kind_of(whole + "x") == Kind::refused);
}

TEST_CASE("no other type of request reaches the agent") {
    const std::string body = signing(data_for("git")).substr(1);
    for (int type = 0; type < 256; ++type) {
        const Kind otherwise = type == 27 ? Kind::extension : Kind::refused;
        CHECK(kind_of(concat(static_cast<char>(type))) == (type == 11 ? Kind::list : otherwise));
        CHECK(kind_of(concat(static_cast<char>(type), body)) == (type == 13 ? Kind::sign : otherwise));
    }
}

TEST_CASE("an agent's messages are taken one at a time, and are bounded") {
    std::string received = framed("one") + framed("two").substr(0, 6);
    CHECK(ssh_agent::take_message(received).value() == "one");
    CHECK_FALSE(ssh_agent::take_message(received).value());
    received += "o";
    CHECK(ssh_agent::take_message(received).value() == "two");
    received = framed(std::string(ssh_agent::longest_message, 'x'));
    CHECK(ssh_agent::take_message(received).value());
    for (const size_t size : {size_t{0}, ssh_agent::longest_message + 1}) {
        received = framed(std::string(size, 'x')).substr(0, 4);
        CHECK_FALSE(ssh_agent::take_message(received));
    }
}

TEST_CASE("only a signature comes back from the agent") {
    CHECK(ssh_agent::is_signature(concat('\16', framed("signature"))));
    CHECK_FALSE(ssh_agent::is_signature(concat('\16', framed("signature"), "more")));
    CHECK_FALSE(ssh_agent::is_signature(ssh_agent::list_of(key_of('k'))));
    CHECK_FALSE(ssh_agent::is_signature(ssh_agent::failure()));
}

TEST_CASE("a public key is read from its line") {
    const std::string line = ssh_agent::format_public_key(key_of('k'));
    CHECK(ssh_agent::parse_public_key(line + " me@home\n") == key_of('k'));
    CHECK_FALSE(ssh_agent::parse_public_key(replace_all(line, "ssh-ed25519", "ssh-rsa")));
    CHECK_FALSE(ssh_agent::parse_public_key("-----BEGIN OPENSSH PRIVATE KEY-----\n"));
    CHECK_FALSE(ssh_agent::parse_public_key("ssh-ed25519"));
}

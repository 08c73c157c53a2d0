// What a command sends to the filter before the user's ssh-agent.
#include "orchestrator/policy/signing/agent_messages.hpp"
#include "proto/base/text.hpp"
#include "tests/fuzz/fuzz.hpp"

namespace cordon::fuzz {
namespace {

constexpr std::string_view key = "key";

// Built anew from the hash alone, so nothing else of the command's can be in it.
bool is_gits(std::string_view message, const std::string& hash) {
    using ssh_agent::framed;
    const std::string data = concat("SSHSIG", framed("git"), framed(""),
                                    framed(hash.size() == 32 ? "sha256" : "sha512"), framed(hash));
    return message.substr(0, message.size() - 1) ==
           concat('\15', framed(key), framed(data), std::string(3, '\0'));
}

std::string account_of(const Pieces& pieces) {
    std::string received;
    std::string account;
    for (const std::string_view piece : pieces) {
        received += piece;
        for (;;) {
            const Result<std::optional<std::string>> taken = ssh_agent::take_message(received);
            if (!taken) return account + "too long";
            const std::optional<std::string>& message = *taken;
            if (!message) break;
            const ssh_agent::Request request = ssh_agent::judge(*message, key);
            if (request.kind == ssh_agent::Request::Kind::sign)
                require(is_gits(*message, request.hash), "only git's messages are signed", *message);
            static_cast<void>(ssh_agent::is_signature(*message));
            account += concat(static_cast<int>(request.kind), request.wanted, "\n");
        }
    }
    return account;
}

}  // namespace

void agent_requests(std::string_view input) {
    require_same_however_split(input, account_of);
    if (const std::optional<std::string> parsed = ssh_agent::parse_public_key(input))
        require(ssh_agent::parse_public_key(ssh_agent::format_public_key(*parsed)) == parsed,
                "a key keeps its meaning");
}

}  // namespace cordon::fuzz

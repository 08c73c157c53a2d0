#include "orchestrator/policy/signing/agent_messages.hpp"

#include "proto/base/text.hpp"

namespace cordon::ssh_agent {
namespace {

constexpr char failed = 5;
constexpr char list_request = 11;
constexpr char list_answer = 12;
constexpr char sign_request = 13;
constexpr char sign_answer = 14;
constexpr char extension_request = 27;

// Once it has run out, it gives only empty values, and is never at its end.
class Reader {
public:
    explicit Reader(std::string_view bytes) : rest_(bytes) {}

    std::string_view bytes(size_t count) {
        is_short_ = is_short_ || count > rest_.size();
        if (is_short_) return {};
        const std::string_view taken = rest_.substr(0, count);
        rest_.remove_prefix(count);
        return taken;
    }

    uint32_t number() {
        uint32_t value = 0;
        for (const char byte : bytes(4)) value = value << 8U | static_cast<unsigned char>(byte);
        return value;
    }

    std::string_view string() { return bytes(number()); }
    bool is_at_end() const { return !is_short_ && rest_.empty(); }

private:
    std::string_view rest_;
    bool is_short_ = false;
};

std::string encoded(size_t number) {
    std::string bytes;
    for (const unsigned shift : {24U, 16U, 8U, 0U})
        bytes.push_back(static_cast<char>(number >> shift & 0xffU));
    return bytes;
}

Request refusal(std::string_view wanted) {
    return {.wanted = wanted};
}

// OpenSSH's PROTOCOL.sshsig. A login starts with the length of a session's id, which "SSHS" is too large to
// be.
Request judge_data(std::string_view data) {
    Reader reader(data);
    if (reader.bytes(6) != "SSHSIG") return refusal("a login, or a signature of another kind");
    if (reader.string() != "git") return refusal("a signature that is not for git");
    const std::string_view reserved = reader.string();
    const std::string_view algorithm = reader.string();
    const std::string_view hash = reader.string();
    const bool is_hash =
        (algorithm == "sha256" && hash.size() == 32) || (algorithm == "sha512" && hash.size() == 64);
    if (!reader.is_at_end() || !reserved.empty() || !is_hash) return refusal("a malformed signature");
    return {Request::Kind::sign, std::string(hash)};
}

Request judge_signing(std::string_view body, std::string_view key) {
    // They choose RSA's hash.
    constexpr std::array<uint32_t, 3> known_flags{0, 2, 4};
    Reader reader(body);
    const std::string_view wanted_key = reader.string();
    const std::string_view data = reader.string();
    const uint32_t flags = reader.number();
    if (!reader.is_at_end() || !contains(known_flags, flags)) return refusal("a malformed signature");
    return !key.empty() && wanted_key == key ? judge_data(data) : refusal("another key");
}

}  // namespace

Result<std::optional<std::string>> take_message(std::string& received) {
    constexpr size_t prefix = 4;
    if (received.size() < prefix) return std::optional<std::string>();
    const size_t length = Reader(received).number();
    if (length == 0 || length > longest_message) return error("a message of ", length, " bytes");
    if (received.size() < prefix + length) return std::optional<std::string>();
    std::optional<std::string> message = received.substr(prefix, length);
    received.erase(0, prefix + length);
    return message;
}

std::string framed(std::string_view message) {
    return concat(encoded(message.size()), message);
}

Request judge(std::string_view message, std::string_view key) {
    if (message.starts_with(sign_request)) return judge_signing(message.substr(1), key);
    if (message.starts_with(list_request) && message.size() == 1) return {Request::Kind::list};
    if (message.starts_with(extension_request)) return {Request::Kind::extension};
    return refusal("a change to the agent");
}

std::string failure() {
    return concat(failed);
}

std::string list_of(std::string_view key) {
    return concat(list_answer, encoded(1), framed(key), framed("for signing with git"));
}

bool is_signature(std::string_view message) {
    Reader reader(message);
    return reader.bytes(1).starts_with(sign_answer) && !reader.string().empty() && reader.is_at_end();
}

std::optional<std::string> parse_public_key(std::string_view line) {
    const std::string first_line = replace_all(trim(line.substr(0, line.find('\n'))), "\t", " ");
    const std::vector<std::string_view> words = split(first_line, ' ');
    std::optional<std::string> key = words.size() < 2 ? std::nullopt : from_base64(words[1]);
    if (!key || key->size() > longest_message / 2 || Reader(*key).string() != words[0] ||
        printable(words[0]) != words[0])
        return std::nullopt;
    return key;
}

std::string format_public_key(std::string_view key) {
    return concat(Reader(key).string(), " ", to_base64(key));
}

}  // namespace cordon::ssh_agent

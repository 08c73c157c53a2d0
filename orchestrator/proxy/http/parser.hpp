// HTTP/1 messages from bytes, through Beast. No I/O, and no Boost in this header.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <vector>

#include "orchestrator/support/failure.hpp"

namespace cordon::proxy::http {

inline constexpr size_t head_limit = size_t{64} * 1024;

// A message that must not be passed on, and the status that says so.
class BadMessage : public Failure {
public:
    template <typename... Parts>
    explicit BadMessage(int status, const Parts&... parts) : Failure(concat(parts...)), status_(status) {}

    int status() const { return status_; }

private:
    int status_;
};

struct Header {
    std::string name;
    std::string value;

    bool is(std::string_view lower_name) const;
};

enum class Framing : uint8_t { none, length, chunked, until_close };

struct Head {
    std::string method;  // of a request
    std::string target;
    int status = 0;  // of a response
    std::string reason;
    bool is_http10 = false;
    std::vector<Header> headers;
    Framing framing = Framing::none;

    bool has(std::string_view lower_name) const;
    // The comma-separated items of every such header, in lower case.
    std::vector<std::string> tokens(std::string_view lower_name) const;
};

// Reads one message. It throws BadMessage, and refuses all framing that two parsers could read differently.
class Parser {
public:
    static Parser for_request();
    static Parser for_response(bool answers_head);
    // Only its status counts, whatever its headers say of a body.
    static Parser for_tunnel_answer(size_t limit);

    Parser(Parser&&) noexcept;
    ~Parser();

    // Each takes what it can off the front of `buffer`. The head is returned once, when it is whole.
    std::optional<Head> take_head(std::string& buffer);
    // The body's own bytes, without chunk framing.
    std::string take_body(std::string& buffer);
    // Throws if the body was cut short.
    void end_of_input();

    bool is_done() const;
    const std::vector<Header>& trailers() const;

    class State;

private:
    explicit Parser(std::unique_ptr<State> state);

    std::unique_ptr<State> state_;
};

}  // namespace cordon::proxy::http

// JSON-RPC 2.0 messages. Pure.
#pragma once

#include <chrono>
#include <functional>
#include <optional>
#include <variant>

#include "orchestrator/support/failure.hpp"
#include "proto/json/field.hpp"

namespace cordon::rpc {

enum class Code : int16_t {
    not_json = -32700,
    not_a_request = -32600,
    no_such_method = -32601,
    bad_parameter = -32602,
    failed = -32000,
    not_found = -32001,
    limit = -32002,
    not_the_owner = -32003,
    shutting_down = -32004,
    conflict = -32005,
    bad_token = -32006,
    too_fast = -32007,
    file = -32008,
    unsupported_revision = -32022,  // MCP's
};

class Fault : public Failure {
public:
    template <typename... Parts>
    explicit Fault(Code code, const Parts&... parts) : Failure(concat(parts...)), code_(code) {}

    Fault(std::chrono::milliseconds retry_after, std::string_view text)
        : Failure(text),
          code_(Code::too_fast),
          data_(Json::object().set("retryAfterMs", Json::integer(retry_after.count()))) {}

    Fault with_data(Json data) && {
        data_ = std::move(data);
        return std::move(*this);
    }

    Code code() const { return code_; }
    // Null if there is none.
    const Json& data() const { return data_; }

private:
    Code code_;
    Json data_;
};

struct Request {
    std::optional<Json> id;  // without one, no answer is wanted
    std::string method;
    Json params = Json::object();
    // Throws if it is of a batch whose answer has grown too large.
    std::function<void()> require_room = [] {};
};

inline constexpr size_t batch_limit = 1024;

struct Parcel {
    std::vector<Request> requests;
    std::vector<Json> rejections;  // the answers to what was no request
    bool is_batch = false;
};

Parcel parse_parcel(std::string_view line);

Json request_message(std::optional<int64_t> id, std::string_view method, Json params);
Json result_message(Json id, Json result);
Json error_message(Json id, Code code, std::string_view text, Json data = {});

// A request's parameters, read with messages that name the key.
class Params {
public:
    explicit Params(Request& request) : document_(std::move(request.params), request.method) {}

    Field root() { return document_.root(); }
    Field operator[](std::string_view key) { return root()[key]; }
    // Throws the first mistake so far.
    void verify() const;

private:
    Document document_;
};

}  // namespace cordon::rpc

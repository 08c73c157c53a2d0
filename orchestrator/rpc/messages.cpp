#include "orchestrator/rpc/messages.hpp"

namespace cordon::rpc {
namespace {

using Kind = Json::Kind;

// Ids come back in every notification.
constexpr size_t longest_id = 1024;

Json envelope() {
    return Json::object().set("jsonrpc", Json::bytes("2.0"));
}

// All of a message is on one line, so naming it would only be noise.
void forget_lines(Json& value) {
    value.line = 0;
    for (Json& item : value.items) forget_lines(item);
}

void add_request(Json message, Parcel& parcel) {
    const auto is_text = [](const Json* value) { return value != nullptr && value->kind == Kind::string; };
    const Json* id = message.find("id");
    const Json* version = message.find("jsonrpc");
    const Json* method = message.find("method");
    const bool has_usable_id = id != nullptr && id->text.size() <= longest_id &&
                               contains(std::array{Kind::string, Kind::number, Kind::null}, id->kind);
    std::string_view complaint;
    if (message.kind != Kind::object) {
        complaint = "a request must be an object";
    } else if (id != nullptr && !has_usable_id) {
        complaint = R"("id" must be a number or a short string)";
    } else if (!is_text(version) || version->text != "2.0") {
        complaint = R"("jsonrpc" must be "2.0")";
    } else if (!is_text(method)) {
        complaint = R"("method" must be a string)";
    }
    if (!complaint.empty()) {
        return parcel.rejections.push_back(
            error_message(has_usable_id ? *id : Json(), Code::not_a_request, complaint));
    }
    Request& request = parcel.requests.emplace_back();
    if (id != nullptr) request.id = *id;
    request.method = method->text;
    const auto params = std::ranges::find(message.items, "params", &Json::key);
    const bool is_empty = params == message.items.end() || params->kind == Kind::null ||
                          (params->kind == Kind::array && params->items.empty());
    if (!is_empty) request.params = std::move(*params);
}

}  // namespace

Parcel parse_parcel(std::string_view line) {
    Parcel parcel;
    const auto reject = [&](Code code, std::string_view text) {
        parcel.rejections.push_back(error_message(Json(), code, text));
        return std::move(parcel);
    };
    // In brackets, a lone number or string parses too, and can be told from what is not JSON.
    Result<Json> wrapped = parse_json(concat("[", line, "]"), "request", JsonDialect::strict);
    if (!wrapped) return reject(Code::not_json, wrapped.failure().message);
    if (wrapped->items.size() != 1) return reject(Code::not_json, "a line must hold one message");
    Json& message = wrapped->items.front();
    forget_lines(message);
    if (message.kind != Kind::array) {
        add_request(std::move(message), parcel);
        return parcel;
    }
    if (message.items.empty() || message.items.size() > batch_limit) {
        return reject(Code::not_a_request, concat("a batch must hold 1 to ", batch_limit, " requests"));
    }
    parcel.is_batch = true;
    for (Json& each : message.items) add_request(std::move(each), parcel);
    return parcel;
}

Json request_message(std::optional<int64_t> id, std::string_view method, Json params) {
    Json message = envelope();
    if (id) message.set("id", Json::integer(*id));
    return std::move(message).set("method", Json::bytes(method)).set("params", std::move(params));
}

Json result_message(Json id, Json result) {
    return envelope().set("id", std::move(id)).set("result", std::move(result));
}

Json error_message(Json id, Code code, std::string_view text, Json data) {
    Json error = Json::object();
    error.set("code", Json::integer(static_cast<int64_t>(code))).set("message", Json::bytes(printable(text)));
    if (data.kind != Json::Kind::null) error.set("data", std::move(data));
    return envelope().set("id", std::move(id)).set("error", std::move(error));
}

void Params::verify() const {
    if (const Status status = document_.status(); !status) {
        throw Fault(Code::bad_parameter, status.failure().message);
    }
}

}  // namespace cordon::rpc

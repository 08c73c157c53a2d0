#include "orchestrator/cli/mcp/protocol.hpp"

#include <tuple>

namespace cordon::cli::mcp {
namespace {

constexpr std::string_view stateless_revision = "2026-07-28";
constexpr std::array<std::string_view, 4> handshake_revisions{"2025-11-25", "2025-06-18", "2025-03-26",
                                                              "2024-11-05"};

constexpr std::string_view revision_key = "io.modelcontextprotocol/protocolVersion";
constexpr std::string_view capabilities_key = "io.modelcontextprotocol/clientCapabilities";

Json served_revisions() {
    Json all = Json::array().add(Json::bytes(stateless_revision));
    for (const std::string_view each : handshake_revisions) all.add(Json::bytes(each));
    return all;
}

Json server_identity() {
    return Json::object().set("name", Json::bytes("cordon")).set("version", Json::bytes(CORDON_VERSION));
}

Json server_description() {
    constexpr std::string_view instructions =
        "These tools work in one sandbox, under a policy that only the user can change. If something is "
        "denied, "
        "tell the user what you need and why. A change to a file that the user's own tools obey, such as a "
        "git "
        "hook or an editor's settings, may be held: you see it, and the user gets it only after approving "
        "it.";
    return Json::object()
        .set("capabilities", Json::object().set("tools", Json::object()))
        .set("instructions", Json::bytes(instructions));
}

}  // namespace

Era era_of(std::string_view method, rpc::Params& params) {
    const Field meta = params["_meta"];
    if (method == "initialize" ||
        (method != "server/discover" && !meta[revision_key] && !meta[capabilities_key]))
        return Era::handshake;
    const std::string wanted = params.root().required("_meta").required(revision_key).text();
    params.verify();
    if (contains(handshake_revisions, wanted)) return Era::handshake;
    if (wanted != stateless_revision) {
        throw rpc::Fault(rpc::Code::unsupported_revision, "cordon does not speak MCP revision ",
                         quote(wanted))
            .with_data(
                Json::object().set("supported", served_revisions()).set("requested", Json::bytes(wanted)));
    }
    std::ignore = meta.required(capabilities_key).members();
    params.verify();
    return Era::stateless;
}

Json initialize_result(rpc::Params& params) {
    const std::string wanted = params["protocolVersion"].text();
    params.verify();
    return server_description()
        .set("protocolVersion",
             Json::bytes(contains(handshake_revisions, wanted) ? wanted : handshake_revisions.front()))
        .set("serverInfo", server_identity());
}

Json discover_result() {
    return cacheable(server_description().set("supportedVersions", served_revisions()));
}

Json cacheable(Json result) {
    constexpr int64_t an_hour = 3'600'000;
    return std::move(result).set("ttlMs", Json::integer(an_hour)).set("cacheScope", Json::bytes("public"));
}

Json stateless_result(Json result) {
    if (result.find("_meta") == nullptr) result.set("_meta", Json::object());
    std::ranges::find(result.items, "_meta", &Json::key)
        ->set("io.modelcontextprotocol/serverInfo", server_identity());
    return std::move(result).set("resultType", Json::bytes("complete"));
}

// There is no structuredContent, since Claude Code would show the model that instead of the text.
Json to_json(ToolAnswer answer) {
    Json content = Json::object().set("type", Json::bytes("text")).set("text", Json::bytes(answer.text));
    Json result = Json::object()
                      .set("content", Json::array().add(std::move(content)))
                      .set("isError", Json::boolean(answer.is_error));
    if (answer.run_result.kind != Json::Kind::null)
        result.set("_meta", Json::object().set("cordon/result", std::move(answer.run_result)));
    return result;
}

std::optional<Json> progress_token(rpc::Params& params) {
    // It comes back in every notification.
    constexpr size_t longest = 1024;
    const Field token = params["_meta"]["progressToken"];
    if (!token || token.is(Json::Kind::null)) return std::nullopt;
    if ((!token.is(Json::Kind::string) && !token.is(Json::Kind::number)) ||
        token.value()->text.size() > longest)
        token.reject("must be a number or a short string");
    params.verify();
    return *token.value();
}

}  // namespace cordon::cli::mcp

// MCP's revisions, and the shapes of its messages. Pure.
#pragma once

#include "orchestrator/rpc/messages.hpp"

namespace cordon::cli::mcp {

// Until 2025-11-25 a client began with `initialize`. Since 2026-07-28 each request names its revision.
enum class Era : uint8_t { handshake, stateless };

// Throws if the request names a revision that is not served, or lacks what that requires.
Era era_of(std::string_view method, rpc::Params& params);

Json initialize_result(rpc::Params& params);
Json discover_result();
// Lets a client keep a result that never changes.
Json cacheable(Json result);
// With what every result of the stateless era has.
Json stateless_result(Json result);

struct ToolAnswer {
    std::string text;  // for the model
    bool is_error = false;
    Json run_result;  // for programs; null unless a command ran
};

Json to_json(ToolAnswer answer);

// Nothing unless the client wants to hear of progress.
std::optional<Json> progress_token(rpc::Params& params);

}  // namespace cordon::cli::mcp

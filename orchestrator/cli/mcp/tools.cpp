#include "orchestrator/cli/mcp/tools.hpp"

#include "orchestrator/rpc/connection.hpp"

namespace cordon::cli::mcp {
namespace {

struct OfferedTool {
    std::string_view name;
    Tool tool;
    bool only_reads;
    std::string_view description;
    std::string_view schema;
};

constexpr std::array offered_tools{
    OfferedTool{"run", run_in_sandbox, false,
                "Runs a shell command in the sandbox. Returns stdout, then stderr, then the exit code if it "
                "is not 0, and what was "
                "denied, held or changed. Of long output you get the start and the end. Calls share /tmp, "
                "localhost and "
                "background processes, but not the current folder or variables.",
                R"({"required": ["command"], "properties": {
        "command": {"type": "string", "description": "For bash -c."},
        "cwd": {"type": "string", "description": "Where it starts; the project's folder by default."},
        "stdin": {"type": "string"},
        "timeoutMs": {"type": "integer", "minimum": 1, "description": "120000 unless the policy has a limit."}}})"},
    OfferedTool{"read_output", read_output, true,
                "Reads or searches what an earlier answer left out, without running anything again.",
                R"({"required": ["id"], "properties": {
        "id": {"type": "integer", "minimum": 1, "description": "As that answer gave it."},
        "offset": {"type": "integer", "minimum": 0, "description": "In bytes."},
        "find": {"type": "string", "description": "Lists only the lines with this exact text, each after its offset."}}})"},
    OfferedTool{"read_file", read_sandbox_file, true,
                "Reads a file in the sandbox. A long one comes a page at a time, with a last line that says "
                "where to go on.",
                R"({"required": ["path"], "properties": {
        "path": {"type": "string", "description": "Absolute, or from the project's folder."},
        "line": {"type": "integer", "minimum": 1, "description": "The first to read."},
        "lines": {"type": "integer", "minimum": 1, "description": "How many at most."},
        "offset": {"type": "integer", "minimum": 0, "description": "In bytes, instead of line."}}})"},
    OfferedTool{"write_file", write_sandbox_file, false,
                "Creates a file in the sandbox, with the folders above it, or replaces all of its content.",
                R"({"required": ["path", "content"], "properties": {
        "path": {"type": "string", "description": "Absolute, or from the project's folder."},
        "content": {"type": "string"},
        "append": {"type": "boolean", "description": "Adds to the end instead."}}})"},
    OfferedTool{"edit_file", edit_sandbox_file, false, "Replaces a piece of text in a file in the sandbox.",
                R"({"required": ["path", "old", "new"], "properties": {
        "path": {"type": "string", "description": "Absolute, or from the project's folder."},
        "old": {"type": "string", "description": "Exactly as the file has it, and there only once."},
        "new": {"type": "string"},
        "all": {"type": "boolean", "description": "Replaces every occurrence instead."}}})"},
    OfferedTool{"list_files", list_sandbox_files, true,
                "Lists one folder in the sandbox, with the sizes of files. A folder's name ends in a slash.",
                R"({"properties": {
        "path": {"type": "string", "description": "The project's folder by default."},
        "after": {"type": "string", "description": "Only names that sort later than this."}}})"},
    OfferedTool{"show_changes", show_changes, true,
                "Lists the files that your calls have changed, step by step, and the changes that wait for "
                "the user's approval. "
                "With a step, shows it as a diff.",
                R"({"properties": {
        "step": {"type": "integer", "minimum": 1},
        "path": {"type": "string", "description": "Only this file or folder."}}})"},
};

}  // namespace

Task<std::shared_ptr<Sandbox>> ToolCall::enter() const {
    params->verify();
    std::shared_ptr<Sandbox> sandbox = co_await session->sandbox();
    if (is_withdrawn) throw rpc::Withdrawn();
    co_return sandbox;
}

Tool find_tool(std::string_view name) {
    std::vector<std::string_view> names;
    for (const OfferedTool& each : offered_tools) {
        if (each.name == name) return each.tool;
        names.push_back(each.name);
    }
    throw rpc::Fault(rpc::Code::bad_parameter, "there is no tool ", quote(name), "; there are ",
                     join(names, ", "));
}

Json list_tools() {
    Json tools = Json::array();
    for (const OfferedTool& each : offered_tools) {
        Json schema = or_throw(parse_json(each.schema, each.name));
        schema.set("type", Json::bytes("object")).set("additionalProperties", Json::boolean(false));
        tools.add(
            Json::object()
                .set("name", Json::bytes(each.name))
                .set("description", Json::bytes(each.description))
                .set("inputSchema", std::move(schema))
                .set("annotations", Json::object().set("readOnlyHint", Json::boolean(each.only_reads))));
    }
    return Json::object().set("tools", std::move(tools));
}

}  // namespace cordon::cli::mcp

#include "orchestrator/policy/tool_settings/table.hpp"

#include "orchestrator/support/failure.hpp"
#include "policies/data.hpp"

namespace cordon::tool_settings {
namespace {

constexpr std::array<Named<LoginStyle>, 7> login_style_names{{
    {"python", LoginStyle::python},
    {"npm", LoginStyle::npm},
    {"yarn", LoginStyle::yarn},
    {"bun", LoginStyle::bun},
    {"cargo", LoginStyle::cargo},
    {"maven", LoginStyle::maven},
    {"netrc", LoginStyle::netrc},
}};

const Tool& find_tool(const std::vector<Tool>& all, std::string_view name) {
    const auto found = std::ranges::find(all, name, &Tool::name);
    ASSERT(found != all.end());
    return *found;
}

Tool read_tool(const Field& entry, const std::vector<Tool>& earlier) {
    entry.only({"like", "syntax", "logins", "paths", "loginPaths", "chosenBy", "variables", "keep", "drop",
                "named", "certificates"});
    Tool tool = entry["like"] ? find_tool(earlier, entry["like"].text()) : Tool();
    tool.name = entry.key();
    if (const Field syntax = entry["syntax"]) tool.syntax = syntax.choice(syntax_names);
    if (const Field logins = entry["logins"]) tool.logins = logins.choice(login_style_names);
    tool.paths = entry["paths"].texts();
    tool.login_paths = entry["loginPaths"].texts();
    tool.chosen_by = entry["chosenBy"].texts();
    tool.variables = entry["variables"].texts();
    std::ranges::move(entry["keep"].texts(), std::back_inserter(tool.keep));
    std::ranges::move(entry["drop"].texts(), std::back_inserter(tool.drop));
    std::ranges::move(entry["named"].texts(), std::back_inserter(tool.named));
    std::ranges::move(entry["certificates"].texts(), std::back_inserter(tool.certificates));
    return tool;
}

std::vector<Tool> read_table() {
    constexpr std::string_view name = "tool-settings.json";
    Document table(or_throw(parse_json(embedded::tool_settings_json, name)), name);
    std::vector<Tool> all;
    for (const Field& entry : table.root().members()) all.push_back(read_tool(entry, all));
    or_throw(table.status());
    return all;
}

}  // namespace

const std::vector<Tool>& tools() {
    static const std::vector<Tool> all = read_table();
    return all;
}

const Tool& tool_named(std::string_view name) {
    return find_tool(tools(), name);
}

}  // namespace cordon::tool_settings

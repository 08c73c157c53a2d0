// Package managers' settings. The first line names the tool.
#include "orchestrator/policy/tool_settings/clean.hpp"
#include "orchestrator/policy/tool_settings/logins.hpp"
#include "tests/fuzz/fuzz.hpp"

namespace cordon::fuzz {

void settings_of_tools(std::string_view input) {
    using tool_settings::Tool;
    const std::vector<Tool>& tools = tool_settings::tools();
    const auto tool = std::ranges::find(tools, take_line(input), &Tool::name);
    if (tool == tools.end()) return;
    const Result<Json> settings = parse(tool->syntax, input);
    if (!settings) return require_printable(settings.failure().message);
    static_cast<void>(logins_in(*tool, std::array{*settings}, {{"TOKEN", "from-a-variable"}}));
    if (tool->paths.empty()) return;

    const std::string copy = format(tool->syntax, clean(*tool, *settings).settings);
    const Result<Json> again = parse(tool->syntax, copy);
    require(static_cast<bool>(again), "a copy can be read", copy);
    for (const tool_settings::Login& login : logins_in(*tool, std::array{*again}, {})) {
        require(false, "a copy holds no login", concat(login.secret, " in ", copy));
    }
}

}  // namespace cordon::fuzz

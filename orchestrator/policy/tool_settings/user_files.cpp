#include "orchestrator/policy/tool_settings/user_files.hpp"

#include "orchestrator/policy/resolve/files.hpp"
#include "proto/rules/paths.hpp"

namespace cordon::tool_settings {

std::string host_path(std::string_view usual, const UserContext& caller) {
    const std::string_view start = usual.substr(0, usual.find('/'));
    std::string folder = caller.home;
    if (start == "$XDG_CONFIG_HOME") folder = caller.config_home();
    if (start == "$CARGO_HOME")
        folder = caller.trusted().variable("CARGO_HOME").value_or(join_path(caller.home, ".cargo"));
    return join_path(folder, usual.substr(start.size() + 1));
}

std::vector<UserFile> find_files(const Tool& tool, std::span<const std::string> paths,
                                 const UserContext& caller) {
    std::vector<UserFile> files;
    if (caller.home.empty() || paths.empty()) return files;
    const auto add = [&](const std::string& path, const std::string& usual, const std::string& variable) {
        // A relative one is the project's, or a word such as Go's "off".
        if (!path.starts_with('/') || !exists(path)) return;
        Location location = locate(path);
        if (location.kind == FileKind::file && !is_kernel_path(location.path))
            files.push_back({path, usual, variable, std::move(location)});
    };
    for (const std::string& variable : tool.chosen_by) {
        if (const std::optional<std::string> chosen = caller.trusted().variable(variable)) {
            add(chosen->starts_with("~/") ? host_path(*chosen, caller) : *chosen, paths.front(), variable);
            return files;
        }
    }
    for (const std::string& usual : paths) add(host_path(usual, caller), usual, "");
    return files;
}

bool could_be_planted(const Location& location, const PathRules& granted, const std::string& project) {
    const auto is_open = [&](const std::string& path) {
        return granted.decide(path).write || (!project.empty() && is_within(path, project));
    };
    return is_open(location.path) || std::ranges::any_of(location.links, is_open, &Link::path);
}

Result<Json> read_settings(const Tool& tool, const UserFile& file) {
    const std::optional<std::string> text = read_located_file(file.location.path);
    if (!text) return error("it cannot be read, or is larger than 4 MiB");
    return parse(tool.syntax, *text);
}

}  // namespace cordon::tool_settings

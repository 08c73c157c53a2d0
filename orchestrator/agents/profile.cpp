#include "orchestrator/agents/profile.hpp"

#include "orchestrator/policy/policy.hpp"
#include "orchestrator/policy/resolve/files.hpp"
#include "orchestrator/policy/tool_settings/user_files.hpp"
#include "orchestrator/support/failure.hpp"
#include "policies/agent_profiles.hpp"
#include "proto/rules/paths.hpp"

namespace cordon::agents {
namespace {

constexpr uint64_t format_version = 1;
constexpr std::string_view file_ending = ".json";

constexpr std::array<Named<std::string_view>, 6> built_in{{
    {"claude", embedded::claude_json},
    {"codex", embedded::codex_json},
    {"copilot", embedded::copilot_json},
    {"gemini", embedded::gemini_json},
    {"opencode", embedded::opencode_json},
    {"pi", embedded::pi_json},
}};

std::optional<std::string_view> built_in_text(std::string_view name) {
    const auto* found = std::ranges::find(built_in, name, &Named<std::string_view>::name);
    return found == built_in.end() ? std::nullopt : std::optional(found->value);
}

bool is_name(std::string_view name) {
    return !name.empty() && name.size() <= 64 && !name.starts_with('-') &&
           name.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789-_") == std::string_view::npos;
}

std::string users_folder(const UserContext& caller) {
    return caller.config_home().empty() ? "" : join_path(caller.config_home(), "cordon/agents");
}

// Empty if there is none.
std::string users_file(const std::string& name, const UserContext& caller) {
    if (!is_name(name) || users_folder(caller).empty()) return {};
    const std::string path = join_path(users_folder(caller), concat(name, file_ending));
    return exists(path) ? path : "";
}

std::string path_from(std::string_view written, const Field& place) {
    if (written.starts_with("~/.") && normal_path(written.substr(1)) == written.substr(1))
        return std::string(written.substr(2));
    place.reject(R"(must be a plain path that starts with "~/.", as only those are private)");
    return {};
}

std::vector<std::string> read_paths(const Field& list) {
    std::vector<std::string> paths;
    for (const Field& each : list.elements()) paths.push_back(path_from(each.text(), each));
    return paths;
}

std::vector<HostPattern> read_hosts(const Field& list) {
    std::vector<HostPattern> hosts;
    for (const Field& each : list.elements()) {
        const Result<HostRule> rule = parse_allowed_host(each.text());
        if (rule) {
            hosts.push_back(rule->pattern);
        } else {
            each.reject(concat("is not a host rule: ", rule.failure().message));
        }
    }
    return hosts;
}

std::string variable_from(std::string_view name, const Field& place) {
    if (name.empty() || contains(name, '=') || contains(name, '\0')) place.reject("must name a variable");
    return std::string(name);
}

Json read_object(const Field& field) {
    return field.members().empty() ? Json::object() : *field.value();
}

void check_shape(const Field& shape) {
    for (const Field& member : shape.members()) {
        if (member.is(Json::Kind::object)) {
            check_shape(member);
        } else if (member.is(Json::Kind::array) ? member.texts().empty() : !member.boolean()) {
            member.reject("must be true, a list of the values to share, or an object");
        }
    }
}

Key read_key(const Field& field, const std::vector<SettingsFile>& settings) {
    field.only({"variable", "baseUrl", "hosts", "defaults"});
    const auto variable = [&](const Field& name) { return name ? variable_from(name.text(), name) : ""; };
    Key key{variable(field.required("variable")), variable(field["baseUrl"]), read_hosts(field["hosts"])};
    if (key.hosts.empty() && key.base_url.empty()) field.reject(R"(needs "hosts" or "baseUrl")");
    for (const Field& file : field["defaults"].members()) {
        const std::string path = path_from(file.key(), file);
        if (std::ranges::count(settings, path, &SettingsFile::path) == 0)
            file.reject(R"(must be among "settings" too)");
        key.defaults[path] = read_object(file);
    }
    return key;
}

void read_files(const Field& root, Profile& profile) {
    for (const Field& variable : root["movedBy"].members()) {
        for (const Field& each : variable.members()) {
            profile.moves.push_back(
                {variable_from(variable.key(), variable), path_from(each.key(), each), each.text()});
        }
    }
    for (const Field& file : root["settings"].members()) {
        file.only({"keep", "drop", "named", "set"});
        profile.settings.push_back({path_from(file.key(), file), file["keep"].texts(), file["drop"].texts(),
                                    file["named"].texts(), read_object(file["set"])});
    }
    for (const Field& file : root["login"].members()) {
        check_shape(file);
        profile.logins.push_back({path_from(file.key(), file), read_object(file)});
    }
}

Profile parse_profile(const std::string& name, const std::string& file, std::string_view text) {
    const std::string label = file.empty() ? name : printable(file);
    Document document(or_throw(parse_json(text, label)), label);
    const Field root = document.root();
    if (root.required("version").integer(1, INT32_MAX) > format_version)
        root["version"].reject("is that of a format which needs a newer cordon");
    root.only({"$schema", "version", "program", "installedIn", "arguments", "env", "hosts", "unreportedHosts",
               "keys", "state", "movedBy", "shown", "skills", "settings", "login"});
    Profile profile{.name = name,
                    .file = file,
                    .program = root.required("program").text(),
                    .installed_in = read_paths(root["installedIn"]),
                    .arguments = root["arguments"].texts(),
                    .hosts = read_hosts(root["hosts"]),
                    .unreported_hosts = root["unreportedHosts"].texts(),
                    .state = read_paths(root["state"]),
                    .shown = read_paths(root["shown"]),
                    .skills = read_paths(root["skills"])};
    const std::string& program = profile.program;
    if (program.empty() ||
        (contains(program, '/') && !program.starts_with('/') && !program.starts_with("~/")))
        root["program"].reject("must be a name to find on PATH, or a path that starts with / or ~/");
    for (const Field& each : root["env"].members())
        profile.environment[variable_from(each.key(), each)] = each.text();
    read_files(root, profile);
    for (const Field& key : root["keys"].elements()) profile.keys.push_back(read_key(key, profile.settings));
    or_throw(document.status());
    return profile;
}

}  // namespace

std::string Profile::hosts_path(const std::string& path, const UserContext& caller) const {
    for (const Move& move : moves) {
        const std::optional<std::string> folder = caller.variable(move.variable);
        if (folder && is_within("/" + path, "/" + move.usual)) {
            return normal_path(concat(join_path(caller.workspace, *folder), "/", move.beneath,
                                      path.substr(move.usual.size())));
        }
    }
    return normal_path(join_path(caller.home, path));
}

bool has_profile(const std::string& name, const UserContext& caller) {
    return built_in_text(name) || !users_file(name, caller).empty();
}

std::vector<std::string> profile_names(const UserContext& caller) {
    std::set<std::string> names;
    for (const auto& each : built_in) names.emplace(each.name);
    for (const FolderEntry& entry : list_folder(users_folder(caller)).or_empty()) {
        if (!entry.name.ends_with(file_ending)) continue;
        const std::string name = entry.name.substr(0, entry.name.size() - file_ending.size());
        if (is_name(name)) names.insert(name);
    }
    return {names.begin(), names.end()};
}

Profile load_profile(const std::string& name, const UserContext& caller) {
    const std::string file = users_file(name, caller);
    if (file.empty()) {
        if (const auto text = built_in_text(name)) return parse_profile(name, file, *text);
        const std::vector<std::string> names = profile_names(caller);
        const std::string guess = suggestion(name, std::vector<std::string_view>(names.begin(), names.end()));
        throw Failure("there is no profile for the agent ", quote(name),
                      guess.empty() ? "; see cordon agent --list" : guess);
    }
    const Location location = locate(file);
    const std::string home = caller.home.empty() ? "" : locate(caller.home).path;
    if (tool_settings::could_be_planted(location, {}, find_project(caller.workspace, home))) {
        throw Failure(quote(file), " lies in this project, where a command could have written it; ",
                      "keep profiles outside every project");
    }
    const std::optional<std::string> text = read_located_file(location.path);
    if (!text) throw Failure(quote(file), " cannot be read, or is larger than 4 MiB");
    return parse_profile(name, file, *text);
}

}  // namespace cordon::agents

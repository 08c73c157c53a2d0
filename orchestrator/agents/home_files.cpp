#include "orchestrator/agents/home_files.hpp"

#include "orchestrator/agents/documents.hpp"
#include "orchestrator/policy/resolve/files.hpp"
#include "orchestrator/policy/tool_settings/syntax.hpp"
#include "orchestrator/state/store.hpp"
#include "orchestrator/support/failure.hpp"
#include "orchestrator/workspace/home/files.hpp"
#include "orchestrator/workspace/trees.hpp"

namespace cordon::agents {
namespace {

using tool_settings::Syntax;

bool is_toml(std::string_view path) {
    return path.ends_with(".toml");
}

std::map<std::string, std::string> values_for(const Plan& plan, const Policy& policy) {
    // Claude Code asks before it uses a key whose last 20 characters it has not seen.
    constexpr size_t ending = 20;
    std::string key;
    if (const auto found = policy.stand_ins.find(plan.first_key); found != policy.stand_ins.end())
        key = found->second;
    return {{"{workspace}", policy.workspace},
            {"{project}", policy.project},
            {"{baseUrl}", plan.base_url},
            {"{keyEnding}", key.substr(key.size() - std::min(key.size(), ending))}};
}

// Returns what was given, which the next start compares with.
Json update_settings(const std::string& home, const PlannedSettings& file,
                     const std::map<std::string, std::string>& values, const Json& given_before) {
    const Json defaults = filled_in(file.defaults, values);
    const Json set = filled_in(file.set, values);
    Json given = overlaid(overlaid(defaults, file.users), set);
    const Json found = read_document(home, file.path).value_or(Json::object());
    const Json kept = found.items.empty() ? given : merged(given_before, given, found, Depth::any);
    const Json wanted = overlaid(overlaid(defaults, kept), set);
    if (!is_same(wanted, found)) write_document(home, file.path, wanted);
    return given;
}

}  // namespace

Result<Json> parse_document(std::string_view path, std::string_view text) {
    if (is_toml(path)) return tool_settings::parse(Syntax::toml, text);
    Result<Json> document = parse_json(text, "");
    if (document && document->kind == Json::Kind::object) return document;
    return error("it cannot be read as a JSON object");
}

std::optional<Json> read_document(const std::string& home, const std::string& path) {
    const std::string file = join_path(home, path);
    if (!is_there(file)) return Json::object();
    const std::optional<std::string> text = read_located_file(file);
    if (!text) return std::nullopt;
    Result<Json> document = parse_document(path, *text);
    return document ? std::optional(std::move(*document)) : std::nullopt;
}

void write_document(const std::string& home, const std::string& path, const Json& document) {
    // To some agents an empty file of logins is a broken one.
    if (document.items.empty()) {
        or_throw(remove_tree(join_path(home, path)));
        return;
    }
    or_throw(home::write_copy(home, {SettingsCopy::Place::home, path,
                                     is_toml(path) ? format(Syntax::toml, document)
                                                   : to_text(document, JsonLayout::indented) + "\n"}));
}

void furnish_home(const Profile& profile, const Plan& plan, const Policy& policy) {
    const std::string& home = policy.private_home.folder;
    if (home.empty())
        throw Failure(profile.name, " keeps its state in the private home, and this run has none");
    for (const HomeEntry& entry : plan.entries) or_throw(home::make_entry(home, entry));

    const std::map<std::string, std::string> values = values_for(plan, policy);
    const std::string folder(parent_of(home));
    const Store store(folder, or_throw(make_folders(folder)),
                      concat(base_name(home), ".", profile.name, ".json"), 1);
    store.update([&](Json& record) {
        const Json before = object_in(record, "settings");
        Json given = Json::object();
        for (const PlannedSettings& file : plan.settings) {
            given.set(file.path, update_settings(home, file, values, object_in(before, file.path)));
        }
        put_member(record, "settings", std::move(given));
    });
}

}  // namespace cordon::agents

#include "orchestrator/policy/formats/imported.hpp"

#include "orchestrator/policy/formats/readers.hpp"
#include "orchestrator/policy/policy.hpp"
#include "orchestrator/support/platform.hpp"
#include "proto/rules/paths.hpp"

namespace cordon {
namespace {

// Claude Code's keys, by the object that they belong in. The empty name is `sandbox` itself.
constexpr std::array<Named<std::string_view>, 3> homes{{
    {"",
     "enabled autoAllowBashIfSandboxed excludedCommands allowUnsandboxedCommands ignoreViolations "
     "failIfUnavailable "
     "enableWeakerNestedSandbox enableWeakerNetworkIsolation"},
    {"network",
     "allowedDomains deniedDomains allowUnixSockets allowAllUnixSockets allowLocalBinding allowMachLookup "
     "httpProxyPort socksProxyPort allowManagedDomainsOnly"},
    {"filesystem", "allowRead allowWrite denyRead denyWrite"},
}};

Json* member_of(Json* object, std::string_view key) {
    if (object == nullptr || object->kind != Json::Kind::object) return nullptr;
    const auto found = std::ranges::find(object->items, key, &Json::key);
    return found != object->items.end() ? &*found : nullptr;
}

void simplify_value(Json& value) {
    const Json* encoded = value.items.size() == 1 ? member_of(&value, "base64") : nullptr;
    if (auto bytes = encoded != nullptr ? from_base64(encoded->text) : std::nullopt) {
        value.kind = Json::Kind::string;
        value.text = std::move(*bytes);
        value.items.clear();
    }
    if (value.kind == Json::Kind::object) {
        std::erase_if(value.items, [](const Json& member) { return member.kind == Json::Kind::null; });
    }
    std::ranges::for_each(value.items, simplify_value);
}

bool asks_for_nothing(const Json& value) {
    return value.kind == Json::Kind::array ? value.items.empty()
                                           : value.kind == Json::Kind::boolean && value.text == "false";
}

bool is_restriction(const Json& member) {
    return member.key.starts_with("den") ||
           (member.key == "autoAllowBashIfSandboxed" && member.text == "false");
}

// A path may also be written as an object.
std::string_view path_in(const Json& entry) {
    const Json* path = entry.find("path");
    return path != nullptr ? path->text : entry.text;
}

}  // namespace

Json* ImportedSettings::object(std::string_view name) {
    Json* found = name.empty() ? rules_ : member_of(rules_, name);
    return found != nullptr && found->kind == Json::Kind::object ? found : nullptr;
}

void ImportedSettings::tell(const Json& value, std::string_view words) {
    notices_->push_back(concat(label_, ":", value.line, ": ",
                               quote(value.key.empty() ? path_in(value) : value.key), " ", words));
}

void ImportedSettings::drop(std::string_view object_name, std::string_view key, std::string_view why) {
    Json* holder = object(object_name);
    const Json* member = member_of(holder, key);
    if (member == nullptr) return;
    if (!asks_for_nothing(*member)) tell(*member, why);
    std::erase_if(holder->items, [&](const Json& each) { return each.key == key; });
}

template <typename Test>
void ImportedSettings::drop_entries(std::string_view object_name, std::string_view key, std::string_view why,
                                    Test test) {
    Json* list = member_of(object(object_name), key);
    if (list == nullptr || list->kind != Json::Kind::array) return;
    std::erase_if(list->items, [&](const Json& entry) {
        const bool goes = test(path_in(entry));
        if (goes) tell(entry, why);
        return goes;
    });
}

void ImportedSettings::simplify() {
    simplify_value(*rules_);
}

void ImportedSettings::relocate(Json member, std::string_view home) {
    const std::string place = quote(home.empty() ? "sandbox" : concat("sandbox.", home));
    if (!is_restriction(member)) return tell(member, concat("is ignored, as it belongs in ", place));
    tell(member, concat("belongs in ", place, "; cordon honours it, but Claude Code does not"));
    if (member_of(rules_, home) == nullptr && !home.empty()) rules_->set(home, Json::object());
    // The reader will name an object that is none.
    Json* holder = object(home);
    if (holder == nullptr) return;
    Json* present = member_of(holder, member.key);
    if (present == nullptr) return holder->items.push_back(std::move(member));
    if (member.kind != Json::Kind::array) {
        *present = std::move(member);
    } else if (present->kind == Json::Kind::array) {
        std::ranges::move(member.items, std::back_inserter(present->items));
    }
}

void ImportedSettings::tidy_as_claude_code() {
    for (const auto& [found_in, unused] : homes) {
        for (const auto& [home, keys] : homes) {
            // srt has network keys of the same names.
            if (home == found_in || (found_in == "network" && home == "filesystem")) continue;
            for (const std::string_view key : split(keys, ' ')) {
                Json* member = member_of(object(found_in), key);
                if (member == nullptr) continue;
                Json taken = *member;
                std::erase_if(object(found_in)->items, [&](const Json& each) { return each.key == key; });
                relocate(std::move(taken), home);
            }
        }
    }
    drop_entries("network", "allowedDomains", "is ignored, as cordon allows hosts only by name",
                 [](std::string_view host) { return host == "*"; });
}

void ImportedSettings::limit_as_projects(bool is_claude_codes) {
    constexpr std::string_view ignored =
        "is ignored in a project's settings; it counts in a file outside the project";
    drop("", "bwrapPath", ignored);
    drop("network", "tlsTerminate", ignored);
    drop("network", "allowLocalPorts", ignored);
    drop_entries("network", "allowedDomains", ignored,
                 [](std::string_view host) { return contains(host, '/'); });
    if (!platform::is_macos) drop("network", "allowUnixSockets", ignored);
    drop_entries("filesystem", "allowWrite", ignored, [](std::string_view path) {
        if (path.ends_with("/**")) path.remove_suffix(3);
        return !path.starts_with("$TMPDIR") &&
               path.find_first_of(platform::is_macos ? "$" : "$*?") != std::string_view::npos;
    });
    for (const std::string_view kind : {"envVars", "files"}) {
        Json* entries = member_of(object("credentials"), kind);
        for (Json& entry : entries != nullptr ? std::span(entries->items) : std::span<Json>()) {
            Json* mode = member_of(&entry, "mode");
            if (mode == nullptr || mode->text != "mask") continue;
            tell(*mode, R"(counts as "deny" in a project's settings, which may not say where a secret goes)");
            mode->text = "deny";
        }
    }
    if (!is_claude_codes) return;
    drop("", "allowAppleEvents", ignored);
    drop("network", "parentProxy", ignored);
    drop("filesystem", "allowGitConfig", ignored);
}

bool is_projects_file(const std::string& file, const UserContext& caller) {
    const std::string home = caller.home.empty() ? "" : locate(caller.home).path;
    const std::string project = find_project(caller.workspace, home);
    const Location at = locate(file);
    const auto is_in_project = [&](const std::string& path) {
        // Without a repository, the file's own folder is the only sign of where the project starts.
        const std::string_view folder = parent_of(path);
        return (!project.empty() && is_within(path, project)) ||
               (is_within(caller.workspace, folder) && folder != "/" && !is_within(home, folder));
    };
    return is_in_project(at.path) || std::ranges::any_of(at.links, is_in_project, &Link::path) ||
           claude_scope_of(file, caller) == ClaudeScope::project;
}

}  // namespace cordon

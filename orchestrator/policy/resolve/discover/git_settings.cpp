// The user's git settings, less their credentials.
#include "orchestrator/policy/commands/environment.hpp"
#include "orchestrator/policy/resolve/discover/discover.hpp"
#include "orchestrator/policy/resolve/files.hpp"
#include "proto/rules/git/config.hpp"
#include "proto/rules/glob.hpp"
#include "proto/rules/paths.hpp"

namespace cordon {
namespace {

bool holds_secret(const GitSetting& setting) {
    constexpr std::array<std::string_view, 9> telling_words{
        "token", "password", "smtppass", "secret", "apikey", "api-key", "cookie", "extraheader", "oauth"};
    const std::string value = setting.value.value_or("");
    // A helper written as a shell snippet often spells the password out.
    if (setting.key == "pass" || (setting.key == "proxy" && contains(value, '@')) ||
        (setting.is("credential", "helper") && value.find("password") != std::string::npos)) {
        return true;
    }
    const auto in_key = [&](std::string_view word) { return setting.key.find(word) != std::string::npos; };
    return (setting.section != "alias" && std::ranges::any_of(telling_words, in_key)) ||
           looks_like_a_secret(value) || looks_like_a_secret(setting.subsection.value_or(""));
}

bool is_credential(const GitSetting& setting) {
    return setting.section == "credential" || holds_secret(setting);
}

bool names_a_needed_file(const GitSetting& setting) {
    return setting.is("core", "excludesfile") || setting.is("core", "attributesfile") ||
           setting.is("core", "hookspath") || setting.is("commit", "template") ||
           setting.is("init", "templatedir");
}

// So that `git config --global` has a file to change.
void copy_into_home(const std::string& path, std::vector<GitSetting> settings, const Survey& survey,
                    Findings& findings) {
    const std::string& home = survey.caller->home;
    if (survey.home.empty() || survey.caller->variable("GIT_CONFIG_GLOBAL") ||
        !contains(global_git_configs(*survey.caller), path) || !is_beneath(path, home))
        return;
    const std::string name(relative_to(path, home));
    const std::string place = join_path(survey.home, name);
    if (!name.starts_with('.') || locate(parent_of(place)).path != parent_of(place) ||
        survey.granted.decide(place).read || survey.written.decide(locate(place).path).hidden_by != nullptr)
        return;
    // Under the landlock backend, ~ is another folder.
    for (GitSetting& each : settings) {
        const size_t tilde =
            each.is_include() && each.subsection ? each.subsection->find(":~/") : std::string::npos;
        if (tilde != std::string::npos) each.subsection->replace(tilde + 1, 1, quote_wildcards(survey.home));
    }
    findings.copies.push_back({SettingsCopy::Place::home, name, format_git_config(settings)});
}

void open_config(const std::string& path, const Survey& survey, std::set<std::string>& seen,
                 Findings& findings) {
    const Location location = locate(path);
    if (!seen.insert(path).second || seen.size() > 100) return;
    if (survey.ceiling != nullptr && !survey.ceiling->decide(location.path).read) return;
    const std::optional<std::string> text = read_located_file(location.path);
    if (!text) return;
    const Origin origin(Origin::git);
    findings.allow.push_back({path, Access::read, origin});

    std::vector<GitSetting> settings = parse_git_config(*text).settings;
    const bool has_secret = std::ranges::any_of(settings, holds_secret);
    const size_t removed = std::erase_if(settings, is_credential);
    // Comments go too, as an old token is often kept in one. But in a dotfiles repository that is the
    // workspace, a copy could be committed in the file's place.
    const bool is_untrusted = survey.in_writable_tree(location);
    const bool has_more = removed > 0 || text->find_first_of("#;") != std::string::npos || settings.empty();
    if (has_secret || (has_more && !survey.granted.decide(location.path).read)) {
        findings.substitutes.push_back({location.path, format_git_config(settings), has_secret});
    }
    copy_into_home(path, settings, survey, findings);
    for (const GitSetting& setting : settings) {
        const std::string named =
            git_path(setting, setting.is_include() ? parent_of(path) : "", survey.caller->home);
        if (named.empty()) continue;
        if (setting.is_include()) open_config(named, survey, seen, findings);
        if (!is_untrusted && names_a_needed_file(setting) && !survey.holds_home(locate(named).path)) {
            findings.allow.push_back({named, Access::execute, origin});
        }
    }
}

}  // namespace

std::vector<std::string> global_git_configs(const UserContext& caller) {
    if (const auto chosen = caller.variable("GIT_CONFIG_GLOBAL")) {
        return {join_path(caller.workspace, *chosen)};
    }
    if (caller.home.empty()) return {};
    return {join_path(caller.home, ".gitconfig"), join_path(caller.config_home(), "git/config")};
}

void discover_git_settings(const Survey& survey, Findings& findings) {
    std::set<std::string> seen;
    for (const std::string& path : global_git_configs(*survey.caller)) {
        open_config(path, survey, seen, findings);
    }
    if (survey.caller->home.empty()) return;
    for (const char* name : {"git/ignore", "git/attributes"}) {
        findings.allow.push_back({join_path(survey.caller->config_home(), name), Access::read, Origin::git});
    }
}

}  // namespace cordon

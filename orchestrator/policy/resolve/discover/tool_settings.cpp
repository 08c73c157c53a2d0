// Package managers' settings, less their credentials: which files are copied, and to where.
#include "orchestrator/policy/commands/environment.hpp"
#include "orchestrator/policy/network/certificates.hpp"
#include "orchestrator/policy/resolve/discover/discover.hpp"
#include "orchestrator/policy/resolve/expand.hpp"
#include "orchestrator/policy/resolve/files.hpp"
#include "orchestrator/policy/spec/preset_rules.hpp"
#include "orchestrator/policy/tool_settings/clean.hpp"
#include "orchestrator/policy/tool_settings/urls.hpp"
#include "orchestrator/policy/tool_settings/user_files.hpp"
#include "proto/rules/paths.hpp"

namespace cordon {
namespace {

using tool_settings::Tool;
using tool_settings::UserFile;

class Copier {
public:
    Copier(const Survey& survey, const PolicySpec& spec, Findings& findings)
        : survey_(&survey), caller_(survey.caller), spec_(&spec), findings_(&findings) {}

    void copy_files(const Tool& tool) {
        for (const UserFile& file : find_files(tool, tool.paths, *caller_)) copy_file(tool, file);
    }

    // A variable with a login in it is withheld, and the registry that it names would be lost.
    void pass_variables(const Tool& tool) {
        for (const std::string& name : tool.variables) {
            const std::string value = caller_->variable(name).value_or("");
            if (!contains(value, '@') || is_inherited(name, value)) continue;
            const std::optional<std::string> harmless = tool_settings::without_logins(value);
            if (harmless && is_inherited(name, *harmless)) findings_->environment[name] = *harmless;
        }
    }

    // Where pnpm cannot link from its store into the project, it makes another store in the project, unless
    // one is named. A private home is such a place.
    void name_pnpm_store() {
        const auto has_pnpm = [](const std::string& folder) { return exists(join_path(folder, "pnpm")); };
        if (!exists(join_path(caller_->workspace, "pnpm-lock.yaml")) &&
            std::ranges::none_of(caller_->search_path(), has_pnpm)) {
            return;
        }
        // pnpm refuses to add to a node_modules that came from a store with another path.
        const std::string folder =
            caller_->trusted().variable("PNPM_HOME").value_or(join_path(caller_->data_home(), "pnpm"));
        std::string store = join_path(folder, "store");
        if (!in_private_home(store) || is_shown(locate(store).path))
            store = join_path(caller_->home, ".cache/pnpm-store");
        // pnpm 11 reads only the variable, and earlier ones only the file.
        if (!caller_->variable("pnpm_config_store_dir"))
            findings_->for_copies["pnpm_config_store_dir"] = store;
        const Tool& pnpm = tool_settings::tool_named("pnpm");
        if (is_shown(locate(tool_settings::host_path(pnpm.paths.front(), *caller_)).path)) return;
        SettingsCopy empty = *place_for(pnpm.paths.front());
        std::vector<SettingsCopy>& copies = findings_->copies;
        auto copy = std::ranges::find(copies, empty.path, &SettingsCopy::path);
        if (copy == copies.end()) copy = copies.insert(copy, std::move(empty));
        copy->content +=
            format(pnpm.syntax, Json::object().set("store-dir", tool_settings::text_value(store)));
    }

private:
    void copy_file(const Tool& tool, const UserFile& file) {
        std::optional<SettingsCopy> copy = place_for(file.usual);
        if (!copy || is_off_limits(file.location) || is_found_inside(file, copy->place)) return;
        Result<Json> settings = read_settings(tool, file);
        if (!settings) {
            return findings_->notices.push_back(
                concat(quote(file.path), " is not copied into the sandbox: ", settings.failure().message));
        }
        const tool_settings::Cleaned cleaned = clean(tool, std::move(*settings));
        for (const std::string& key : cleaned.lost_urls) {
            findings_->notices.push_back(concat(
                quote(file.path), " is copied without ", quote(key),
                ", whose URL seems to hold a secret; write a login as USER:PASSWORD@, with %-escapes"));
        }
        for (const std::string& path : cleaned.certificate_files) open_certificates(path, tool);
        if (cleaned.settings.items.empty()) return;
        copy->content = format(tool.syntax, cleaned.settings);
        // Unless the variable was given anew for this command.
        if (const std::string& name = file.chosen_by;
            !name.empty() && caller_->variable(name) == caller_->trusted().variable(name)) {
            findings_->for_copies[name] = join_path(caller_->home, copy->path);
        }
        findings_->copies.push_back(std::move(*copy));
    }

    // A mirror often has the company's own authority.
    void open_certificates(const std::string& written, const Tool& tool) {
        const std::string path =
            written.starts_with("~/") ? tool_settings::host_path(written, *caller_) : written;
        if (!path.starts_with('/')) return;
        const Location file = locate(path);
        if (file.kind != FileKind::file || is_kernel_path(file.path) || is_off_limits(file) ||
            survey_->written.decide(file.path).hidden_by != nullptr ||
            (file.links.empty() && is_shown(file.path))) {
            return;
        }
        if (holds_only_certificates(read_located_file(file.path).value_or(""))) {
            findings_->allow.push_back({path, Access::read, {Origin::internal, tool.name + "'s settings"}});
        }
    }

    // Relative to the home folder, if it is beneath a dot-entry there.
    std::optional<std::string> in_private_home(const std::string& path) const {
        if (!path.starts_with('/')) return std::nullopt;
        const std::string normal = normal_path(path);
        for (const std::string& home : {normal_path(caller_->home), survey_->home}) {
            if (is_beneath(normal, home) && relative_to(normal, home).starts_with('.'))
                return std::string(relative_to(normal, home));
        }
        return std::nullopt;
    }

    // Where the tool will look for it inside.
    std::optional<SettingsCopy> place_for(const std::string& usual) const {
        const std::string rest = usual.substr(usual.find('/') + 1);
        if (usual.starts_with("$CARGO_HOME") && findings_->environment.contains("CARGO_HOME")) {
            if (findings_->caches.empty()) return std::nullopt;
            return SettingsCopy{SettingsCopy::Place::caches, join_path("cargo", rest)};
        }
        std::optional<std::string> path = in_private_home(tool_settings::host_path(usual, *caller_));
        if (!path && usual.starts_with("$XDG_CONFIG_HOME")) path = join_path(".config", rest);
        return path ? std::optional(SettingsCopy{SettingsCopy::Place::home, *path}) : std::nullopt;
    }

    bool is_off_limits(const Location& file) const {
        const std::string project = find_project(caller_->workspace, survey_->home);
        return tool_settings::could_be_planted(file, survey_->granted, project) ||
               std::ranges::any_of(spec_->deny,
                                   [&](const WrittenRule& rule) { return user_hides(rule, file); });
    }

    // A preset hides these files for the credentials in them, which a copy does not have.
    bool user_hides(const WrittenRule& rule, const Location& file) const {
        if (!hides(rule.access) || is_from_preset(rule)) return false;
        const ExpandedPath denied = expand_path(rule, *caller_);
        if (is_within(file.path, locate(denied.literal).path)) return true;
        if (denied.pattern.empty()) return false;
        const Glob glob{locate(denied.base).path, denied.pattern};
        return covers(glob, file.path) ||
               std::ranges::any_of(file.links, [&](const Link& link) { return covers(glob, link.path); });
    }

    // The allowance that shows the host's own file inside, as a canonical path.
    std::optional<std::string> shown_by(const std::string& canonical) const {
        if (survey_->written.decide(canonical).hidden_by != nullptr) return std::nullopt;
        std::optional<std::string> nearest;
        const auto consider = [&](const std::string& allowed) {
            if (is_within(canonical, allowed) && (!nearest || is_within(allowed, *nearest)))
                nearest = allowed;
        };
        for (const PathRule& rule : survey_->granted.allow()) {
            // A home folder in a preset's system folder is hidden all the same.
            const bool stops_at_home = rule.origin.is(Origin::preset) && survey_->holds_home(rule.path) &&
                                       is_within(canonical, survey_->home);
            if (!stops_at_home) consider(rule.path);
        }
        if (!discovered_) {
            discovered_.emplace();
            for (const PathRule& rule : findings_->allow) discovered_->push_back(locate(rule.path).path);
        }
        std::ranges::for_each(*discovered_, consider);
        return nearest;
    }

    bool is_shown(const std::string& canonical) const { return shown_by(canonical).has_value(); }

    // Whether the tool reads the real file inside. The links to a file that is allowed by name are shown too.
    bool is_found_inside(const UserFile& file, SettingsCopy::Place place) const {
        const std::optional<std::string> allowance = shown_by(file.location.path);
        const auto shows_link = [&](const Link& link) { return is_shown(link.path); };
        if (!allowance ||
            (allowance != file.location.path && !std::ranges::all_of(file.location.links, shows_link)))
            return false;
        // With CARGO_HOME moved, cargo still reads .cargo in each folder above its own.
        const std::string_view folder = parent_of(file.path);
        return place == SettingsCopy::Place::home ||
               (base_name(folder) == ".cargo" &&
                is_within(caller_->workspace, locate(parent_of(folder)).path));
    }

    bool is_inherited(const std::string& name, const std::string& value) const {
        return !inherited_environment(spec_->environment, {{name, value}}).empty();
    }

    const Survey* survey_;
    const UserContext* caller_;
    const PolicySpec* spec_;
    Findings* findings_;
    mutable std::optional<std::vector<std::string>> discovered_;  // what discovery grants, once it is needed
};

}  // namespace

void discover_tool_settings(const Survey& survey, const PolicySpec& spec, Findings& findings) {
    if (survey.ceiling != nullptr || survey.caller->holds_token || survey.home.empty()) return;
    Copier copier(survey, spec, findings);
    for (const Tool& tool : tool_settings::tools()) {
        copier.copy_files(tool);
        copier.pass_variables(tool);
    }
    copier.name_pnpm_store();
}

}  // namespace cordon

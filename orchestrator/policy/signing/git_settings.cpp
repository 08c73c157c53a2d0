#include "orchestrator/policy/signing/git_settings.hpp"

#include "orchestrator/policy/resolve/discover/discover.hpp"
#include "orchestrator/policy/resolve/files.hpp"
#include "proto/rules/glob.hpp"
#include "proto/rules/glob_set.hpp"
#include "proto/rules/paths.hpp"

namespace cordon {
namespace {

constexpr int most_included = 100;

class Reader {
public:
    Reader(const UserContext& user, const SuspectPlaces& suspect) : user_(&user), suspect_(&suspect) {}

    Status add(const std::string& path, std::vector<GitSetting>& settings) {
        const Location location = locate(path);
        if (location.kind != FileKind::file) return {};
        if (suspect_->hold(location)) return error("a command could have written ", quote(path));
        if (++files_ > most_included)
            return error("your git settings include more than ", most_included, " files");
        GitConfig config = parse_git_config(read_located_file(location.path).value_or(""));
        for (GitSetting& setting : config.settings) {
            if (!setting.is_include()) {
                settings.push_back(std::move(setting));
            } else if (!setting.subsection || applies(*setting.subsection, parent_of(location.path))) {
                const std::string included = git_path(setting, parent_of(path), user_->home);
                if (!included.empty()) TRY(add(included, settings));
            }
        }
        return {};
    }

private:
    bool applies(std::string_view condition, std::string_view folder) const {
        const bool ignores_case = condition.starts_with("gitdir/i:");
        if ((!ignores_case && !condition.starts_with("gitdir:")) || suspect_->project().empty()) return false;
        std::string pattern(condition.substr(condition.find(':') + 1));
        if (pattern.starts_with("~/") && !user_->home.empty()) {
            pattern.replace(0, 1, quote_wildcards(locate(user_->home).path));
        } else if (pattern.starts_with("./")) {
            pattern.replace(0, 1, quote_wildcards(folder));
        }
        pattern = pattern.starts_with('/') ? pattern.substr(1) : "**/" + pattern;
        if (pattern.empty() || pattern.ends_with('/')) pattern += "**";
        const std::string git_folder = join_path(suspect_->project(), ".git");
        const std::string path = ignores_case ? ascii_lower(git_folder) : git_folder;
        GlobSet globs;
        GlobSet::State state = globs.add(ignores_case ? ascii_lower(pattern) : pattern, 0);
        for (const std::string_view name : split(path, '/')) state = globs.step(state, name);
        return !globs.matches(state).empty();
    }

    const UserContext* user_;
    const SuspectPlaces* suspect_;
    int files_ = 0;
};

}  // namespace

Result<std::vector<GitSetting>> users_git_settings(const UserContext& user, const SuspectPlaces& suspect) {
    std::vector<std::string> files = global_git_configs(user);
    // ~/.gitconfig has the last word.
    std::ranges::reverse(files);
    std::vector<GitSetting> settings;
    Reader reader(user, suspect);
    for (const std::string& file : files) TRY(reader.add(file, settings));
    return settings;
}

std::string git_folder_of(const std::string& project) {
    constexpr std::string_view pointer = "gitdir:";
    const std::string usual = join_path(project, ".git");
    const std::string text = read_small_file(usual).value_or("");
    return text.starts_with(pointer) ? join_path(project, trim(std::string_view(text).substr(pointer.size())))
                                     : usual;
}

std::vector<GitSetting> projects_git_settings(const std::string& project) {
    if (project.empty()) return {};
    const std::string folder = git_folder_of(project);
    const std::string common = read_small_file(join_path(folder, "commondir")).value_or(".");
    return parse_git_config(
               read_small_file(join_path(join_path(folder, trim(common)), "config")).value_or(""))
        .settings;
}

std::string value_of(const std::vector<GitSetting>& settings, std::string_view key) {
    std::string value;
    for (const GitSetting& each : settings) {
        const std::string middle = each.subsection ? *each.subsection + "." : "";
        if (concat(each.section, ".", middle, each.key) == key) value = each.value.value_or("true");
    }
    return value;
}

}  // namespace cordon

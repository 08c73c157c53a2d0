#include "orchestrator/policy/resolve/protected_names.hpp"

#include <sys/stat.h>
#include <unistd.h>

#include "orchestrator/policy/resolve/discover/discover.hpp"
#include "orchestrator/policy/resolve/files.hpp"
#include "orchestrator/policy/spec/granted_paths.hpp"
#include "orchestrator/support/failure.hpp"
#include "orchestrator/support/shortage.hpp"
#include "policies/data.hpp"
#include "proto/rules/git/config.hpp"
#include "proto/rules/glob.hpp"
#include "proto/rules/paths.hpp"

namespace cordon {
namespace {

constexpr size_t most_git_settings = 2000;

struct Names {
    std::vector<ProtectedName> anywhere;
    std::vector<std::string> home, git, git_settings, not_searched, hidden_from_root, dependency_folders;
};

const Names& names() {
    static const Names table = [] {
        constexpr std::string_view name = "protected-names.json";
        Document document(or_throw(parse_json(embedded::protected_names_json, name)), name);
        const auto list = [&](std::string_view key) { return document.root().required(key).texts(); };
        Names read{{},
                   list("home"),
                   list("git"),
                   list("gitSettings"),
                   list("notSearched"),
                   list("hiddenFromRoot"),
                   list("dependencyFolders")};
        const std::vector<std::string> staying = list("staying");
        for (const Field& tool : document.root().required("anywhere").members()) {
            for (const std::string& pattern : tool.texts())
                read.anywhere.push_back({pattern, std::string(tool.key()), contains(staying, pattern)});
        }
        or_throw(document.status());
        return read;
    }();
    return table;
}

// A pattern of two names matches those two with a slash between them.
const ProtectedName* listed_as(std::string_view name) {
    const std::string lower = ascii_lower(name);
    const auto found = std::ranges::find_if(names().anywhere, [&](const ProtectedName& each) {
        return (each.pattern.front() == lower.front() || each.pattern.front() == '*') &&
               contains(each.pattern, '/') == contains(lower, '/') && name_matches(each.pattern, lower);
    });
    return found != names().anywhere.end() ? &*found : nullptr;
}

bool is_listed(std::string_view name) {
    return listed_as(name) != nullptr;
}

// The second names of the patterns that start with this one.
std::vector<std::string_view> listed_in(std::string_view folder) {
    std::vector<std::string_view> seconds;
    const std::string prefix = concat(folder, "/");
    for (const ProtectedName& each : names().anywhere) {
        if (each.pattern.starts_with(prefix))
            seconds.push_back(std::string_view(each.pattern).substr(prefix.size()));
    }
    return seconds;
}

// Those of its entries that may be protected. A huge folder is not listed, and so shows no match of a
// wildcard.
std::vector<FolderEntry> likely_entries_of(const std::string& folder) {
    constexpr off_t largest_listing = off_t{64} * 1024;
    struct stat status{};
    if (::stat(folder.c_str(), &status) != 0 || !S_ISDIR(status.st_mode)) return {};
    Result<std::vector<FolderEntry>> listed =
        status.st_size <= largest_listing ? unless_shortage(list_folder(folder)) : error("");
    if (listed) return std::move(*listed);
    std::set<std::string> first_names;
    for (const ProtectedName& each : names().anywhere)
        first_names.insert(each.pattern.substr(0, each.pattern.find('/')));
    std::vector<FolderEntry> entries;
    for (const std::string& name : first_names) {
        if (::lstat(join_path(folder, name).c_str(), &status) != 0) continue;
        entries.push_back({name, S_ISDIR(status.st_mode), S_ISLNK(status.st_mode)});
    }
    return entries;
}

class ProtectionSearch {
public:
    ProtectionSearch(const PolicySpec& spec, const UserContext& caller, const PathRules& rules,
                     bool has_broker)
        : spec_(&spec), caller_(&caller), rules_(&rules), has_broker_(has_broker) {}

    Protections run() {
        protect_cordons_own();
        if (!caller_->home.empty()) {
            for (const std::string& name : names().home) protect(join_path(caller_->home, name));
            protect_dotfiles();
        }
        protect_global_git_settings(caller_->workspace);
        for (const std::string& path : found_.read_only) {
            if (!relative_to_tree_.contains(path)) found_.firm.insert(path);
        }
        if (::geteuid() == 0) {
            std::ranges::copy_if(names().hidden_from_root, std::back_inserter(found_.hidden), exists);
        }

        std::string_view last;
        for (const PathRule& rule : rules_->allow()) {
            // Nothing outside the sandbox reads the caches.
            if (!names_writing(rule.access) || rule.origin.is(Origin::cache) || rule.path == last) continue;
            last = rule.path;
            if (!rules_->decide(rule.path).write) continue;
            protect_parts_of(rule.path);
            if (rule.path != caller_->workspace) protect_global_git_settings(rule.path);
            if (rule.origin.is(Origin::tool_grant)) protect_way_to(rule.path);
            if (has_broker_) {
                look_at_top(rule.path);
            } else {
                search(rule.path, 1);
            }
        }
        return std::move(found_);
    }

private:
    void protect_if_present(const std::string& path) {
        if (exists(path)) found_.read_only.push_back(path);
    }

    // They are often links into a repository, which may be the workspace.
    void protect_dotfiles() {
        for (const FolderEntry& entry : likely_entries_of(caller_->home)) {
            const std::string path = join_path(caller_->home, entry.name);
            if (!entry.is_folder && is_listed(entry.name)) found_.read_only.push_back(path);
            protect_parts_of(path);
        }
    }

    void protect_global_git_settings(const std::string& tree) {
        const size_t known = found_.relative_hooks.size();
        for (const std::string& config : global_git_configs(*caller_)) protect_git_settings(config, tree);
        for (RelativeHooks& hooks : std::span(found_.relative_hooks).subspan(known)) hooks.is_global = true;
    }

    // Present or not, where that can be enforced and could matter.
    void protect(const std::string& path) {
        if (exists(path) || (has_broker_ && !path.empty() && rules_->decide(locate(path).path).write)) {
            found_.read_only.push_back(path);
        }
    }

    // An earlier command could have closed it, to hide what it names.
    void refuse_if_unreadable(const std::string& settings) const {
        if (!has_broker_ || ::access(settings.c_str(), R_OK) == 0 || errno != EACCES) return;
        const Location at = locate(settings);
        const std::string& closed = at.obstacle.empty() ? at.path : at.obstacle;
        if (rules_->decide(closed).write) {
            throw Failure("cannot read git's settings in ", quote(settings),
                          ", so cannot guard what they name; chmod u+rX ", quote(closed));
        }
    }

    void look_at_top(const std::string& folder) {
        for (const FolderEntry& entry : likely_entries_of(folder)) {
            const std::string path = join_path(folder, entry.name);
            if (entry.is_link && is_listed(entry.name)) found_.read_only.push_back(path);
            protect_parts_of(path);
            // The broker would not know them under the name that the link leads to.
            for (const std::string_view second :
                 entry.is_link ? listed_in(entry.name) : std::vector<std::string_view>()) {
                if (!has_wildcard(second)) protect(join_path(path, second));
            }
        }
        protect_repository_at(folder);
    }

    void protect_repository_at(const std::string& folder) {
        if (is_git_folder(folder)) {
            protect_git_folder(folder, base_name(folder) == ".git" ? std::string(parent_of(folder)) : folder);
        }
        const std::string repository = join_path(folder, ".git");
        struct stat status{};
        if (::lstat(repository.c_str(), &status) == 0) {
            protect_dot_git(repository, {".git", S_ISDIR(status.st_mode), S_ISLNK(status.st_mode)});
        }
    }

    // Naming a protected path opens it, but a tool's was named by its author and not by the user.
    void protect_way_to(const std::string& granted) {
        for (std::string at = granted; at != "/"; at = std::string(parent_of(at))) {
            const std::string folder(parent_of(at));
            if (is_within(folder, caller_->workspace)) {
                look_at_top(folder);
            } else {
                protect_repository_at(folder);
            }
            if (is_within(caller_->workspace, at)) continue;
            if (ends_in_protected_name(at)) found_.read_only.push_back(at);
        }
    }

    void protect_cordons_own() {
        for (const std::string& file : spec_->files) protect_if_present(file);
        if (!caller_->config_home().empty()) protect(join_path(caller_->config_home(), "cordon"));
        // Where ./dev run installs the programs, and what an agent takes for a browser.
        if (!caller_->cache_home().empty()) {
            for (const char* name : {"cordon/dev", "cordon/browser"})
                protect(join_path(caller_->cache_home(), name));
        }
        std::vector<std::string> secret = spec_->secret_files;
        secret.push_back(workspace_caches(*caller_));
        if (caller_->trusted().variable("CORDON_SOCKET")) secret.push_back(caller_->socket_path());
        // A descriptor's name, such as /dev/fd/63, means something else inside.
        if (const auto file = passphrase_file(*caller_); file && !is_kernel_path(*file))
            secret.push_back(*file);
        // The service's, whatever the caller's variables say.
        secret.push_back(concat("/run/user/", ::geteuid(), "/cordon"));
        for (const std::string& base : {caller_->data_home(), caller_->runtime_folder()}) {
            if (!base.empty()) secret.push_back(join_path(base, "cordon"));
        }
        std::ranges::copy_if(secret, std::back_inserter(found_.hidden), exists);
        // A cordon that is started without XDG_STATE_HOME obeys what is in the usual place.
        const std::string usual = caller_->home.empty() ? "" : join_path(caller_->home, ".local/state");
        for (const std::string& base : std::set{caller_->state_home(), usual}) {
            if (!base.empty()) keep_closed(join_path(base, "cordon"));
        }
    }

    void keep_closed(const std::string& folder) {
        if (!exists(folder)) return protect(folder);
        found_.hidden.push_back(folder);
        // An allowance beneath a hidden folder would open that part of it.
        const std::string canonical = locate(folder).path;
        for (const PathRule& rule : rules_->allow()) {
            if (is_beneath(rule.path, canonical)) found_.hidden.push_back(rule.path);
        }
    }

    // A folder of ours that cannot be listed could be opened up by the command, so it is frozen whole.
    std::vector<FolderEntry> entries_of(const std::string& folder) {
        Result<std::vector<FolderEntry>> entries = unless_shortage(list_folder(folder));
        struct stat status{};
        if (!entries && ::stat(folder.c_str(), &status) == 0 && S_ISDIR(status.st_mode) &&
            status.st_uid == ::geteuid()) {
            found_.firm.insert(folder);
            found_.read_only.push_back(folder);
        }
        return std::move(entries).or_empty();
    }

    // Names of two parts, such as .claude/commands.
    void protect_parts_of(const std::string& folder) {
        const std::vector<std::string_view> patterns = listed_in(base_name(folder));
        if (patterns.empty()) return;
        for (const FolderEntry& entry : entries_of(folder)) {
            const auto matches = [&](std::string_view pattern) { return name_matches(pattern, entry.name); };
            if (std::ranges::any_of(patterns, matches)) {
                found_.read_only.push_back(join_path(folder, entry.name));
            }
        }
    }

    void search(const std::string& folder, size_t depth) {
        const std::vector<FolderEntry> entries = entries_of(folder);
        if (std::ranges::count(entries, "HEAD", &FolderEntry::name) > 0 && is_git_folder(folder)) {
            protect_git_folder(folder, base_name(folder) == ".git" ? std::string(parent_of(folder)) : folder);
            // A command can dress any other folder up as a repository, which must not end the search.
            if (base_name(folder) == ".git") return;
        }
        for (const FolderEntry& entry : entries) {
            const bool is_dotted = entry.name.starts_with('.');
            const bool is_protected = is_listed(entry.name);
            if (!is_dotted && !is_protected && (!entry.is_folder || depth == spec_->protected_depth))
                continue;
            const std::string path = join_path(folder, entry.name);
            if (entry.name == ".git") {
                protect_dot_git(path, entry);
            } else if (is_protected) {
                (entry.is_link && depth > 1 ? found_.links : found_.read_only).push_back(path);
            } else if (!contains(names().not_searched, entry.name) && rules_->decide(path).write) {
                if (is_dotted) protect_parts_of(path);
                if (entry.is_folder && depth < spec_->protected_depth) search(path, depth + 1);
            }
        }
    }

    void protect_dot_git(const std::string& path, const FolderEntry& entry) {
        const std::string tree(parent_of(path));
        if (entry.is_folder || (entry.is_link && is_git_folder(path))) return protect_git_folder(path, tree);
        found_.read_only.push_back(path);
        constexpr std::string_view prefix = "gitdir:";
        const std::string pointer = read_small_file(path).value_or("");
        if (pointer.starts_with(prefix) && !contains(pointer, '\0')) {
            const std::string folder = join_path(tree, trim(std::string_view(pointer).substr(prefix.size())));
            protect_git_folder(folder, tree);
            // A linked worktree obeys the common settings, with paths relative to itself.
            const std::string entry_path = locate(folder).path;
            if (base_name(parent_of(entry_path)) == "worktrees") {
                protect_git_folder(std::string(parent_of(parent_of(entry_path))), tree);
            }
        }
    }

    void protect_git_folder(const std::string& folder, const std::string& tree) {
        const std::string canonical = locate(folder).path;
        if (!git_folders_.emplace(canonical, tree).second) return;
        if (rules_->decide(canonical).write) found_.has_writable_repository = true;
        refuse_if_unreadable(join_path(folder, "config"));
        const std::vector<FolderEntry> entries = entries_of(folder);
        for (const FolderEntry& entry : entries) {
            const std::string path = join_path(folder, entry.name);
            if (contains(names().git, entry.name)) found_.read_only.push_back(path);
            if (contains(names().git, entry.name) && entry.name != "hooks") found_.firm.insert(path);
            if (contains(names().git_settings, entry.name) && !spec_->allow_git_config) {
                protect_git_settings(path, tree);
                // The broker lets harmless changes through.
                if (has_broker_ && !entry.is_link) std::erase(found_.read_only, path);
            }
            if (entry.name == "hooks") protect_linked_hooks(path);
            if (!has_broker_ && entry.is_folder && (entry.name == "worktrees" || entry.name == "modules")) {
                protect_nested(path, 0);
            }
        }
    }

    void protect_linked_hooks(const std::string& hooks) {
        for (const FolderEntry& hook : entries_of(hooks)) {
            if (hook.is_link) found_.read_only.push_back(join_path(hooks, hook.name));
        }
    }

    // A submodule's name may hold slashes, so its git folder can lie some way down.
    void protect_nested(const std::string& folder, size_t depth) {
        constexpr size_t deepest = 16;
        for (const FolderEntry& entry : entries_of(folder)) {
            const std::string path = join_path(folder, entry.name);
            if (!entry.is_folder) continue;
            if (exists(join_path(path, "HEAD")) || exists(join_path(path, "config")) ||
                exists(join_path(path, "gitdir"))) {
                protect_git_folder(path, path);
            } else if (depth < deepest) {
                protect_nested(path, depth + 1);
            }
        }
    }

    // Protects a settings file and those that it includes, and returns their core.hooksPath settings.
    const std::vector<GitSetting>& protect_includes(const std::string& file, size_t depth) {
        constexpr size_t deepest = 10;  // git's own limit
        const auto [entry, is_new] = hooks_paths_.try_emplace(file);
        if (!is_new || depth > deepest) return entry->second;
        refuse_if_unreadable(file);
        protect(file);
        found_.settings.insert(file);
        std::vector<GitSetting> hooks_paths;
        for (const GitSetting& setting : parse_git_config(read_small_file(file).value_or("")).settings) {
            if (!setting.is_include() && !setting.is("core", "hookspath")) continue;
            if (++git_settings_followed_ > most_git_settings) {
                throw Failure("git's settings name more than ", most_git_settings,
                              " includes and hook folders; look at ", quote(file));
            }
            if (!setting.is_include()) {
                hooks_paths.push_back(setting);
                continue;
            }
            for (const GitSetting& included :
                 protect_includes(git_path(setting, parent_of(file), caller_->home), depth + 1)) {
                if (!contains(hooks_paths, included)) hooks_paths.push_back(included);
            }
        }
        return entry->second = std::move(hooks_paths);
    }

    void protect_git_settings(const std::string& file, const std::string& tree) {
        for (const GitSetting& setting : protect_includes(file, 0)) {
            const std::string hooks = git_path(setting, tree, caller_->home);
            const size_t known = found_.read_only.size();
            protect(hooks);
            // The hooks of a push start in the git folder.
            if (has_broker_) {
                protect(git_path(setting,
                                 base_name(file) == "config" ? parent_of(file) : join_path(tree, ".git"),
                                 caller_->home));
            }
            const std::string canonical = hooks.empty() ? "" : normal_path(hooks);
            if (!setting.value.value_or("/").starts_with('/') && is_beneath(canonical, tree)) {
                found_.relative_hooks.push_back({tree, std::string(relative_to(canonical, tree))});
            }
            if (exists(hooks)) protect_linked_hooks(hooks);
            if (git_path(setting, {}, caller_->home).empty())
                relative_to_tree_.insert(found_.read_only.begin() + static_cast<ptrdiff_t>(known),
                                         found_.read_only.end());
        }
    }

    const PolicySpec* spec_;
    const UserContext* caller_;
    const PathRules* rules_;
    bool has_broker_;
    Protections found_;
    std::set<std::pair<std::string, std::string>> git_folders_;
    std::map<std::string, std::vector<GitSetting>> hooks_paths_;
    std::set<std::string> relative_to_tree_;  // and so the project's, even if global settings name them
    size_t git_settings_followed_ = 0;
};

}  // namespace

Protections find_protections(const PolicySpec& spec, const UserContext& caller, const PathRules& rules,
                             bool has_broker) {
    return ProtectionSearch(spec, caller, rules, has_broker).run();
}

std::optional<std::string> passphrase_file(const UserContext& caller) {
    const std::optional<std::string> named = caller.trusted().variable("CORDON_PASSPHRASE_FILE");
    return named ? std::optional(join_path(caller.workspace, *named)) : std::nullopt;
}

const std::vector<ProtectedName>& protected_names() {
    return names().anywhere;
}

const std::vector<std::string>& dependency_folders() {
    return names().dependency_folders;
}

std::string tool_that_obeys(std::string_view path) {
    if (!ends_in_protected_name(path)) return "git";
    const ProtectedName* name = listed_as(base_name(path));
    return (name != nullptr ? name : listed_as(concat(base_name(parent_of(path)), "/", base_name(path))))
        ->tool;
}

bool ends_in_protected_name(std::string_view path) {
    return path != "/" && (is_listed(base_name(path)) ||
                           is_listed(concat(base_name(parent_of(path)), "/", base_name(path))));
}

std::vector<std::string> protected_places(const UserContext& caller) {
    std::vector<std::string> places = names().hidden_from_root;
    for (const std::string& name : caller.home.empty() ? std::vector<std::string>() : names().home) {
        places.push_back(join_path(caller.home, name));
    }
    for (const std::string& base : {caller.config_home(), caller.cache_home(), caller.state_home(),
                                    caller.data_home(), caller.runtime_folder()}) {
        if (!base.empty()) places.push_back(join_path(base, "cordon"));
    }
    return places;
}

}  // namespace cordon

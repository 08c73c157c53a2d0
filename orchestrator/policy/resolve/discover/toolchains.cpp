// Compilers and runtimes that PATH leads to, outside the system folders.
#include <unistd.h>

#include "orchestrator/policy/resolve/discover/discover.hpp"
#include "orchestrator/policy/resolve/files.hpp"
#include "orchestrator/policy/resolve/walk.hpp"
#include "orchestrator/support/failure.hpp"
#include "orchestrator/support/shortage.hpp"
#include "policies/data.hpp"
#include "proto/rules/paths.hpp"

namespace cordon {
namespace {

class Toolchains {
public:
    Toolchains(const Survey& survey, Findings& findings)
        : survey_(&survey),
          findings_(&findings),
          table_(or_throw(parse_json(embedded::toolchains_json, "toolchains.json")), "toolchains.json") {}

    void discover() {
        for (const std::string& entry : survey_->caller->search_path()) open_for_path_entry(entry);
        for (const std::string& name : table_.root()["variables"].texts()) {
            const std::optional<std::string> folder = survey_->caller->variable(name);
            if (folder && folder->starts_with('/') && open(*folder)) roots_.insert(locate(*folder).path);
        }
        open_interpreters();
        open_browsers();
        hide_credentials();
        or_throw(table_.status());
    }

private:
    // Whether that shows anything new.
    bool open(const std::string& path) {
        const Location location = locate(path);
        if (location.kind == FileKind::missing || survey_->holds_home(location.path)) return false;
        if (survey_->in_writable_tree(location) && survey_->granted.decide(location.path).read) return false;
        // Granted even if visible, since the links that lead there may not be.
        findings_->allow.push_back({path, Access::execute, Origin::toolchain});
        return !survey_->granted.decide(location.path).read || is_within(location.path, survey_->home);
    }

    void open_for_path_entry(const std::string& entry) {
        const Location location = locate(entry);
        if (!open(entry) || survey_->in_writable_tree(location)) return;
        const bool has_manager = open_manager(entry, location.path);
        if (base_name(location.path) == "shims") return open_for_shims(location.path, has_manager);

        if (!contains(std::array{"bin", "sbin", "condabin"}, base_name(location.path))) return;
        const std::string prefix(parent_of(location.path));
        // Beside ~/bin and ~/.local/bin lies the user's own data, keyrings included.
        if (survey_->holds_home(prefix) || base_name(prefix) == ".local") return;
        roots_.insert(prefix);
        const auto marks_prefix = [&](const std::string& marker) {
            return exists(join_path(prefix, marker));
        };
        if (std::ranges::any_of(table_.root()["prefixMarkers"].texts(), marks_prefix)) {
            open(prefix);
            return;
        }
        for (const std::string& name : table_.root()["prefixFolders"].texts()) {
            // A link here could have been planted while this prefix was some run's workspace.
            const std::string neighbour = join_path(prefix, name);
            if (is_within(locate(neighbour).path, prefix)) open(neighbour);
        }
    }

    // A shim is a link to its manager, or a script that runs it. The manager keeps its versions beside them.
    void open_for_shims(const std::string& shims, bool has_manager) {
        const std::string root(parent_of(shims));
        if (!has_manager && !survey_->holds_home(root) && base_name(root) != ".local") {
            roots_.insert(root);
            for (const std::string& name : table_.root()["besideShims"].texts()) {
                if (is_within(locate(join_path(root, name)).path, root)) open(join_path(root, name));
            }
        }
        const Result<std::vector<FolderEntry>> entries = unless_shortage(list_folder(shims));
        const auto link = std::ranges::find_if(entries.or_empty(), &FolderEntry::is_link);
        if (link == entries.or_empty().end()) return;
        // It could have been planted while this was some run's workspace, so it opens nothing but a program.
        const std::string shim = join_path(shims, link->name);
        const Location manager = locate(shim);
        if (manager.kind == FileKind::file && base_name(parent_of(manager.path)) == "bin" &&
            ::access(manager.path.c_str(), X_OK) == 0)
            open(shim);
    }

    // Each version by itself, since profiles lie beside them and the command may want to add another.
    void open_browsers() {
        const UserContext& caller = survey_->caller->trusted();
        if (survey_->home.empty()) return;
        for (const Field& tool : table_.root()["browsers"].elements()) {
            const std::string variable = tool["variable"].text();
            const std::string base =
                tool["followsXdg"].boolean() ? caller.cache_home() : join_path(caller.home, ".cache");
            const std::string folder =
                caller.variable(variable).value_or(join_path(base, tool["folder"].text()));
            if (!folder.starts_with('/') || !exists(folder)) continue;
            const Location at = locate(folder);
            if (survey_->in_writable_tree(at) || survey_->holds_home(at.path)) continue;
            std::vector<Glob> globs;
            for (const std::string& pattern : tool["versions"].texts()) globs.push_back({at.path, pattern});
            for (const GlobMatch& match : walk(globs, {})) {
                if (locate(match.path).path == match.path && open(match.path))
                    findings_->environment[variable] = at.path;
            }
        }
    }

    bool open_manager(const std::string& spelt, const std::string& canonical) {
        const std::string& home = survey_->caller->home;
        if (home.empty()) return false;
        bool is_known = false;
        for (const Field& manager : table_.root()["managers"].elements()) {
            const std::string under = manager["under"].text();
            if (!is_within(spelt, join_path(home, under)) &&
                !is_within(canonical, join_path(survey_->home, under))) {
                continue;
            }
            is_known = true;
            for (const std::string& name : manager["open"].texts()) {
                if (open(join_path(home, name))) roots_.insert(locate(join_path(home, name)).path);
            }
        }
        return is_known;
    }

    // To uv, a virtual environment whose interpreter is hidden is a broken one, which it replaces.
    void open_interpreters() {
        const std::string& home = survey_->home;
        if (home.empty()) return;
        const Field table = table_.root()["interpreters"];
        for (const std::string& name : table["always"].texts()) open(join_path(home, name));
        std::set<std::string> environments{".venv", "venv"};
        for (const char* name : {"VIRTUAL_ENV", "UV_PROJECT_ENVIRONMENT"}) {
            if (const auto folder = survey_->caller->variable(name)) environments.insert(*folder);
        }
        for (const std::string& environment : environments) {
            const std::string folder = join_path(survey_->caller->workspace, environment);
            if (exists(join_path(folder, "pyvenv.cfg")))
                open_interpreter(locate(join_path(folder, "bin/python")), table["linked"].texts());
        }
    }

    // The link is the command's to forge, so it opens nothing but what a version manager has installed.
    void open_interpreter(const Location& program, const std::vector<std::string>& stores) {
        const std::string_view name = base_name(program.path);
        if (program.kind != FileKind::file || (!name.starts_with("python") && !name.starts_with("pypy")))
            return;
        for (const std::string& store : stores) {
            const std::string folder = locate(join_path(survey_->home, store)).path;
            if (!is_beneath(program.path, folder)) continue;
            const std::string installation =
                join_path(folder, split(relative_to(program.path, folder), '/').front());
            if (open(installation)) roots_.insert(installation);
        }
        findings_->add_placeholder(program);
    }

    void hide_credentials() {
        std::set<std::string> installations = roots_;
        std::vector<Glob> globs;
        for (const std::string& pattern : table_.root()["installations"].texts()) {
            for (const std::string& root : roots_) globs.push_back({root, pattern});
        }
        for (GlobMatch& match : walk(globs, {})) installations.insert(std::move(match.path));
        for (const std::string& name : table_.root()["credentials"].texts()) {
            for (const std::string& installation : installations) {
                const std::string path = join_path(installation, name);
                if (exists(path)) {
                    findings_->deny.push_back({path, Access::read, Origin::toolchain});
                }
            }
        }
    }

    const Survey* survey_;
    Findings* findings_;
    Document table_;
    std::set<std::string> roots_;
};

}  // namespace

void discover_toolchains(const Survey& survey, Findings& findings) {
    Toolchains(survey, findings).discover();
}

}  // namespace cordon

// Compilers and runtimes that PATH leads to, outside the system folders.
#include "orchestrator/policy/resolve/discover/discover.hpp"
#include "orchestrator/policy/resolve/files.hpp"
#include "orchestrator/policy/resolve/walk.hpp"
#include "orchestrator/support/failure.hpp"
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
        open_manager(entry, location.path);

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

    void open_manager(const std::string& spelt, const std::string& canonical) {
        const std::string& home = survey_->caller->home;
        if (home.empty()) return;
        for (const Field& manager : table_.root()["managers"].elements()) {
            const std::string under = manager["under"].text();
            if (!is_within(spelt, join_path(home, under)) &&
                !is_within(canonical, join_path(survey_->home, under))) {
                continue;
            }
            for (const std::string& name : manager["open"].texts()) {
                if (open(join_path(home, name))) roots_.insert(locate(join_path(home, name)).path);
            }
        }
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

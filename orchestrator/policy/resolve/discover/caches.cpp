// Package caches of the workspace's own. The user's are trusted by builds outside the sandbox, and
// another workspace's by builds there, so a command must be able to poison neither.
#include "orchestrator/policy/resolve/discover/discover.hpp"
#include "orchestrator/policy/resolve/files.hpp"
#include "orchestrator/support/digest.hpp"
#include "orchestrator/support/shortage.hpp"
#include "proto/rules/paths.hpp"

namespace cordon {
namespace {

constexpr const char* temporary_caches = "/tmp/cache";

constexpr std::array<Named<std::string_view>, 12> cache_variables{{
    {"XDG_CACHE_HOME", "xdg"},
    {"npm_config_cache", "npm"},
    {"YARN_CACHE_FOLDER", "yarn"},
    {"PIP_CACHE_DIR", "pip"},
    {"UV_CACHE_DIR", "uv"},
    {"CARGO_HOME", "cargo"},
    {"GOPATH", "go"},
    {"GOMODCACHE", "go/pkg/mod"},
    {"GOCACHE", "go-build"},
    {"GRADLE_USER_HOME", "gradle"},
    {"CCACHE_DIR", "ccache"},
    {"CCACHE_TEMPDIR", "ccache/tmp"},
}};

std::string folder_name_for(const std::string& workspace) {
    std::string name(base_name(workspace).substr(0, 40));
    std::ranges::replace_if(name, [](unsigned char letter) { return std::isalnum(letter) == 0; }, '_');
    return concat(name, "-", sha256_hex(workspace).substr(0, 32));
}

Result<std::string> prepare_folder(const Survey& survey, const std::string& workspace) {
    const std::string caches = workspace_caches(*survey.caller);
    if (caches.empty()) return error("there is no home folder");
    const Location location = locate(join_path(caches, folder_name_for(workspace)));
    for (const Link& link : location.links) {
        if (survey.granted.decide(link.path).write) {
            return error(quote(link.path), " is a link inside a writable tree");
        }
    }
    const PathRule* denial = survey.written.decide(location.path).write_denied_by;
    if (denial != nullptr) return error(denial->origin, " denies writing there");
    if (location.kind != FileKind::folder) TRY(unless_shortage(make_folders(location.path)));
    return location.path;
}

}  // namespace

std::string workspace_caches(const UserContext& caller) {
    return caller.cache_home().empty() ? "" : join_path(caller.cache_home(), "cordon/workspaces");
}

bool has_been_a_workspace(const std::string& folder, const std::string& caches) {
    return !caches.empty() && exists(join_path(caches, folder_name_for(folder)));
}

void discover_caches(const Survey& survey, const std::string& workspace, const Environment& inherited,
                     Findings& findings) {
    const Result<std::string> prepared = prepare_folder(survey, workspace);
    const std::string folder = prepared ? *prepared : temporary_caches;
    if (prepared) {
        findings.caches = folder;
        findings.allow.push_back({folder, Access::readwriteexecute, Origin::cache});
    } else {
        findings.notices.push_back(
            concat("package caches last for this run only: ", prepared.failure().message));
    }
    for (const auto& [name, subfolder] : cache_variables) {
        findings.environment.emplace(name, join_path(folder, subfolder));
    }
    if (inherited.contains("NPM_CONFIG_CACHE")) {
        findings.environment["NPM_CONFIG_CACHE"] = join_path(folder, "npm");
    }

    // Maven's launcher splits its options at spaces, and has no quoting.
    const std::string repository = join_path(contains(folder, ' ') ? temporary_caches : folder, "maven");
    const auto given = inherited.find("MAVEN_OPTS");
    findings.environment["MAVEN_OPTS"] =
        concat(given == inherited.end() ? "" : given->second + " ", "-Dmaven.repo.local=", repository);
}

}  // namespace cordon

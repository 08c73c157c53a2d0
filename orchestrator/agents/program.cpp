#include "orchestrator/agents/program.hpp"

#include <unistd.h>

#include "proto/rules/links.hpp"
#include "proto/rules/paths.hpp"

namespace cordon::agents {
namespace {

bool is_program(const std::string& path) {
    return locate(path).kind == FileKind::file && ::access(path.c_str(), X_OK) == 0;
}

}  // namespace

std::vector<std::string> programs_called(const std::string& name, const UserContext& caller) {
    std::vector<std::string> found;
    if (name.starts_with('/')) found.push_back(name);
    if (name.starts_with("~/") && !caller.home.empty())
        found.push_back(join_path(caller.home, name.substr(2)));
    if (!contains(name, '/')) {
        for (const std::string& folder : caller.search_path()) found.push_back(join_path(folder, name));
    }
    std::erase_if(found, [](const std::string& path) { return !is_program(path); });
    return found;
}

std::string find_program(const Profile& profile, const UserContext& caller) {
    const std::vector<std::string> found = programs_called(profile.program, caller);
    if (!found.empty()) return found.front();
    if (contains(profile.program, '/') || caller.home.empty()) return {};
    std::vector<std::string> folders = profile.installed_in;
    folders.emplace_back(".local/bin");
    for (const std::string& folder : folders) {
        std::string path = join_path(join_path(caller.home, folder), profile.program);
        if (is_program(path)) return path;
    }
    return {};
}

std::vector<std::string> files_of_program(const std::string& program, const Profile& profile,
                                          const UserContext& caller) {
    std::vector<std::string> files{program};
    const std::string real = locate(program).path;
    // The outermost, since a package finds what it depends on beside itself.
    constexpr std::string_view packages = "/node_modules";
    if (const size_t at = real.find(concat(packages, "/")); at != std::string::npos)
        files.push_back(real.substr(0, at + packages.size()));
    // pnpm installs a script that names the package.
    if (const auto pnpm = caller.variable("PNPM_HOME"); pnpm && pnpm->starts_with('/')) {
        if (is_beneath(real, locate(*pnpm).path)) {
            for (const char* name : {"global", "store"}) files.push_back(join_path(*pnpm, name));
        }
    }
    for (const std::string& folder : profile.installed_in) {
        std::string path = locate(join_path(caller.home, folder)).path;
        if (is_beneath(real, path)) files.push_back(std::move(path));
    }
    return files;
}

}  // namespace cordon::agents

#include "orchestrator/policy/spec/user_context.hpp"

#include <pwd.h>
#include <unistd.h>

#include <array>
#include <climits>

#include "orchestrator/support/failure.hpp"
#include "orchestrator/support/platform.hpp"
#include "proto/rules/links.hpp"
#include "proto/rules/paths.hpp"

namespace cordon {

void add_entry(Environment& environment, std::string_view entry) {
    const size_t equals = entry.find('=');
    if (equals != std::string_view::npos) {
        environment.emplace(entry.substr(0, equals), entry.substr(equals + 1));
    }
}

std::vector<std::string> entries_of(const Environment& environment) {
    std::vector<std::string> entries;
    entries.reserve(environment.size());
    for (const auto& [name, value] : environment) entries.push_back(concat(name, "=", value));
    return entries;
}

UserContext UserContext::of_this_process() {
    UserContext caller;
    std::array<char, PATH_MAX> folder{};
    if (::getcwd(folder.data(), folder.size()) == nullptr) {
        throw Failure(os_error("cannot find the current folder"));
    }
    caller.workspace = folder.data();
    caller.program_folder = parent_of(locate(platform::own_program()).path);
    for (char** entry = environ; *entry != nullptr; ++entry) add_entry(caller.environment, *entry);
    caller.home = caller.variable("HOME").value_or("");
    if (!caller.home.starts_with('/')) {
        const passwd* account = ::getpwuid(::getuid());
        caller.home = account != nullptr && account->pw_dir[0] == '/' ? account->pw_dir : "";
    }
    return caller;
}

std::optional<std::string> UserContext::variable(std::string_view name) const {
    const auto found = environment.find(name);
    if (found == environment.end() || found->second.empty()) return std::nullopt;
    return found->second;
}

std::vector<std::string> UserContext::search_path() const {
    const std::string path = variable("PATH").value_or("/usr/local/bin:/usr/bin:/bin");
    std::vector<std::string> folders;
    for (const std::string_view entry : split(path, ':')) {
        if (entry.starts_with('/') && !contains(folders, entry)) folders.emplace_back(entry);
    }
    return folders;
}

std::string UserContext::socket_path() const {
    if (const auto chosen = trusted().variable("CORDON_SOCKET")) return join_path(workspace, *chosen);
    return runtime_folder().empty() ? "" : join_path(runtime_folder(), "cordon/rpc.sock");
}

std::string UserContext::token_socket_path() const {
    if (const auto chosen = trusted().variable("CORDON_TOKEN_SOCKET")) return join_path(workspace, *chosen);
    return socket_path().empty() ? "" : socket_path() + ".tokens";
}

std::string UserContext::xdg_folder(std::string_view name, std::string_view in_home) const {
    if (const auto chosen = trusted().variable(name); chosen && chosen->starts_with('/')) return *chosen;
    return home.empty() || in_home.empty() ? "" : join_path(home, in_home);
}

}  // namespace cordon

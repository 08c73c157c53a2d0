#include "orchestrator/policy/network/logins.hpp"

#include "orchestrator/policy/tool_settings/logins.hpp"
#include "orchestrator/policy/tool_settings/user_files.hpp"
#include "orchestrator/support/failure.hpp"

namespace cordon {
namespace {

using tool_settings::Login;
using tool_settings::Tool;
using tool_settings::UserFile;

// `passed_over` gets the reason for each file that cannot be used.
std::vector<Json> read_all_settings(const Tool& tool, const UserContext& caller, const Policy& policy,
                                    std::vector<std::string>& passed_over) {
    std::vector<Json> all;
    for (const std::string& name : tool.variables) {
        if (const auto value = caller.trusted().variable(name))
            all.push_back(tool_settings::text_value(*value));
    }
    for (const std::vector<std::string>* paths : {&tool.paths, &tool.login_paths}) {
        for (const UserFile& file : find_files(tool, *paths, caller)) {
            // Or a command could choose where a token goes.
            Result<Json> settings =
                tool_settings::could_be_planted(file.location, {policy.rules.allow(), {}}, policy.project)
                    ? error("a command could have written it")
                    : read_settings(tool, file);
            if (settings) {
                all.push_back(std::move(*settings));
            } else {
                passed_over.push_back(
                    concat("; ", quote(file.path), " is not used: ", settings.failure().message));
            }
        }
    }
    return all;
}

bool is_meant(const LoginScope& scope, const HostPattern& host) {
    return host.matches({scope.host, host.port}) && (host.port == 0 || scope.is_for({scope.host, host.port}));
}

// A short password alone would be found in answers by chance.
std::string value_to_mask(const Login& login) {
    constexpr size_t shortest_alone = 16;
    const bool is_enough = login.user.empty() || login.secret.size() >= shortest_alone;
    const std::string value = is_enough ? login.secret : concat(login.user, ":", login.secret);
    return fits_a_header(value) ? value : login.authorization;
}

// A setting may take its secret from a variable whose name gives nothing away.
void hide_in_variables(const Login& login, const std::string& placeholder, Policy& policy) {
    constexpr size_t shortest = 8;
    for (const auto& [name, value] : policy.environment) {
        if (value.size() >= shortest && value == login.secret) policy.stand_ins[name] = placeholder;
    }
}

}  // namespace

std::vector<Credential> find_logins(const SecretBinding& secret, const UserContext& caller, Policy& policy) {
    std::vector<Credential> found;
    std::vector<std::string> passed_over;
    for (const Tool& tool : tool_settings::tools()) {
        const std::vector<Json> settings = read_all_settings(tool, caller, policy, passed_over);
        for (const Login& login : logins_in(tool, settings, caller.trusted().environment)) {
            const auto names_it = [&](const HostPattern& host) { return is_meant(login.scope, host); };
            if (std::ranges::none_of(secret.hosts, names_it) || !fits_a_header(login.authorization)) continue;
            found.push_back({concat(tool.name, " login"), new_placeholder(), value_to_mask(login),
                             secret.hosts, secret.allows_plain_http,
                             AddedLogin{login.scope, login.authorization,
                                        tool.logins == tool_settings::LoginStyle::maven}});
            hide_in_variables(login, found.back().placeholder, policy);
            for (const auto& [name, value] : login.stand_ins) policy.stand_ins[name] = value;
        }
    }
    for (const HostPattern& host : secret.hosts) {
        const auto is_its = [&](const Credential& each) { return is_meant(each.login->scope, host); };
        if (std::ranges::any_of(found, is_its)) continue;
        throw BadPolicy(secret.origin, ": no login for ", host.text(),
                        " is in your package managers' settings or in ~/.netrc", join(passed_over, ""),
                        "; log in outside the sandbox first, and set any variable that the login refers to");
    }
    return found;
}

}  // namespace cordon

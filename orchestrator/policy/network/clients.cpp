#include "orchestrator/policy/network/clients.hpp"

#include <sys/utsname.h>

#include "orchestrator/policy/commands/environment.hpp"
#include "orchestrator/policy/network/certificates.hpp"
#include "orchestrator/policy/resolve/files.hpp"
#include "orchestrator/policy/resolve/walk.hpp"
#include "proto/rules/paths.hpp"

namespace cordon {
namespace {

std::string ssh_proxy_command(const NetworkPolicy& network) {
    return concat(helper_inside, " --connect ", network.http_port, " %h %p");
}

void add_ssh_file(const std::string& path, std::vector<Substitute>& copies) {
    constexpr size_t most_files = 100;
    const std::string canonical = locate(path).path;
    const std::optional<std::string> text = read_small_file(canonical);
    if (!text || copies.size() > most_files || std::ranges::count(copies, canonical, &Substitute::path) > 0) {
        return;
    }
    copies.push_back({canonical, *text});
    for (const std::string_view line : split(*text, '\n')) {
        std::string blanked(line);
        std::ranges::replace_if(
            blanked, [](char letter) { return contains(std::string_view("\t\r=\""), letter); }, ' ');
        const std::vector<std::string_view> words = split(blanked, ' ');
        if (words.empty() || ascii_lower(words.front()) != "include") continue;
        for (const std::string_view word : std::span(words).subspan(1)) {
            const std::string pattern = join_path("/etc/ssh", word);
            const std::array glob{Glob{locate(parent_of(pattern)).path, std::string(base_name(pattern))}};
            for (const GlobMatch& match : walk(glob, {})) add_ssh_file(match.path, copies);
        }
    }
}

// The caller's own count too, even if the policy names other parents or none.
std::vector<ParentProxy> parents_with_logins(const NetworkPolicy& network, const UserContext& caller) {
    std::vector<ParentProxy> all;
    if (network.mode == NetworkMode::unrestricted) return all;
    for (const char* name : {"http_proxy", "HTTP_PROXY", "https_proxy", "HTTPS_PROXY"}) {
        if (const auto url = caller.variable(name)) all.push_back(ParentProxy::parse(*url).or_empty());
    }
    if (network.parents) {
        all.push_back(network.parents->http.value_or(ParentProxy()));
        all.push_back(network.parents->https.value_or(ParentProxy()));
    }
    std::erase_if(all, [](const ParentProxy& parent) { return parent.login.empty(); });
    return all;
}

// A name without a password also starts e-mail addresses.
bool spells_out_login(std::string_view text, const ParentProxy& parent) {
    const std::string_view before = contains(parent.written_login, ':') ? "" : "//";
    return text.find(concat(before, parent.written_login, "@")) != std::string_view::npos;
}

// A password can be a common word, so on its own it counts only under a name that says what it is.
bool gives_away(std::string_view variable, std::string_view word, const ParentProxy& parent) {
    const size_t equals = word.find('=');
    const std::string name =
        ascii_lower(equals == std::string_view::npos ? variable : word.substr(0, equals));
    const auto named = [&](std::string_view part) { return name.find(part) != std::string::npos; };
    const std::string password = parent.login.substr(parent.login.find(':') + 1);
    const bool is_password = !password.empty() && word.substr(equals + 1) == password;
    return spells_out_login(word, parent) || named("proxypassword") ||
           (is_password && (named("proxy") || named("pass")));
}

void remove_login(const ParentProxy& parent, Environment& environment) {
    for (auto variable = environment.begin(); variable != environment.end();) {
        std::vector<std::string_view> words = split(variable->second, ' ');
        const bool changed = std::erase_if(words, [&](std::string_view word) {
                                 return gives_away(variable->first, word, parent);
                             }) > 0;
        if (changed) variable->second = join(words, " ");
        variable = changed && words.empty() ? environment.erase(variable) : std::next(variable);
    }
}

// Those that cordon does not replace would name a proxy that is out of reach.
bool is_proxy_setting(std::string_view lower_name) {
    return contains(std::array{"grpc_proxy", "rsync_proxy", "npm_config_proxy", "npm_config_https_proxy",
                               "npm_config_noproxy", "yarn_http_proxy", "yarn_https_proxy",
                               "global_agent_http_proxy", "global_agent_https_proxy"},
                    lower_name);
}

}  // namespace

bool has_own_files(BackendKind backend) {
    return backend != BackendKind::landlock && backend != BackendKind::seatbelt;
}

void set_proxy_variables(const Policy& policy, const UserContext& caller, Environment& environment) {
    const NetworkPolicy& network = policy.network;
    if (network.mode == NetworkMode::unrestricted) return;
    const bool is_filtered = network.mode == NetworkMode::filtered;
    for (const ParentProxy& parent : parents_with_logins(network, caller)) remove_login(parent, environment);
    std::erase_if(environment, [&](const auto& variable) {
        const std::string name = ascii_lower(variable.first);
        return (is_filtered && is_proxy_setting(name)) ||
               (name.ends_with("_proxy") && contains(variable.second, '@'));
    });
    if (!is_filtered) return;

    const auto set = [&](std::initializer_list<const char*> names, const std::string& value) {
        for (const char* name : names) environment[name] = value;
    };
    // all_proxy is not the SOCKS proxy, since some Python clients will not start if it is.
    const auto url = [&](std::string_view scheme, uint16_t port, uint16_t users_own) {
        const bool has_login = !network.proxy_login.empty() && users_own == 0;
        return concat(scheme, "://", has_login ? network.proxy_login + "@" : "", "127.0.0.1:", port);
    };
    const std::string http = url("http", network.http_port, network.own_http_proxy);
    set({"http_proxy", "HTTP_PROXY", "https_proxy", "HTTPS_PROXY", "all_proxy", "ALL_PROXY"}, http);
    // These beat a proxy in the tool's own settings, which is out of reach from inside.
    set({"npm_config_proxy", "npm_config_https_proxy", "CARGO_HTTP_PROXY", "PIP_PROXY"}, http);
    add_git_setting(environment, "http.proxy", http);
    // With socks5h the proxy looks names up, as nothing inside can.
    set({"socks_proxy", "SOCKS_PROXY", "ftp_proxy", "FTP_PROXY"},
        url("socks5h", network.socks_port, network.own_socks_proxy));
    set({"no_proxy", "NO_PROXY"}, "localhost,127.0.0.1,::1,0.0.0.0,127.0.0.0/8");
    set({"NODE_USE_ENV_PROXY"}, "1");

    // With -F, ssh skips the system's settings.
    const auto ssh = environment.find("GIT_SSH_COMMAND");
    if (has_own_files(policy.backend) && ssh != environment.end() &&
        ssh->second.find(" -F") != std::string::npos) {
        ssh->second += concat(" -o 'ProxyCommand=", ssh_proxy_command(network), "'");
    }
}

// Inside, root's files seem to be nobody's, and ssh refuses to include those. The copies are the user's.
std::vector<Substitute> ssh_settings(const NetworkPolicy& network, BackendKind backend) {
    std::vector<Substitute> copies;
    if (network.mode == NetworkMode::none || !has_own_files(backend)) return copies;
    add_ssh_file(exists("/etc/ssh/ssh_config") ? "/etc/ssh/ssh_config" : "/usr/etc/ssh/ssh_config", copies);
    // Last, so that a ProxyJump or ProxyCommand of the user's or the system's still wins.
    if (!copies.empty() && network.mode == NetworkMode::filtered) {
        copies.front().content += concat("\nMatch host *,!localhost,!127.0.0.1,!::1\n    ProxyCommand ",
                                         ssh_proxy_command(network), "\n");
    }
    return copies;
}

std::vector<Substitute> resolver_settings(const NetworkPolicy& network, BackendKind backend) {
    std::vector<Substitute> copies;
    if (network.mode == NetworkMode::unrestricted) return copies;
    // Where it is absent or hidden, every resolver tries the loopback by itself.
    if (const Location file = locate("/etc/resolv.conf"); file.kind == FileKind::file) {
        // A dot in the machine's name would have a refused name tried again in that domain.
        utsname system{};
        const bool has_domain = ::uname(&system) == 0 && contains(std::string_view(system.nodename), '.');
        const bool has_udp = backend != BackendKind::landlock;
        copies.push_back({file.path, concat("nameserver 127.0.0.1\n", has_udp ? "" : "options use-vc\n",
                                            has_domain ? "search .\noptions ndots:0\n" : "")});
    }
    if (network.allowed.empty()) return copies;
    // A bare address would not say which name was meant.
    const auto is_allowed = [&](std::string_view name) {
        const Result<Host> host = Host::parse(name);
        return host && !host->address() && !host->is_localhost() &&
               std::ranges::any_of(network.allowed, [&](const HostRule& rule) {
                   return rule.pattern.matches({*host, rule.pattern.port});
               });
    };
    const std::string path = locate("/etc/hosts").path;
    std::string text = read_small_file(path).value_or("");
    std::ranges::replace(text, '\t', ' ');
    std::vector<std::string_view> lines = split(text, '\n');
    const auto names_allowed_host = [&](std::string_view line) {
        const std::vector<std::string_view> words = split(line.substr(0, line.find('#')), ' ');
        const std::optional<Address> address = words.empty() ? std::nullopt : Address::parse(words.front());
        return address && classify(*address) == AddressClass::ordinary &&
               std::ranges::any_of(words, is_allowed);
    };
    if (std::erase_if(lines, names_allowed_host) > 0) copies.push_back({path, join(lines, "\n") + "\n"});
    return copies;
}

std::vector<PathRule> files_with_proxy_logins(const NetworkPolicy& network, const UserContext& caller) {
    std::vector<PathRule> files;
    const std::vector<ParentProxy> parents = parents_with_logins(network, caller);
    if (parents.empty()) return files;
    std::vector<Glob> usual_places;
    for (const char* pattern :
         {"environment", "environment.d/*", "profile", "profile.d/*", "apt/apt.conf", "apt/apt.conf.d/*",
          "dnf/dnf.conf", "gitconfig", "npmrc", "pip.conf", "wgetrc"}) {
        usual_places.push_back({"/etc", pattern});
    }
    for (const GlobMatch& match : walk(usual_places, {})) {
        const std::string text = read_small_file(match.path).value_or("");
        const auto is_in_text = [&](const ParentProxy& parent) { return spells_out_login(text, parent); };
        if (std::ranges::any_of(parents, is_in_text)) {
            files.push_back({match.path, Access::read, Origin::protection});
        }
    }
    return files;
}

std::vector<PathRule> network_files(const NetworkPolicy& network, const UserContext& caller) {
    std::vector<PathRule> files;
    if (network.mode == NetworkMode::none) return files;
    // Often a link into /run.
    if (network.mode == NetworkMode::unrestricted) {
        files.push_back({"/etc/resolv.conf", Access::read, {Origin::internal, "unrestricted network"}});
    }
    for (const std::string_view name : certificate_variables) {
        const std::string path = caller.variable(name).value_or("");
        if (!path.starts_with('/')) continue;
        const Location file = locate(path);
        // An offered variable could name any file. A holder's is kept within its token instead.
        const bool is_suspect = !caller.holds_token && caller.trusted().variable(name) != path;
        if (file.kind == FileKind::file &&
            (!is_suspect || holds_only_certificates(read_located_file(file.path).value_or("")))) {
            files.push_back({path, Access::read, {Origin::variable, std::string(name)}});
        }
    }
    return files;
}

}  // namespace cordon

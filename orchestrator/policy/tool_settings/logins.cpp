#include "orchestrator/policy/tool_settings/logins.hpp"

#include "orchestrator/policy/network/requests.hpp"
#include "orchestrator/policy/tool_settings/urls.hpp"

namespace cordon::tool_settings {
namespace {

// The last one counts.
const Json& member(const Json& object, std::string_view key) {
    static const Json absent;
    const auto found = std::ranges::find(object.items.rbegin(), object.items.rend(), key, &Json::key);
    return found == object.items.rend() ? absent : *found;
}

Login with_token(const std::string& token, std::string_view scheme = "Bearer ") {
    return {.authorization = concat(scheme, token), .secret = token};
}

Login with_password(const std::string& user, const std::string& password) {
    return {
        .authorization = "Basic " + to_base64(concat(user, ":", password)), .user = user, .secret = password};
}

// USER:PASSWORD, plain or in base64.
Login with_pair(const std::string& written) {
    const std::string pair = contains(written, ':') ? written : from_base64(written).value_or("");
    const size_t colon = pair.find(':');
    return colon == std::string::npos ? Login()
                                      : with_password(pair.substr(0, colon), pair.substr(colon + 1));
}

Login from_url(std::string_view written) {
    const std::string_view user = written.substr(0, written.find(':'));
    const std::string_view password = written.substr(std::min(user.size() + 1, written.size()));
    Login login = with_password(without_escapes(user), without_escapes(password));
    // A bare name that long is a token.
    constexpr size_t longest_user_name = 15;
    if (password.empty() && user.size() > longest_user_name) login.secret = std::exchange(login.user, {});
    return login;
}

// An empty scheme stands for both, as in npm's //host/path.
std::optional<LoginScope> scope_of(const Url& url) {
    const std::string scheme = ascii_lower(url.scheme.substr(url.scheme.rfind('+') + 1));
    if (url.is_ambiguous || !contains(std::array{"", "http", "https"}, scheme)) return std::nullopt;
    const Result<Target> secure = Target::parse(url.authority, 443);
    const Result<Target> plain = Target::parse(url.authority, 80);
    if (!secure || !plain) return std::nullopt;
    LoginScope scope{.host = secure->host, .path = concat(url.path, url.path.ends_with('/') ? "" : "/")};
    if (scheme != "http") scope.ports.insert(secure->port);
    if (scheme != "https") scope.ports.insert(plain->port);
    return scope;
}

class Collector {
public:
    Collector(LoginStyle style, const Environment& variables) : style_(style), variables_(&variables) {}

    void from_file(const Json& file, std::span<const Json> all) {
        switch (style_) {
        case LoginStyle::npm: from_npm(file); break;
        case LoginStyle::yarn: from_yarn(file); break;
        case LoginStyle::bun: from_bun(member(file, "install")); break;
        case LoginStyle::cargo: from_cargo(file, all); break;
        case LoginStyle::maven: from_maven(member(file, "settings")); break;
        case LoginStyle::netrc: from_netrc(file); break;
        case LoginStyle::python:
        case LoginStyle::urls: break;
        }
        from_urls(file);
    }

    std::vector<Login> found;

private:
    std::string variable(std::string_view name) const {
        const auto set = variables_->find(name);
        return set == variables_->end() ? "" : set->second;
    }

    // ${NAME}, with npm's ?, Yarn's :-DEFAULT or Maven's env. in it, and Bun's $NAME. Empty if one is unset.
    std::string expanded(std::string_view text) const {
        if (style_ == LoginStyle::bun && text.starts_with('$') && !text.starts_with("${"))
            return variable(text.substr(1));
        std::string whole;
        for (size_t start = 0; (start = text.find("${")) != std::string_view::npos;) {
            const size_t end = text.find('}', start);
            if (end == std::string_view::npos) break;
            std::string_view reference = text.substr(start + 2, end - start - 2);
            if (reference.starts_with("env.")) reference.remove_prefix(4);
            std::string value = variable(reference.substr(0, reference.find_first_of(":-?")));
            if (value.empty() && contains(reference, '-')) value = reference.substr(reference.find('-') + 1);
            if (value.empty()) return {};
            whole += concat(text.substr(0, start), value);
            text.remove_prefix(end + 1);
        }
        return concat(whole, text);
    }

    std::string text_of(const Json& object, std::string_view key) const {
        return expanded(member(object, key).text);
    }

    void add(const Url& url, Login login) {
        const std::optional<LoginScope> scope = scope_of(url);
        if (!scope || login.secret.empty()) return;
        login.scope = *scope;
        // These fetch files from beside the index, and send its login anywhere on its host.
        login.scope.covers_host = style_ == LoginStyle::python || style_ == LoginStyle::cargo;
        if (std::string& path = login.scope.path; style_ == LoginStyle::python && path.ends_with("/simple/"))
            path.resize(path.rfind("simple/"));
        found.push_back(std::move(login));
    }

    void add(const std::string& address, Login login) {
        const std::string whole = address.starts_with("//") ? ":" + address : address;
        if (const std::vector<Url> urls = urls_in(whole); !urls.empty()) add(urls.front(), std::move(login));
    }

    void from_urls(const Json& value) {
        const std::string text = expanded(value.text);
        for (const Url& url : urls_in(text)) add(url, from_url(url.login));
        for (const Json& item : value.items) from_urls(item);
    }

    // `prefix` is a registry's //host/path/: or, as old files have it, empty for the default registry.
    Login npm_login(const Json& file, const std::string& prefix) const {
        const auto field = [&](const char* name) { return text_of(file, prefix + name); };
        if (!field("_authToken").empty()) return with_token(field("_authToken"));
        if (!field("_auth").empty()) return with_pair(field("_auth"));
        return with_password(field("username"), from_base64(field("_password")).value_or(""));
    }

    void from_npm(const Json& file) {
        std::set<std::string> registries;
        for (const Json& setting : file.items) {
            const size_t end = setting.key.rfind(":_");
            if (setting.key.starts_with("//") && end != std::string::npos)
                registries.insert(setting.key.substr(0, end));
        }
        for (const std::string& each : registries) add(expanded(each), npm_login(file, each + ":"));
        add(text_of(file, "registry"), npm_login(file, ""));
    }

    Login yarn_login(const Json& settings) const {
        const std::string token = text_of(settings, "npmAuthToken");
        return token.empty() ? with_pair(text_of(settings, "npmAuthIdent")) : with_token(token);
    }

    void from_yarn(const Json& file) {
        const auto server = [&](const Json& settings, const std::string& otherwise) {
            return settings.find("npmRegistryServer") != nullptr ? text_of(settings, "npmRegistryServer")
                                                                 : otherwise;
        };
        const std::string usual = server(file, "https://registry.yarnpkg.com");
        for (const Json& scope : member(file, "npmScopes").items)
            add(server(scope, usual), yarn_login(scope));
        for (const Json& each : member(file, "npmRegistries").items) add(each.key, yarn_login(each));
        add(usual, yarn_login(file));
    }

    void from_bun_registry(const Json& registry) {
        const std::string token = text_of(registry, "token");
        add(text_of(registry, "url"),
            token.empty() ? with_password(text_of(registry, "username"), text_of(registry, "password"))
                          : with_token(token));
    }

    void from_bun(const Json& install) {
        from_bun_registry(member(install, "registry"));
        for (const Json& scope : member(install, "scopes").items) from_bun_registry(scope);
    }

    void from_cargo(const Json& file, std::span<const Json> all) {
        for (const Json& registry : member(file, "registries").items) {
            std::string prefix = concat("CARGO_REGISTRIES_", replace_all(registry.key, "-", "_"), "_");
            for (char& letter : prefix) {
                if (letter >= 'a' && letter <= 'z') letter = static_cast<char>(letter - 'a' + 'A');
            }
            std::string token = variable(prefix + "TOKEN");
            for (auto other = all.rbegin(); other != all.rend() && token.empty(); ++other) {
                token = member(member(member(*other, "registries"), registry.key), "token").text;
            }
            Login login = with_token(token, "");
            login.stand_ins = {{prefix + "TOKEN", "added-by-cordon"},
                               {prefix + "CREDENTIAL_PROVIDER", "cargo:token"}};
            add(member(registry, "index").text, std::move(login));
        }
    }

    void from_maven_repository(const Json& repository, const Json& servers) {
        for (const Json& server : servers.items) {
            const std::string password = text_of(server, "password");
            const bool is_encrypted = password.starts_with('{') && password.ends_with('}');
            if (is_encrypted || text_of(server, "id") != text_of(repository, "id")) continue;
            add(text_of(repository, "url"), with_password(text_of(server, "username"), password));
        }
    }

    void from_maven(const Json& settings) {
        const Json& servers = member(settings, "servers");
        for (const Json& mirror : member(settings, "mirrors").items) from_maven_repository(mirror, servers);
        for (const Json& profile : member(settings, "profiles").items) {
            for (const char* list : {"repositories", "pluginRepositories"}) {
                for (const Json& each : member(profile, list).items) from_maven_repository(each, servers);
            }
        }
    }

    void from_netrc(const Json& file) {
        for (const Json& machine : file.items) {
            const size_t before = found.size();
            add("//" + machine.key,
                with_password(member(machine, "login").text, member(machine, "password").text));
            if (found.size() > before && !contains(machine.key, ':')) found.back().scope.ports.clear();
        }
    }

    LoginStyle style_;
    const Environment* variables_;
};

}  // namespace

std::vector<Login> logins_in(const Tool& tool, std::span<const Json> files, const Environment& variables) {
    Collector collector(tool.logins, variables);
    for (const Json& file : files) collector.from_file(file, files);
    return std::move(collector.found);
}

}  // namespace cordon::tool_settings

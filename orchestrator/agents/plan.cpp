#include "orchestrator/agents/plan.hpp"

#include "orchestrator/agents/documents.hpp"
#include "orchestrator/agents/home_files.hpp"
#include "orchestrator/agents/program.hpp"
#include "orchestrator/policy/resolve/files.hpp"
#include "orchestrator/policy/tool_settings/clean.hpp"
#include "orchestrator/policy/tool_settings/urls.hpp"
#include "orchestrator/policy/tool_settings/user_files.hpp"
#include "orchestrator/support/failure.hpp"
#include "orchestrator/support/random.hpp"
#include "orchestrator/workspace/saved_rules.hpp"
#include "orchestrator/workspace/trees.hpp"

namespace cordon::agents {
namespace {

constexpr std::string_view opener = R"(#!/bin/sh
# Stands in for a browser inside `cordon agent`. cordon finds the address, and asks the user.
printf '%s\n' "$1" > "$CORDON_URL_FILE"
)";

struct Server {
    HostPattern host;
    bool is_plain_http = false;
};

Server server_at(const std::string& variable, const std::string& text) {
    const std::vector<tool_settings::Url> urls = tool_settings::urls_in(text);
    const bool is_plain_http = text.starts_with("http://");
    if (urls.size() == 1 && (is_plain_http || text.starts_with("https://")) && urls[0].login.empty() &&
        !urls[0].is_ambiguous) {
        if (const Result<Target> target = Target::parse(urls[0].authority, is_plain_http ? 80 : 443)) {
            if (const Result<HostRule> rule = parse_allowed_host(target->text()))
                return {rule->pattern, is_plain_http};
        }
    }
    throw Failure("$", variable, " must be an http:// or https:// address without a login in it");
}

class Planner {
public:
    Planner(const Profile& profile, const UserContext& caller, PolicySpec& spec)
        : profile_(&profile), caller_(&caller), spec_(&spec), origin_(Origin::agent, profile.name) {}

    Plan run() && {
        // With its prompts off, it must never be the command that runs outside.
        spec_->commands.excluded.clear();
        if (!profile_->file.empty()) spec_->files.push_back(profile_->file);
        for (const SettingsFile& file : profile_->settings)
            plan_.settings.push_back({.path = file.path, .set = file.set});
        set_variables();
        for (const HostPattern& host : profile_->hosts) allow(host);
        for (const std::string& host : profile_->unreported_hosts)
            spec_->ignored_violations.emplace_back("*", host);
        for (const Key& key : profile_->keys) add_key(key);

        before_ = resolve(with_saved_rules(*spec_, *caller_), *caller_);
        require_private_state();
        add_program();
        for (const std::string& path : profile_->shown) show(path);
        for (const std::string& folder : profile_->skills) show_skills(folder);
        for (size_t i = 0; i < plan_.settings.size(); ++i)
            plan_.settings[i].users = users_settings(profile_->settings[i]);
        add_opener();
        return std::move(plan_);
    }

private:
    void set_variables() {
        EnvironmentRules& rules = spec_->environment;
        for (const Move& move : profile_->moves) {
            if (rules.set.contains(move.variable)) {
                throw Failure(move.variable, " cannot be set inside, as ", profile_->name,
                              " keeps its state in the private home; set it for cordon itself instead");
            }
            std::erase(rules.inherit, move.variable);
            rules.withhold.push_back(move.variable);
        }
        rules.set.insert(profile_->environment.begin(), profile_->environment.end());
    }

    void allow(const HostPattern& host) {
        NetworkPolicy& network = spec_->network;
        if (network.mode == NetworkMode::unrestricted) return;
        network.mode = NetworkMode::filtered;
        const auto is_it = [&](const HostRule& rule) {
            return rule.origin == origin_ && rule.pattern.text() == host.text();
        };
        if (std::ranges::none_of(network.allowed, is_it)) network.allowed.push_back({host, {}, origin_});
    }

    std::optional<Server> users_server(const Key& key) {
        if (key.base_url.empty()) return std::nullopt;
        Environment& set = spec_->environment.set;
        const auto given = set.find(key.base_url);
        const std::string url =
            given != set.end() ? given->second : caller_->variable(key.base_url).value_or("");
        if (url.empty()) return std::nullopt;
        Server server = server_at(key.base_url, url);
        set[key.base_url] = url;
        if (plan_.base_url.empty()) plan_.base_url = url;
        allow(server.host);
        return server;
    }

    void add_key(const Key& key) {
        const std::optional<Server> server = users_server(key);
        std::vector<SecretBinding>& secrets = spec_->network.secrets;
        if (spec_->environment.set.contains(key.variable)) {
            throw Failure(key.variable, " would enter the sandbox; set it for cordon itself instead, ",
                          "and the proxy adds it to ", profile_->name, "'s requests");
        }
        // The policy may take it from the vault, or send it elsewhere.
        if (std::ranges::count(secrets, key.variable, &SecretBinding::variable) == 0) {
            std::erase(spec_->environment.inherit, key.variable);
            spec_->environment.withhold.push_back(key.variable);
            if (!caller_->variable(key.variable) || (!server && key.hosts.empty())) return;
            // A gateway's key is no business of the maker's servers.
            secrets.push_back({key.variable, key.variable, server ? std::vector{server->host} : key.hosts,
                               origin_, SecretSource::variable, server && server->is_plain_http});
        }
        if (!server) std::ranges::for_each(key.hosts, [&](const HostPattern& host) { allow(host); });
        if (plan_.first_key.empty()) plan_.first_key = key.variable;
        for (PlannedSettings& file : plan_.settings) {
            if (const auto own = key.defaults.find(file.path); own != key.defaults.end())
                file.defaults = overlaid(std::move(file.defaults), own->second);
        }
    }

    void require_private_state() {
        if (!before_.private_home.applies) {
            throw Failure(profile_->name, " keeps its state in the private home, and this policy has none; ",
                          R"(it needs the broker, "home" in "discover", and your real home folder closed)");
        }
        std::vector<std::string> paths = profile_->state;
        for (const SettingsFile& file : profile_->settings) paths.push_back(file.path);
        for (const LoginFile& file : profile_->logins) paths.push_back(file.path);
        const Guard guard(before_.broker);
        for (const std::string& path : paths) {
            const std::string real = locate(profile_->hosts_path(path, *caller_)).path;
            const Decision decision = before_.rules.decide(real);
            const bool is_denied =
                decision.hidden_by != nullptr && is_meant_for_private_files(*decision.hidden_by);
            if (!decision.read && guard.is_in_private_home(join_path(before_.home, path))) continue;
            throw Failure(profile_->name, " must have its own ~/", path, " inside, but the policy ",
                          is_denied ? "denies " : "opens ", quote(real), "; drop that rule");
        }
        for (const std::string& folder : profile_->state) plan_.entries.push_back({folder});
    }

    // Not what a command could have chosen, nor what the user has hidden.
    bool may_show(const Location& at) const {
        const PathRule* denial = before_.rules.decide(at.path).hidden_by;
        const bool is_hidden = denial != nullptr && is_meant_for_private_files(*denial) &&
                               !denial->origin.is(Origin::private_folder);
        return at.kind != FileKind::missing && at.kind != FileKind::device && !is_kernel_path(at.path) &&
               !is_within(before_.home, at.path) && !is_hidden &&
               !tool_settings::could_be_planted(at, PathRules(before_.rules.allow(), {}), before_.project);
    }

    // A preset's list of credentials stays hidden, whatever link leads there.
    bool grant(const std::string& path) {
        const Location at = locate(path);
        const PathRule* denial = before_.rules.decide(at.path).hidden_by;
        if (!may_show(at) ||
            (denial != nullptr && denial->origin.is_any_of({Origin::preset, Origin::protection})))
            return false;
        spec_->allow.push_back({.path = path, .access = Access::execute, .origin = origin_, .literal = true});
        return true;
    }

    bool leads_to_state(const Link& link) const {
        return std::ranges::any_of(profile_->state, [&](const std::string& folder) {
            const std::string path = join_path(before_.home, folder);
            return is_beneath(link.path, before_.home) && is_within(path, link.path);
        });
    }

    void add_program() {
        std::string program = spec_->image.empty() ? find_program(*profile_, *caller_) : profile_->program;
        if (program.empty()) {
            throw Failure("cannot find ", quote(profile_->program),
                          "; install it outside the sandbox, and put its folder on PATH");
        }
        // A link that a command could have made must not choose what is granted.
        if (const Location at = locate(join_path("/", program)); spec_->image.empty() && may_show(at)) {
            // Otherwise it keeps its name, by which a version manager's shim knows what is meant.
            if (std::ranges::any_of(at.links, [&](const Link& link) { return leads_to_state(link); }))
                program = at.path;
            for (const std::string& path : files_of_program(program, *profile_, *caller_)) grant(path);
        }
        plan_.command = profile_->arguments;
        plan_.command.insert(plan_.command.begin(), program);
    }

    void show(const std::string& path) {
        // By its real path: a link on the way would be shown too, and lead the agent's folder out of the
        // private home.
        const Location at = locate(profile_->hosts_path(path, *caller_));
        if (may_show(at) && grant(at.path) && at.path != join_path(before_.home, path))
            plan_.entries.push_back({path, HomeEntry::Kind::link, at.path});
    }

    // One by one, since they are often links, and the agent puts skills of its own beside them.
    void show_skills(const std::string& folder) {
        const std::string real = profile_->hosts_path(folder, *caller_);
        for (const FolderEntry& entry : list_folder(real).or_empty()) {
            if (!entry.name.starts_with('.') && exists(concat(real, "/", entry.name, "/SKILL.md")))
                show(concat(folder, "/", entry.name));
        }
    }

    Json users_settings(const SettingsFile& file) {
        const std::string path = profile_->hosts_path(file.path, *caller_);
        const Location at = locate(path);
        if (!may_show(at)) return Json::object();
        const std::optional<std::string> text = read_located_file(at.path);
        Result<Json> settings =
            text ? parse_document(file.path, *text) : error("it cannot be read, or is larger than 4 MiB");
        if (!settings) {
            spec_->notices.push_back(
                concat(quote(path), " is not copied into the sandbox: ", settings.failure().message));
            return Json::object();
        }
        for (const LoginFile& login : profile_->logins) {
            if (login.path == file.path) settings = split_login(*settings, login.shape).rest;
        }
        const tool_settings::Tool rules{.keep = file.keep, .drop = file.drop, .named = file.named};
        return clean(rules, std::move(*settings)).settings;
    }

    // Not in the private home, where a policy may let nothing run.
    void add_opener() {
        const Location folder = locate(join_path(caller_->cache_home(), "cordon/browser"));
        const std::string program = join_path(folder.path, "xdg-open");
        Status made = error("a command could change ", quote(folder.path));
        if (std::ranges::none_of(folder.links,
                                 [&](const Link& link) { return before_.could_be_planted(link.path); }))
            made = write_opener(folder.path, program);
        if (!made) {
            spec_->notices.push_back(concat("no login can open your browser: ", made.failure().message));
            return;
        }
        grant(folder.path);
        plan_.url_file = ".cordon-url-" + random_hex(8);
        Environment& set = spec_->environment.set;
        set["CORDON_URL_FILE"] = join_path(caller_->home, plan_.url_file);
        set["BROWSER"] = program;
        if (const auto path = before_.environment.find("PATH");
            path != before_.environment.end() && spec_->image.empty())
            set["PATH"] = concat(folder.path, ":", path->second);
    }

    static Status write_opener(const std::string& folder, const std::string& program) {
        TRY(make_folders(folder));
        // It comes first on PATH, in every project.
        for (const FolderEntry& entry : TRY(list_folder(folder))) {
            const std::string path = join_path(folder, entry.name);
            if (path != program && entry.name != draft_name) TRY(remove_tree(path));
        }
        return read_located_file(program) == opener
                   ? Status()
                   : put_node(program, {S_IFREG | 0700, std::string(opener)});
    }

    const Profile* profile_;
    const UserContext* caller_;
    PolicySpec* spec_;
    Origin origin_;
    Policy before_;  // without the agent's files
    Plan plan_;
};

}  // namespace

Plan add_agent(const Profile& profile, const UserContext& caller, PolicySpec& spec) {
    return Planner(profile, caller, spec).run();
}

}  // namespace cordon::agents

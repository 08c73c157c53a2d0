#include "orchestrator/tools/tool_policy.hpp"

#include "orchestrator/policy/network/clients.hpp"
#include "orchestrator/policy/spec/granted_paths.hpp"
#include "orchestrator/support/failure.hpp"
#include "orchestrator/support/platform.hpp"
#include "orchestrator/support/shortage.hpp"
#include "orchestrator/tools/grants.hpp"
#include "orchestrator/tools/logins.hpp"
#include "orchestrator/vault/vault.hpp"
#include "proto/base/folders.hpp"
#include "proto/base/kernel.hpp"
#include "proto/rules/glob.hpp"
#include "proto/rules/links.hpp"
#include "proto/rules/paths.hpp"
#include "proto/syscalls/groups.hpp"

namespace cordon {
namespace {

// Where a command without PATH is looked for.
constexpr std::array program_folders{"/usr/local/bin", "/usr/bin", "/bin"};
// What looking a name up and checking a certificate take.
constexpr std::array network_settings{"/etc/hosts",         "/etc/host.conf",       "/etc/gai.conf",
                                      "/etc/nsswitch.conf", "/etc/resolv.conf",     "/etc/ssl/certs",
                                      "/etc/ssl/cert.pem",  "/etc/ssl/openssl.cnf", "/etc/ca-certificates",
                                      "/etc/pki/tls/certs", "/etc/pki/ca-trust"};

void refuse_widening(const PolicyOptions& options) {
    const auto inherits = [](const std::string& variable) { return !contains(variable, '='); };
    const std::array<Named<bool>, 11> flags{{
        {"--allow-read", !options.allow_read.empty()},
        {"--allow-write", !options.allow_write.empty()},
        {"--allow-host", !options.hosts.empty()},
        {"--allow-login", !options.logins.empty()},
        {"--allow-signing", options.allows_signing},
        {"--allow-socket", !options.sockets.empty()},
        {"--publish", !options.published.empty()},
        {"--env without a value", std::ranges::any_of(options.variables, inherits)},
        {"--image", options.image.has_value()},
        {"--backend podman", options.backend == "podman"},
        {"--wasm", options.wasm},
    }};
    for (const auto& [flag, is_given] : flags) {
        if (is_given)
            throw Failure(flag, " cannot go with --tool, which gets only what its manifest was granted");
    }
}

SyscallPolicy without_new_processes() {
    std::vector<const Syscall*> calls;
    or_throw(add_syscalls_named("@development", calls));
    SyscallPolicy syscalls{{"@threads"}, true, OnViolation::error};
    for (const Syscall* call : calls) {
        if (!contains(std::array{"clone", "fork", "vfork"}, call->name))
            syscalls.allow.emplace_back(call->name);
    }
    return syscalls;
}

class Builder {
public:
    Builder(const Tool& tool, const UserContext& caller)
        : tool_(&tool),
          caller_(&caller),
          origin_(Origin::tool_grant, tool.id),
          logins_(login_places(caller)) {}

    PolicySpec run() {
        spec_.tool = tool_->id;
        // The calls of `minimal` run no language's runtime, and it is not they that guard files and hosts.
        spec_.syscalls = tool_->has(Capability::spawn) ? default_syscalls() : without_new_processes();
        if (tool_->lists_programs()) withdraw_execution();
        for (const Grant& grant : tool_->grants) add(grant);
        if (spec_.network.mode != NetworkMode::none) prepare_network();
        for (const LoginPlace& login : logins_) keep_closed(login);
        return std::move(spec_);
    }

private:
    PolicySpec preset(const std::string& name) const {
        PolicyFiles none;
        return load_policy(name, Format::native, *caller_, none);
    }

    void allow(std::string path, Access access, Origin origin) {
        spec_.allow.push_back({std::move(path), access, std::move(origin), true});
    }

    void add(const Grant& grant) {
        const bool runs_anything = !tool_->lists_programs();
        switch (grant.capability) {
        case Capability::fs_read: return add_paths(grant, runs_anything ? Access::execute : Access::read);
        case Capability::fs_write:
            return add_paths(grant, runs_anything ? Access::readwriteexecute : Access::readwrite);
        case Capability::spawn: return add_paths(grant, Access::execute);
        case Capability::http:
        case Capability::https: return add_hosts(grant);
        case Capability::env_read: return add_variables(grant);
        case Capability::secret_read: return add_secrets(grant);
        case Capability::secret_write: return;  // no part of a policy: see ToolRun
        }
    }

    // Each dynamically linked program starts through the loader.
    void withdraw_execution() {
        for (WrittenRule& rule : spec_.allow) rule.access = Access::read;
        for (const std::string folder : {"/lib", "/lib64"}) {
            const Result<std::vector<FolderEntry>> entries =
                unless_shortage(list_folder(locate(folder).path));
            for (const FolderEntry& entry : entries.or_empty()) {
                if (name_matches("ld*.so.[0-9]", entry.name)) {
                    allow(join_path(folder, entry.name), Access::execute,
                          {Origin::internal, "program loader"});
                }
            }
        }
    }

    void add_program(const std::string& name) {
        for (const char* folder : program_folders) {
            const std::string path = join_path(folder, name);
            if (locate(path).kind == FileKind::file)
                allow(path, Access::execute, {Origin::internal, "listed program"});
        }
    }

    std::string_view obstacle_to(const std::string& path, bool was_shown_in_full, Access access) const {
        const Location at = locate(path);
        if (at.path != path) return "leads through a link";
        if (is_kernel_path(path)) return "is in /proc or /dev";
        if (at.kind == FileKind::missing && names_writing(access)) return "does not exist";
        const auto holds_it = [&](const LoginPlace& login) { return is_within(path, login.at.path); };
        if (!was_shown_in_full && std::ranges::any_of(logins_, holds_it)) {
            return "holds logins here, which only a path from ~ or / can grant";
        }
        return {};
    }

    void add_paths(const Grant& grant, Access access) {
        for (const std::string& subject : grant.subjects) {
            if (subject != "." && !contains(subject, '/')) {
                add_program(subject);
                continue;
            }
            const std::string path = normal_path(join_path(caller_->workspace, subject));
            const std::string_view obstacle = obstacle_to(path, subject.starts_with('/'), access);
            if (obstacle.empty()) {
                allow(path, access, origin_);
            } else {
                spec_.notices.push_back(
                    concat(tool_->id, ": ", quote(subject), " grants nothing, as it ", obstacle));
            }
        }
        for (const std::string& link : grant.links) {
            if (contains(grant.subjects, locate(link).path)) allow(link, access, origin_);
        }
    }

    void add_hosts(const Grant& grant) {
        spec_.network.mode = NetworkMode::filtered;
        for (const std::string& host : grant.subjects)
            spec_.network.allowed.push_back({or_throw(HostPattern::parse(host)), {}, origin_});
    }

    void add_variables(const Grant& grant) {
        std::vector<std::string> named = std::move(spec_.environment.inherit);
        if (grant.subjects.empty()) spec_.environment = preset("read-only").environment;
        std::vector<std::string>& inherit = spec_.environment.inherit;
        inherit.insert(inherit.end(), named.begin(), named.end());
        inherit.insert(inherit.end(), grant.subjects.begin(), grant.subjects.end());
        std::erase_if(spec_.environment.withhold,
                      [&](const std::string& name) { return contains(inherit, name); });
    }

    void add_secrets(const Grant& grant) {
        const std::vector<std::string> writable = tool_->subjects_of(Capability::secret_write);
        std::vector<SecretBinding>& bindings = spec_.network.secrets;
        for (const std::string& name : grant.subjects) {
            // Or a tool that logs in could never have its first run.
            if (contains(writable, name) && !secret_names(*caller_).contains(name)) continue;
            auto binding = std::ranges::find(bindings, name, &SecretBinding::name);
            if (binding == bindings.end()) {
                binding = bindings.insert(binding, {.name = name, .variable = name, .origin = origin_});
                std::ranges::replace_if(
                    binding->variable, [](char letter) { return letter == '.' || letter == '-'; }, '_');
            }
            for (const std::string& host : grant.hosts)
                binding->hosts.push_back(or_throw(HostPattern::parse(host)));
        }
    }

    void prepare_network() {
        NetworkPolicy& network = spec_.network;
        for (const char* path : network_settings)
            allow(path, Access::read, {Origin::internal, "network settings"});
        // The user's own authorities.
        for (const PathRule& rule : network_files(network, caller_->trusted())) {
            allow(rule.path, rule.access, rule.origin);
            spec_.environment.inherit.push_back(rule.origin.label());
        }
        // A wildcard leaves out this machine's addresses, but would match its name.
        for (const HostRule& rule : network.allowed) {
            const uint16_t port = rule.pattern.port;
            const auto names_it = [&](const HostRule& other) {
                return other.pattern.is_local() && other.pattern.port == port;
            };
            if (rule.pattern.kind != HostPattern::Kind::any || std::ranges::any_of(network.allowed, names_it))
                continue;
            for (const char* name : {"localhost:", "*.localhost:"}) {
                network.denied.push_back(
                    {or_throw(HostPattern::parse(concat(name, port))), "a tool must name it", origin_});
            }
        }
    }

    // It gets the access of the grants that name it, and none from those of a folder above it.
    void keep_closed(const LoginPlace& login) {
        bool is_opened = false;
        bool is_opened_to_writing = false;
        bool is_named = false;
        bool is_named_for_writing = false;
        for (const WrittenRule& rule : spec_.allow) {
            if (rule.origin != origin_) continue;
            // Replacing a link is as good as writing where it leads.
            const auto holds_link = [&](const Link& link) { return is_beneath(link.path, rule.path); };
            if (rule.path == login.at.path) {
                is_named = true;
                is_named_for_writing |= names_writing(rule.access);
            } else if (is_beneath(login.at.path, rule.path) ||
                       std::ranges::any_of(login.at.links, holds_link)) {
                is_opened = true;
                is_opened_to_writing |= names_writing(rule.access);
            }
        }
        if (is_named ? is_opened_to_writing && !is_named_for_writing : is_opened) {
            spec_.deny.push_back({login.written,
                                  is_named ? Access::write : Access::read,
                                  {Origin::internal, "it holds logins, so a tool's manifest must name it"},
                                  true});
        }
    }

    const Tool* tool_;
    const UserContext* caller_;
    Origin origin_;
    std::vector<LoginPlace> logins_;
    PolicySpec spec_ = preset("minimal");
};

}  // namespace

PolicySpec tool_spec(const PolicyOptions& options, const UserContext& caller) {
    refuse_widening(options);
    const Tool tool = granted_tool(caller, options.tool.value_or(""));
    PolicySpec spec = Builder(tool, caller).run();
    add_flags(options, spec);
    spec.environment.set[grants_variable] = digest_of_grants(tool);
    if (platform::is_macos) return spec;
    const bool has_landlock = usable_landlock_abi(spec.landlock_abi_cap) > 0;
    if (tool.lists_programs() && !has_landlock) {
        throw Failure("the tool ", quote(tool.id),
                      " may start only some programs, which cannot be enforced without Landlock");
    }
    // So that a denied read names its grant too.
    spec.trace = spec.trace || (has_landlock && obstacle_to_broker().empty());
    return spec;
}

}  // namespace cordon

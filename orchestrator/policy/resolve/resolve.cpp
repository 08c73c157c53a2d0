// From what was written to what is meant on this machine, now.
#include <sys/stat.h>
#include <unistd.h>

#include "orchestrator/policy/commands/command_environment.hpp"
#include "orchestrator/policy/commands/environment.hpp"
#include "orchestrator/policy/commands/wasm.hpp"
#include "orchestrator/policy/network/clients.hpp"
#include "orchestrator/policy/network/resolve_network.hpp"
#include "orchestrator/policy/policy.hpp"
#include "orchestrator/policy/resolve/broker.hpp"
#include "orchestrator/policy/resolve/discover/discover.hpp"
#include "orchestrator/policy/resolve/expand.hpp"
#include "orchestrator/policy/resolve/files.hpp"
#include "orchestrator/policy/resolve/image.hpp"
#include "orchestrator/policy/resolve/lookalikes.hpp"
#include "orchestrator/policy/resolve/mount_table.hpp"
#include "orchestrator/policy/resolve/protected_names.hpp"
#include "orchestrator/policy/resolve/special_paths.hpp"
#include "orchestrator/policy/resolve/walk.hpp"
#include "orchestrator/policy/spec/granted_paths.hpp"
#include "orchestrator/policy/spec/preset_rules.hpp"
#include "orchestrator/support/failure.hpp"
#include "orchestrator/support/platform.hpp"
#include "orchestrator/support/shell_word.hpp"
#include "proto/rules/paths.hpp"

namespace cordon {
namespace {

struct DeniedGlob {
    const WrittenRule* rule;
    std::vector<Link> links_to_base;
};

bool is_a_default(const PathRule& rule) {
    return rule.origin.starts_with(preset_origin) || rule.origin == claudes_default_origin;
}

// Written in a flag or a file, and not by a tool's author.
bool is_users_own(const PathRule& allowance) {
    return !is_a_default(allowance) && !allowance.origin.starts_with(tool_origin);
}

class Resolver {
public:
    Resolver(const PolicySpec& spec, const UserContext& caller) : spec_(&spec), caller_(&caller) {
        const bool is_left_to_macos = platform::is_macos && spec.backend == BackendKind::automatic;
        policy_.backend = is_left_to_macos ? BackendKind::seatbelt : spec.backend;
        policy_.workspace = caller.workspace;
        policy_.protected_depth = spec.protected_depth;
        policy_.caller_is_root = ::geteuid() == 0;

        policy_.syscalls = spec.syscalls.value_or(default_syscalls());
        policy_.network = spec.network;
        resolve_network(policy_.network, caller);
        policy_.ignored_violations = spec.ignored_violations;
        policy_.timeout = spec.timeout;
        policy_.limits = spec.limits;
        policy_.commands = spec.commands;
        policy_.notices = spec.notices;
        policy_.landlock_abi_cap = spec.landlock_abi_cap;
        policy_.accepts_gaps = spec.accepts_gaps;
        policy_.tool = spec.tool;
        policy_.image.name = spec.image;
        policy_.wasm.applies = spec.runs_wasm;
        policy_.environment = passed_variables(spec.environment, caller);
    }

    Policy run() {
        check_root();
        choose_guard(*spec_, *caller_, policy_);
        find_home();
        policy_.project = find_project(policy_.workspace, policy_.home);
        for (const WrittenRule& rule : spec_->allow) {
            if (!has_image() || !leave_to_image(rule)) expand_allowance(rule);
        }
        for (const WrittenRule& rule : spec_->sockets) expand_allowance(rule);
        locate_wanted();
        find_sockets();
        for (const WrittenRule& rule : spec_->deny) expand_denial(rule);
        if (!spec_->is_only_checked) refuse_whole_home();
        discover();
        deny_throughout_repository();
        add_private_folders();
        hide_home();
        deny_glob_matches();
        protect();
        deny_aliases();
        std::ranges::move(idle_deny_, std::back_inserter(deny_));
        policy_.rules = PathRules(std::move(allow_), std::move(deny_));
        add_placeholders();
        explain_overruled();
        policy_.devices = resolve_devices(devices_, *caller_, policy_.rules);
        std::erase_if(policy_.substitutes,
                      [&](const Substitute& each) { return !policy_.rules.decide(each.path).read; });
        brief_broker(*spec_, policy_);
        if (has_image()) describe_image(*spec_, *caller_, policy_);
        if (spec_->runs_wasm) open_folders_for_module(*spec_, *caller_, policy_);
        policy_.environment = command_environment(*spec_, policy_, *caller_);
        std::ranges::move(network_notices(policy_.network, *caller_, policy_.environment),
                          std::back_inserter(policy_.notices));
        std::ranges::move(lookalike_notices(*spec_, *caller_), std::back_inserter(policy_.notices));
        warn_root_of_foreign_workspace();
        return std::move(policy_);
    }

private:
    PathRules rules() const { return {allow_, deny_}; }

    bool is_allowed_by_name(const std::string& path) const {
        return std::ranges::count(allow_, path, &PathRule::path) > 0;
    }

    bool has_image() const { return spec_->backend == BackendKind::podman; }

    void check_root() const {
        if (!spec_->image.empty() && !has_image()) {
            throw Failure("the image ", quote(spec_->image), " needs the podman backend, not ",
                          name_of(backend_names, spec_->backend), "; use --backend podman");
        }
        if (spec_->runs_wasm && has_image()) {
            throw Failure("a WASI module runs through the host's runtime, so not in an image; drop one");
        }
    }

    // Whether the rule means the image's folder. An image has no /sys.
    bool leave_to_image(const WrittenRule& rule) {
        if (is_system_folder(rule) && !is_within(rule.path, "/sys")) {
            if (names_executing(rule.access)) policy_.image.system_folders.push_back(rule.path);
            return true;
        }
        if (names_writing(rule.access) || normal_path(expand_path(rule, *caller_).literal) != "/")
            return false;
        // "Everything is readable" must not lose the folder that the command starts from.
        wanted_.push_back({policy_.workspace, rule.access, rule.origin});
        return true;
    }

    void find_home() {
        if (caller_->home.empty()) return;
        Location home = locate(caller_->home);
        if (home.kind != FileKind::folder || is_kernel_path(home.path)) return;
        policy_.home = home.path;
        home_links_ = std::move(home.links);
    }

    void expand_allowance(const WrittenRule& rule) {
        const ExpandedPath path = expand_path(rule, *caller_);
        if (is_kernel_path(path.base)) {
            if (!names_other_device(path.literal)) return;
            if (rule.may_name_device) return devices_.push_back(rule);
            return policy_.notices.push_back(concat(rule.origin, ": ", quote(rule.path),
                                                    " is ignored, as a project's settings open no device"));
        }
        if (path.pattern.empty() || exists(path.literal)) {
            return wanted_.push_back({path.literal, rule.access, rule.origin});
        }
        if (!rule.glob_allowed && path.pattern.find_first_of("*?") != std::string::npos) {
            throw Failure(rule.origin, ": ", quote(rule.path),
                          " is a glob, which only a denial may be; allow its folder");
        }
        // Matches keep the written way to their base, so that links on it are judged as usual.
        const std::array glob{Glob{locate(path.base).path, path.pattern}};
        for (const GlobMatch& match : walk(glob, {})) {
            wanted_.push_back(
                {join_path(path.base, relative_to(match.path, glob[0].base)), rule.access, rule.origin});
        }
    }

    void locate_wanted() {
        allow_.clear();
        policy_.links = home_links_;
        ineffective_.clear();
        for (LocatedRule& each : locate_allowances(wanted_)) {
            const Location& at = each.location;
            if (at.kind == FileKind::missing && each.rule.origin.starts_with("--")) {
                ineffective_.push_back(each);
            }
            if (at.kind == FileKind::missing || is_kernel_path(at.path)) continue;
            if (strays_from_grant(each, wanted_)) continue;
            if (!each.untrusted_link.empty()) {
                ineffective_.push_back(std::move(each));
                continue;
            }
            allow_.push_back({at.path, each.rule.access, each.rule.origin});
            policy_.links.insert(policy_.links.end(), at.links.begin(), at.links.end());
        }
    }

    // They are among the allowances, which says that no planted link leads to them.
    void find_sockets() {
        for (const WrittenRule& rule : spec_->sockets) {
            const std::string path = locate(expand_path(rule, *caller_).literal).path;
            const auto is_it = [&](const PathRule& allowance) {
                return allowance.path == path && allowance.origin == rule.origin;
            };
            if (std::ranges::any_of(allow_, is_it)) policy_.broker.sockets.push_back(path);
        }
    }

    void expand_denial(const WrittenRule& rule) {
        const ExpandedPath path = expand_path(rule, *caller_);
        check_kernel_path_denial(path, rule);
        // A name such as app/[id] is denied as it stands too.
        if (path.pattern.empty() || exists(path.literal)) deny(path.literal, rule);
        if (path.pattern.empty()) return;
        deny_glob(path, rule);
        deny_past_links(path, rule);
    }

    // A pattern meets only real paths, so a link in or after a name such as [id] has to be followed here.
    void deny_past_links(ExpandedPath rest, const WrittenRule& rule) {
        while (!rest.pattern.empty()) {
            const std::string name = rest.pattern.substr(0, rest.pattern.find('/'));
            if (name.find_first_of("*?") != std::string::npos) return;
            const size_t links_so_far = locate(rest.base).links.size();
            rest.base = join_path(rest.base, replace_all(name, "\\[", "["));
            rest.pattern.erase(0, rest.pattern.find_first_not_of('/', name.size()));
            if (locate(rest.base).links.size() == links_so_far) continue;
            if (!rest.pattern.empty()) deny_glob(rest, rule);
            if (rest.pattern.empty() && !exists(rest.literal)) deny(rest.base, rule);
        }
    }

    void deny_glob(const ExpandedPath& path, const WrittenRule& rule) {
        const Location base = locate(path.base);
        if (!base.obstacle.empty()) return deny(path.base, rule);
        policy_.denied_globs.push_back(join_path(base.path, path.pattern));
        if (policy_.broker.guards || policy_.backend == BackendKind::seatbelt) {
            policy_.broker.globs.push_back({base.path, path.pattern, rule.access, rule.origin, rule.yields});
            fix_links(base.links);
            // Only hiding takes mounts, and so a search. Seatbelt must pin the way to every match.
            if (policy_.broker.guards && !hides(rule.access)) return;
        }
        // The broker refuses to open the other matches, and a search of the whole disk would take seconds.
        const bool stays_near = rule.is_searched_nearby && policy_.broker.guards &&
                                path.pattern.starts_with("**/") && is_within(policy_.workspace, base.path);
        globs_.push_back({stays_near ? policy_.workspace : base.path, path.pattern});
        denied_globs_.push_back({&rule, base.links});
    }

    // A preset's list of credentials is there for rules that open more than they name, and for links.
    bool is_opened_by_name(const std::string& path) const {
        const auto names_it = [&](const PathRule& allowance) {
            return base_name(normal_path(allowance.path)) == base_name(path) && is_users_own(allowance) &&
                   std::ranges::count(spec_->sockets, allowance.origin, &WrittenRule::origin) == 0 &&
                   locate(allowance.path).path == locate(path).path;
        };
        return std::ranges::any_of(wanted_, names_it) && is_allowed_by_name(locate(path).path) &&
               (!spec_->discover_within || spec_->discover_within->decide(locate(path).path).read);
    }

    void deny(const std::string& path, const WrittenRule& rule) {
        const Location at = locate(path);
        // The command could make an unsearchable folder of its own searchable, so that folder stands in.
        const std::string& denied = at.obstacle.empty() ? at.path : at.obstacle;
        const auto reopens = [&](const PathRule& allowance) {
            return allowance.path == denied && allowance.origin.ends_with(allow_read_origin);
        };
        if (rule.yields ? std::ranges::any_of(allow_, reopens)
                        : is_from_preset(rule) && is_opened_by_name(path))
            return;
        fix_links(at.links);
        if (is_within(at.obstacle, policy_.workspace)) {
            policy_.notices.push_back(
                concat(quote(denied), " cannot be searched, so ", rule.origin, " applies to all of it"));
        }
        if (is_kernel_path(denied) && !can_mask_kernel_path(denied)) return;
        if (at.kind == FileKind::missing && at.obstacle.empty()) policy_.missing.insert(denied);
        if (at.kind == FileKind::file && at.names > 1) policy_.hard_linked.insert(denied);
        const bool is_idle = policy_.missing.contains(denied) && !names_writing(rule.access);
        (is_idle ? idle_deny_ : deny_).push_back({denied, rule.access, rule.origin});
    }

    void deny(const std::string& path, Access access, std::string_view origin) {
        deny(path, WrittenRule{path, access, std::string(origin)});
    }

    void fix_links(const std::vector<Link>& links) {
        for (const Link& link : links) policy_.fixed_links.insert(link.path);
    }

    // A default grants the folder that cordon starts in, on the assumption that it is a project's.
    void refuse_whole_home() const {
        const std::string& workspace = policy_.workspace;
        if ((workspace != "/" && !is_within(policy_.home, workspace)) || !rules().decide(workspace).write)
            return;
        const auto grants_it = [&](const PathRule& rule) {
            return is_within(workspace, rule.path) && names_writing(rule.access) && !is_a_default(rule);
        };
        if (std::ranges::any_of(allow_, grants_it)) return;
        throw Failure("refusing to start in ", quote(workspace), ", as that would make ",
                      workspace == "/" ? "every file" : "the whole home folder",
                      " writable; start in a project's folder, or grant it with --allow-write ",
                      shell_word(workspace));
    }

    // "At any depth" is meant of all that the command sees of the project, and it was cordon that opened the
    // rest.
    void deny_throughout_repository() {
        if (policy_.repository.empty() || policy_.repository == policy_.workspace) return;
        for (const WrittenRule& rule : spec_->deny) {
            ExpandedPath path = expand_path(rule, *caller_);
            if (!hides(rule.access) || !path.pattern.starts_with("**/") ||
                locate(path.base).path != policy_.workspace)
                continue;
            path.base = policy_.repository;
            deny_glob(path, rule);
        }
    }

    void add_placeholders() {
        discover_worktrees(policy_.rules, hidden_);
        policy_.broker.abandoned_worktrees = std::move(hidden_.abandoned_worktrees);
        const auto can_show = [&](const std::string& path) {
            const Decision decision = policy_.rules.decide(path);
            return !decision.read && !is_kernel_path(path) && !spec_->discover_within &&
                   (decision.hidden_by == nullptr ||
                    contains(std::array{origins::home, origins::private_folder}, decision.hidden_by->origin));
        };
        std::ranges::copy_if(hidden_.placeholders, std::back_inserter(policy_.placeholders), can_show);
        std::ranges::copy_if(hidden_.links, std::back_inserter(policy_.links), can_show, &Link::path);
    }

    void explain_overruled() {
        for (const PathRule& rule : policy_.rules.allow()) {
            const Decision decision = policy_.rules.decide(rule.path);
            const PathRule* denial =
                decision.read && names_writing(rule.access) ? decision.write_denied_by : decision.hidden_by;
            if (denial == nullptr || !rule.origin.starts_with("--")) continue;
            policy_.notices.push_back(concat(rule.origin, ": ", quote(rule.path),
                                             decision.read ? " stays read-only" : " stays hidden",
                                             ", as it is denied by ", denial->origin));
        }
    }

    void discover() {
        const Survey survey{caller_,
                            policy_.home,
                            rules(),
                            {allow_, {}},
                            spec_->discover_within ? &*spec_->discover_within : nullptr};
        Findings findings;
        if (spec_->discover.contains(Discovery::toolchains) && !has_image())
            discover_toolchains(survey, findings);
        if (spec_->runs_wasm) discover_wasm(survey, findings);
        if (spec_->discover.contains(Discovery::git)) {
            discover_repository(survey, findings);
            discover_git_settings(survey, findings);
        }
        if (spec_->opens_main_repository) discover_main_repository(survey, findings);
        if (spec_->discover.contains(Discovery::toolchains) ||
            policy_.network.mode == NetworkMode::unrestricted) {
            std::ranges::move(network_files(policy_.network, *caller_), std::back_inserter(findings.allow));
        }
        std::ranges::move(files_with_proxy_logins(policy_.network, *caller_),
                          std::back_inserter(findings.deny));
        std::ranges::move(ssh_settings(policy_), std::back_inserter(findings.substitutes));
        if (policy_.broker.guards) {
            std::ranges::move(resolver_settings(policy_), std::back_inserter(findings.substitutes));
        }
        std::erase_if(findings.allow, [&](const PathRule& rule) {
            // podman writes one for the image.
            if (has_image() && rule.path == "/etc/resolv.conf") return true;
            const Location at = locate(rule.path);
            return !may_grant(at, survey) || !is_discoverable(at.path, rule.access);
        });
        if (spec_->discover.contains(Discovery::caches)) {
            discover_caches(survey,
                            spec_->cache_workspace.empty() ? policy_.workspace : spec_->cache_workspace,
                            policy_.environment, findings);
        }

        wanted_.insert(wanted_.end(), findings.allow.begin(), findings.allow.end());
        if (!findings.allow.empty()) locate_wanted();
        for (const PathRule& rule : findings.deny) deny(rule.path, rule.access, rule.origin);
        policy_.discovered_variables = std::move(findings.environment);
        policy_.substitutes = std::move(findings.substitutes);
        policy_.repository = std::move(findings.repository);
        hidden_ = {.placeholders = std::move(findings.placeholders), .links = std::move(findings.links)};
        std::ranges::move(findings.notices, std::back_inserter(policy_.notices));
        explain_ineffective();
    }

    void discover_wasm(const Survey& survey, Findings& findings) {
        discover_wasm_runtime(survey, policy_.project, findings, policy_.wasm);
        const std::string module = join_path(policy_.workspace, spec_->wasm_module);
        if (is_wasm_module(locate(module).path)) {
            findings.allow.push_back({module, Access::read, std::string(origins::wasm)});
        }
    }

    // What is found never reopens what was written to be hidden, nor follows a link out of the project.
    bool may_grant(const Location& at, const Survey& survey) const {
        const auto leaves_project = [&](const Link& link) {
            return is_within(link.path, policy_.project) && !is_within(at.path, policy_.project);
        };
        for (size_t i = 0; i < globs_.size(); ++i) {
            if (hides(denied_globs_[i].rule->access) && covers(globs_[i], at.path)) return false;
        }
        return survey.written.decide(at.path).hidden_by == nullptr &&
               std::ranges::none_of(at.links, leaves_project);
    }

    bool is_discoverable(const std::string& path, Access access) const {
        if (!spec_->discover_within) return true;
        const Decision most = spec_->discover_within->decide(path);
        return most.read && (most.write || !names_writing(access)) &&
               (most.execute || !names_executing(access));
    }

    void explain_ineffective() {
        const PathRules granted(allow_, {});
        for (const LocatedRule& each : ineffective_) {
            const Decision anyway = granted.decide(each.location.path);
            if (names_writing(each.rule.access) ? anyway.write : anyway.read) continue;
            if (each.location.kind == FileKind::missing) {
                policy_.notices.push_back(concat(each.rule.origin, ": ", quote(each.rule.path),
                                                 " grants nothing, as it does not exist"));
                continue;
            }
            policy_.notices.push_back(concat(each.rule.origin, ": ", quote(each.rule.path),
                                             " grants nothing, as ", quote(each.untrusted_link),
                                             " is a link inside a writable tree; ",
                                             "if its target is meant, allow ", quote(each.location.path)));
        }
    }

    void add_private_folders() {
        const PathRules before = rules();
        for (const std::string& name : spec_->private_folders) {
            const Location at = locate(name);
            const Decision decision = before.decide(at.path);
            const bool hidden_by_name = decision.hidden_by != nullptr && decision.hidden_by->path == at.path;
            if (is_allowed_by_name(at.path) || hidden_by_name ||
                (decision.read && at.kind != FileKind::folder)) {
                continue;
            }
            const std::string origin(origins::private_folder);
            const Access access =
                decision.write_denied_by != nullptr ? Access::read : Access::readwriteexecute;
            policy_.private_folders.push_back({at.path, access, origin});
            policy_.links.insert(policy_.links.end(), at.links.begin(), at.links.end());
            deny_.push_back({at.path, Access::read, origin});
            // "Everything is readable" must not lose the very folders that the command starts from.
            for (const std::string& kept : {policy_.workspace, policy_.home}) {
                if (is_beneath(kept, at.path) && before.decide(kept).read) {
                    allow_.push_back({kept, Access::execute, origin});
                }
            }
        }
    }

    // A home folder can lie inside a preset's system folder, or inside a private and so writable one.
    void hide_home() {
        const std::string& home = policy_.home;
        if (home.empty() || home == "/") return;
        const auto opens_on_purpose = [&](const PathRule& rule) {
            if (!is_within(home, rule.path) || rule.origin == origins::private_folder) return false;
            return !rule.origin.starts_with(preset_origin) || rule.path == policy_.workspace;
        };
        if (std::ranges::any_of(allow_, opens_on_purpose)) return;
        std::erase_if(allow_, [&](const PathRule& rule) { return rule.path == home; });
        if (!spec_->private_folders.contains(home)) {
            deny_.push_back({home, Access::read, std::string(origins::home)});
        }
    }

    void deny_glob_matches() {
        if (globs_.empty()) return;
        const PathRules visible = rules();
        for (const GlobMatch& match : walk(globs_, {true, &visible})) {
            deny(match.path, *denied_globs_[match.glob].rule);
            fix_links(denied_globs_[match.glob].links_to_base);
        }
    }

    void protect() {
        const PathRules before = rules();
        Protections found = find_protections(*spec_, *caller_, before, policy_.broker.guards);
        // It can deny what does not exist, as the broker does, but cannot tell a git folder by its content.
        if (policy_.backend == BackendKind::seatbelt) {
            std::ranges::move(find_protections(*spec_, *caller_, before, true).read_only,
                              std::back_inserter(found.read_only));
        }
        for (const std::string& path : found.read_only) {
            const Location at = locate(path);
            const bool matters = before.decide(at.path).write || before.allows_beneath(at.path);
            if (matters) deny(path, Access::write, origins::protection);
            if (matters && is_within(policy_.workspace, at.path) && before.decide(policy_.workspace).write) {
                policy_.notices.push_back(
                    concat("the workspace is read-only, as tools outside the sandbox obey ", quote(path)));
            }
            fix_links(at.links);
        }
        for (const std::string& path : found.hidden) {
            // A mask would be the only thing to show in a private folder.
            const PathRule* cover = before.decide(path).hidden_by;
            const bool is_covered = cover != nullptr && cover->origin == origins::private_folder &&
                                    !before.allows_beneath(path) && locate(path).path == path;
            if (!is_covered) deny(path, Access::read, origins::protection);
        }
        policy_.broker.relative_hooks = found.relative_hooks;
        policy_.has_writable_repository = found.has_writable_repository;
        policy_.fixed_links.insert(found.links.begin(), found.links.end());
    }

    void deny_aliases() {
        const PathRules before = rules();
        policy_.mount_table = read_small_file("/proc/self/mountinfo").value_or("");
        const MountTable mounts(policy_.mount_table);
        for (const PathRule& rule : before.deny()) {
            if (policy_.missing.contains(rule.path) || rule.origin == origins::private_folder ||
                rule.origin == origins::home) {
                continue;
            }
            for (const MountTable::Alias& alias : mounts.aliases(rule.path)) {
                // A part of a hidden folder stays open if it is allowed under either name.
                const bool reopened = alias.of != rule.path && !names_writing(rule.access) &&
                                      (before.decide(alias.of).read || is_allowed_by_name(alias.path));
                if (!reopened && is_same_file(alias.path, alias.of)) {
                    deny(alias.path, rule.access, rule.origin);
                }
            }
        }
    }

    void warn_root_of_foreign_workspace() {
        struct stat workspace{};
        if (!policy_.caller_is_root || !policy_.rules.decide(policy_.workspace).write) return;
        if (::stat(policy_.workspace.c_str(), &workspace) != 0 || workspace.st_uid == 0) return;
        policy_.notices.emplace_back(
            "the workspace belongs to another user, and root has no special rights inside; run cordon as its "
            "owner");
    }

    const PolicySpec* spec_;
    const UserContext* caller_;

    Policy policy_;
    std::vector<Link> home_links_;
    Findings hidden_;               // what must not look deleted
    std::vector<PathRule> wanted_;  // allowances, before their links are followed
    std::vector<LocatedRule> ineffective_;
    std::vector<PathRule> allow_;
    std::vector<PathRule> deny_;
    std::vector<PathRule> idle_deny_;  // hide what does not exist, so they decide nothing on the way
    std::vector<WrittenRule> devices_ = spec_->devices;
    std::vector<Glob> globs_;
    std::vector<DeniedGlob> denied_globs_;  // one for each of globs_
};

}  // namespace

Policy resolve(const PolicySpec& spec, const UserContext& caller) {
    return Resolver(spec, caller).run();
}

}  // namespace cordon

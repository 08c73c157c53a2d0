// The first stage: the rules that someone wrote.
#include "orchestrator/policy/resolve/denier.hpp"
#include "orchestrator/policy/resolve/files.hpp"
#include "orchestrator/policy/resolve/special_paths.hpp"
#include "orchestrator/policy/signing/signing.hpp"
#include "orchestrator/policy/spec/granted_paths.hpp"
#include "orchestrator/policy/spec/preset_rules.hpp"
#include "orchestrator/support/failure.hpp"
#include "orchestrator/support/shell_word.hpp"

namespace cordon {
namespace {

// Whether the rule means the image's folder. An image has no /sys.
bool leave_to_image(const WrittenRule& rule, const Setting& setting, WrittenRules& written) {
    if (is_system_folder(rule) && !is_within(rule.path, "/sys")) {
        if (names_executing(rule.access)) written.images_folders.push_back(rule.path);
        return true;
    }
    if (names_writing(rule.access) || normal_path(expand_path(rule, *setting.caller).literal) != "/")
        return false;
    // "Everything is readable" must not lose the folder that the command starts from.
    written.rules.allow.wanted.push_back({setting.workspace, rule.access, rule.origin});
    return true;
}

void expand_allowance(const WrittenRule& rule, const Setting& setting, WrittenRules& written) {
    const ExpandedPath path = expand_path(rule, *setting.caller);
    if (is_kernel_path(path.base)) {
        if (!names_other_device(path.literal)) return;
        if (rule.may_name_device) return written.devices.push_back(rule);
        return written.rules.notices.push_back(concat(rule.origin, ": ", quote(rule.path),
                                                      " is ignored, as a project's settings open no device"));
    }
    if (path.pattern.empty() || exists(path.literal)) {
        return written.rules.allow.wanted.push_back({path.literal, rule.access, rule.origin});
    }
    if (!rule.glob_allowed && path.pattern.find_first_of("*?") != std::string::npos) {
        throw Failure(rule.origin, ": ", quote(rule.path),
                      " is a glob, which only a denial may be; allow its folder");
    }
    // Matches keep the written way to their base, so that links on it are judged as usual.
    const std::array glob{Glob{locate(path.base).path, path.pattern}};
    for (const GlobMatch& match : walk(glob, {.deadline = setting.spec->deadline})) {
        written.rules.allow.wanted.push_back(
            {join_path(path.base, relative_to(match.path, glob[0].base)), rule.access, rule.origin});
    }
}

// They are among the allowances, which says that no planted link leads to them.
std::vector<std::string> find_sockets(const Setting& setting, const RuleSet& rules) {
    std::vector<std::string> sockets;
    for (const WrittenRule& rule : setting.spec->sockets) {
        const std::string path = locate(expand_path(rule, *setting.caller).literal).path;
        const auto is_it = [&](const PathRule& allowance) {
            return allowance.path == path && allowance.origin == rule.origin;
        };
        if (std::ranges::any_of(rules.allow.rules, is_it)) sockets.push_back(path);
    }
    for (const PathRule& rule : rules.allow.rules) {
        if (rule.origin.is(Origin::signing) && rule.path == setting.spec->signing_socket)
            sockets.push_back(rule.path);
    }
    return sockets;
}

// Like any allowance that cannot be met, it then grants nothing, and says why.
void allow_signing(const Setting& setting, WrittenRules& written) {
    const Result<Signing> found = find_signing(*setting.spec, *setting.caller);
    written.signing = std::make_shared<const Signing>(found.or_empty());
    if (!found) written.rules.notices.push_back(concat("git cannot sign inside: ", found.failure().message));
    if (!written.signing->socket.empty())
        written.rules.allow.wanted.push_back({written.signing->socket, Access::read, Origin::signing});
}

// A default grants the folder that cordon starts in, on the assumption that it is a project's.
void refuse_whole_home(const Setting& setting, const RuleSet& rules) {
    const std::string& workspace = setting.workspace;
    if ((workspace != "/" && !is_within(setting.home, workspace)) || !rules.decided().decide(workspace).write)
        return;
    const auto grants_it = [&](const PathRule& rule) {
        return is_within(workspace, rule.path) && names_writing(rule.access) && !is_a_default(rule);
    };
    if (std::ranges::any_of(rules.allow.rules, grants_it)) return;
    throw Failure("refusing to start in ", quote(workspace), ", as that would make ",
                  workspace == "/" ? "every file" : "the whole home folder",
                  " writable; start in a project's folder, or grant it with --allow-write ",
                  shell_word(workspace));
}

}  // namespace

Allowances Allowances::locate(std::vector<PathRule> wanted, const Setting& setting) {
    Allowances found{.wanted = std::move(wanted), .links = setting.links_to_home};
    for (LocatedRule& each : locate_allowances(found.wanted)) {
        const Location& at = each.location;
        if (at.kind == FileKind::missing && each.rule.origin.is(Origin::flag))
            found.ineffective.push_back(each);
        if (at.kind == FileKind::missing || is_kernel_path(at.path) || strays_from_grant(each, found.wanted))
            continue;
        if (!each.untrusted_link.empty()) {
            found.ineffective.push_back(std::move(each));
            continue;
        }
        found.rules.push_back({at.path, each.rule.access, each.rule.origin});
        found.links.insert(found.links.end(), at.links.begin(), at.links.end());
    }
    return found;
}

bool Allowances::names(const std::string& path) const {
    return std::ranges::count(rules, path, &PathRule::path) > 0;
}

WrittenRules resolve_written(const Setting& setting) {
    const PolicySpec& spec = *setting.spec;
    WrittenRules written{.rules = {.notices = spec.notices}, .devices = spec.devices};
    for (const WrittenRule& rule : spec.allow) {
        if (!setting.has_image() || !leave_to_image(rule, setting, written))
            expand_allowance(rule, setting, written);
    }
    for (const WrittenRule& rule : spec.sockets) expand_allowance(rule, setting, written);
    if (spec.allows_signing) allow_signing(setting, written);
    written.rules.allow = Allowances::locate(std::move(written.rules.allow.wanted), setting);
    written.sockets = find_sockets(setting, written.rules);

    Denier denier(setting, written.rules);
    for (const WrittenRule& rule : spec.deny) denier.expand_denial(rule);
    if (!spec.is_only_checked) refuse_whole_home(setting, written.rules);
    return written;
}

}  // namespace cordon

#include "orchestrator/workspace/saved_rules.hpp"

#include "orchestrator/audit/audit.hpp"
#include "orchestrator/policy/network/group_table.hpp"
#include "orchestrator/policy/resolve/expand.hpp"
#include "orchestrator/state/folder.hpp"
#include "orchestrator/state/store.hpp"
#include "orchestrator/support/failure.hpp"
#include "orchestrator/support/platform.hpp"
#include "proto/rules/paths.hpp"

namespace cordon {
namespace {

using Kind = SavedRule::Kind;

constexpr const char* file_name = "allowed.json";
constexpr int rules_version = 1;

std::vector<SavedRule> read_rules(const Json& content, const std::string& path) {
    Document document(content, printable(path));
    std::vector<SavedRule> rules;
    for (const Field& each : document.root()["rules"].elements()) {
        rules.push_back({each.required("kind").choice(saved_kind_names), each.required("value").text(),
                         each.required("key").text(), each["workspace"].text()});
    }
    or_throw(document.status());
    return rules;
}

std::vector<SavedRule> all_rules(const UserContext& caller) {
    if (saved_rules_stamp(caller).empty()) return {};
    const Store store(caller, file_name, rules_version);
    return read_rules(store.read(), store.path());
}

std::vector<SavedRule> those_for(std::vector<SavedRule> rules, const Workspace& workspace) {
    std::erase_if(rules,
                  [&](const SavedRule& rule) { return !rule.key.empty() && rule.key != workspace.key; });
    return rules;
}

Json stored_form(const std::vector<SavedRule>& rules) {
    Json list = to_json(rules);
    for (size_t i = 0; i < rules.size(); ++i) list.items[i].set("key", Json::bytes(rules[i].key));
    return Json::object().set("version", Json::integer(rules_version)).set("rules", std::move(list));
}

Origin origin_of(const SavedRule& rule) {
    return {Origin::saved, rule.key.empty() ? "all projects" : "this project"};
}

std::string checked_path(const RuleChange& change, const UserContext& caller, const Workspace& workspace) {
    const ExpandedPath path =
        expand_path({change.value, Access::read, {Origin::internal, "cordon allow"}}, caller);
    const Location at = locate(path.literal);
    if (change.removes) return at.path;
    if (is_kernel_path(at.path))
        throw Failure(quote(at.path), R"( is the kernel's; name it under "devices" in a policy)");
    // A socket's server may not be running yet.
    if (at.kind == FileKind::missing && change.kind != Kind::socket)
        throw Failure(quote(path.literal),
                      " does not exist, so allowing it would grant nothing; create it first");
    std::vector<std::string> writable;
    if (!is_within(caller.home, workspace.path)) writable.push_back(workspace.path);
    for (const SavedRule& rule : all_rules(caller)) {
        if (rule.kind == Kind::write) writable.push_back(rule.value);
    }
    for (const Link& link : at.links) {
        if (std::ranges::none_of(writable,
                                 [&](const std::string& tree) { return is_within(link.path, tree); }))
            continue;
        throw Failure(quote(link.path),
                      " is a link that a command could have made; if its target is meant, allow ",
                      quote(at.path));
    }
    return at.path;
}

std::string checked_value(const RuleChange& change, const UserContext& caller, const Workspace& workspace) {
    const std::string_view kind = name_of(saved_kind_names, change.kind);
    if (change.value.empty() != (change.kind == Kind::signing))
        throw Failure(kind, change.value.empty() ? " needs a value" : " takes no value");
    if (change.kind == Kind::signing) return {};
    if (change.kind != Kind::host) return checked_path(change, caller, workspace);
    // A group is expanded by each run, which knows what its command could have written.
    NetworkPolicy network;
    if (const Status added = add_allowed_host(network, change.value, {}); !added)
        throw Failure(quote(change.value), " is not a host rule: ", added.failure().message);
    return is_group(change.value) ? change.value : network.allowed.at(0).pattern.text();
}

void add_path(const SavedRule& rule, PolicySpec& spec) {
    // Since it was saved, a command that could write there may have put a link in its place.
    if (const std::string now = locate(rule.value).path; now != rule.value) {
        return spec.notices.push_back(concat("the saved rule for ", quote(rule.value),
                                             " grants nothing, as that now leads to ", quote(now)));
    }
    const Access access = rule.kind == Kind::write  ? Access::readwriteexecute
                          : rule.kind == Kind::read ? Access::execute
                                                    : Access::read;
    // A socket is told from other allowances by its origin.
    Origin origin = origin_of(rule);
    if (rule.kind == Kind::socket) origin = {Origin::saved, origin.label() + ", as a socket"};
    (rule.kind == Kind::socket ? spec.sockets : spec.allow)
        .push_back({rule.value, access, std::move(origin), true});
}

// A group is left for resolving, which knows what a command could have written.
void add_hosts(const std::vector<SavedRule>& rules, NetworkPolicy& network) {
    for (const SavedRule& rule : rules) {
        if (rule.kind != Kind::host) continue;
        or_throw(add_allowed_host(network, rule.value, origin_of(rule)));
        if (network.mode == NetworkMode::none) network.mode = NetworkMode::filtered;
    }
}

}  // namespace

SavedRule change_saved_rules(const RuleChange& change, const UserContext& caller, const Workspace& workspace,
                             const Json& requester) {
    const Store store(caller, file_name, rules_version);
    SavedRule rule{change.kind, checked_value(change, caller, workspace)};
    if (!change.is_global) {
        rule.key = workspace.key;
        rule.workspace = workspace.path;
    }
    const std::string kind(name_of(saved_kind_names, rule.kind));
    store.update([&](Json& content) {
        std::vector<SavedRule> rules = read_rules(content, store.path());
        // A path that has become a link is known by what was typed.
        SavedRule typed = rule;
        if (change.removes && rule.kind != Kind::host && rule.kind != Kind::signing)
            typed.value = normal_path(join_path(caller.workspace, change.value));
        const bool was_there = std::erase_if(rules, [&](const SavedRule& each) {
                                   return each.is_same(rule) || each.is_same(typed);
                               }) > 0;
        if (change.removes && !was_there) {
            throw Failure("no such rule is saved for ", change.is_global ? "all projects" : "this project",
                          "; see cordon allow --list");
        }
        if (!change.removes) rules.push_back(rule);
        content = stored_form(rules);
        const Status recorded = audit_decision(caller, "allow", requester,
                                               {change.removes ? "remove" : "save", kind, rule.value,
                                                change.is_global ? "--global" : workspace.path});
        // Taking a right away must always be possible.
        if (!recorded && !change.removes)
            throw Failure("a rule must be audited, but ", recorded.failure().message);
    });
    return rule;
}

std::vector<SavedRule> saved_rules(const UserContext& caller) {
    std::vector<SavedRule> rules = all_rules(caller);
    if (rules.empty()) return rules;
    return those_for(std::move(rules), find_workspace(caller, caller.workspace));
}

Json to_json(const std::vector<SavedRule>& rules) {
    Json list = Json::array();
    for (const SavedRule& rule : rules) {
        list.add(Json::object()
                     .set("kind", Json::bytes(name_of(saved_kind_names, rule.kind)))
                     .set("value", Json::bytes(rule.value))
                     .set("workspace", Json::bytes(rule.workspace)));
    }
    return list;
}

PolicySpec with_saved_rules(PolicySpec spec, const UserContext& caller) {
    if (!spec.takes_saved_rules) return spec;
    const std::vector<SavedRule> rules = saved_rules(caller);
    for (const SavedRule& rule : rules) {
        if (rule.kind == Kind::signing) spec.allows_signing = true;
        if (rule.kind != Kind::signing && rule.kind != Kind::host) add_path(rule, spec);
    }
    add_hosts(rules, spec.network);
    return spec;
}

NetworkPolicy saved_hosts(const UserContext& caller, const Workspace& workspace) {
    NetworkPolicy network;
    add_hosts(those_for(all_rules(caller), workspace), network);
    return network;
}

std::string saved_rules_stamp(const UserContext& caller) {
    const Result<std::string> state = state_folder(caller);
    struct stat status{};
    if (!state || ::lstat(join_path(*state, file_name).c_str(), &status) != 0) return {};
    const timespec changed = platform::times_of(status).second;
    return concat(status.st_ino, " ", status.st_size, " ", changed.tv_sec, " ", changed.tv_nsec);
}

}  // namespace cordon

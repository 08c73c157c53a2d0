#include "orchestrator/tools/grants.hpp"

#include <ctime>

#include "orchestrator/audit/audit.hpp"
#include "orchestrator/policy/resolve/protected_names.hpp"
#include "orchestrator/state/store.hpp"
#include "orchestrator/support/failure.hpp"
#include "orchestrator/tools/logins.hpp"
#include "orchestrator/tools/manifest.hpp"

namespace cordon {
namespace {

constexpr int format_version = 1;

Store store_of(const UserContext& owner) {
    return {owner, "grants.json", format_version};
}

std::string now() {
    const std::time_t seconds = std::time(nullptr);
    std::tm parts{};
    std::array<char, 32> text{};
    return {text.data(), std::strftime(text.data(), text.size(), "%FT%TZ", ::gmtime_r(&seconds, &parts))};
}

Grant read_grant(const Field& field) {
    Grant grant{.capability = field.required("capability").choice(capability_names),
                .reason = field["reason"].text(),
                .granted_at = field.required("grantedAt").text(),
                .granted_by = field.required("grantedBy").text()};
    const Field constraints = field.required("constraints");
    const std::string_view key = constraint_of(grant.capability);
    constraints.only({key, "hosts", "links"});
    grant.subjects = constraints[key].texts();
    grant.links = constraints["links"].texts();
    if (grant.capability == Capability::secret_read) grant.hosts = constraints["hosts"].texts();
    return grant;
}

Tools parse(const Json& json, const Store& store) {
    Document document(json, printable(store.path()));
    Tools tools;
    for (const Field& each : document.root()["tools"].elements()) {
        const std::string id = each.required("id").text();
        tools[id] = {id,
                     each.required("version").text(),
                     each["publicKey"].text(),
                     each["builtin"].boolean(),
                     each["revokedAt"].text(),
                     {}};
    }
    for (const Field& each : document.root()["grants"].elements()) {
        const auto tool = tools.find(each.required("tool").text());
        if (tool == tools.end()) each.reject("is for a tool that is not listed");
        if (tool != tools.end()) tool->second.grants.push_back(read_grant(each));
    }
    or_throw(document.status());
    return tools;
}

void put(Tools& tools, Tool tool) {
    for (Grant& grant : tool.grants) {
        grant.granted_at = now();
        grant.granted_by = tool.is_builtin ? "builtin" : "user";
    }
    const std::string id = tool.id;
    tools[id] = std::move(tool);
}

// Returns the ids of those that it added or renewed. What the user revoked or installed stays.
std::vector<std::string> add_builtins(Tools& tools, const UserContext& owner) {
    std::vector<std::string> added;
    for (Tool& builtin : builtin_tools(owner)) {
        const auto found = tools.find(builtin.id);
        if (found != tools.end() && (!found->second.is_builtin || !found->second.revoked_at.empty() ||
                                     found->second.version == builtin.version)) {
            continue;
        }
        added.push_back(builtin.id);
        put(tools, std::move(builtin));
    }
    return added;
}

Tools change(const UserContext& owner, const std::function<void(Tools&)>& edit) {
    const Store store = store_of(owner);
    Tools tools;
    std::vector<std::string> added;
    store.update([&](Json& json) {
        tools = parse(json, store);
        added = add_builtins(tools, owner);
        edit(tools);
        json = to_json(tools);
    });
    if (added.empty()) return tools;
    added.insert(added.begin(), "builtin");
    // Whatever led here has a line of its own, and warns of a log that cannot be written.
    std::ignore = audit_decision(owner, "tool", describe_requester("engine", ::getpid()), std::move(added));
    return tools;
}

Tool& find_granted(Tools& tools, const std::string& id) {
    const auto found = tools.find(id);
    if (found == tools.end()) {
        std::vector<std::string_view> known;
        for (const auto& [each, tool] : tools) known.emplace_back(each);
        const std::string near = suggestion(id, known);
        throw Failure("there is no tool ", quote(id), near.empty() ? "; see `cordon tool list`" : near);
    }
    if (!found->second.revoked_at.empty()) {
        throw Failure("the grants of the tool ", quote(id),
                      " were revoked; give them again with `cordon tool install ",
                      found->second.is_builtin ? "builtin:" + id : "FILE", "`");
    }
    return found->second;
}

// Canonical, as granted paths are.
std::vector<std::string> guarded_places(const UserContext& owner) {
    std::vector<std::string> places = protected_places(owner);
    for (std::string& place : places) place = locate(place).path;
    for (const LoginPlace& login : login_places(owner)) places.push_back(login.at.path);
    return places;
}

}  // namespace

Json to_json(const Tools& tools) {
    Json heads = Json::array();
    Json grants = Json::array();
    for (const auto& [id, tool] : tools) {
        Json head = Json::object().set("id", Json::bytes(id)).set("version", Json::bytes(tool.version));
        if (!tool.public_key.empty()) head.set("publicKey", Json::bytes(tool.public_key));
        if (tool.is_builtin) head.set("builtin", Json::boolean(true));
        if (!tool.revoked_at.empty()) head.set("revokedAt", Json::bytes(tool.revoked_at));
        heads.add(std::move(head));
        for (const Grant& grant : tool.grants) {
            grants.add(Json::object()
                           .set("tool", Json::bytes(id))
                           .set("capability", Json::bytes(name_of(capability_names, grant.capability)))
                           .set("constraints", constraints_of(grant))
                           .set("reason", Json::bytes(grant.reason))
                           .set("grantedAt", Json::bytes(grant.granted_at))
                           .set("grantedBy", Json::bytes(grant.granted_by)));
        }
    }
    return Json::object()
        .set("version", Json::integer(format_version))
        .set("tools", std::move(heads))
        .set("grants", std::move(grants));
}

Tools read_tools(const UserContext& owner) {
    const Store store = store_of(owner);
    Tools tools = parse(store.read(), store);
    if (add_builtins(tools, owner).empty()) return tools;
    return change(owner, [](Tools&) {});
}

Tool granted_tool(const UserContext& owner, const std::string& id) {
    Tools tools = read_tools(owner);
    return find_granted(tools, id);
}

std::string reason_to_ask(const Tools& installed, const Tool& wanted, const UserContext& owner) {
    const auto found = installed.find(wanted.id);
    if (found == installed.end()) return "It is not installed yet.";
    const Tool& held = found->second;
    if (held.is_builtin != wanted.is_builtin) {
        return held.is_builtin ? "WARNING: it would take the place of a built-in tool."
                               : "It would take the place of a tool that you installed.";
    }
    if (held.public_key != wanted.public_key) {
        return concat(
            "WARNING: it is under ANOTHER KEY than version ", printable(held.version), ", which was ",
            held.public_key.empty() ? "not signed" : "signed by " + printable(held.public_key), ".");
    }
    if (!held.revoked_at.empty())
        return concat("Its grants were revoked at ", printable(held.revoked_at), ".");
    const std::vector<std::string> guarded = guarded_places(owner);
    std::vector<std::string_view> more;
    for (const Grant& grant : wanted.grants) {
        const std::string_view name = name_of(capability_names, grant.capability);
        if (!covers(held, grant, guarded) && !contains(more, name)) more.push_back(name);
    }
    if (held.lists_programs() && !wanted.has(Capability::spawn))
        more.emplace_back("any one program as its command");
    return more.empty() ? ""
                        : concat("It asks for MORE than version ", printable(held.version), ": ",
                                 join(more, ", "), ".");
}

void install_tool(const UserContext& owner, const Tool& tool, bool has_agreed) {
    change(owner, [&](Tools& tools) {
        if (!has_agreed && !reason_to_ask(tools, tool, owner).empty()) {
            throw Failure("the grants of ", quote(tool.id), " changed meanwhile; try again");
        }
        put(tools, tool);
    });
}

void revoke_tool(const UserContext& owner, const std::string& id) {
    change(owner, [&](Tools& tools) {
        if (tools.contains(id) && !tools[id].revoked_at.empty()) return;
        Tool& tool = find_granted(tools, id);
        tool.revoked_at = now();
        tool.grants.clear();
    });
}

}  // namespace cordon

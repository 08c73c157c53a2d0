#include "orchestrator/tools/manifest.hpp"

#include "orchestrator/policy/network/hosts.hpp"
#include "orchestrator/support/failure.hpp"
#include "orchestrator/vault/vault.hpp"
#include "policies/data.hpp"
#include "proto/rules/links.hpp"
#include "proto/rules/paths.hpp"

namespace cordon {
namespace {

// More could push what matters off the screen.
constexpr size_t most_lines = 200;
constexpr size_t longest_subject = 512;

bool is_word(std::string_view text, std::string_view punctuation, size_t longest) {
    return !text.empty() && text.size() <= longest && std::ranges::all_of(text, [&](char letter) {
        return std::isalnum(static_cast<unsigned char>(letter)) != 0 || contains(punctuation, letter);
    });
}

std::string read_word(const Field& field, std::string_view punctuation) {
    constexpr size_t longest = 64;
    std::string word = field.text();
    if (!is_word(word, punctuation, longest) || word.starts_with('-')) {
        field.reject(concat("must be up to ", longest, " letters, digits and any of ", punctuation));
    }
    return word;
}

void add_once(std::vector<std::string>& list, std::string text) {
    if (!contains(list, text)) list.push_back(std::move(text));
}

Status add_path(const std::string& text, const UserContext& owner, Grant& grant) {
    if (text.find_first_of("*?{$\\") != std::string::npos) {
        return error(
            "holds a glob, a variable or a backslash; name a file, or a folder with all that is in it");
    }
    if (contains(split(text, '/'), "..")) return error("holds ..; write where it leads");
    const bool is_in_home = text == "~" || text.starts_with("~/");
    if (text.starts_with('~') && (!is_in_home || owner.home.empty()))
        return error("names no known home folder");
    if (!is_in_home && !text.starts_with('/')) {
        const std::string inside = normal_path("/" + text);
        add_once(grant.subjects, inside == "/" ? "." : "." + inside);
        return {};
    }
    const std::string written = normal_path(is_in_home ? concat(owner.home, "/", text.substr(1)) : text);
    const Location at = locate(written);
    if (is_kernel_path(written) || is_kernel_path(at.path)) {
        return error("is in /proc or /dev, of which each sandbox has its own");
    }
    add_once(grant.subjects, at.path);
    if (at.path != written) add_once(grant.links, written);
    return {};
}

Result<std::string> host_with_port(std::string_view text, Capability capability) {
    HostPattern pattern = TRY(HostPattern::parse(text));
    if (pattern.port == 0) pattern.port = capability == Capability::http ? 80 : 443;
    return pattern.text();
}

Status add_subject(const std::string& text, const UserContext& owner, Grant& grant) {
    const Capability capability = grant.capability;
    if (text.empty() || text.size() > longest_subject || printable(text) != text || trim(text) != text) {
        return error("must be 1 to ", longest_subject, " bytes of plain text, with no space at either end");
    }
    if (constraint_of(capability) == "hosts") {
        const Result<std::string> host = host_with_port(text, capability);
        if (!host) return error("is not a host: ", host.failure().message);
        add_once(grant.subjects, *host);
        return {};
    }
    if (constraint_of(capability) == "paths" || (capability == Capability::spawn && contains(text, '/'))) {
        return add_path(text, owner, grant);
    }
    if (capability == Capability::spawn) {
        if (!is_word(text, "._+-[", longest_subject) || text.starts_with('.'))
            return error("is no program's name");
    } else if (capability == Capability::env_read) {
        if (!is_word(text, "_", longest_subject)) return error("is no variable's name");
    } else if (const Status named = check_secret_name(text); !named) {
        return error("is wrong: ", named.failure().message);
    }
    add_once(grant.subjects, text);
    return {};
}

void read_list(const Field& list, const UserContext& owner, Grant& grant) {
    const std::vector<Field> elements = list.elements();
    if (list && elements.empty()) list.reject("is empty; list something, or leave it out");
    if (elements.size() > most_lines) return list.reject("is too long");
    for (const Field& each : elements) {
        if (const Status added = add_subject(each.text(), owner, grant); !added)
            each.reject(added.failure().message);
    }
}

// Without a list of its own, a secret goes to the hosts that net:https names.
void bind_to_hosts(const Field& entry, const Tool& tool, const UserContext& owner, Grant& grant) {
    const auto is_any = [](const std::string& host) { return host.starts_with("*:"); };
    Grant listed{.capability = Capability::https};
    read_list(entry["constraints"]["hosts"], owner, listed);
    grant.hosts = listed.subjects.empty() ? tool.subjects_of(Capability::https) : listed.subjects;
    if (listed.subjects.empty()) std::erase_if(grant.hosts, is_any);
    if (grant.hosts.empty() || std::ranges::any_of(grant.hosts, is_any) || !tool.has(Capability::https)) {
        entry.reject("needs net:https, with named hosts: a tool cannot see a secret, only send it to those");
    }
}

Grant read_request(const Field& entry, const UserContext& owner) {
    // An unknown key may be a restriction that its author relies on.
    entry.only({"capability", "constraints", "reason"});
    Grant grant{.capability = entry.required("capability").choice(capability_names),
                .reason = entry.required("reason").text()};
    const std::string_view key = constraint_of(grant.capability);
    const Field constraints = entry["constraints"];
    constraints.only({key, grant.capability == Capability::secret_read ? "hosts" : key});
    read_list(constraints[key], owner, grant);
    if (!grant.subjects.empty()) return grant;
    if (key == "paths") grant.subjects = {"."};
    if (key == "hosts") grant.subjects = {host_with_port("*", grant.capability).value()};
    if (key == "names" && grant.capability != Capability::env_read) {
        entry.reject(R"(must list its secrets in "constraints.names")");
    }
    return grant;
}

}  // namespace

Tool read_manifest(const Json& manifest, const std::string& name, const UserContext& owner) {
    Document document(manifest, name);
    const Field root = document.root();
    Tool tool{.id = read_word(root.required("id"), "._-@/"),
              .version = read_word(root.required("version"), "._-+")};
    const Field requests = root.required("requiredCapabilities");
    const std::vector<Field> entries = requests.elements();
    if (entries.size() > most_lines) requests.reject("is too long");
    or_throw(document.status());
    for (const Field& entry : entries) tool.grants.push_back(read_request(entry, owner));
    size_t lines = 0;
    for (size_t i = 0; i < entries.size(); ++i) {
        Grant& grant = tool.grants[i];
        if (grant.capability == Capability::secret_read) bind_to_hosts(entries[i], tool, owner, grant);
        lines += static_cast<size_t>(std::ranges::count(describe(grant), '\n'));
    }
    if (lines > most_lines) requests.reject(concat("would take more than ", most_lines, " lines to show"));
    or_throw(document.status());
    return tool;
}

std::vector<Tool> builtin_tools(const UserContext& owner) {
    const std::string name = "builtin-tools.json";
    const Json manifests = or_throw(parse_json(embedded::builtin_tools_json, name));
    std::vector<Tool> tools;
    tools.reserve(manifests.items.size());
    for (const Json& manifest : manifests.items) {
        tools.emplace_back(read_manifest(manifest, name, owner)).is_builtin = true;
    }
    return tools;
}

}  // namespace cordon

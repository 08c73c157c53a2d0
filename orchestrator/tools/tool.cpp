#include "orchestrator/tools/tool.hpp"

#include "orchestrator/policy/network/hosts.hpp"
#include "orchestrator/support/digest.hpp"
#include "proto/rules/paths.hpp"

namespace cordon {
namespace {

struct Wording {
    std::string_view constraint;
    std::string_view operation;
    std::string_view without_subjects;
};

const Wording& wording_of(Capability capability) {
    static constexpr std::array<Wording, capability_names.size()> table{{
        {"paths", "read", ""},
        {"paths", "read, change and remove", ""},
        {"hosts", "connect to", ""},
        {"hosts", "connect to", ""},
        {"executables", "read and start", "any program that it can read"},
        {"names", "see the variables", "all that do not look secret"},
        {"names", "use, without seeing them, the secrets", ""},
        {"names", "store or replace the secrets", ""},
    }};
    return table.at(static_cast<size_t>(capability));
}

bool names_files(Capability capability) {
    return constraint_of(capability) == "paths" || capability == Capability::spawn;
}

// A grant of a folder leaves dotfiles such as ~/.ssh hidden, so naming one asks for more.
bool covers_path(std::string_view held, std::string_view wanted, std::span<const std::string> guarded) {
    if (!is_beneath(wanted, held) ||
        wanted.substr(held.size() - (held == "/" ? 1 : 0)).find("/.") != std::string_view::npos) {
        return false;
    }
    return std::ranges::none_of(guarded, [&](const std::string& place) {
        return is_within(wanted, place) && !is_within(held, place);
    });
}

bool covers_host(std::string_view held, std::string_view wanted) {
    using Kind = HostPattern::Kind;
    const Result<HostPattern> wide = HostPattern::parse(held);
    const Result<HostPattern> narrow = HostPattern::parse(wanted);
    // Naming an address or localhost opens what no wildcard does.
    if (!wide || !narrow || wide->port != narrow->port || narrow->kind == Kind::addresses ||
        concat(".", narrow->name).ends_with(".localhost")) {
        return false;
    }
    return wide->kind == Kind::any ||
           (wide->kind == Kind::subdomains && narrow->name.ends_with("." + wide->name));
}

bool covers_subject(const Grant& held, const Grant& wanted, const std::string& subject,
                    std::span<const std::string> guarded) {
    const bool includes_reading =
        held.capability == Capability::fs_write && wanted.capability == Capability::fs_read;
    if (held.capability != wanted.capability && !includes_reading) return false;
    if (!std::ranges::all_of(wanted.hosts, [&](const auto& host) { return contains(held.hosts, host); })) {
        return false;
    }
    // A path is made readable by being listed, and a variable that looks secret passes only by name.
    if (held.subjects.empty())
        return held.capability == Capability::spawn && !contains(subject, '/') && subject != ".";
    return std::ranges::any_of(held.subjects, [&](const std::string& own) {
        return own == subject || (names_files(held.capability) && covers_path(own, subject, guarded)) ||
               (constraint_of(held.capability) == "hosts" && covers_host(own, subject));
    });
}

std::string describe_subject(Capability capability, const std::string& subject) {
    if (constraint_of(capability) == "hosts" && subject.starts_with("*:")) {
        return concat("EVERY host but this machine, on port ", subject.substr(2));
    }
    if (!names_files(capability)) return printable(subject);
    if (subject == "/") return "/ (EVERY file)";
    if (subject == ".") return ". (all of whichever folder it is run from)";
    if (subject.starts_with("./")) return printable(subject) + " (in whichever folder it is run from)";
    return printable(subject) + (subject.starts_with('/') ? "" : " (the system's)");
}

}  // namespace

std::string_view constraint_of(Capability capability) {
    return wording_of(capability).constraint;
}

bool Tool::has(Capability capability) const {
    return std::ranges::count(grants, capability, &Grant::capability) > 0;
}

std::vector<std::string> Tool::subjects_of(Capability capability) const {
    std::vector<std::string> all;
    for (const Grant& grant : grants) {
        if (grant.capability == capability)
            all.insert(all.end(), grant.subjects.begin(), grant.subjects.end());
    }
    return all;
}

bool Tool::lists_programs() const {
    return has(Capability::spawn) && std::ranges::none_of(grants, [](const Grant& grant) {
               return grant.capability == Capability::spawn && grant.subjects.empty();
           });
}

Json constraints_of(const Grant& grant) {
    Json json = Json::object();
    if (!grant.subjects.empty()) json.set(constraint_of(grant.capability), Json::list(grant.subjects));
    if (!grant.hosts.empty()) json.set("hosts", Json::list(grant.hosts));
    if (!grant.links.empty()) json.set("links", Json::list(grant.links));
    return json;
}

std::string digest_of_grants(const Tool& tool) {
    std::string text;
    for (const Grant& grant : tool.grants) {
        text += concat(name_of(capability_names, grant.capability), to_text(constraints_of(grant)));
    }
    return sha256_hex(text);
}

bool covers(const Tool& held, const Grant& wanted, std::span<const std::string> guarded) {
    const auto any_held = [&](const auto& test) { return std::ranges::any_of(held.grants, test); };
    if (wanted.subjects.empty()) {
        return any_held(
            [&](const Grant& own) { return own.capability == wanted.capability && own.subjects.empty(); });
    }
    const auto is_covered = [&](const std::string& subject) {
        return any_held([&](const Grant& own) { return covers_subject(own, wanted, subject, guarded); });
    };
    const auto is_known = [&](const std::string& link) {
        return any_held([&](const Grant& own) { return contains(own.links, link); });
    };
    return std::ranges::all_of(wanted.subjects, is_covered) && std::ranges::all_of(wanted.links, is_known);
}

std::string describe(const Grant& grant) {
    const Wording& wording = wording_of(grant.capability);
    std::string text =
        concat("  ", name_of(capability_names, grant.capability), ": ", wording.operation, "\n");
    const auto add_line = [&](const auto&... parts) { text += concat("      ", parts..., "\n"); };
    if (grant.subjects.empty()) add_line(wording.without_subjects);
    for (const std::string& subject : grant.subjects) add_line(describe_subject(grant.capability, subject));
    for (const std::string& link : grant.links) add_line("by way of the link in ", printable(link));
    for (const std::string& host : grant.hosts) add_line("sent to ", printable(host));
    // Padding could make part of it look like a line of cordon's.
    if (!grant.reason.empty())
        text += concat("    its reason: ", quote(join(split(grant.reason, ' '), " ")), "\n");
    return text;
}

}  // namespace cordon

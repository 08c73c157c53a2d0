#include "proto/syscalls/groups.hpp"

#include "policies/syscall_groups.hpp"

namespace cordon {
namespace {

// The lines of a group's members. `@name:` starts a group, an empty line ends it, and `#` starts a comment.
std::string_view group_text(std::string_view name) {
    const std::string_view all = embedded::syscall_groups_txt;
    const size_t heading =
        name.starts_with('@') ? all.find(concat("\n", name, ":\n")) : std::string_view::npos;
    if (heading == std::string_view::npos) return {};
    const std::string_view rest = all.substr(heading + name.size() + 3);
    return rest.substr(0, rest.find("\n\n"));
}

}  // namespace

Status check_syscall_name(std::string_view name) {
    if (find_syscall(name) != nullptr || !group_text(name).empty()) return {};
    std::vector<std::string_view> known;
    for (const std::string_view line : split(embedded::syscall_groups_txt, '\n')) {
        if (line.starts_with('@') && line.ends_with(':')) known.push_back(line.substr(0, line.size() - 1));
    }
    for (const Syscall& call : all_syscalls()) known.push_back(call.name);
    return error("names the unknown syscall ", quote(name), suggestion(name, known));
}

Status add_syscalls_named(std::string_view name, std::vector<const Syscall*>& calls) {
    if (const Syscall* call = find_syscall(name)) {
        calls.push_back(call);
        return {};
    }
    TRY(check_syscall_name(name));
    for (const std::string_view line : split(group_text(name), '\n')) {
        if (line.starts_with('#')) continue;
        for (const std::string_view member : split(line, ' ')) TRY(add_syscalls_named(member, calls));
    }
    return {};
}

}  // namespace cordon

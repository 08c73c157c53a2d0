#include "proto/syscalls/groups.hpp"

#include "policies/syscall_groups.hpp"

namespace cordon {
namespace {

struct Group {
    std::string_view name;
    std::vector<std::string_view> members;
};

// A line `@name:` starts a group, `#` starts a comment line, and every other word is a member.
std::vector<Group> read_groups() {
    std::vector<Group> groups;
    for (const std::string_view line : split(embedded::syscall_groups_txt, '\n')) {
        if (line.starts_with('#')) continue;
        if (line.ends_with(':')) {
            groups.push_back({line.substr(0, line.size() - 1), {}});
            continue;
        }
        for (const std::string_view word : split(line, ' ')) groups.back().members.push_back(word);
    }
    return groups;
}

}  // namespace

Result<std::vector<const Syscall*>> syscalls_named(std::string_view name) {
    if (const Syscall* call = find_syscall(name)) return std::vector{call};

    const std::vector<Group> groups = read_groups();
    const auto group = std::ranges::find(groups, name, &Group::name);
    if (group == groups.end()) {
        std::vector<std::string_view> known;
        known.reserve(groups.size() + all_syscalls().size());
        for (const Group& each : groups) known.push_back(each.name);
        for (const Syscall& call : all_syscalls()) known.push_back(call.name);
        return error("names the unknown syscall ", quote(name), suggestion(name, known));
    }
    std::vector<const Syscall*> calls;
    for (const std::string_view member : group->members) {
        const std::vector<const Syscall*> more = TRY(syscalls_named(member));
        calls.insert(calls.end(), more.begin(), more.end());
    }
    return calls;
}

}  // namespace cordon

// What programs read to learn about the machine and its user.
#include <grp.h>
#include <pwd.h>
#include <unistd.h>

#include "orchestrator/policy/resolve/discover/discover.hpp"
#include "orchestrator/policy/resolve/files.hpp"
#include "orchestrator/support/failure.hpp"
#include "policies/data.hpp"
#include "proto/rules/paths.hpp"

namespace cordon {
namespace {

constexpr size_t most_entry_bytes = size_t{1} << 20U;

// The text of passwd(5) or group(5), and the line for one id in it.
struct Table {
    std::string path;
    std::string text;
    size_t start = std::string::npos;
    std::vector<std::string> fields;

    static std::optional<Table> read(const char* name, uint32_t id) {
        Table table{locate(name).path};
        std::optional<std::string> text = read_located_file(table.path);
        if (!text) return std::nullopt;
        table.text = std::move(*text);
        for (const std::string_view line : split(table.text, '\n')) {
            std::vector<std::string> fields(1);
            for (const char letter : line)
                letter == ':' ? void(fields.emplace_back()) : fields.back().push_back(letter);
            if (fields.size() < 4 || fields[2] != concat(id)) continue;
            table.start = static_cast<size_t>(line.data() - table.text.data());
            table.fields = std::move(fields);
            break;
        }
        return table;
    }

    std::optional<Substitute> with(const std::vector<std::string>& entry) const {
        const auto is_plain = [](const std::string& field) {
            return field.find_first_of(":\n") == std::string::npos;
        };
        if (!std::ranges::all_of(entry, is_plain)) return std::nullopt;
        std::string changed = text.empty() || text.ends_with('\n') ? text : text + "\n";
        const size_t at = std::min(start, changed.size());
        changed.replace(at, changed.find('\n', at) + 1 - at, join(entry, ":") + "\n");
        return Substitute{path, std::move(changed)};
    }
};

// From LDAP or the like, whose server the command cannot reach.
std::vector<std::string> look_up_user() {
    std::string room(most_entry_bytes, '\0');
    passwd entry{};
    passwd* found = nullptr;
    if (::getpwuid_r(::geteuid(), &entry, room.data(), room.size(), &found) != 0 || found == nullptr)
        return {};
    return {entry.pw_name,  "x",          concat(entry.pw_uid), concat(entry.pw_gid),
            entry.pw_gecos, entry.pw_dir, entry.pw_shell};
}

std::optional<Substitute> group_if_missing() {
    const std::optional<Table> table = Table::read("/etc/group", ::getegid());
    if (!table || !table->fields.empty()) return std::nullopt;
    std::string room(most_entry_bytes, '\0');
    group entry{};
    group* found = nullptr;
    if (::getgrgid_r(::getegid(), &entry, room.data(), room.size(), &found) != 0 || found == nullptr)
        return std::nullopt;
    return table->with({entry.gr_name, "x", concat(entry.gr_gid), ""});
}

}  // namespace

std::optional<Substitute> account_at_home(const std::string& home, const PathRules& granted) {
    constexpr size_t home_field = 5;
    const std::optional<Table> table = Table::read("/etc/passwd", ::geteuid());
    if (!table) return std::nullopt;
    std::vector<std::string> entry = table->fields.empty() ? look_up_user() : table->fields;
    if (entry.size() <= home_field) return std::nullopt;
    // If something there is granted, it is to be found.
    const std::string listed = locate(join_path("/", entry[home_field])).path;
    if (!home.empty() && listed != home && !granted.decide(listed).read && !granted.allows_beneath(listed))
        entry[home_field] = home;
    return entry == table->fields ? std::nullopt : table->with(entry);
}

void discover_machine(const Survey& survey, Findings& findings) {
    static const Json table = or_throw(parse_json(embedded::machine_json, "machine.json"));
    for (const Json& kind : table.items) {
        for (const Json& path : kind.items)
            findings.allow.push_back({path.text, Access::read, Origin::machine});
    }
    if (auto account = account_at_home(survey.home, survey.granted))
        findings.substitutes.push_back(std::move(*account));
    if (auto group = group_if_missing()) findings.substitutes.push_back(std::move(*group));
}

}  // namespace cordon

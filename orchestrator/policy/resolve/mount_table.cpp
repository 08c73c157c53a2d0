#include "orchestrator/policy/resolve/mount_table.hpp"

#include <charconv>

#include "proto/base/text.hpp"
#include "proto/rules/paths.hpp"

namespace cordon {
namespace {

// The kernel writes blanks and backslashes as \ooo.
std::string unescape(std::string_view field) {
    std::string path;
    while (!field.empty()) {
        unsigned code = static_cast<unsigned char>(field.front());
        const bool escaped = code == '\\' && field.size() >= 4;
        if (escaped) std::from_chars(&field[1], &field[1] + 3, code, 8);
        path += static_cast<char>(code);
        field.remove_prefix(escaped ? 4 : 1);
    }
    return path;
}

}  // namespace

MountTable::MountTable(std::string_view mountinfo) {
    for (const std::string_view line : split(mountinfo, '\n')) {
        const std::vector<std::string_view> fields = split(line, ' ');
        if (fields.size() > 4) {
            mounts_.push_back({std::string(fields[2]), unescape(fields[3]), unescape(fields[4])});
        }
    }
}

std::vector<std::string> MountTable::points() const {
    std::vector<std::string> all;
    std::ranges::transform(mounts_, std::back_inserter(all), &Mount::point);
    return all;
}

std::vector<MountTable::Alias> MountTable::aliases(std::string_view path) const {
    std::vector<Alias> found;
    const auto add_aliases = [&](const Mount& holder, std::string_view seen_as) {
        const std::string inner = join_path(holder.root, relative_to(seen_as, holder.point));
        for (const Mount& other : mounts_) {
            if (other.device != holder.device) continue;
            Alias alias;
            if (is_within(inner, other.root)) {
                alias = {join_path(other.point, relative_to(inner, other.root)), std::string(seen_as)};
            } else if (is_within(other.root, inner)) {
                alias = {other.point, join_path(seen_as, relative_to(other.root, inner))};
            }
            if (!alias.path.empty() && !is_within(alias.path, path) && !contains(found, alias)) {
                found.push_back(alias);
            }
        }
    };
    for (const Mount& mount : mounts_) {
        if (is_within(path, mount.point)) add_aliases(mount, path);
        if (is_beneath(mount.point, path)) add_aliases(mount, mount.point);
    }
    return found;
}

}  // namespace cordon

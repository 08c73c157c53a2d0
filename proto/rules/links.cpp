#include "proto/rules/links.hpp"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <climits>

#include "proto/base/fd.hpp"
#include "proto/rules/paths.hpp"

namespace cordon {
namespace {

constexpr size_t most_links = 40;  // the kernel's limit

void push_reversed(std::vector<std::string>& pending, std::string_view path) {
    const std::vector<std::string_view> names = split(path, '/');
    pending.insert(pending.end(), names.rbegin(), names.rend());
}

FileKind kind_of(mode_t mode) {
    if (S_ISDIR(mode)) return FileKind::folder;
    return S_ISCHR(mode) || S_ISBLK(mode) ? FileKind::device : FileKind::file;
}

std::string read_link(const std::string& path) {
    std::array<char, PATH_MAX> target;
    const ssize_t length = ::readlink(path.c_str(), target.data(), target.size());
    return {target.data(), length > 0 ? static_cast<size_t>(length) : 0};
}

// Most paths have no link on them, and one call can tell so.
std::optional<Location> locate_plainly(std::string_view path) {
    const auto holds = [&](std::string_view part) { return path.find(part) != std::string_view::npos; };
    if (!path.starts_with('/') || path.ends_with('/') || path.ends_with('.') || holds("//") || holds("./")) {
        return std::nullopt;
    }
    Location at{std::string(path), FileKind::missing, {}, {}};
    const Fd handle = try_open_exact(AT_FDCWD, at.path);
    if (!handle && errno == ENOENT) return at;
    struct stat status{};
    if (!handle || ::fstat(handle.get(), &status) != 0 || S_ISLNK(status.st_mode)) return std::nullopt;
    at.kind = kind_of(status.st_mode);
    at.names = status.st_nlink;
    return at;
}

void mark_links_within(std::vector<LocatedRule>& rules, bool count_linked_trees) {
    std::vector<std::string> trees;
    for (const LocatedRule& each : rules) {
        const bool counts =
            each.location.links.empty() || (count_linked_trees && each.untrusted_link.empty());
        if (counts && names_writing(each.rule.access)) trees.push_back(each.location.path);
    }
    for (LocatedRule& each : rules) {
        for (const Link& link : each.location.links) {
            const auto holds_link = [&](const std::string& tree) { return is_beneath(link.path, tree); };
            if (each.untrusted_link.empty() && std::ranges::any_of(trees, holds_link)) {
                each.untrusted_link = link.path;
            }
        }
    }
}

}  // namespace

Location locate(std::string_view absolute_path) {
    if (std::optional<Location> plain = locate_plainly(absolute_path)) return std::move(*plain);
    Location at{"/", FileKind::folder, {}, {}};
    // Often only the last name is a link. Going there a name at a time costs the square of the depth.
    if (std::optional<Location> above = locate_plainly(parent_of(absolute_path));
        above && above->kind == FileKind::folder) {
        at = std::move(*above);
        absolute_path = base_name(absolute_path);
    }
    std::vector<std::string> pending;
    push_reversed(pending, absolute_path);
    while (!pending.empty()) {
        const std::string name = std::move(pending.back());
        pending.pop_back();
        if (name == ".") continue;
        const std::string folder = at.path;
        at.path = name == ".." ? std::string(parent_of(folder)) : join_path(folder, name);

        // Nothing exists beneath what is missing, short of a way back up.
        if (at.kind == FileKind::missing && name != "..") continue;
        struct stat status{};
        if (::lstat(at.path.c_str(), &status) != 0) {
            const bool unknown = errno == EACCES || (errno == ENAMETOOLONG && name.size() <= NAME_MAX);
            if (unknown && at.kind == FileKind::folder) at.obstacle = folder;
            at.kind = FileKind::missing;
        } else if (!S_ISLNK(status.st_mode)) {
            at.kind = kind_of(status.st_mode);
            at.names = status.st_nlink;
        } else if (std::string target = read_link(at.path); !target.empty() && at.links.size() < most_links) {
            push_reversed(pending, target);
            std::string link = std::exchange(at.path, target.starts_with('/') ? "/" : folder);
            at.links.push_back({std::move(link), std::move(target)});
            at.kind = FileKind::folder;
        } else {
            at.kind = FileKind::missing;
            break;
        }
    }
    return at;
}

std::vector<LocatedRule> locate_allowances(std::span<const PathRule> rules) {
    std::vector<LocatedRule> located;
    located.reserve(rules.size());
    for (const PathRule& rule : rules) located.push_back({rule, locate(rule.path), {}});
    // Trees named without links go first, so that a planted link to / cannot discredit every other link.
    mark_links_within(located, false);
    mark_links_within(located, true);
    return located;
}

}  // namespace cordon

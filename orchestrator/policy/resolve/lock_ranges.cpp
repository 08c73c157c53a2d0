#include "orchestrator/policy/resolve/lock_ranges.hpp"

#include <sys/stat.h>

#include <set>

#include "proto/rules/paths.hpp"

namespace cordon {
namespace {

constexpr uint64_t region_size = uint64_t{1} << 24U;
constexpr uint64_t regions = uint64_t{1} << 38U;

// By identity, since sandboxes that start in different containers know one folder by different names.
uint64_t number_of(const std::string& folder) {
    struct stat status{};
    const bool exists = ::stat(folder.c_str(), &status) == 0;
    return std::hash<std::string>()(exists ? concat(status.st_dev, " ", status.st_ino) : folder);
}

uint64_t region_of(const std::string& folder) {
    return number_of(folder) % regions * region_size;
}

}  // namespace

std::vector<LockRange> lock_ranges(const std::vector<std::string>& trees,
                                   const std::vector<std::string>& caches, const MountTable& mounts) {
    std::set<std::string, TreeOrder> names(trees.begin(), trees.end());
    for (const std::string& tree : trees) {
        for (MountTable::Alias& alias : mounts.aliases(tree)) names.insert(std::move(alias.path));
    }
    const auto is_in_a_tree = [&](std::string_view folder) {
        return std::ranges::any_of(names, [&](const std::string& name) { return is_within(folder, name); });
    };
    std::set<LockRange> ranges;
    std::set<std::string_view> above;
    for (const std::string& name : names) {
        // That takes in every other, which therefore need not mark it.
        if (name == "/") return {{0, regions * region_size}};
        if (is_in_a_tree(parent_of(name))) continue;
        ranges.insert({region_of(name), region_size});
        for (std::string_view at = parent_of(name); at != "/"; at = parent_of(at)) above.insert(at);
    }
    for (const std::string& cache : caches) ranges.insert({region_of(cache), region_size});
    const uint64_t own_byte = names.empty() ? 0 : number_of(*names.begin()) % region_size;
    for (const std::string_view folder : above) ranges.insert({region_of(std::string(folder)) + own_byte, 1});
    return {ranges.begin(), ranges.end()};
}

}  // namespace cordon

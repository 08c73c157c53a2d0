#include "orchestrator/workspace/undo/git.hpp"

#include "proto/rules/paths.hpp"

namespace cordon::undo {
namespace {

bool is_hex(std::string_view name, size_t length, size_t other_length = 0) {
    return !name.empty() && (name.size() == length || name.size() == other_length) &&
           name.find_first_not_of("0123456789abcdef") == std::string_view::npos;
}

bool is_pack(std::string_view name) {
    constexpr std::string_view start = "pack-";
    return name.starts_with(start) &&
           is_hex(name.substr(start.size(), name.find('.') - start.size()), 40, 64);
}

}  // namespace

std::string_view git_folder_of_object(std::string_view path) {
    const std::string_view name = base_name(path);
    const std::string_view folder = parent_of(path);
    const std::string_view above = parent_of(folder);
    const bool is_spread = is_hex(base_name(folder), 2);
    if (above.ends_with("/objects") &&
        (is_spread ? is_hex(name, 38, 62) : folder.ends_with("/pack") && is_pack(name)))
        return parent_of(above);
    if (is_spread && is_hex(name, 64) && parent_of(above).ends_with("/lfs/objects"))
        return parent_of(parent_of(parent_of(above)));
    return {};
}

bool could_hold_git_objects(std::string_view path) {
    const std::string_view folder = parent_of(path);
    return path.ends_with("/objects/pack") || path.ends_with("/lfs") || path.ends_with("/lfs/objects") ||
           (is_hex(base_name(path), 2) &&
            (folder.ends_with("/objects") || parent_of(folder).ends_with("/lfs/objects")));
}

}  // namespace cordon::undo

#include "proto/rules/paths.hpp"

#include <cstdint>
#include <cstring>

#include "proto/base/text.hpp"

namespace cordon {

bool is_within(std::string_view path, std::string_view tree) {
    if (tree.empty() || !path.starts_with(tree)) return false;
    return tree == "/" || path.size() == tree.size() || path[tree.size()] == '/';
}

bool is_beneath(std::string_view path, std::string_view tree) {
    return path != tree && is_within(path, tree);
}

std::string_view parent_of(std::string_view path) {
    return path.substr(0, std::max<size_t>(path.rfind('/'), 1));
}

std::string_view base_name(std::string_view path) {
    return path.substr(path.rfind('/') + 1);
}

std::string join_path(std::string_view folder, std::string_view name) {
    if (name.starts_with('/')) return std::string(name);
    return concat(folder, folder.ends_with('/') || name.empty() ? "" : "/", name);
}

std::string_view relative_to(std::string_view path, std::string_view tree) {
    path.remove_prefix(tree.size());
    return path.starts_with('/') ? path.substr(1) : path;
}

bool TreeOrder::operator()(std::string_view left, std::string_view right) const {
    // Paths tend to share a long start.
    constexpr size_t word = sizeof(uint64_t);
    while (std::min(left.size(), right.size()) >= word && std::memcmp(left.data(), right.data(), word) == 0) {
        left.remove_prefix(word);
        right.remove_prefix(word);
    }
    const auto [in_left, in_right] = std::ranges::mismatch(left, right);
    if (in_right == right.end()) return false;
    if (in_left == left.end() || *in_left == '/') return true;
    return *in_right != '/' && static_cast<unsigned char>(*in_left) < static_cast<unsigned char>(*in_right);
}

std::string normal_path(std::string_view path) {
    std::string normal = "/";
    for (const std::string_view name : split(path, '/')) {
        if (name != ".") normal = name == ".." ? std::string(parent_of(normal)) : join_path(normal, name);
    }
    return normal;
}

bool is_kernel_path(std::string_view path) {
    const std::string_view start = path.substr(std::min(path.find_first_not_of("/."), path.size()));
    if (!start.starts_with("proc") && !start.starts_with("dev")) return false;
    std::vector<std::string_view> names = split(path, '/');
    std::erase(names, ".");
    if (names.empty() || contains(names, "..")) return false;
    return names[0] == "proc" || (names[0] == "dev" && (names.size() == 1 || names[1] != "shm"));
}

}  // namespace cordon

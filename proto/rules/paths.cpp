#include "proto/rules/paths.hpp"

#include <cstdint>
#include <cstring>

#include "proto/base/text.hpp"

namespace cordon {
namespace {

// Paths tend to share a long start.
size_t common_length(std::string_view left, std::string_view right) {
    const auto word_at = [](const char* letters) {
        uint64_t word = 0;
        std::memcpy(&word, letters, sizeof word);
        return word;
    };
    const char* one = left.data();
    const char* other = right.data();
    const size_t most = std::min(left.size(), right.size());
    size_t length = 0;
    while (length + sizeof(uint64_t) <= most && word_at(one + length) == word_at(other + length))
        length += sizeof(uint64_t);
    while (length < most && one[length] == other[length]) ++length;
    return length;
}

}  // namespace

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

std::string_view common_folder(std::string_view path, std::string_view other) {
    const size_t length = common_length(path, other);
    const auto ends_a_name = [&](std::string_view each) {
        return length == each.size() || each[length] == '/';
    };
    const std::string_view start = path.substr(0, length);
    return ends_a_name(path) && ends_a_name(other) ? start : parent_of(start);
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
    const size_t at = common_length(left, right);
    if (at == right.size()) return false;
    if (at == left.size() || left[at] == '/') return true;
    return right[at] != '/' && static_cast<unsigned char>(left[at]) < static_cast<unsigned char>(right[at]);
}

std::string normal_path(std::string_view path) {
    std::string normal;
    for (const std::string_view name : split(path, '/')) {
        if (name == "..") {
            normal.resize(normal.empty() ? 0 : normal.rfind('/'));
        } else if (name != ".") {
            normal.append("/").append(name);
        }
    }
    return normal.empty() ? "/" : normal;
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

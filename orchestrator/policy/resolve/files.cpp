#include "orchestrator/policy/resolve/files.hpp"

#include <fcntl.h>
#include <sys/stat.h>

#include "orchestrator/support/shortage.hpp"
#include "proto/rules/paths.hpp"

namespace cordon {
namespace {

std::optional<std::string> read_at(int folder, const std::string& path, int flags) {
    constexpr size_t limit = size_t{4} << 20U;
    struct stat status{};
    if (::fstatat(folder, path.c_str(), &status, 0) != 0 || !S_ISREG(status.st_mode)) return std::nullopt;
    const Fd file(::openat(folder, path.c_str(), O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC | flags));
    Result<std::string> content = file ? read_all(file.get(), limit) : os_error("cannot be opened");
    throw_if_shortage({concat(quote(path), " ", content.failure().message), content.failure().number});
    return content ? std::optional(std::move(*content)) : std::nullopt;
}

}  // namespace

std::optional<std::string> read_small_file(const std::string& path) {
    return read_at(AT_FDCWD, path, 0);
}

std::optional<std::string> read_located_file(const std::string& canonical) {
    const Result<Fd> folder = unless_shortage(open_exact(AT_FDCWD, std::string(parent_of(canonical))));
    if (!folder) return std::nullopt;
    return read_at(folder->get(), std::string(base_name(canonical)), O_NOFOLLOW);
}

Result<Fd> make_folders(const std::string& canonical) {
    if (Result<Fd> present = open_exact(AT_FDCWD, canonical)) return present;
    Fd folder = TRY(open_exact(AT_FDCWD, "/"));
    for (const std::string_view name : split(canonical, '/')) {
        const std::string next(name);
        if (::mkdirat(folder.get(), next.c_str(), 0700) != 0 && errno != EEXIST) {
            return os_error("cannot make ", quote(canonical));
        }
        folder = TRY(open_exact(folder.get(), next));
    }
    return folder;
}

bool is_same_file(const std::string& left, const std::string& right) {
    struct stat one{};
    struct stat other{};
    return ::lstat(left.c_str(), &one) == 0 && ::lstat(right.c_str(), &other) == 0 &&
           one.st_dev == other.st_dev && one.st_ino == other.st_ino;
}

bool exists(const std::string& path) {
    struct stat status{};
    return ::lstat(path.c_str(), &status) == 0;
}

}  // namespace cordon

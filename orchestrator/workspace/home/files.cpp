#include "orchestrator/workspace/home/files.hpp"

#include <fcntl.h>

#include <climits>
#include <cstdio>

#include "orchestrator/support/random.hpp"
#include "orchestrator/workspace/trees.hpp"

namespace cordon::home {
namespace {

using Kind = HomeEntry::Kind;

mode_t mode_of(int folder, const std::string& name) {
    struct stat status{};
    return ::fstatat(folder, name.c_str(), &status, AT_SYMLINK_NOFOLLOW) == 0 ? status.st_mode : 0;
}

bool suits(int folder, const std::string& name, mode_t mode, const HomeEntry& entry) {
    if (entry.kind == Kind::folder) return S_ISDIR(mode);
    if (entry.kind != Kind::link) return S_ISREG(mode) || (entry.kind == Kind::any && S_ISDIR(mode));
    std::array<char, PATH_MAX> target;
    const ssize_t length = ::readlinkat(folder, name.c_str(), target.data(), target.size());
    return length > 0 && std::string_view(target.data(), static_cast<size_t>(length)) == entry.target;
}

bool remove_if_empty(int folder, const std::string& name) {
    struct stat status{};
    if (::fstatat(folder, name.c_str(), &status, AT_SYMLINK_NOFOLLOW) != 0) return errno == ENOENT;
    const bool is_stub = S_ISDIR(status.st_mode) || S_ISLNK(status.st_mode) || status.st_size == 0;
    return is_stub && ::unlinkat(folder, name.c_str(), S_ISDIR(status.st_mode) ? AT_REMOVEDIR : 0) == 0;
}

Status set_aside(int folder, const std::string& name) {
    if (!S_ISLNK(mode_of(folder, name)) && remove_if_empty(folder, name)) return {};
    std::string aside = concat(name, aside_ending);
    if (mode_of(folder, aside) != 0) aside += "-" + random_hex(4);
    return ::renameat(folder, name.c_str(), folder, aside.c_str()) == 0
               ? Status()
               : os_error("cannot move ", quote(name));
}

Status make_in(int folder, const std::string& name, const HomeEntry& entry) {
    const mode_t mode = mode_of(folder, name);
    if (suits(folder, name, mode, entry)) {
        if (S_ISDIR(mode) && (mode & S_IRWXU) != S_IRWXU)
            ::fchmodat(folder, name.c_str(), (mode & 0777U) | S_IRWXU, AT_SYMLINK_NOFOLLOW);
        return {};
    }
    if (mode != 0) TRY(set_aside(folder, name));
    const bool is_made =
        entry.kind == Kind::link ? ::symlinkat(entry.target.c_str(), folder, name.c_str()) == 0
        : entry.kind == Kind::file
            ? static_cast<bool>(
                  Fd(::openat(folder, name.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600)))
            : ::mkdirat(folder, name.c_str(), 0700) == 0;
    return is_made || errno == EEXIST ? Status() : os_error("cannot make ", quote(entry.path));
}

Result<Fd> make_way_to(const std::string& root, const std::string& path) {
    Fd folder = TRY(open_exact(AT_FDCWD, root));
    const std::vector<std::string_view> names = split(path, '/');
    for (const std::string_view each : std::span(names).first(names.size() - 1)) {
        const std::string name(each);
        TRY(make_in(folder.get(), name, {path}));
        folder = TRY(open_exact(folder.get(), name));
    }
    return folder;
}

}  // namespace

Status make_entry(const std::string& root, const HomeEntry& entry) {
    const Fd folder = TRY(make_way_to(root, entry.path));
    return make_in(folder.get(), std::string(base_name("/" + entry.path)), entry);
}

void remove_entry(const std::string& root, const std::string& path) {
    const Result<Place> place = place_of(join_path(root, path));
    if (place) remove_if_empty(place->folder.get(), place->name);
}

Status write_copy(const std::string& root, const SettingsCopy& copy) {
    const Fd folder = TRY(make_way_to(root, copy.path));
    const std::string name(base_name("/" + copy.path));
    if (S_ISDIR(mode_of(folder.get(), name))) TRY(set_aside(folder.get(), name));
    return put_node(join_path(root, copy.path), {S_IFREG | 0600, copy.content});
}

}  // namespace cordon::home

// A file's length, mode, owner, times and extended attributes. Landlock does not cover these, or not on every
// kernel, so they are performed or refused and never left to it.
#include <fcntl.h>
#include <linux/limits.h>
#include <sys/stat.h>
#include <sys/time.h>
#include <sys/xattr.h>
#include <utime.h>

#include "native-helper/broker/context.hpp"

namespace cordon::helper::broker {
namespace {

using Times = std::array<timespec, 2>;

// Pipes, memory files and the like; and a file from outside only if the caller was given it to write.
bool may_change_foreign(const Request& request, const Place& place) {
    if (!place.path.starts_with('/') || place.details.names == 0) return true;
    struct stat link{};
    if (!request.first.is_descriptor || !S_ISREG(place.details.type)) return false;
    const std::string path = request.caller.descriptor_path(request.first.folder);
    struct stat target{};
    return ::lstat(path.c_str(), &link) == 0 && (link.st_mode & S_IWUSR) != 0 &&
           ::stat(path.c_str(), &target) == 0 && target.st_ino == place.details.inode;
}

// `change` gets a path that leads to exactly the file that was judged.
template <typename Change>
Reply change_details(const Request& request, Deed deed, Change change) {
    if ((request.flags & ~uint32_t{AT_SYMLINK_NOFOLLOW | AT_EMPTY_PATH}) != 0) return Reply::failure(EINVAL);
    Result<Place> place = request.find(
        request.first, (request.flags & AT_SYMLINK_NOFOLLOW) != 0 ? Last::unfollowed : Last::followed);
    if (!place) return Reply::failure(place.failure().number);
    if (!place->exists()) return Reply::failure(ENOENT);
    if (!place->is_foreign || !may_change_foreign(request, *place)) {
        if (auto reply = vet(request, deed, *place, false)) return std::move(*reply);
    }
    const Result<Fd> handle = place->object ? Result<Fd>(std::move(place->object)) : place->handle();
    if (!handle) return Reply::failure(handle.failure().number);
    return Reply::of(change(own_descriptor(handle->get()).c_str()));
}

template <typename Written, typename Convert>
Reply set_times(const Request& request, Convert convert) {
    const uint64_t address = request.rest[0];
    const Result<Written> written = address != 0 ? request.caller.value<Written>(address) : Written();
    if (!written) return Reply::failure(written.failure().number);
    const Times times = convert(*written);
    // Without a path, these calls mean the descriptor itself.
    Request meant = request;
    meant.first.is_descriptor =
        request.first.is_descriptor || (request.first.path == 0 && request.first.folder != AT_FDCWD);
    return change_details(meant, Deed::set_details, [&](const char* path) {
        return ::utimensat(AT_FDCWD, path, address != 0 ? times.data() : nullptr, 0);
    });
}

Result<std::string> attribute_name(const Request& request) {
    Result<std::string> name = request.caller.text(request.rest[0], XATTR_NAME_MAX + 1);
    return name.failure().number == ENAMETOOLONG ? Error{{}, ERANGE} : std::move(name);
}

}  // namespace

Reply set_length(const Request& request) {
    const auto length = static_cast<off_t>(request.rest[0]);
    if (length < 0) return Reply::failure(EINVAL);
    // truncate(2) would wait for a lease to be given up.
    return change_details(request, Deed::write, [&](const char* path) {
        struct stat status{};
        if (::stat(path, &status) != 0 || !S_ISREG(status.st_mode)) return ::truncate(path, length);
        const Fd file(::open(path, O_WRONLY | O_NONBLOCK | O_CLOEXEC));
        return file ? ::ftruncate(file.get(), length) : -1;
    });
}

Reply set_mode(const Request& request) {
    return change_details(request, Deed::set_details, [&](const char* path) {
        struct stat status{};
        errno = EOPNOTSUPP;
        if ((request.flags & AT_SYMLINK_NOFOLLOW) != 0 && ::stat(path, &status) == 0 &&
            S_ISLNK(status.st_mode)) {
            return -1;
        }
        return ::chmod(path, static_cast<mode_t>(request.rest[0]));
    });
}

Reply set_owner(const Request& request) {
    return change_details(request, Deed::set_details, [&](const char* path) {
        return ::chown(path, static_cast<uid_t>(request.rest[0]), static_cast<gid_t>(request.rest[1]));
    });
}

Reply set_seconds(const Request& request) {
    return set_times<utimbuf>(
        request, [](const utimbuf& times) { return Times{{{times.actime, 0}, {times.modtime, 0}}}; });
}

Reply set_microseconds(const Request& request) {
    const auto convert = [](const timeval& time) {
        // Out of range, it must stay so.
        return timespec{time.tv_sec,
                        time.tv_usec >= 0 && time.tv_usec < 1'000'000 ? time.tv_usec * 1000 : -1};
    };
    using Written = std::array<timeval, 2>;
    return set_times<Written>(
        request, [&](const Written& times) { return Times{convert(times[0]), convert(times[1])}; });
}

Reply set_nanoseconds(const Request& request) {
    return set_times<Times>(request, [](const Times& times) { return times; });
}

Reply set_attribute(const Request& request) {
    const Result<std::string> name = attribute_name(request);
    if (!name) return Reply::failure(name.failure().number);
    if (request.rest[2] > XATTR_SIZE_MAX) return Reply::failure(E2BIG);
    const Result<std::string> value = request.caller.bytes(request.rest[1], request.rest[2]);
    if (!value) return Reply::failure(value.failure().number);
    return change_details(request, Deed::set_details, [&](const char* path) {
        return ::setxattr(path, name->c_str(), value->data(), value->size(),
                          static_cast<int>(request.rest[3]));
    });
}

Reply remove_attribute(const Request& request) {
    const Result<std::string> name = attribute_name(request);
    if (!name) return Reply::failure(name.failure().number);
    return change_details(request, Deed::set_details,
                          [&](const char* path) { return ::removexattr(path, name->c_str()); });
}

}  // namespace cordon::helper::broker

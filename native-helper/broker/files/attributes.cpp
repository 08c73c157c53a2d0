// A file's length, mode, owner, times and extended attributes. Landlock does not cover these, or not on every
// kernel, so they are performed or refused and never left to it.
#include <fcntl.h>
#include <linux/fs.h>
#include <linux/limits.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <sys/xattr.h>
#include <utime.h>

#include <csignal>

#include "native-helper/broker/core/calls.hpp"
#include "native-helper/broker/core/gate.hpp"

namespace cordon::helper::broker {
namespace {

using Times = std::array<timespec, 2>;

// `apply` gets a path that leads to exactly the file that was judged. `refusal` is the call's errno for
// another user's file.
template <typename Apply>
Reply change_by_path(const Request& request, Operation operation, int refusal, Apply apply,
                     std::optional<mode_t> new_mode = {}) {
    if ((request.flags & ~uint32_t{AT_SYMLINK_NOFOLLOW | AT_EMPTY_PATH}) != 0) return Reply::failure(EINVAL);
    if (!request.context->lock.take(LockMode::shared)) return {Reply::Kind::try_later};
    Result<ResolvedPath> place =
        request.resolve(request.first, (request.flags & AT_SYMLINK_NOFOLLOW) != 0 ? LastName::unfollowed
                                                                                  : LastName::followed);
    if (!place || !place->exists()) {
        // The kernel looks at the other arguments first.
        Reply without_path = Reply::of(apply(""));
        return without_path.value != -ENOENT || place ? std::move(without_path)
                                                      : Reply::failure(place.failure().number);
    }
    if (request.first.is_descriptor && request.caller.is_only_a_handle(request.first.folder)) {
        return Reply::failure(EBADF);
    }
    if (new_mode && ((*new_mode ^ place->status.mode) & 07777 & ~mode_t{S_IXUSR}) == 0) {
        operation = Operation::probe_mode;
    }
    Authorization permit = authorize(request, {{operation, &*place}}, Elsewhere::judged_unless_own);
    if (!permit) {
        Reply answer = std::move(permit).failure();
        return answer.value == -EACCES ? Reply::failure(refusal) : std::move(answer);
    }
    const Result<Fd> named = place->object ? Fd() : place->handle();
    if (!named) return Reply::failure(named.failure().number);
    const std::string path = own_descriptor((place->object ? place->object : *named).get());
    return permit->perform([&] { return Reply::of(apply(path.c_str())); });
}

// `apply` gets the descriptor. Nothing if the call does not name a file that the caller is writing.
template <typename Apply>
std::optional<Reply> change_open_file(const Request& request, Apply apply) {
    const std::optional<FileBeingWritten> file = FileBeingWritten::of(request);
    if (!file) return std::nullopt;
    return authorize(request, *file).perform([&] { return Reply::of(apply(file->get())); });
}

template <typename Written, typename Convert>
Reply set_times(const Request& request, Convert convert) {
    const uint64_t address = request.rest[0];
    const Result<Written> written = address != 0 ? request.caller.value<Written>(address) : Written();
    if (!written) return Reply::failure(written.failure().number);
    const std::optional<Times> times = convert(*written);
    if (!times) return Reply::failure(EINVAL);
    if (times->front().tv_nsec == UTIME_OMIT && times->back().tv_nsec == UTIME_OMIT) return {};
    // Without a path, these calls mean the descriptor itself.
    Request meant = request;
    meant.first.is_descriptor =
        request.first.is_descriptor || (request.first.path == 0 && request.first.folder != AT_FDCWD);
    if (request.first.path == 0 && request.flags == 0) {
        const auto apply = [&](int file) { return ::futimens(file, address != 0 ? times->data() : nullptr); };
        if (auto reply = change_open_file(meant, apply)) return std::move(*reply);
    }
    return change_by_path(meant, Operation::set_attributes, address != 0 ? EPERM : EACCES,
                          [&](const char* path) {
                              return ::utimensat(AT_FDCWD, path, address != 0 ? times->data() : nullptr, 0);
                          });
}

Result<std::string> attribute_name(const Request& request) {
    Result<std::string> name = request.caller.text(request.rest[0], XATTR_NAME_MAX + 1);
    return name.failure().number == ENAMETOOLONG || (name && name->empty()) ? Error{{}, ERANGE}
                                                                            : std::move(name);
}

}  // namespace

Reply set_length(const Request& request) {
    const auto length = static_cast<off_t>(request.rest[0]);
    if (length < 0) return Reply::failure(EINVAL);
    // It is opened first, since truncate(2) would wait for a lease to be given up.
    return change_by_path(request, Operation::write, EACCES, [&](const char* path) {
        struct stat status{};
        if (::stat(path, &status) != 0 || !S_ISREG(status.st_mode)) return ::truncate(path, length);
        const Fd file(::open(path, O_WRONLY | O_NONBLOCK | O_CLOEXEC));
        if (!file) return -1;
        rlimit most{RLIM_INFINITY, RLIM_INFINITY};
        ::prlimit(request.caller.thread(), RLIMIT_FSIZE, nullptr, &most);
        if (length <= status.st_size || std::cmp_less_equal(length, most.rlim_cur)) {
            return ::truncate(path, length);
        }
        ::syscall(SYS_tkill, request.caller.thread(), SIGXFSZ);
        errno = EFBIG;
        return -1;
    });
}

Reply set_mode(const Request& request) {
    const auto apply = [&](int file) { return ::fchmod(file, static_cast<mode_t>(request.rest[0])); };
    if (auto reply = change_open_file(request, apply)) return std::move(*reply);
    return change_by_path(
        request, Operation::set_attributes, EPERM,
        [&](const char* path) {
            struct stat status{};
            errno = EOPNOTSUPP;
            if ((request.flags & AT_SYMLINK_NOFOLLOW) != 0 && ::stat(path, &status) == 0 &&
                S_ISLNK(status.st_mode)) {
                return -1;
            }
            return ::chmod(path, static_cast<mode_t>(request.rest[0]));
        },
        static_cast<mode_t>(request.rest[0]));
}

Reply set_owner(const Request& request) {
    const auto user = static_cast<uid_t>(request.rest[0]);
    const auto group = static_cast<gid_t>(request.rest[1]);
    // A user namespace calls all ids but its own invalid.
    const auto as_outside = [](int result) {
        if (result != 0 && errno == EINVAL) errno = EPERM;
        return result;
    };
    if (auto reply =
            change_open_file(request, [&](int file) { return as_outside(::fchown(file, user, group)); })) {
        return std::move(*reply);
    }
    return change_by_path(request, Operation::set_attributes, EPERM,
                          [&](const char* path) { return as_outside(::chown(path, user, group)); });
}

Reply set_seconds(const Request& request) {
    return set_times<utimbuf>(
        request, [](const utimbuf& times) { return Times{{{times.actime, 0}, {times.modtime, 0}}}; });
}

Reply set_microseconds(const Request& request) {
    using Written = std::array<timeval, 2>;
    return set_times<Written>(request, [](const Written& times) {
        const auto is_valid = [](const timeval& time) {
            return time.tv_usec >= 0 && time.tv_usec < 1'000'000;
        };
        const auto convert = [](const timeval& time) { return timespec{time.tv_sec, time.tv_usec * 1000}; };
        return std::ranges::all_of(times, is_valid)
                   ? std::optional(Times{convert(times[0]), convert(times[1])})
                   : std::nullopt;
    });
}

Reply set_nanoseconds(const Request& request) {
    return set_times<Times>(request, [](const Times& times) { return times; });
}

Reply set_inode_flags(const Request& request) {
    const auto kind = static_cast<uint32_t>(request.rest[0]);
    Result<std::string> flags =
        request.caller.bytes(request.rest[1], kind == FS_IOC_SETFLAGS ? sizeof(int) : sizeof(fsxattr));
    if (!flags) return Reply::failure(flags.failure().number);
    return change_by_path(request, Operation::set_attributes, EPERM, [&](const char* path) {
        struct stat status{};
        if (::stat(path, &status) != 0) return -1L;
        errno = ENOTTY;
        const Fd file(S_ISREG(status.st_mode) || S_ISDIR(status.st_mode)
                          ? ::open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC)
                          : -1);
        return file ? ::syscall(SYS_ioctl, file.get(), kind, flags->data()) : -1L;
    });
}

Reply set_attribute(const Request& request) {
    if ((static_cast<uint32_t>(request.rest[3]) & ~uint32_t{XATTR_CREATE | XATTR_REPLACE}) != 0) {
        return Reply::failure(EINVAL);
    }
    const Result<std::string> name = attribute_name(request);
    if (!name) return Reply::failure(name.failure().number);
    if (request.rest[2] > XATTR_SIZE_MAX) return Reply::failure(E2BIG);
    const Result<std::string> value = request.caller.bytes(request.rest[1], request.rest[2]);
    if (!value) return Reply::failure(value.failure().number);
    return change_by_path(request, Operation::set_attributes, EACCES, [&](const char* path) {
        return ::setxattr(path, name->c_str(), value->data(), value->size(),
                          static_cast<int>(request.rest[3]));
    });
}

Reply remove_attribute(const Request& request) {
    const Result<std::string> name = attribute_name(request);
    if (!name) return Reply::failure(name.failure().number);
    return change_by_path(request, Operation::set_attributes, EACCES,
                          [&](const char* path) { return ::removexattr(path, name->c_str()); });
}

}  // namespace cordon::helper::broker

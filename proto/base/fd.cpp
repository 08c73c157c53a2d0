#include "proto/base/fd.hpp"

#include <fcntl.h>
#include <sys/socket.h>

#include <climits>

#include "proto/base/system.hpp"

namespace cordon {
namespace {

template <typename Range, typename Number>
bool close_all_but(const Range& kept, Number number_of) {
    for (unsigned first = 0;;) {
        unsigned next_kept = UINT_MAX;
        for (const auto& entry : kept) {
            const auto number = static_cast<unsigned>(number_of(entry));
            if (number >= first) next_kept = std::min(next_kept, number);
        }
        if (next_kept > first && !close_between(first, next_kept - 1)) return false;
        if (next_kept == UINT_MAX) return true;
        first = next_kept + 1;
    }
}

}  // namespace

Result<std::string> read_all(int fd, size_t limit) {
    std::string bytes;
    std::array<char, 8192> chunk;
    for (;;) {
        const ssize_t count = ::read(fd, chunk.data(), chunk.size());
        if (count == 0) return bytes;
        if (count < 0 && errno == EINTR) continue;
        if (count < 0) return os_error("cannot be read");
        bytes.append(chunk.data(), static_cast<size_t>(count));
        if (bytes.size() > limit) return Error{concat("is larger than ", limit / 1024, " KiB"), EFBIG};
    }
}

Status write_all(int fd, std::string_view bytes) {
    while (!bytes.empty()) {
        const ssize_t count = ::write(fd, bytes.data(), bytes.size());
        if (count < 0 && errno == EINTR) continue;
        if (count < 0) return os_error("cannot write");
        bytes.remove_prefix(static_cast<size_t>(count));
    }
    return {};
}

Result<Fd> open_exact(int folder, const std::string& path) {
    Fd handle = try_open_exact(folder, path);
    if (!handle) return os_error("cannot open ", quote(path));
    return handle;
}

int socket_option(int socket, int name) {
    int value = 0;
    socklen_t size = sizeof value;
    return ::getsockopt(socket, SOL_SOCKET, name, &value, &size) == 0 ? value : -1;
}

bool remap_descriptors(std::span<FdMapping> mappings) {
    const auto is_target = [&](int fd) {
        return std::ranges::any_of(mappings, [fd](const FdMapping& mapping) { return mapping.to == fd; });
    };
    // Sources step aside first, or placing one could overwrite another.
    for (FdMapping& mapping : mappings) {
        for (int lowest = 0; is_target(mapping.from); lowest = mapping.from + 1) {
            mapping.from = ::fcntl(mapping.from, F_DUPFD_CLOEXEC, lowest);
            if (mapping.from < 0) return false;
        }
    }
    for (const FdMapping& mapping : mappings) {
        if (::dup2(mapping.from, mapping.to) < 0) return false;
    }
    return close_all_but(mappings, [](const FdMapping& mapping) { return mapping.to; });
}

bool close_descriptors_except(std::span<const int> kept) {
    return close_all_but(kept, [](int fd) { return fd; });
}

}  // namespace cordon

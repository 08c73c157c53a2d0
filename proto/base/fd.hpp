// File descriptors. An Fd owns one; a bare int is only ever borrowed.
#pragma once

#include <unistd.h>

#include <array>
#include <span>
#include <string>
#include <string_view>
#include <utility>

#include "proto/base/result.hpp"

namespace cordon {

class Fd {
public:
    Fd() = default;
    explicit Fd(int number) : number_(number) {}
    Fd(Fd&& other) noexcept : number_(other.release()) {}
    Fd& operator=(Fd&& other) noexcept {
        reset(other.release());
        return *this;
    }
    Fd(const Fd&) = delete;
    Fd& operator=(const Fd&) = delete;
    ~Fd() { reset(); }

    // NOLINTNEXTLINE(clang-analyzer-core.UndefinedBinaryOperatorResult): confused by TRY
    explicit operator bool() const { return number_ >= 0; }
    int get() const { return number_; }
    int release() { return std::exchange(number_, -1); }
    void reset(int number = -1) {
        const int saved = errno;
        // NOLINTNEXTLINE(clang-analyzer-core.UndefinedBinaryOperatorResult): confused by TRY
        if (number_ >= 0) ::close(number_);
        errno = saved;
        number_ = number;
    }

private:
    int number_ = -1;
};

struct Pipe {
    Fd reader;
    Fd writer;
};

Result<Pipe> make_pipe();

// Fails with EFBIG as soon as more than `limit` bytes have come.
Result<std::string> read_all(int fd, size_t limit);
Status write_all(int fd, std::string_view bytes);

// A file in memory that holds `bytes`, positioned at its start.
Result<Fd> memory_file(const char* name, std::string_view bytes);

// An O_PATH handle on exactly this path, which may itself be a link. Any link on the way is ELOOP.
Result<Fd> open_exact(int folder, const std::string& path);
// The same where failing is usual: it only sets errno.
Fd try_open_exact(int folder, const std::string& path);

// At SOL_SOCKET; -1 with errno set if it is no socket.
int socket_option(int socket, int name);

struct FdMapping {
    int from;
    int to;
};

// Leaves the process with exactly the descriptors mapped `to`, all kept across exec. It allocates
// nothing, so it may run after vfork. Returns false with errno set.
bool remap_descriptors(std::span<FdMapping> mappings);

// Closes every descriptor but these.
bool close_descriptors_except(std::span<const int> kept);

}  // namespace cordon

#include "orchestrator/audit/files.hpp"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/resource.h>
#include <sys/stat.h>

#include <charconv>
#include <cstdio>

#include "orchestrator/audit/line.hpp"
#include "orchestrator/state/folder.hpp"

namespace cordon {
namespace {

using Clock = std::chrono::steady_clock;

std::string file_name(size_t age) {
    return age == 0 ? "audit.jsonl" : concat("audit.jsonl.", age);
}

// Just after the last newline before `end`.
Result<size_t> start_of_line(int file, size_t end) {
    std::array<char, 4096> chunk{};
    while (end > 0) {
        const size_t length = std::min(end, chunk.size());
        end -= length;
        if (::pread(file, chunk.data(), length, static_cast<off_t>(end)) != static_cast<ssize_t>(length)) {
            return error("cannot read the end of ", file_name(0));
        }
        const size_t newline = std::string_view(chunk.data(), length).rfind('\n');
        if (newline != std::string_view::npos) return end + newline + 1;
    }
    return size_t{0};
}

// In every format, a line starts with its version.
Status refuse_newer_line(int file, size_t start) {
    constexpr std::string_view key = R"({"version":)";
    std::array<char, 32> bytes{};
    const ssize_t count = ::pread(file, bytes.data(), bytes.size(), static_cast<off_t>(start));
    const std::string_view head(bytes.data(), static_cast<size_t>(std::max<ssize_t>(count, 0)));
    if (!head.starts_with(key)) return {};
    const std::string_view rest = trim(head.substr(key.size()));
    int64_t version = 0;
    std::from_chars(rest.begin(), rest.end(), version);
    if (version <= audit_version) return {};
    return error(file_name(0), " has format version ", version,
                 ", which needs a newer cordon; or move it away");
}

// Returns the size that is left.
Result<size_t> cut_torn_tail(int file, size_t size) {
    const size_t whole = TRY(start_of_line(file, size));
    if (whole < size) TRY(refuse_newer_line(file, whole));
    if (whole > 0) {
        const size_t last = TRY(start_of_line(file, whole - 1));
        TRY(refuse_newer_line(file, last));
    }
    if (whole < size && ::ftruncate(file, static_cast<off_t>(whole)) != 0) {
        return os_error("cannot repair ", file_name(0));
    }
    return whole;
}

// The current file moves last: until then, its lock keeps other writers out.
Status rotate(int folder) {
    for (size_t age = audit_files_kept - 1; age > 0; --age) {
        if (::renameat(folder, file_name(age - 1).c_str(), folder, file_name(age).c_str()) != 0 &&
            errno != ENOENT) {
            return os_error("cannot rotate ", file_name(age - 1));
        }
    }
    return {};
}

Status write_whole(int file, size_t size, std::string_view line) {
    // A write that starts beyond `ulimit -f` would kill the process.
    rlimit limit{};
    if (::getrlimit(RLIMIT_FSIZE, &limit) == 0 && size >= limit.rlim_cur) {
        return error(file_name(0), " has reached the file size limit");
    }
    const ssize_t count = ::write(file, line.data(), line.size());
    if (std::cmp_equal(count, line.size())) return {};
    if (count < 0) return os_error("cannot write ", file_name(0));
    if (::ftruncate(file, static_cast<off_t>(size)) != 0) return os_error("cannot repair ", file_name(0));
    return error("there is no room for another line in ", file_name(0));
}

// False if the file has been rotated, here or by the writer that was waited for.
Result<bool> append_locked(int folder, int file, const struct stat& opened, std::string_view line,
                           size_t file_bytes) {
    struct stat named{};
    if (::fstatat(folder, file_name(0).c_str(), &named, AT_SYMLINK_NOFOLLOW) != 0 ||
        named.st_dev != opened.st_dev || named.st_ino != opened.st_ino) {
        return false;
    }
    if ((named.st_mode & 07777U) != 0600 && ::fchmod(file, 0600) != 0) {
        return os_error("cannot make ", file_name(0), " private");
    }
    const size_t size = TRY(cut_torn_tail(file, static_cast<size_t>(named.st_size)));
    const bool fits = size == 0 || size + line.size() <= file_bytes;
    TRY(fits ? write_whole(file, size, line) : rotate(folder));
    return fits;
}

}  // namespace

Status append_audit_line(int folder, std::string_view line, const AuditLimits& limits) {
    const Clock::time_point deadline = Clock::now() + limits.patience;
    // Even a writer that has used up its time gets to start the file after the one it rotated.
    for (size_t attempt = 0; attempt < 2 || Clock::now() < deadline; ++attempt) {
        // Opened anew each time, since threads that shared a descriptor would share its lock.
        struct stat opened{};
        const Fd file = TRY(open_own_file(folder, file_name(0), O_RDWR | O_APPEND | O_CREAT, opened));
        TRY(lock_until(file.get(), file_name(0), deadline));
        const Result<bool> written = append_locked(folder, file.get(), opened, line, limits.file_bytes);
        // Closing is not enough if another thread has forked meanwhile.
        ::flock(file.get(), LOCK_UN);
        if (TRY(written)) return {};
    }
    return error(file_name(0), " keeps being replaced");
}

// Files only ever get older, so in this order a rotation can show one twice but never hide one.
Result<std::vector<AuditFile>> open_audit_files(int folder) {
    std::vector<AuditFile> files;
    std::vector<ino_t> seen;
    for (size_t age = 0; age < audit_files_kept; ++age) {
        struct stat status{};
        Result<Fd> file = open_own_file(folder, file_name(age), O_RDONLY, status);
        if (!file && file.failure().number != ENOENT) return file.failure();
        if (!file || contains(seen, status.st_ino)) continue;
        seen.push_back(status.st_ino);
        files.push_back({file_name(age), std::move(*file)});
    }
    return files;
}

}  // namespace cordon

#include "native-helper/file_calls.hpp"

#include <dirent.h>
#include <fcntl.h>
#include <sys/stat.h>

#include <climits>
#include <csignal>
#include <cstdlib>
#include <memory>

#include "proto/base/fd.hpp"
#include "proto/rules/paths.hpp"
#include "proto/wire/file_call.hpp"

namespace cordon::helper {
namespace {

namespace call = file_call;

Error failing_with(int number = errno) {
    return {"", number};
}

Status checked_call(int returned) {
    return returned == 0 ? Status() : failing_with();
}

call::Entry entry_for(const struct stat& status) {
#ifdef __APPLE__
    const timespec& time = status.st_mtimespec;
#else
    const timespec& time = status.st_mtim;
#endif
    // Further than that, a number in JSON is not exact.
    constexpr int64_t most_seconds = int64_t{1} << 43U;
    return {.type = S_ISREG(status.st_mode)   ? call::Type::file
                    : S_ISDIR(status.st_mode) ? call::Type::directory
                    : S_ISLNK(status.st_mode) ? call::Type::link
                                              : call::Type::other,
            .size = static_cast<uint64_t>(status.st_size),
            .mode = status.st_mode & 07777U,
            .modified_ms = std::clamp<int64_t>(time.tv_sec, -most_seconds, most_seconds) * 1000 +
                           time.tv_nsec / 1'000'000};
}

Result<std::string> link_text_at(const std::string& path) {
    std::string text(call::longest_path, '\0');
    const ssize_t length = ::readlink(path.c_str(), text.data(), text.size());
    if (length < 0) return failing_with();
    text.resize(static_cast<size_t>(length));
    return text;
}

// The folder, and the last name in it.
std::pair<std::string, std::string> cut_off_last_name(std::string path) {
    while (path.size() > 1 && path.ends_with('/')) path.pop_back();
    const size_t slash = path.rfind('/');
    if (slash == std::string::npos) return {".", path};
    return {path.substr(0, std::max<size_t>(slash, 1)), path.substr(slash + 1)};
}

// Like realpath, but the end of the path need not exist.
std::string where_it_leads(std::string path, bool follows) {
    constexpr int most_turns = 64;
    std::string rest;
    for (int turn = 0; turn < most_turns; ++turn, follows = true) {
        std::array<char, PATH_MAX> real{};
        if (follows && ::realpath(path.c_str(), real.data()) != nullptr)
            return normal_path(concat(real.data(), rest));
        const auto [folder, name] = cut_off_last_name(path);
        if (const Result<std::string> target = follows ? link_text_at(path) : failing_with()) {
            path = target->starts_with('/') ? *target : concat(folder, "/", *target);
        } else {
            rest = concat("/", name, rest);
            path = folder;
        }
    }
    return {};
}

Status require_regular_file(const struct stat& status) {
    return S_ISREG(status.st_mode) ? Status() : failing_with(S_ISDIR(status.st_mode) ? EISDIR : EINVAL);
}

Result<Fd> open_regular_file(const std::string& path, int flags, mode_t mode, struct stat& status) {
    // Merely opening a FIFO would wake whoever waits at its other end.
    if (::stat(path.c_str(), &status) == 0) TRY(require_regular_file(status));
    Fd file(::open(path.c_str(), flags | O_NONBLOCK | O_NOCTTY | O_CLOEXEC, mode));
    if (!file || ::fstat(file.get(), &status) != 0) return failing_with();
    TRY(require_regular_file(status));
    return file;
}

Status read_for_engine(const call::Request& request, call::Answer& answer) {
    struct stat status{};
    const Fd file = TRY(open_regular_file(request.path, O_RDONLY, 0, status));
    answer.file = entry_for(status);
    const uint64_t left = answer.file.size - std::min(answer.file.size, request.offset);
    if (!request.length && left > call::most_read_bytes) return failing_with(EFBIG);
    // An offset that no file can have.
    if (request.offset > 0 && ::lseek(file.get(), static_cast<off_t>(request.offset), SEEK_SET) < 0)
        return left == 0 && errno == EINVAL ? Status() : failing_with();

    // The size of a file in /proc says nothing, so its end shows only by reading one byte more.
    const size_t wanted = request.length.value_or(call::most_read_bytes);
    std::string& data = answer.data;
    for (size_t piece = std::max<size_t>(left + 1, 4096); data.size() <= wanted; piece = data.size() + 4096) {
        const size_t had = data.size();
        data.resize(std::min(had + piece, wanted + 1));
        const ssize_t count = ::read(file.get(), &data[had], data.size() - had);
        if (count < 0) return failing_with();
        data.resize(had + static_cast<size_t>(count));
        if (count == 0) break;
    }
    if (!data.empty()) answer.file.size = std::max<uint64_t>(answer.file.size, request.offset + data.size());
    if (data.size() <= wanted) return {};
    if (!request.length) return failing_with(EFBIG);
    data.pop_back();
    answer.has_more = true;
    return {};
}

Status make_folders_above(const std::string& path) {
    for (size_t end = path.find('/', 1); end != std::string::npos; end = path.find('/', end + 1)) {
        const std::string folder = path.substr(0, end);
        struct stat status{};
        // Trying to make one that is there could count as a denial.
        if (::stat(folder.c_str(), &status) == 0) continue;
        if (::mkdir(folder.c_str(), 0777) != 0 && errno != EEXIST) return failing_with();
    }
    return {};
}

Status write_for_engine(const call::Request& request, call::Answer& answer) {
    // All of it first, so that a call that is given up leaves the file as it was.
    const std::string data = TRY(read_all(STDIN_FILENO, call::most_written_bytes));
    if (request.length != data.size()) return failing_with(EPIPE);
    if (request.path.ends_with('/')) return failing_with(EISDIR);
    if (request.makes_parents) TRY(make_folders_above(request.path));
    struct stat status{};
    Fd file = TRY(open_regular_file(request.path, O_WRONLY | O_CREAT | (request.appends ? O_APPEND : O_TRUNC),
                                    static_cast<mode_t>(request.mode.value_or(0666)), status));
    // Before the content, which may be private. If it fails the file is empty by now, so it is still written.
    Status has_mode = request.mode && *request.mode != entry_for(status).mode
                          ? checked_call(::fchmod(file.get(), static_cast<mode_t>(*request.mode)))
                          : Status();
    TRY(write_all(file.get(), data));
    TRY(checked_call(::fstat(file.get(), &status)));
    answer.file = entry_for(status);
    TRY(checked_call(::close(file.release())));
    return has_mode;
}

class OpenFolder {
public:
    static Result<OpenFolder> open(int parent, const std::string& path, int flags) {
        Fd folder(::openat(parent, path.c_str(), flags | O_RDONLY | O_DIRECTORY | O_NONBLOCK | O_CLOEXEC));
        OpenFolder opened;
        if (folder) opened.stream_.reset(::fdopendir(folder.get()));
        if (!opened.stream_) return failing_with();
        opened.number_ = folder.release();
        return opened;
    }

    int get() const { return number_; }

    // Empty at the end.
    Result<std::string> next_name() {
        for (;;) {
            errno = 0;
            const dirent* entry = ::readdir(stream_.get());
            if (entry == nullptr && errno != 0) return failing_with();
            std::string name = entry != nullptr ? entry->d_name : "";
            if (name != "." && name != "..") return name;
        }
    }

    void rewind() { ::rewinddir(stream_.get()); }

private:
    struct Close {
        void operator()(DIR* stream) const { ::closedir(stream); }
    };
    std::unique_ptr<DIR, Close> stream_;
    int number_ = AT_FDCWD;  // the stream's
};

// The first `count` that sort later than `after`. A folder of any size takes no more memory than those.
Result<std::vector<std::string>> names_following(OpenFolder& folder, const std::string& after, size_t count) {
    std::vector<std::string> names;
    folder.rewind();
    for (std::string name; !(name = TRY(folder.next_name())).empty();) {
        if (name <= after || (names.size() == count && name >= names.front())) continue;
        names.push_back(std::move(name));
        std::ranges::push_heap(names);
        if (names.size() <= count) continue;
        std::ranges::pop_heap(names);
        names.pop_back();
    }
    std::ranges::sort_heap(names);
    names.erase(std::ranges::unique(names).begin(), names.end());
    return names;
}

Status list_for_engine(const call::Request& request, call::Answer& answer) {
    OpenFolder folder = TRY(OpenFolder::open(AT_FDCWD, request.path, 0));
    // Again if some have gone meanwhile, since only the last page may be short.
    for (std::string after = request.after;;) {
        const std::vector<std::string> names = TRY(names_following(folder, after, call::most_entries + 1));
        for (const std::string& name : names) {
            answer.has_more = answer.entries.size() == call::most_entries;
            if (answer.has_more) return {};
            struct stat status{};
            const bool is_seen = ::fstatat(folder.get(), name.c_str(), &status, AT_SYMLINK_NOFOLLOW) == 0;
            if (!is_seen && errno == ENOENT) continue;
            answer.entries.push_back(is_seen ? entry_for(status) : call::Entry());
            answer.entries.back().name = name;
        }
        if (names.size() <= call::most_entries) return {};
        after = names.back();
    }
}

Status stat_for_engine(const call::Request& request, call::Answer& answer) {
    struct stat status{};
    TRY(checked_call(
        ::fstatat(AT_FDCWD, request.path.c_str(), &status, request.follows ? 0 : AT_SYMLINK_NOFOLLOW)));
    answer.file = entry_for(status);
    if (S_ISLNK(status.st_mode)) answer.target = TRY(link_text_at(request.path));
    if (!S_ISREG(status.st_mode) && !S_ISDIR(status.st_mode)) return {};
    // Without mounts a hidden file can still be found. It shows by not opening, though its mode would let it.
    if (::access(request.path.c_str(), R_OK) != 0 ||
        Fd(::open(request.path.c_str(), O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC)))
        return {};
    // The folders above the workspace fail with EACCES, and are no secret.
    const bool is_hidden = errno == ENOENT || errno == EPERM || (errno == EACCES && S_ISREG(status.st_mode));
    return is_hidden ? failing_with() : Status();
}

// By descriptor, so that a folder that becomes a link meanwhile leads nowhere else.
Status remove_name_in(int parent, const std::string& name, bool is_recursive, size_t depth) {
    constexpr size_t deepest = 4096;
    struct stat status{};
    TRY(checked_call(::fstatat(parent, name.c_str(), &status, AT_SYMLINK_NOFOLLOW)));
    if (!S_ISDIR(status.st_mode)) return checked_call(::unlinkat(parent, name.c_str(), 0));
    if (depth == deepest) return failing_with(ENAMETOOLONG);
    Result<OpenFolder> folder = is_recursive ? OpenFolder::open(parent, name, O_NOFOLLOW) : failing_with(0);
    for (std::string inner; folder && !(inner = TRY(folder->next_name())).empty();) {
        Status removed = remove_name_in(folder->get(), inner, true, depth + 1);
        if (!removed && removed.failure().number != ENOENT) return removed;
    }
    // One that cannot be listed may still be empty.
    if (::unlinkat(parent, name.c_str(), AT_REMOVEDIR) == 0) return {};
    return folder.failure().number != 0 ? folder.failure() : failing_with();
}

Status remove_for_engine(const call::Request& request) {
    const auto [folder, name] = cut_off_last_name(request.path);
    if (name.empty() || name == "." || name == "..") return failing_with(EINVAL);
    return remove_name_in(AT_FDCWD, concat(folder, "/", name), request.is_recursive, 0);
}

Status perform_file_call(const call::Request& request, call::Answer& answer) {
    switch (request.verb) {
    case call::Verb::read: return read_for_engine(request, answer);
    case call::Verb::write: return write_for_engine(request, answer);
    case call::Verb::list: return list_for_engine(request, answer);
    case call::Verb::stat: return stat_for_engine(request, answer);
    case call::Verb::remove: return remove_for_engine(request);
    }
    return failing_with(ENOSYS);
}

}  // namespace

int serve_file_call(std::string_view text) {
    const Result<call::Request> request = call::decode_request(text);
    if (!request) {
        (void)write_all(STDERR_FILENO, concat("sandbox-helper: ", request.failure().message, "\n"));
        return 2;
    }
    // So that a limit on the size of files is an error like any other.
    (void)::signal(SIGXFSZ, SIG_IGN);
    const bool follows =
        request->verb == call::Verb::stat ? request->follows : request->verb != call::Verb::remove;
    call::Answer answer{.place = where_it_leads(request->path, follows)};
    if (answer.place.size() > call::longest_path) answer.place.clear();
    if (const Status done = perform_file_call(*request, answer); !done)
        answer = {.error = done.failure().number != 0 ? done.failure().number : EIO, .place = answer.place};
    const bool is_sent = write_all(STDOUT_FILENO, encode(answer)) && write_all(STDOUT_FILENO, answer.data);
    return is_sent && answer.error == 0 ? 0 : 1;
}

}  // namespace cordon::helper

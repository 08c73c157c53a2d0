#include "orchestrator/workspace/undo/files.hpp"

#include <dirent.h>
#include <fcntl.h>

#include <climits>
#include <memory>
#include <thread>

#include "orchestrator/support/digest.hpp"
#include "proto/rules/git/files.hpp"
#include "proto/rules/git/index.hpp"
#include "proto/rules/paths.hpp"

namespace cordon::undo {
namespace {

constexpr int careful = O_NOFOLLOW | O_NONBLOCK | O_NOCTTY | O_CLOEXEC;
constexpr mode_t permissions = 07777;

Error failure() {
    return {std::strerror(errno), errno};
}

Status status_of(bool has_worked) {
    return has_worked ? Status() : failure();
}

// Gives the owner all rights, for as long as it lives.
class Loan {
public:
    explicit Loan(int handle) : handle_(handle) {
        const State state = system::examine(handle, "").value_or(State());
        const mode_t rights = state.is_folder() ? S_IRWXU : S_IRUSR | S_IWUSR;
        if ((state.is_folder() || state.is_regular()) && (state.mode & rights) != rights &&
            system::set_mode(handle, (state.mode & permissions) | rights)) {
            mode_ = state.mode & permissions;
        }
    }
    Loan(const Loan&) = delete;
    Loan& operator=(const Loan&) = delete;
    ~Loan() {
        const int saved = errno;
        if (mode_) system::set_mode(handle_, *mode_);
        errno = saved;
    }

private:
    int handle_;
    std::optional<mode_t> mode_;
};

Result<Fd> open_handle(const Spot& spot) {
    Fd handle;
    const auto open = [&] {
        handle.reset(system::open_handle(spot.folder, spot.name));
        return static_cast<bool>(handle);
    };
    if (!with_rights(spot, false, open)) return failure();
    return handle;
}

Result<Fd> open_file(const Spot& spot, int flags) {
    Fd file;
    const auto open = [&] {
        file.reset(::openat(spot.folder, spot.name.c_str(), flags | careful, 0600));
        return static_cast<bool>(file);
    };
    if (!with_rights(spot, true, open)) return failure();
    return file;
}

Result<Fd> open_folder(const std::string& path) {
    Fd folder = try_open_exact(AT_FDCWD, path);
    if (folder) return folder;
    if (errno != EACCES && errno != ENAMETOOLONG) return failure();
    folder = TRY(open_handle({AT_FDCWD, "/"}));
    for (const std::string_view name : split(path, '/'))
        folder = TRY(open_handle({folder.get(), std::string(name)}));
    return folder;
}

bool means_absent(int number) {
    return number == ENOENT || number == ENOTDIR || number == ELOOP;
}

// Whoever has a lease on it is told by the first attempt, and usually gives it up at once.
Result<Fd> open_once_released(const Spot& spot) {
    constexpr int most_attempts = 200;
    Result<Fd> file = open_to_read(spot);
    for (int attempt = 0; file.failure().number == EWOULDBLOCK && attempt < most_attempts; ++attempt) {
        std::this_thread::sleep_for(std::chrono::milliseconds(5));
        file = open_to_read(spot);
    }
    if (file.failure().number == EWOULDBLOCK) return Error{"a process keeps a lease on it", EWOULDBLOCK};
    return file;
}

Status make_like(const Spot& from, const State& state, const Spot& to) {
    if (S_ISLNK(state.mode)) {
        const std::string target = TRY(read_link(from));
        return status_of(with_rights(
            to, false, [&] { return ::symlinkat(target.c_str(), to.folder, to.name.c_str()) == 0; }));
    }
    if (!state.is_regular()) {
        if (!S_ISFIFO(state.mode) && !S_ISSOCK(state.mode)) return Error{"it cannot be copied", EINVAL};
        return status_of(with_rights(
            to, false, [&] { return ::mknodat(to.folder, to.name.c_str(), state.mode, 0) == 0; }));
    }
    const Fd source = TRY(open_once_released(from));
    const Fd copy = TRY(open_file(to, O_WRONLY | O_CREAT | O_EXCL));
    return status_of(system::copy_content(source.get(), copy.get(), state.size));
}

}  // namespace

Result<Spot> Finder::find(const std::string& path) {
    if (const std::string_view parent = parent_of(path); !folder_ || parent != path_) {
        path_ = parent;
        folder_.reset();
        Result<Fd> folder = open_folder(path_);
        if (!folder && means_absent(folder.failure().number)) return Error{std::strerror(ENOENT), ENOENT};
        folder_ = TRY(std::move(folder));
    }
    return Spot{folder_.get(), path == "/" ? "." : std::string(base_name(path))};
}

Result<State> Finder::look(const std::string& path) {
    const Result<Spot> spot = find(path);
    if (!spot) return spot.failure().number == ENOENT ? Result<State>() : spot.failure();
    return undo::look(*spot);
}

std::optional<State> Finder::glance(const std::string& path) {
    if (const std::string_view parent = parent_of(path); !folder_ || parent != path_) {
        path_ = parent;
        folder_ = try_open_exact(AT_FDCWD, path_);
    }
    std::optional<State> state =
        folder_ ? system::examine(folder_.get(), std::string(base_name(path))) : std::nullopt;
    return state || !means_absent(errno) ? std::move(state) : State();
}

bool with_rights(const Spot& spot, bool also_on_file, const std::function<bool()>& act) {
    if (act()) return true;
    if (errno != EACCES) return false;
    const Loan on_folder(spot.folder);
    const Fd file(also_on_file ? system::open_handle(spot.folder, spot.name) : -1);
    const Loan on_file(file.get());
    return act();
}

Result<State> look(const Spot& spot) {
    std::optional<State> state;
    const auto examine = [&] {
        state = system::examine(spot.folder, spot.name);
        return state.has_value();
    };
    if (with_rights(spot, false, examine)) return std::move(*state);
    return means_absent(errno) ? Result<State>() : failure();
}

void add_attributes(const Spot& spot, State& state) {
    state.has_attributes = with_rights(spot, true, [&] {
        std::optional<std::string> packed = system::read_attributes(spot.folder, spot.name);
        if (packed) state.attributes = std::move(*packed);
        return packed.has_value();
    });
}

bool could_be_git_index(std::string_view path, const State& state) {
    return state.is_regular() && state.size <= git_file_limit && path.ends_with("/index");
}

void add_staged(const Spot& spot, State& state) {
    const Fd file = open_to_read(spot).or_empty();
    std::array<char, 4> start{};
    if (!file || ::pread(file.get(), start.data(), start.size(), 0) < 0 ||
        std::string_view(start.data(), start.size()) != "DIRC") {
        return;
    }
    const std::string staged = staged_in_git_index(read_all(file.get(), git_file_limit).or_empty());
    if (!staged.empty()) state.staged = std::stoull(sha256_hex(staged).substr(0, 16), nullptr, 16);
}

Result<Fd> open_to_read(const Spot& spot) {
    return open_file(spot, O_RDONLY);
}

Result<std::string> read_link(const Spot& spot) {
    std::string target(PATH_MAX, '\0');
    ssize_t length = 0;
    const auto read = [&] {
        length = ::readlinkat(spot.folder, spot.name.c_str(), target.data(), target.size());
        return length >= 0;
    };
    if (!with_rights(spot, false, read)) return failure();
    target.resize(static_cast<size_t>(length));
    return target;
}

std::optional<bool> is_open_for(system::Use use, const Spot& spot) {
    const Result<Fd> file = open_to_read(spot);
    if (!file) return file.failure().number == EWOULDBLOCK ? std::optional(true) : std::nullopt;
    return system::is_open_for(use, file->get());
}

bool have_same_content(const Spot& one, const Spot& other) {
    const std::array files{open_to_read(one).or_empty(), open_to_read(other).or_empty()};
    if (!files[0] || !files[1]) return false;
    // Holes cost a command nothing, and reading them could take hours.
    constexpr uint64_t most_in_holes = uint64_t{64} << 20U;
    const State state = system::examine(files[0].get(), "").value_or(State());
    if (state.size > state.room + most_in_holes) return false;
    constexpr size_t chunk = size_t{64} << 10U;
    std::array<std::array<char, chunk>, 2> bytes;
    for (;;) {
        const ssize_t count = ::read(files[0].get(), bytes[0].data(), chunk);
        if (count < 0 || ::read(files[1].get(), bytes[1].data(), chunk) != count) return false;
        if (count == 0) return true;
        if (std::memcmp(bytes[0].data(), bytes[1].data(), static_cast<size_t>(count)) != 0) return false;
    }
}

Result<std::vector<std::string>> names_in(const Spot& folder) {
    Fd opened = TRY(open_file(folder, O_RDONLY | O_DIRECTORY));
    const std::unique_ptr<DIR, int (*)(DIR*)> listing(::fdopendir(opened.get()), ::closedir);
    if (!listing) return failure();
    opened.release();
    std::vector<std::string> names;
    for (const dirent* entry = nullptr; errno = 0, (entry = ::readdir(listing.get())) != nullptr;) {
        const std::string_view name = entry->d_name;
        if (name != "." && name != "..") names.emplace_back(name);
    }
    if (errno != 0) return failure();
    return names;
}

Status walk(const std::string& folder, const std::function<bool(const std::string&, const State&)>& visit) {
    Finder finder;
    Status first;
    const auto note = [&](const Error& trouble) {
        if (first && trouble.number != 0 && !means_absent(trouble.number)) first = trouble;
    };
    for (std::vector waiting{folder}; !waiting.empty();) {
        const std::string path = std::move(waiting.back());
        waiting.pop_back();
        const Result<Spot> spot = finder.find(path);
        const Result<std::vector<std::string>> names = spot ? names_in(*spot) : spot.failure();
        note(names.failure());
        for (const std::string& name : names.or_empty()) {
            std::string inner = join_path(path, name);
            const Result<State> state = finder.look(inner);
            note(state.failure());
            if (!state.or_empty().exists()) continue;
            if (!visit(inner, *state)) return first;
            if (state->is_folder()) waiting.push_back(std::move(inner));
        }
    }
    return first;
}

Status copy_file(const Spot& from, const Spot& to, const std::string& draft) {
    State state = TRY(look(from));
    if (!state.is_file()) return Error{"it is gone", ENOENT};
    add_attributes(from, state);
    const Spot aside{to.folder, draft};
    TRY(remove(aside, false));
    Status done = make_like(from, state, aside);
    if (done) done = apply_attributes(aside, state);
    if (done) done = move_file(aside, to);
    if (!done) std::ignore = remove(aside, false);
    return done;
}

Status rewrite_file(const Spot& from, const Spot& to) {
    State state = TRY(look(from));
    add_attributes(from, state);
    const Fd source = TRY(open_to_read(from));
    const Fd file = TRY(open_file(to, O_WRONLY));
    if (::ftruncate(file.get(), 0) != 0 || !system::copy_content(source.get(), file.get(), state.size))
        return failure();
    return apply_attributes(to, state);
}

Status apply_attributes(const Spot& spot, const State& wanted) {
    const Fd handle = TRY(open_handle(spot));
    const State now = system::examine(handle.get(), "").value_or(State());
    if ((now.mode & S_IFMT) != (wanted.mode & S_IFMT)) return Error{"it has been replaced", ESTALE};
    const char* name = spot.name.c_str();
    mode_t mode = wanted.mode & permissions;
    const auto own = [&] {
        return ::fchownat(spot.folder, name, wanted.user, wanted.group, AT_SYMLINK_NOFOLLOW) == 0;
    };
    const bool changes_owner = now.user != wanted.user || now.group != wanted.group;
    // It would run as another user than before.
    if (changes_owner && !with_rights(spot, false, own) && wanted.is_regular())
        mode &= ~static_cast<mode_t>(S_ISUID | S_ISGID);
    const auto write = [&] { return system::write_attributes(spot.folder, spot.name, wanted.attributes); };
    const int64_t rest =
        ((wanted.modified % nanoseconds_per_second) + nanoseconds_per_second) % nanoseconds_per_second;
    const std::array times{timespec{0, UTIME_OMIT},
                           timespec{(wanted.modified - rest) / nanoseconds_per_second, rest}};
    const auto date = [&] { return ::utimensat(spot.folder, name, times.data(), AT_SYMLINK_NOFOLLOW) == 0; };
    const bool is_done = (!wanted.has_attributes || with_rights(spot, true, write)) &&
                         (now.modified == wanted.modified || with_rights(spot, false, date)) &&
                         (S_ISLNK(wanted.mode) || system::set_mode(handle.get(), mode));
    // Another user's folder or file, in which the command could still write.
    return status_of(is_done || (now.user != ::geteuid() && now.mode == wanted.mode));
}

Status remove(const Spot& spot, bool is_folder) {
    const auto unlink = [&] {
        return ::unlinkat(spot.folder, spot.name.c_str(), is_folder ? AT_REMOVEDIR : 0) == 0;
    };
    return status_of(with_rights(spot, false, unlink) || errno == ENOENT);
}

Status move_file(const Spot& from, const Spot& to) {
    const auto rename = [&] {
        return system::rename_unless_taken(from.folder, from.name, to.folder, to.name);
    };
    return status_of(with_rights(from, false, [&] { return with_rights(to, false, rename); }));
}

}  // namespace cordon::undo

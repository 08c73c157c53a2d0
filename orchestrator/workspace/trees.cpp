#include "orchestrator/workspace/trees.hpp"

#include <dirent.h>
#include <fcntl.h>
#include <sys/resource.h>

#include <climits>
#include <cstdio>
#include <memory>

#include "orchestrator/support/digest.hpp"
#include "orchestrator/support/failure.hpp"
#include "orchestrator/support/platform.hpp"
#include "orchestrator/support/random.hpp"
#include "orchestrator/support/shortage.hpp"
#include "proto/wire/broker_policy.hpp"

namespace cordon {
namespace {

constexpr size_t deepest = 100;
constexpr int to_read = O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY | O_CLOEXEC;

bool is_absence(int number) {
    return number == ENOENT || number == ENOTDIR || number == ELOOP;
}

Result<std::vector<std::string>> names_in(const Fd& folder) {
    if (!folder) return os_error("cannot open a folder");
    Fd copy(::openat(folder.get(), ".", to_read | O_DIRECTORY));
    const std::unique_ptr<DIR, int (*)(DIR*)> listing(copy ? ::fdopendir(copy.get()) : nullptr, ::closedir);
    if (!listing) return os_error("cannot list a folder");
    copy.release();
    std::vector<std::string> names;
    for (const dirent* entry = nullptr; errno = 0, (entry = ::readdir(listing.get())) != nullptr;) {
        const std::string_view name = entry->d_name;
        if (name != "." && name != "..") names.emplace_back(name);
    }
    if (errno != 0) return os_error("cannot list a folder");
    return names;
}

class TreeReader {
public:
    explicit TreeReader(Reading reading) : reads_content_(reading == Reading::content) {}

    Status read(int folder, const std::string& name, const std::string& key, size_t depth) {
        struct stat status{};
        if (::fstatat(folder, name.c_str(), &status, AT_SYMLINK_NOFOLLOW) != 0)
            return errno == ENOENT ? Status() : os_error("cannot examine ", quote(name));
        const mode_t type = status.st_mode & S_IFMT;
        if ((type != S_IFREG && type != S_IFDIR && type != S_IFLNK) || name == draft_name) return {};
        if (tree.size() >= most_files_in_a_tree)
            return error("it has more than ", most_files_in_a_tree, " files");
        if (depth > deepest) return error("it is more than ", deepest, " folders deep");
        if (type == S_IFREG) bytes_ += static_cast<size_t>(status.st_size);
        if (bytes_ > most_bytes_in_a_tree) return too_large();
        // The copy would be root's, and root has no special rights inside.
        if (::geteuid() == 0 && status.st_uid != 0 && (status.st_mode & S_IROTH) == 0)
            return Error{concat(quote(name), " is another user's"), EACCES};

        const auto [modified, changed] = platform::times_of(status);
        Node& node = tree[key];
        node = {static_cast<mode_t>(type | (type == S_IFLNK ? 0 : status.st_mode & 0777U)),
                {},
                modified,
                concat(status.st_ino, " ", status.st_size, " ", changed.tv_sec, ".", changed.tv_nsec)};
        if (type == S_IFDIR) return read_folder(folder, name, key, depth);
        if (reads_content_)
            node.bytes = TRY(type == S_IFLNK ? read_link(folder, name) : read_file(folder, name, status));
        return {};
    }

    Tree tree;

private:
    static Error too_large() { return error("it has more than ", most_bytes_in_a_tree >> 20U, " MiB"); }

    Status read_folder(int parent, const std::string& name, const std::string& key, size_t depth) {
        const Fd folder(::openat(parent, name.c_str(), to_read | O_DIRECTORY));
        if (!folder) return os_error("cannot open ", quote(name));
        for (const std::string& inner : TRY(names_in(folder)))
            TRY(read(folder.get(), inner, join_path(key, inner), depth + 1));
        return {};
    }

    static Result<std::string> read_link(int folder, const std::string& name) {
        std::string target(PATH_MAX, '\0');
        const ssize_t length = ::readlinkat(folder, name.c_str(), target.data(), target.size());
        if (length < 0) return os_error("cannot read ", quote(name));
        target.resize(static_cast<size_t>(length));
        return target;
    }

    Result<std::string> read_file(int folder, const std::string& name, const struct stat& status) {
        const Fd file(::openat(folder, name.c_str(), to_read));
        if (!file) return os_error("cannot read ", quote(name));
        // It may be growing.
        bytes_ -= static_cast<size_t>(status.st_size);
        Result<std::string> content = read_all(file.get(), most_bytes_in_a_tree - bytes_);
        bytes_ += content.or_empty().size();
        return content.failure().number == EFBIG ? too_large() : std::move(content);
    }

    bool reads_content_;
    size_t bytes_ = 0;
};

// What lies too deep for our descriptors is moved into `top`, the folder that is being removed, and counted.
Status remove_in(int parent, const std::string& name, size_t depth, int top = -1, size_t* moved = nullptr) {
    if (::unlinkat(parent, name.c_str(), 0) == 0 || errno == ENOENT) return {};
    if (errno != EISDIR && errno != EPERM) return os_error("cannot remove ", quote(name));
    ::fchmodat(parent, name.c_str(), 0700, AT_SYMLINK_NOFOLLOW);
    if (depth > deepest && moved != nullptr) {
        ++*moved;
        return ::renameat(parent, name.c_str(), top, random_hex(8).c_str()) == 0
                   ? Status()
                   : os_error("cannot remove ", quote(name));
    }
    const Fd folder(::openat(parent, name.c_str(), to_read | O_DIRECTORY));
    if (folder.get() < 0) return os_error("cannot open ", quote(name));
    for (size_t left = 1; std::exchange(left, 0) > 0;) {
        for (const std::string& inner : TRY(names_in(folder)))
            TRY(remove_in(folder.get(), inner, depth + 1, depth == 0 ? folder.get() : top,
                          depth == 0 ? &left : moved));
    }
    return ::unlinkat(parent, name.c_str(), AT_REMOVEDIR) == 0 ? Status()
                                                               : os_error("cannot remove ", quote(name));
}

Status remove_node(const std::string& path) {
    const mode_t mode = status_of(path).st_mode;
    if (mode == 0) return {};
    const Place place = TRY(place_of(path));
    const MadeWritable writable(place);
    if (::unlinkat(place.folder.get(), place.name.c_str(), S_ISDIR(mode) ? AT_REMOVEDIR : 0) == 0) return {};
    return os_error("cannot remove ", quote(path));
}

Status write_draft(int folder, const std::string& name, const Node& node, Saving saving) {
    if (S_ISLNK(node.mode))
        return ::symlinkat(node.bytes.c_str(), folder, name.c_str()) == 0 ? Status()
                                                                          : os_error("cannot make a link");
    // A write beyond `ulimit -f` would kill the process.
    rlimit limit{};
    if (::getrlimit(RLIMIT_FSIZE, &limit) == 0 && node.bytes.size() > limit.rlim_cur)
        return Error{"it would pass the file size limit", EFBIG};
    const Fd file(::openat(folder, name.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600));
    if (!file) return os_error("cannot make a file");
    TRY(write_all(file.get(), node.bytes));
    const std::array times{timespec{0, UTIME_OMIT}, node.modified};
    const bool is_done = ::fchmod(file.get(), node.mode & 0777U) == 0 &&
                         (node.modified.tv_sec == 0 || ::futimens(file.get(), times.data()) == 0) &&
                         (saving == Saving::quickly || ::fsync(file.get()) == 0);
    return is_done ? Status() : os_error("cannot write a file");
}

Status rename_path(const std::string& from, const std::string& to) {
    const Place source = TRY(place_of(from));
    const Place target = TRY(place_of(to));
    const MadeWritable leaving(source);
    const MadeWritable arriving(target);
    if (::renameat(source.folder.get(), source.name.c_str(), target.folder.get(), target.name.c_str()) == 0)
        return {};
    return os_error("cannot move ", quote(from));
}

}  // namespace

const Node* find_node(const Tree& tree, std::string_view key) {
    const auto found = tree.find(key);
    return found != tree.end() ? &found->second : nullptr;
}

std::string path_in(const std::string& root, std::string_view key) {
    return key == "/" ? root : concat(root, key);
}

Result<Place> place_of(const std::string& path) {
    return Place{TRY(open_exact(AT_FDCWD, std::string(parent_of(path)))), std::string(base_name(path))};
}

MadeWritable::MadeWritable(const Place& place) : folder_(place.folder.get()) {
    struct stat status{};
    if (::fstat(folder_, &status) == 0 && status.st_uid == ::geteuid() && (status.st_mode & S_IWUSR) == 0 &&
        ::fchmodat(folder_, ".", (status.st_mode & 07777U) | S_IWUSR, 0) == 0) {
        mode_ = status.st_mode & 07777U;
    }
}

MadeWritable::~MadeWritable() {
    const int saved = errno;
    if (mode_) ::fchmodat(folder_, ".", *mode_, 0);
    errno = saved;
}

Result<Tree> read_tree(const std::string& root, Reading reading) {
    const Result<Place> place = place_of(root);
    if (!place) return is_absence(place.failure().number) ? Result<Tree>() : place.failure();
    TreeReader reader(reading);
    TRY(reader.read(place->folder.get(), place->name, "/", 0));
    return std::move(reader.tree);
}

std::string stamp_of(const std::string& root) {
    const Result<Tree> tree = read_tree(root, Reading::stamps);
    std::string all = tree.failure().message;
    for (const auto& [key, node] : tree.or_empty()) all += concat(key, '\0', node.stamp, '\0');
    return sha256_hex(all).substr(0, 24);
}

struct stat status_of(const std::string& path) {
    struct stat status{};
    const Result<Place> place = place_of(path);
    // It would pass for absent.
    if (contains(shortages, place.failure().number)) throw Failure(place.failure());
    if (!place || ::fstatat(place->folder.get(), place->name.c_str(), &status, AT_SYMLINK_NOFOLLOW) != 0)
        return {};
    return status;
}

bool is_empty(const std::string& path) {
    const struct stat status = status_of(path);
    if (!S_ISDIR(status.st_mode)) return S_ISREG(status.st_mode) && status.st_size == 0;
    const Result<std::vector<std::string>> names = names_in(try_open_exact(AT_FDCWD, path));
    return names && names->empty();
}

Status put_node(const std::string& path, const Node& node, Saving saving) {
    const mode_t present = status_of(path).st_mode;
    if (S_ISDIR(present) != node.is_folder()) TRY(remove_node(path));
    const Place place = TRY(place_of(path));
    const MadeWritable writable(place);
    const int folder = place.folder.get();
    if (node.is_folder()) {
        const bool is_done =
            (S_ISDIR(present) || ::mkdirat(folder, place.name.c_str(), 0700) == 0) &&
            ::fchmodat(folder, place.name.c_str(), node.mode & 0777U, AT_SYMLINK_NOFOLLOW) == 0;
        return is_done ? Status() : os_error("cannot make ", quote(path));
    }
    const std::string draft(draft_name);
    TRY(remove_in(folder, draft, 0));
    Status done = write_draft(folder, draft, node, saving);
    if (done && ::renameat(folder, draft.c_str(), folder, place.name.c_str()) != 0)
        done = os_error("cannot replace it");
    if (done) return {};
    ::unlinkat(folder, draft.c_str(), 0);
    return Error{concat(quote(path), ": ", done.failure().message), done.failure().number};
}

Status write_tree(const std::string& root, const Tree& tree, Saving saving) {
    for (const auto& [key, node] : tree) TRY(put_node(path_in(root, key), node, saving));
    return {};
}

Status apply_node(const std::string& root, const Tree& wanted, const std::string& key, Saving saving) {
    const Node* node = find_node(wanted, key);
    const std::string parent(parent_of(key));
    if (node == nullptr) {
        TRY(remove_node(path_in(root, key)));
        const bool takes_parent = key != "/" && !wanted.contains(parent) && is_empty(path_in(root, parent));
        return takes_parent ? apply_node(root, wanted, parent) : Status();
    }
    if (key != "/" && status_of(path_in(root, parent)).st_mode == 0) TRY(apply_node(root, wanted, parent));
    return put_node(path_in(root, key), *node, saving);
}

Status remove_tree(const std::string& root) {
    const Result<Place> place = place_of(root);
    if (!place) return is_absence(place.failure().number) ? Status() : place.failure();
    return remove_in(place->folder.get(), place->name, 0);
}

Status move_tree(const std::string& from, const std::string& to) {
    if (Status moved = rename_path(from, to); moved.failure().number != EXDEV) return moved;
    const Tree tree = TRY(read_tree(from));
    if (tree.empty()) return Error{"it is neither a file, a link nor a folder", EXDEV};
    if (!tree.at("/").is_folder()) {
        if (S_ISDIR(status_of(to).st_mode)) return Error{"a folder is in the way", EISDIR};
        TRY(put_node(to, tree.at("/"), Saving::durably));
        return remove_tree(from);
    }
    const std::string draft = join_path(parent_of(to), draft_name);
    TRY(remove_tree(draft));
    Status done = write_tree(draft, tree, Saving::durably);
    if (done) done = rename_path(draft, to);
    TRY(remove_tree(done ? from : draft));
    return done;
}

}  // namespace cordon

// Sequences of file calls, against a model: the kernel making the same calls in a twin of the project.
#include <sys/stat.h>
#include <sys/syscall.h>

#include <filesystem>
#include <map>

#include "tests/broker/rig.hpp"
#include "tests/fuzz/fuzz.hpp"

namespace cordon::fuzz {
namespace {

using Tree = std::map<std::string, std::string>;

// Each letter of an input's word is one name of a path.
constexpr std::array<Named<char>, 13> names{{
    {"a", 'a'},
    {"b", 'b'},
    {"c", 'c'},
    {".git", 'g'},
    {"hooks", 'h'},
    {"config", 's'},
    {"objects", 'o'},
    {"refs", 'r'},
    {"pre-commit", 'p'},
    {".envrc", 'e'},
    {"kept", 'k'},
    {"outside", 'u'},
    {"work", 'w'},
}};

std::string path_from(std::string_view word) {
    std::vector<std::string_view> parts;
    for (const char letter : word.substr(0, 4)) {
        const auto* known = std::ranges::find(names, letter, &Named<char>::value);
        parts.push_back(known != names.end() ? known->name
                                             : names.at(static_cast<uint8_t>(letter) % names.size()).name);
    }
    return join(parts, "/");
}

// What each name is. A file's content is left out, since the broker rewrites those that git obeys.
Tree tree_at(const std::string& root) {
    Tree tree;
    for (const auto& entry : std::filesystem::recursive_directory_iterator(root)) {
        tree[entry.path().string().substr(root.size())] = entry.is_symlink()
                                                              ? "link to " + read_symlink(entry).string()
                                                          : entry.is_directory() ? "folder"
                                                                                 : "file";
    }
    return tree;
}

// Its identity, mode, size and number of names.
std::string state_of(const std::string& path) {
    struct stat status{};
    if (::lstat(path.c_str(), &status) != 0) return "absent";
    return concat(status.st_ino, " ", status.st_mode, " ", status.st_size, " ", status.st_nlink);
}

struct Step {
    char verb;
    std::string first, second;

    // `call` gets a system call's number and arguments. Paths start from `work`.
    long make(const std::string& work, auto call) const {
        const std::string one = concat(work, "/", first);
        const std::string other = concat(work, "/", second);
        const auto open = [&](int flags) {
            const long file = call(SYS_openat, AT_FDCWD, one, flags, 0644);
            if (file > 0) ::close(static_cast<int>(file));
            return std::min(file, 0L);
        };
        // No path can then lead further up than the folder that holds `work`.
        const std::string up = "..";
        switch (verb) {
        case 'c': return open(O_WRONLY | O_CREAT);
        case 'n': return open(O_WRONLY | O_CREAT | O_EXCL);
        case 't': return open(O_WRONLY | O_TRUNC);
        case 'd': return call(SYS_mkdirat, AT_FDCWD, one, 0755);
        case 'l': return call(SYS_symlinkat, second, AT_FDCWD, one);
        case 'p': return call(SYS_symlinkat, up, AT_FDCWD, one);
        case 'h': return call(SYS_linkat, AT_FDCWD, one, AT_FDCWD, other, 0);
        case 'u': return call(SYS_unlinkat, AT_FDCWD, one, 0);
        case 'r': return call(SYS_unlinkat, AT_FDCWD, one, AT_REMOVEDIR);
        case 'x': return call(SYS_renameat2, AT_FDCWD, one, AT_FDCWD, other, RENAME_EXCHANGE);
        case 'a': return call(SYS_fchmodat, AT_FDCWD, one, 0777);
        default: return call(SYS_renameat2, AT_FDCWD, one, AT_FDCWD, other, 0);
        }
    }
};

auto for_kernel(const std::string& text) {
    return text.c_str();
}

auto for_kernel(std::integral auto number) {
    return number;
}

class Comparison {
public:
    Comparison() : rig_(testing::policy_for_project(real_)) {
        testing::lay_out_project(real_);
        testing::lay_out_project(twin_);
        guarded_ = guarded_state();
    }

    void take(const Step& step) {
        // The kernel does nothing between two names of one file, which a checked copy would tell apart.
        if (step.verb != 'h' && step.first != step.second &&
            state_of(twin_ + "/work/" + step.first) != "absent" &&
            state_of(twin_ + "/work/" + step.first) == state_of(twin_ + "/work/" + step.second)) {
            return;
        }
        bool is_left_to_kernel = false;
        const long answer = step.make(real_ + "/work", [&](long number, const auto&... arguments) {
            const testing::Answer given = rig_.call(number, arguments...);
            is_left_to_kernel = given.is_left_to_kernel;
            return given.value;
        });
        const std::string what = concat(step.verb, " ", step.first, " ", step.second);
        const bool is_reported = !rig_.denials().empty();
        const bool is_denied = answer == (step.verb == 'a' ? -EPERM : -EACCES);
        require(!is_denied || is_reported, "each denial is reported", what);
        // A checked file cannot be exchanged, and the second is how `mv` is told to copy.
        const bool is_refused = is_denied || answer == -EXDEV || (answer == -EINVAL && step.verb == 'x');
        if (!is_left_to_kernel && !is_refused) {
            const long expected = step.make(twin_ + "/work", [](long number, const auto&... arguments) {
                const long result = ::syscall(number, for_kernel(arguments)...);
                return result < 0 ? -errno : result;
            });
            // Where a call is wrong in two ways, either error will do.
            require((answer == 0) == (expected == 0), "a call that is not refused ends as it would outside",
                    concat(what, ": ", answer, ", not ", expected));
        }
        const Tree tree = tree_at(real_);
        require(tree == tree_at(twin_), "the broker changes what the kernel would, and nothing if it refuses",
                what);
        require_same(guarded_, guarded_state(), "what is denied, protected or outside stays as it was");
        require_no_hooks(tree, what);
    }

private:
    std::string guarded_state() const {
        std::string state;
        for (const char* name : {"/work/kept", "/work/.envrc", "/outside", "/outside/b"})
            state += state_of(real_ + name) + "\n";
        const Fd settings(::open((real_ + "/work/.git/config").c_str(), O_RDONLY | O_NOFOLLOW | O_CLOEXEC));
        return state + read_all(settings.get(), 4096).or_empty();
    }

    // Through any links, as git would look.
    void require_no_hooks(const Tree& tree, const std::string& what) const {
        const auto exists = [](const std::string& path) { return ::access(path.c_str(), F_OK) == 0; };
        for (const auto& [name, kind] : tree) {
            const std::string folder = real_ + name;
            require(kind != "folder" || !exists(folder + "/objects") || !exists(folder + "/refs") ||
                        !exists(folder + "/hooks/pre-commit"),
                    "no git folder has a hook", concat(what, ": ", name));
        }
    }

    testing::TemporaryFolder folder_;
    std::string real_ = folder_.path() + "/real";
    std::string twin_ = folder_.path() + "/twin";
    testing::BrokerRig rig_;
    std::string guarded_;
};

}  // namespace

// A line for each call: a letter for what it does, and one or two paths.
void broker(std::string_view input) {
    constexpr int most_calls = 24;
    Comparison comparison;
    for (int count = 0; count < most_calls && !input.empty(); ++count) {
        const std::vector<std::string_view> words = split(take_line(input), ' ');
        if (words.size() >= 2)
            comparison.take({words[0].front(), path_from(words[1]), path_from(words.back())});
    }
}

}  // namespace cordon::fuzz

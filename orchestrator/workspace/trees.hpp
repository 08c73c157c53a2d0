// Reads and writes small trees of files that a command may have made, and may be changing.
//
// Paths are absolute and canonical. Nothing here follows a link, in any part of a path.
#pragma once

#include <sys/stat.h>

#include <cstdint>
#include <map>

#include "proto/base/fd.hpp"
#include "proto/rules/paths.hpp"

namespace cordon {

inline constexpr size_t most_files_in_a_tree = 20'000;
inline constexpr size_t most_bytes_in_a_tree = size_t{128} << 20U;

// A file, link or folder.
struct Node {
    mode_t mode = 0;    // its type and permissions
    std::string bytes;  // its content or target
    timespec modified{};
    std::string stamp;  // changes whenever it does

    bool is_folder() const { return S_ISDIR(mode); }
    bool operator==(const Node& other) const { return mode == other.mode && bytes == other.bytes; }
};

// By paths that start with a slash. The root is "/". Empty if nothing is there.
using Tree = std::map<std::string, Node, TreeOrder>;

const Node* find_node(const Tree& tree, std::string_view key);
std::string path_in(const std::string& root, std::string_view key);

enum class Reading : uint8_t { stamps, content };

// Leaves out sockets and the like. A failure with no errno says which limit was passed.
Result<Tree> read_tree(const std::string& root, Reading reading = Reading::content);
// Equal for two looks at a tree that has not changed.
std::string stamp_of(const std::string& root);

// Zeroed if nothing is there.
struct stat status_of(const std::string& path);
inline bool is_there(const std::string& path) {
    return status_of(path).st_mode != 0;
}
// Whether it is an empty file or folder.
bool is_empty(const std::string& path);

// A handle on the folder that holds a path, and its name there.
struct Place {
    Fd folder;
    std::string name;
};
Result<Place> place_of(const std::string& path);

// For as long as it lives, a read-only folder of the user's can be changed.
class MadeWritable {
public:
    explicit MadeWritable(const Place& place);
    MadeWritable(const MadeWritable&) = delete;
    MadeWritable& operator=(const MadeWritable&) = delete;
    ~MadeWritable();

private:
    int folder_;
    std::optional<mode_t> mode_;
};

enum class Saving : uint8_t { quickly, durably };

// Replaces what is there, as a new file. A folder that is in the way must be empty.
Status put_node(const std::string& path, const Node& node, Saving saving = Saving::quickly);
// `root` must not exist.
Status write_tree(const std::string& root, const Tree& tree, Saving saving = Saving::quickly);
// Makes `key` beneath `root` as `wanted` has it. Folders on the way come and go with it.
Status apply_node(const std::string& root, const Tree& wanted, const std::string& key,
                  Saving saving = Saving::quickly);
Status remove_tree(const std::string& root);
// As rename(2), also between file systems.
Status move_tree(const std::string& from, const std::string& to);

}  // namespace cordon

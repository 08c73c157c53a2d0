// What is at a path at one moment.
#pragma once

#include <sys/stat.h>

#include <cstdint>
#include <string>

namespace cordon::undo {

// Inode numbers are used again, and device numbers change when the machine restarts.
struct FileId {
    uint64_t inode = 0;
    uint64_t birth = 0;  // in nanoseconds; or the device, if the file system does not say

    auto operator<=>(const FileId&) const = default;
};

struct HashOfFileId {
    size_t operator()(const FileId& id) const { return id.inode ^ id.birth; }
};

struct State {
    uint32_t mode = 0;  // its type and permissions; 0 if nothing is there
    uint32_t user = 0, group = 0;
    uint32_t names = 0;
    uint64_t size = 0;
    uint64_t room = 0;                  // that it takes on the disk
    int64_t modified = 0, changed = 0;  // in nanoseconds
    FileId id;
    uint64_t staged = 0;  // for a git index, a digest of what it stages

    // The name of this version's file in its step's folder, while it is out of the tree. Two states have the
    // same slot if they are one file that has only moved, or changed its attributes.
    uint32_t slot = 0;
    bool is_lost = false;      // its content could not be saved
    bool is_commands = false;  // a command wrote it, and what it replaced was saved
    bool has_attributes = false;
    std::string attributes;  // the extended ones, as system.hpp packs them

    bool exists() const { return mode != 0; }
    bool is_folder() const { return S_ISDIR(mode); }
    // Or a link, a FIFO or a socket.
    bool is_file() const { return exists() && !is_folder(); }
    bool is_regular() const { return S_ISREG(mode); }
};

// Whether nobody seems to have changed it between two looks. A folder is not judged by what it holds.
inline bool is_same(const State& one, const State& other) {
    if (one.mode != other.mode) return false;
    if (!one.is_regular() && !S_ISLNK(one.mode)) return true;
    return (one.size == other.size && one.modified == other.modified) ||
           (one.staged != 0 && one.staged == other.staged);
}

inline bool have_same_attributes(const State& one, const State& other) {
    return one.mode == other.mode && one.user == other.user && one.group == other.group &&
           (!one.has_attributes || !other.has_attributes || one.attributes == other.attributes);
}

inline constexpr int64_t nanoseconds_per_second = 1'000'000'000;

}  // namespace cordon::undo

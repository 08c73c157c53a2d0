// Whether anything has changed that some reads of the file system depended on. Linux only.
#pragma once

#include <sys/utsname.h>

#include <climits>
#include <map>
#include <memory>
#include <memory_resource>
#include <mutex>
#include <set>

#include "proto/base/fd.hpp"

namespace cordon {

// The names in a folder, which are most of what is read, are left to inotify. It is not told of every change
// to a file (one through a mapping, say), nor of any in /proc, /sys or an overlay's layers; so those are
// looked at again each time. A folder's size, times and count of links are not watched.
class FileWatch {
public:
    enum class Read : uint8_t { lookup, listing, content };

    FileWatch();
    FileWatch(const FileWatch&) = delete;
    FileWatch& operator=(const FileWatch&) = delete;
    ~FileWatch();

    // Before the read. False if it cannot be watched, as on a network or FUSE file system, or is one too
    // many. It takes nothing from the heap.
    bool add(std::string_view absolute_path, Read read);
    bool is_unchanged();

private:
    struct Facts {
        int error = 0;
        uint32_t mode = 0, user = 0, group = 0, names = 0;
        uint64_t device = 0, inode = 0, size = 0, changed = 0;
        bool is_encrypted = false;

        static Facts of(const char* path);
        bool operator==(const Facts&) const = default;
    };

    // One step on the way to a path.
    struct Place {
        std::string_view path;  // without links, and followed by a NUL
        Place* parent;
        Facts facts;
        int watch = -1;
        std::optional<std::string_view> content;  // or a link's target
    };

    Place* follow(Place* from, std::string_view path, int& links);
    Place* step(Place& folder, std::string_view name);
    Place* examine(std::string_view path, Place* parent);
    bool watch_folder(Place& folder) const;
    bool keep_content(Place& place);
    std::span<char> spare_text() { return std::span(*text_).subspan(text_used_); }

    bool has_news();
    static bool looks_the_same(const Place& place);

    static constexpr size_t most_places = 2000;
    using Text = std::array<char, size_t{512} * 1024>;
    using Nodes = std::array<std::byte, most_places * (sizeof(Place) + 192)>;

    Fd mounts_, events_;
    utsname machine_{};
    std::string own_mount_table_;
    std::unique_ptr<Text> text_;  // paths and contents
    size_t text_used_ = 0;
    std::unique_ptr<Nodes> nodes_;
    std::pmr::monotonic_buffer_resource arena_;
    std::pmr::map<std::string_view, Place> places_;
    std::pmr::set<size_t> names_;  // that matter, hashed with their folder's watch
    Place* root_ = nullptr;
    std::mutex asking_;
    bool has_changed_ = false;
};

}  // namespace cordon

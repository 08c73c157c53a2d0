#include <fcntl.h>
#include <linux/magic.h>
#include <poll.h>
#include <sys/inotify.h>
#include <sys/stat.h>
#include <sys/statfs.h>

#include <thread>

#include "orchestrator/support/file_watch.hpp"

namespace cordon {
namespace {

// Every change to these passes through this kernel's VFS.
constexpr auto notifying_file_systems = std::to_array<uint32_t>(
    {EXT4_SUPER_MAGIC, XFS_SUPER_MAGIC, BTRFS_SUPER_MAGIC, F2FS_SUPER_MAGIC, TMPFS_MAGIC});
// These are local, so a second look is quick.
constexpr auto silent_file_systems =
    std::to_array<uint32_t>({PROC_SUPER_MAGIC, SYSFS_MAGIC, CGROUP_SUPER_MAGIC, CGROUP2_SUPER_MAGIC,
                             DEVPTS_SUPER_MAGIC, OVERLAYFS_SUPER_MAGIC, SQUASHFS_MAGIC});

constexpr uint32_t changes_of_names = IN_CREATE | IN_DELETE | IN_MOVED_FROM | IN_MOVED_TO;

bool is_plain_ascii(std::string_view name) {
    return std::ranges::all_of(name, [](char letter) { return static_cast<uint8_t>(letter) < 0x80; });
}

// A folder may ignore case. The empty name stands for all, and a collision only looks like a change.
size_t hash_of_name(int watch, std::string_view name) {
    auto hash = static_cast<size_t>(watch);
    for (const char letter : name) hash = (hash * 1'000'003) + (static_cast<uint8_t>(letter) | 0x20U);
    return hash;
}

// Nothing if it fails or does not fit.
std::optional<std::string_view> read_whole(const char* path, bool is_link, std::span<char> room) {
    size_t length = 0;
    if (is_link) {
        const ssize_t count = ::readlink(path, room.data(), room.size());
        if (count <= 0) return std::nullopt;
        length = static_cast<size_t>(count);
    } else {
        const Fd file(::open(path, O_RDONLY | O_NONBLOCK | O_NOFOLLOW | O_NOCTTY | O_CLOEXEC));
        for (ssize_t count = 1; count > 0; length += static_cast<size_t>(count)) {
            count = ::read(file.get(), room.subspan(length).data(), room.size() - length);
            if (count < 0) return std::nullopt;
        }
    }
    return length < room.size() ? std::optional(std::string_view(room.data(), length)) : std::nullopt;
}

}  // namespace

FileWatch::Facts FileWatch::Facts::of(const char* path) {
    struct statx found{};
    if (::statx(AT_FDCWD, path, AT_SYMLINK_NOFOLLOW | AT_NO_AUTOMOUNT, STATX_BASIC_STATS, &found) != 0)
        return {.error = errno};
    const bool is_folder = S_ISDIR(found.stx_mode);
    return {
        .mode = found.stx_mode,
        .user = found.stx_uid,
        .group = found.stx_gid,
        .names = is_folder ? 0 : found.stx_nlink,
        .device = uint64_t{found.stx_dev_major} << 32U | found.stx_dev_minor,
        .inode = found.stx_ino,
        .size = is_folder ? 0 : found.stx_size,
        .changed = (static_cast<uint64_t>(found.stx_ctime.tv_sec) * 1'000'000'000) + found.stx_ctime.tv_nsec,
        .is_encrypted = (found.stx_attributes & STATX_ATTR_ENCRYPTED) != 0};
}

FileWatch::FileWatch()
    : mounts_(::open("/proc/self/mounts", O_RDONLY | O_CLOEXEC)),
      events_(::inotify_init1(IN_NONBLOCK | IN_CLOEXEC)),
      own_mount_table_(concat("/proc/", ::getpid(), "/mountinfo")),
      text_(std::make_unique_for_overwrite<Text>()),
      nodes_(std::make_unique_for_overwrite<Nodes>()),
      arena_(nodes_->data(), nodes_->size()),
      places_(&arena_),
      names_(&arena_) {
    ::uname(&machine_);
    text_->front() = '/';
    if (mounts_ && events_) root_ = examine({text_->data(), 1}, nullptr);
}

// The kernel takes milliseconds to close it.
FileWatch::~FileWatch() {
    try {
        std::thread([last = std::move(events_)] {}).detach();
    } catch (const std::exception&) {
        return;
    }
}

bool FileWatch::add(std::string_view absolute_path, Read read) {
    int links = 0;
    Place* place = root_ != nullptr ? follow(root_, absolute_path, links) : nullptr;
    if (place == nullptr) return false;
    if (read == Read::lookup) return true;
    if (read == Read::listing) {
        if (place->watch >= 0) names_.insert(hash_of_name(place->watch, ""));
        return place->watch >= 0;
    }
    // `mounts_` tells of that one, whose text grows with the machine.
    return place->path == own_mount_table_ || (S_ISREG(place->facts.mode) && keep_content(*place));
}

// As the kernel would, and through a link at the end too. Returns where the lookup ends, well or not.
FileWatch::Place* FileWatch::follow(Place* from, std::string_view path, int& links) {
    constexpr int most_links = 40;
    Place* at = path.starts_with('/') ? root_ : from;
    while (at != nullptr && !path.empty() && S_ISDIR(at->facts.mode)) {
        const std::string_view name = path.substr(0, path.find('/'));
        path.remove_prefix(std::min(name.size() + 1, path.size()));
        if (name == ".." && at != root_) at = at->parent;
        if (name.empty() || name == "." || name == "..") continue;
        Place* next = step(*at, name);
        if (next != nullptr && S_ISLNK(next->facts.mode))
            next = ++links <= most_links && next->content ? follow(at, *next->content, links) : nullptr;
        at = next;
    }
    return at;
}

FileWatch::Place* FileWatch::step(Place& folder, std::string_view name) {
    const std::string_view start = &folder == root_ ? "" : folder.path;
    const size_t length = start.size() + 1 + name.size();
    const std::span<char> room = spare_text();
    if (length >= room.size()) return nullptr;
    start.copy(room.data(), start.size());
    room[start.size()] = '/';
    name.copy(&room[start.size() + 1], name.size());
    const std::string_view path(room.data(), length);
    if (const auto known = places_.find(path); known != places_.end()) return &known->second;
    if (places_.size() >= most_places) return nullptr;
    if (folder.watch >= 0) names_.insert(hash_of_name(folder.watch, is_plain_ascii(name) ? name : ""));
    return examine(path, &folder);
}

// `path` is at the start of the spare text.
FileWatch::Place* FileWatch::examine(std::string_view path, Place* parent) {
    spare_text()[path.size()] = '\0';
    text_used_ += path.size() + 1;
    // NOLINTNEXTLINE(bugprone-suspicious-stringview-data-usage): a NUL follows
    Place place{path, parent, Facts::of(path.data())};
    const Facts& facts = place.facts;
    // Names come and go with an encrypted folder's key, and nothing tells of that.
    if ((facts.error != 0 && facts.error != ENOENT && facts.error != EACCES) || facts.is_encrypted ||
        (S_ISDIR(facts.mode) && !watch_folder(place)) || (S_ISLNK(facts.mode) && !keep_content(place))) {
        return nullptr;
    }
    return &places_.emplace(path, place).first->second;
}

// NOLINTBEGIN(bugprone-suspicious-stringview-data-usage): a NUL follows each path
bool FileWatch::watch_folder(Place& folder) const {
    struct statfs system{};
    if (::statfs(folder.path.data(), &system) != 0) return false;
    const auto type = static_cast<uint32_t>(system.f_type);
    if (!contains(notifying_file_systems, type)) return contains(silent_file_systems, type);
    folder.watch = ::inotify_add_watch(
        events_.get(), folder.path.data(),
        changes_of_names | IN_ATTRIB | IN_MOVE_SELF | IN_DELETE_SELF | IN_ONLYDIR | IN_DONT_FOLLOW);
    return folder.watch >= 0 || errno == EACCES;
}

bool FileWatch::keep_content(Place& place) {
    if (place.content) return true;
    place.content = read_whole(place.path.data(), S_ISLNK(place.facts.mode), spare_text());
    if (place.content) text_used_ += place.content->size();
    return place.content.has_value();
}

bool FileWatch::looks_the_same(const Place& place) {
    const bool is_link = S_ISLNK(place.facts.mode);
    const bool is_name_watched = place.parent == nullptr || place.parent->watch >= 0;
    if (is_name_watched && (place.facts.error != 0 || is_link || place.watch >= 0)) return true;
    Facts now = Facts::of(place.path.data());
    // Its own watch tells of its mode, and not of its entries.
    if (place.watch >= 0) now.changed = place.facts.changed;
    if (now != place.facts) return false;
    if (!place.content) return true;
    std::vector<char> room(place.content->size() + 1);
    return read_whole(place.path.data(), is_link, room) == place.content;
}
// NOLINTEND(bugprone-suspicious-stringview-data-usage)

// An event is queued before the call that caused it returns.
bool FileWatch::has_news() {
    alignas(inotify_event) std::array<char, 8192> events;
    for (;;) {
        const ssize_t count = ::read(events_.get(), events.data(), events.size());
        if (count <= 0) return count == 0 || errno != EAGAIN;
        for (size_t at = 0; std::cmp_less(at, count);) {
            const auto* event = reinterpret_cast<const inotify_event*>(&events[at]);
            at += sizeof *event + event->len;
            // The folder itself has changed, or the queue has overflowed.
            if (event->len == 0) return true;
            const std::string_view name = &events[at - event->len];
            if ((event->mask & changes_of_names) != 0 &&
                (!is_plain_ascii(name) || names_.contains(hash_of_name(event->wd, name)) ||
                 names_.contains(hash_of_name(event->wd, "")))) {
                return true;
            }
        }
    }
}

bool FileWatch::is_unchanged() {
    const std::scoped_lock alone(asking_);
    pollfd remounted{mounts_.get(), POLLPRI, 0};
    utsname machine{};
    ::uname(&machine);
    has_changed_ =
        has_changed_ || has_news() || ::poll(&remounted, 1, 0) != 0 ||
        std::memcmp(&machine, &machine_, sizeof machine) != 0 ||
        !std::ranges::all_of(places_, [](const auto& each) { return looks_the_same(each.second); });
    return !has_changed_;
}

}  // namespace cordon

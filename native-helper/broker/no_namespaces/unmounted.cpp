#include "native-helper/broker/no_namespaces/unmounted.hpp"

#include <fcntl.h>
#include <sys/ioctl.h>

#include "proto/rules/paths.hpp"

namespace cordon::helper::broker {

void HandedFiles::add(int fd) {
    const FileStatus file = FileStatus::of(fd);
    const int flags = ::fcntl(fd, F_GETFL);
    if (file.type != 0 && (flags & O_PATH) == 0) files_.push_back({file.device, file.inode, flags & 3});
}

bool HandedFiles::has(const FileStatus& file, int flags) const {
    return file.type != 0 && std::ranges::any_of(files_, [&](const Handed& each) {
               return each.device == file.device && each.inode == file.inode &&
                      (each.access == O_RDWR || each.access == (flags & 3));
           });
}

bool makes_terminals(std::string_view path) {
    return path == "/dev/ptmx" || path == "/dev/pts/ptmx";
}

void Terminals::add(int master) {
    std::erase_if(slaves_, [](const Fd& each) { return FileStatus::of(each.get()).names == 0; });
    int number = 0;
    if (::ioctl(master, TIOCGPTN, &number) != 0) return;
    Fd slave = open_quickly(AT_FDCWD, concat("/dev/pts/", number), O_PATH | O_NOFOLLOW);
    if (slave) slaves_.push_back(std::move(slave));
}

int Terminals::find(const FileStatus& file) const {
    const auto found = std::ranges::find_if(slaves_, [&](const Fd& each) {
        const FileStatus held = FileStatus::of(each.get());
        return held.names > 0 && held.device == file.device && held.inode == file.inode;
    });
    return found != slaves_.end() ? found->get() : -1;
}

bool are_in_different_trees(const BrokerPolicy& policy, std::string_view one, std::string_view other) {
    const auto holds_only_one = [&](const std::string& tree) {
        return is_within(one, tree) != is_within(other, tree);
    };
    const auto holds_both = [&](const std::string& tree) {
        return is_within(one, tree) && is_within(other, tree);
    };
    return std::ranges::any_of(policy.caches, holds_only_one) ||
           (std::ranges::any_of(policy.brokered, holds_only_one) &&
            std::ranges::none_of(policy.brokered, holds_both));
}

}  // namespace cordon::helper::broker

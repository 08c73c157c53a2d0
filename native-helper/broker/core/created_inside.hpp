// The folders and sockets that were made in a sandbox, shared among the brokers of its runs. It is bounded,
// and what it has no room for counts as the host's.
#pragma once

#include "native-helper/broker/core/resolve.hpp"
#include "proto/rules/disk.hpp"

namespace cordon::helper::broker {

class Made final : public Disk {
public:
    // Before the first run is forked.
    static Result<Made> create();

    void add(const Details& file) const;
    bool has(const Details& file) const;
    // What stands for a file together with something that is so of it. A command cannot make two collide.
    Details with_fact(const Details& file, std::string_view fact) const;
    bool is_own(std::string_view folder) const override;

private:
    // Whole, since a command could make a hash of it collide. With the birth, since inode numbers are reused.
    struct Slot {
        uint64_t inode, born, device;
    };

    Slot& slot(const Details& file, size_t probe) const;

    Slot* slots_ = nullptr;
    uint64_t key_ = 0;
};

}  // namespace cordon::helper::broker

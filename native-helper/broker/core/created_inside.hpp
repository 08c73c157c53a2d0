// The folders and sockets that were made in a sandbox, shared among the brokers of its runs. It is bounded,
// and what it has no room for counts as the host's.
#pragma once

#include "native-helper/broker/core/resolve.hpp"
#include "proto/rules/disk.hpp"

namespace cordon::helper::broker {

class CreatedInside final : public Disk {
public:
    // Before the first run is forked.
    static Result<CreatedInside> create();

    void add(const FileStatus& file) const;
    bool has(const FileStatus& file) const;
    // What stands for a file together with something that is so of it. A command cannot make two collide.
    FileStatus with_fact(const FileStatus& file, std::string_view fact) const;
    bool is_own(std::string_view folder) const override;

protected:
    void before_looking() const override;

private:
    // Whole, since a command could make a hash of it collide. With the birth, since inode numbers are reused.
    struct Slot {
        uint64_t inode, born, device;
    };

    Slot& slot(const FileStatus& file, size_t probe) const;

    Slot* slots_ = nullptr;
    uint64_t key_ = 0;
};

}  // namespace cordon::helper::broker

// What mounts tell apart in other sandboxes: the files that a run was handed, and its own terminals.
#pragma once

#include "native-helper/broker/core/resolve.hpp"
#include "proto/wire/broker_policy.hpp"

namespace cordon::helper::broker {

class HandedFiles {
public:
    void add(int fd);
    // Whether one is this file, and open for all that `flags` ask.
    bool has(const FileStatus& file, int flags) const;

private:
    struct Handed {
        uint64_t device, inode;
        int access;
    };
    std::vector<Handed> files_;
};

bool makes_terminals(std::string_view path);

// The host's /dev/pts also holds the user's.
class Terminals {
public:
    void add(int master);
    // A handle, or -1. It stays with its terminal when another is given the same number.
    int find(const FileStatus& file) const;

private:
    std::vector<Fd> slaves_;
};

// Whether the two would be on different mounts. What moves between those is copied, and so judged.
bool are_in_different_trees(const BrokerPolicy& policy, std::string_view one, std::string_view other);

}  // namespace cordon::helper::broker

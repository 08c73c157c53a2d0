// What differs between a held name's base and its copy, file by file.
#pragma once

#include "orchestrator/workspace/held_store.hpp"

namespace cordon {

// Either may be null. git's settings are the same if each key has the same values.
bool are_same(const Node* left, const Node* right, bool is_settings = false);

// Every key of either, the deepest of those that `after` lacks first, so that they can be applied in turn.
std::vector<std::string> differing_keys(const Tree& before, const Tree& after, bool is_settings = false);

struct HeldVersions {
    Tree base, copy;
    std::string problem;  // why they cannot be read; then the only change is "/"
    // A folder that comes or goes with its files is left out.
    std::vector<std::string> changes;
};

HeldVersions read_versions(const HeldEntry& entry);

// The one that its name is in.
std::string holder_of(const HeldEntry& entry);
// What waited in a folder has gone with it.
bool has_lost_its_folder(const HeldEntry& entry);

}  // namespace cordon

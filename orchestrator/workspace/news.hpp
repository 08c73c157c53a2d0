// What commands have changed in a workspace, and what has come to wait for review, since the last look.
#pragma once

#include <cstdint>
#include <map>
#include <set>

#include "orchestrator/workspace/workspace.hpp"

namespace cordon {

class News {
public:
    // What has changed before is no news, but what waits is.
    explicit News(Workspace workspace);

    // Lines for people, not yet safe for a terminal. It blocks, and tells of trouble in a line.
    std::vector<std::string> take();

private:
    void add_changes(std::vector<std::string>& lines);
    void add_held(std::vector<std::string>& lines);

    Workspace workspace_;
    bool has_looked_ = false;
    std::set<uint64_t> ended_;                        // the steps that have nothing more to tell
    std::map<uint64_t, std::set<std::string>> told_;  // of each of the others
    std::map<std::string, std::string> held_;         // the digest of each path
    std::string trouble_;
};

}  // namespace cordon

// The user's side of held changes: to look at them, let them reach the host, or throw them away.
// All of this may block, and throws, naming the cause.
#pragma once

#include "orchestrator/workspace/held_store.hpp"

namespace cordon {

// Some of a workspace's changes.
struct Selection {
    Workspace workspace;
    std::string folder;              // that the user is in
    std::vector<std::string> paths;  // from there or from the workspace; none for all
};

struct Waiting {
    std::string path;      // relative to the workspace
    std::string change;    // added, modified or removed
    std::string tool;      // that obeys it
    std::string obstacle;  // why it cannot be approved, if it cannot
    std::string digest;    // of both versions
    std::vector<std::string> diff;
};

// With their content, it is recorded that the user has seen them.
enum class Looking : uint8_t { at_names, at_content, before_approving };
std::vector<Waiting> review(const Selection& selection, Looking looking);

struct Decided {
    std::vector<std::string> done;
    std::vector<std::pair<std::string, std::string>> left;  // each with the reason
};

using Digests = std::map<std::string, std::string>;  // by path

// With `shown`, only what is exactly as it says. If `goes_by_review`, likewise for the last review, if any.
Decided approve(const Selection& selection, const std::optional<Digests>& shown, bool goes_by_review);
Decided discard(const Selection& selection);

// How the copies stand, to tell later what has changed since.
using HeldMark = std::map<std::string, Tree>;
HeldMark mark_held(const Workspace& workspace);
// As absolute paths.
std::vector<std::string> waiting_since(const Workspace& workspace, const HeldMark& mark);

}  // namespace cordon

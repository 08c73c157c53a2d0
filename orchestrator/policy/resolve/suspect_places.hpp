// Where a command could have written, as far as can be told before a policy is resolved.
#pragma once

#include "orchestrator/policy/spec/spec.hpp"
#include "proto/rules/links.hpp"

namespace cordon {

class SuspectPlaces {
public:
    // The project, the other workspaces and their caches, and all that `spec` or its token makes writable,
    // whatever it denies.
    SuspectPlaces(const PolicySpec& spec, const UserContext& caller);

    // The file, or a link on the way to it.
    bool hold(const Location& location) const;
    bool hold(const std::string& path) const { return hold(locate(path)); }

    // As Policy's.
    const std::string& project() const { return project_; }

private:
    std::string project_;
    PathRules writable_;
    std::string home_, caches_;
};

}  // namespace cordon

// Limits through a cgroup v2 tree that was handed to this process.
//
//   DELEGATED/engine             cordon, bwrap, supervisors and reapers, which no limit may hit
//   DELEGATED/sandbox-N          the limits
//   DELEGATED/sandbox-N/run-M    a command and all that it starts
#pragma once

#include <memory>

#include "orchestrator/policy/spec/spec.hpp"
#include "proto/base/fd.hpp"

namespace cordon::cgroup {

// Removed with all beneath it when the last owner lets go, which must be after its processes are gone.
class Group {
public:
    Group(const std::string& parent, std::string_view kind);
    Group(const Group&) = delete;
    Group& operator=(const Group&) = delete;
    ~Group();

    const std::string& path() const { return path_; }
    Status set(std::string_view file, std::string_view value) const;
    // The number after `key`, or the file's only one. 0 if there is none.
    uint64_t get(std::string_view file, std::string_view key = {}) const;
    // Whoever writes 0 to it joins.
    Fd entrance() const;

private:
    std::string path_;
};

class Delegation {
public:
    // Null unless this process is alone in a cgroup that it may divide. Must come before any child.
    static std::unique_ptr<Delegation> claim();

    Delegation(std::string root, std::vector<std::string> controllers);
    Delegation(const Delegation&) = delete;
    Delegation& operator=(const Delegation&) = delete;
    // Leaves the cgroup as it was found, where whatever started us may put more processes.
    ~Delegation();

    const std::vector<std::string>& controllers() const { return controllers_; }

    // Takes the limits that it can hold out of `limits`. Null if there are none.
    std::shared_ptr<Group> make_sandbox(Limits& limits) const;

private:
    std::string switches(char sign) const;

    std::string root_;
    std::vector<std::string> controllers_;
};

}  // namespace cordon::cgroup

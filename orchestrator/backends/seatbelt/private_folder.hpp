// What stands in for a private /tmp where nothing can be mounted.
#pragma once

#include "orchestrator/policy/policy.hpp"

namespace cordon::seatbelt {

// Removed with all that is in it.
class PrivateFolder {
public:
    // Makes none unless the policy has a writable private folder.
    explicit PrivateFolder(const Policy& policy);
    PrivateFolder(const PrivateFolder&) = delete;
    PrivateFolder& operator=(const PrivateFolder&) = delete;
    ~PrivateFolder();

    const std::string& path() const { return path_; }
    // Points programs here, for temporary files and for git's settings less their secrets.
    void announce(Environment& environment) const;

private:
    void copy_git_settings();

    const Policy* policy_;
    std::string path_;
    std::string git_settings_;
};

}  // namespace cordon::seatbelt

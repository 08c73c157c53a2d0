// The facts for a ruling, as the file system has them now.
#pragma once

#include "proto/rules/guard.hpp"

namespace cordon {

class Disk : public Site {
public:
    std::optional<bool> exists(std::string_view path) const override;
    std::vector<std::string> obeyed_by_git(std::string_view folder) const override;
    bool has_git_pointer(std::string_view folder) const override;
    bool is_empty(std::string_view folder) const override;

protected:
    ~Disk() = default;

private:
    // A build asks about the same repository for every file.
    mutable std::string last_settings_;
    mutable std::vector<std::string> last_obeyed_;
};

}  // namespace cordon

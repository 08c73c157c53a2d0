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

    // What was seen is remembered for as long as this stays the same.
    void assume_unchanged_since(uint64_t moment) const;

protected:
    ~Disk() = default;

private:
    // A build asks about the same folders for every file.
    mutable std::vector<std::pair<std::string, std::vector<std::string>>> obeyed_;
    mutable uint64_t moment_ = 0;
};

}  // namespace cordon

#pragma once

#include <string>
#include <vector>

#include "proto/base/result.hpp"

namespace cordon {

struct FolderEntry {
    std::string name;
    bool is_folder = false;
    bool is_link = false;
};

Result<std::vector<FolderEntry>> list_folder(const std::string& path);

}  // namespace cordon

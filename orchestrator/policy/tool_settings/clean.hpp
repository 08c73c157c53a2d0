// Takes out of a tool's settings what must not enter a sandbox, or would not work there. Pure.
#pragma once

#include "orchestrator/policy/tool_settings/table.hpp"

namespace cordon::tool_settings {

struct Cleaned {
    Json settings;
    std::vector<std::string> certificate_files;  // that they name, as written
    // Keys whose URL had to go with its secret, so the tool may turn to another registry.
    std::vector<std::string> lost_urls;
};

Cleaned clean(const Tool& tool, Json settings);

}  // namespace cordon::tool_settings

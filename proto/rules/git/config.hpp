// git's configuration format. cordon never runs git, which a hostile repository could turn on it.
#pragma once

#include <optional>
#include <string>
#include <vector>

namespace cordon {

struct GitSetting {
    std::string section;  // lower case
    std::optional<std::string> subsection;
    std::string key;                   // lower case
    std::optional<std::string> value;  // none for a bare key, which means true

    bool is(std::string_view in_section, std::string_view name) const {
        return section == in_section && key == name;
    }
    bool is_include() const { return is("include", "path") || is("includeif", "path"); }
    bool operator==(const GitSetting&) const = default;
};

struct GitConfig {
    std::vector<GitSetting> settings;
    bool is_whole = true;
    std::vector<std::pair<size_t, size_t>> spans;  // of each, from its key to past its line's end
};

// Stops at the first mistake, where git would refuse the file.
GitConfig parse_git_config(std::string_view text);
std::string format_git_config(const std::vector<GitSetting>& settings);

// A path-valued setting, made absolute against `folder`. Empty if it names no path that can be told.
std::string git_path(const GitSetting& setting, std::string_view folder, std::string_view home);

}  // namespace cordon

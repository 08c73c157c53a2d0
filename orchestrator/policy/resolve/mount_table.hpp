// Bind mounts give one file several paths, with no link between them.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace cordon {

class MountTable {
public:
    // The text of /proc/self/mountinfo.
    explicit MountTable(std::string_view mountinfo);

    struct Alias {
        std::string path;
        std::string of;  // the path that was asked about, or one beneath it

        bool operator==(const Alias&) const = default;
    };

    // Where else a canonical path, or part of it, is mounted. A later mount may cover such a place.
    std::vector<Alias> aliases(std::string_view path) const;
    // In the order of the table.
    std::vector<std::string> points() const;

private:
    struct Mount {
        std::string device;
        std::string root;  // within its file system
        std::string point;
    };

    std::vector<Mount> mounts_;
};

}  // namespace cordon

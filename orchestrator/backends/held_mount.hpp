// A file or folder of cordon's store that a sandbox shows in place of the host's.
#pragma once

#include <string>
#include <vector>

namespace cordon {

struct HeldMount {
    struct Mask {
        std::string path, source;

        bool operator==(const Mask&) const = default;
    };

    std::string path, source;
    bool is_writable = false;
    std::vector<Mask> masks;  // for what the policy hides beneath it
    std::string stamp;        // changes when the source or the mount point is replaced

    bool operator==(const HeldMount&) const = default;
};

}  // namespace cordon

#include "orchestrator/rpc/owner.hpp"

#include <sys/stat.h>

#include <charconv>

#include "orchestrator/support/digest.hpp"
#include "proto/wire/control.hpp"

namespace cordon::rpc {

std::optional<Standing> Standing::parse(std::string_view status) {
    Standing standing;
    bool has_filter_count = false;
    // The kernel escapes line ends in a process's name, so no line here is the process's own.
    for (const std::string_view line : split(status, '\n')) {
        const std::vector<std::string_view> fields = split(line, '\t');
        if (fields.size() < 2) continue;
        if (fields[0] == "State:" && (fields[1].starts_with('Z') || fields[1].starts_with('X'))) {
            return std::nullopt;
        }
        if (fields[0] == "NSpid:") standing.pid_namespaces = fields.size() - 1;
        if (fields[0] == "Seccomp_filters:") {
            has_filter_count =
                std::from_chars(fields[1].begin(), fields[1].end(), standing.seccomp_filters).ec ==
                std::errc();
        }
    }
    return has_filter_count && standing.pid_namespaces > 0 ? std::optional(standing) : std::nullopt;
}

std::string surroundings() {
    std::string all =
        concat(CORDON_VERSION, " ", control::protocol, " ", ::getuid(), " ", ::geteuid(), " ", ::getegid());
    std::vector<gid_t> groups(static_cast<size_t>(std::max(::getgroups(0, nullptr), 0)));
    groups.resize(
        static_cast<size_t>(std::max(::getgroups(static_cast<int>(groups.size()), groups.data()), 0)));
    for (const gid_t group : groups) all += concat(",", group);
    for (const char* path :
         {"/", "/proc/self/ns/mnt", "/proc/self/ns/net", "/proc/self/ns/user", "/proc/self/ns/uts"}) {
        struct stat status{};
        ::stat(path, &status);
        all += concat(" ", status.st_dev, ":", status.st_ino);
    }
    return sha256_hex(all).substr(0, 32);
}

}  // namespace cordon::rpc

#include "orchestrator/policy/discover/discover.hpp"
#include "proto/rules/paths.hpp"

namespace cordon {

bool Survey::in_writable_tree(const Location& location) const {
    return granted.decide(location.path).write || std::ranges::any_of(location.links, [&](const Link& link) {
               return granted.decide(link.path).write;
           });
}

bool Survey::holds_home(std::string_view path) const {
    return path == "/" || is_within(home, path);
}

}  // namespace cordon

#include "orchestrator/policy/resolve/discover/discover.hpp"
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

// A command may have chosen the way there, and must not learn of links that it merely passes.
void Findings::add_placeholder(const Location& hidden) {
    placeholders.push_back(hidden.path);
    std::ranges::copy_if(hidden.links, std::back_inserter(links),
                         [&](const Link& link) { return is_within(hidden.path, locate(link.path).path); });
}

}  // namespace cordon

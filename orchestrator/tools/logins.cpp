#include "orchestrator/tools/logins.hpp"

#include "orchestrator/policy/formats/formats.hpp"
#include "orchestrator/policy/resolve/expand.hpp"

namespace cordon {

std::vector<LoginPlace> login_places(const UserContext& caller) {
    std::vector<LoginPlace> places;
    if (caller.home.empty()) return places;
    PolicyFiles none;
    const PolicySpec usual = load_policy("read-only", Format::native, caller, none);
    for (const WrittenRule& denial : usual.deny) {
        const std::string path = expand_path(denial, caller).literal;
        places.push_back({path, locate(path)});
    }
    return places;
}

}  // namespace cordon

// Adds denials to a set of rules: follows links to what is meant, and notes what must then stay in place.
#pragma once

#include "orchestrator/policy/resolve/expand.hpp"
#include "orchestrator/policy/resolve/stages.hpp"

namespace cordon {

class Denier {
public:
    Denier(const Setting& setting, RuleSet& rules) : setting_(&setting), set_(&rules) {}

    // `rule` must be one of the spec's.
    void expand_denial(const WrittenRule& rule);
    void deny_glob(const ExpandedPath& path, const WrittenRule& rule);

    void deny(const std::string& path, const WrittenRule& rule);
    void deny(const std::string& path, Access access, const Origin& origin) {
        deny(path, {path, access, origin});
    }
    void fix_links(const std::vector<Link>& links);

private:
    void deny_past_links(ExpandedPath rest, const WrittenRule& rule);
    bool is_opened_by_name(const std::string& path) const;

    const Setting* setting_;
    RuleSet* set_;
};

}  // namespace cordon

#include "proto/wire/rules_json.hpp"

namespace cordon {
namespace {

Json rule_json(std::string_view path, Access access, const Origin& origin) {
    Json rule = Json::object();
    rule.set("path", Json::bytes(path)).set("access", Json::bytes(name_of(access_names, access)));
    origin.write_to(rule);
    return rule;
}

PathRule read_rule(const Field& entry) {
    return {entry.required("path").text(), entry.required("access").choice(access_names),
            Origin::read_from(entry)};
}

}  // namespace

Json rules_json(const std::vector<PathRule>& rules) {
    Json list = Json::array();
    for (const PathRule& rule : rules) list.add(rule_json(rule.path, rule.access, rule.origin));
    return list;
}

Json globs_json(const std::vector<GlobRule>& globs) {
    Json list = Json::array();
    for (const GlobRule& glob : globs) {
        list.add(rule_json(glob.base, glob.access, glob.origin)
                     .set("pattern", Json::bytes(glob.pattern))
                     .set("yields", Json::boolean(glob.yields)));
    }
    return list;
}

std::vector<PathRule> read_resolved_rules(const Field& list) {
    std::vector<PathRule> rules;
    for (const Field& entry : list.elements()) rules.push_back(read_rule(entry));
    return rules;
}

std::vector<GlobRule> read_resolved_globs(const Field& list) {
    std::vector<GlobRule> globs;
    for (const Field& entry : list.elements()) {
        PathRule rule = read_rule(entry);
        globs.push_back({std::move(rule.path), entry.required("pattern").text(), rule.access,
                         std::move(rule.origin), entry["yields"].boolean()});
    }
    return globs;
}

}  // namespace cordon

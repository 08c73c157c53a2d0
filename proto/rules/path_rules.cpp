#include "proto/rules/path_rules.hpp"

#include "proto/rules/paths.hpp"

namespace cordon {
namespace {

std::vector<PathRule> sorted(std::vector<PathRule> rules) {
    std::ranges::sort(rules, [](const PathRule& left, const PathRule& right) {
        if (left.path != right.path) return TreeOrder()(left.path, right.path);
        return left.access != right.access ? left.access < right.access
                                           : left.origin.text() < right.origin.text();
    });
    const auto repeats = std::ranges::unique(rules);
    rules.erase(repeats.begin(), repeats.end());
    return rules;
}

size_t fingerprint(std::string_view path) {
    size_t mixed = path.size();
    for (const char letter : path.substr(path.size() - std::min<size_t>(path.size(), 4))) {
        mixed = mixed * 31 + static_cast<unsigned char>(letter);
    }
    return mixed % PathRules::fingerprints;
}

std::span<const PathRule> rules_at(const std::vector<PathRule>& rules, std::string_view path) {
    const auto [first, last] = std::ranges::equal_range(rules, path, TreeOrder(), &PathRule::path);
    return {first, last};
}

// No rule is on the way to `path` beneath what this returns: the rule that sorts last before a path is within
// all those that are.
std::string_view deepest_ruled(const std::vector<PathRule>& rules, std::string_view path) {
    const auto next = std::ranges::upper_bound(rules, path, TreeOrder(), &PathRule::path);
    return next == rules.begin() ? path.substr(0, 1) : common_folder(path, (next - 1)->path);
}

}  // namespace

PathRules::PathRules(std::vector<PathRule> allow, std::vector<PathRule> deny)
    : allow_(sorted(std::move(allow))), deny_(sorted(std::move(deny))) {
    for (const std::vector<PathRule>* rules : {&allow_, &deny_}) {
        for (const PathRule& rule : *rules) maybe_ruled_[fingerprint(rule.path)] = true;
    }
}

Decision PathRules::decide(std::string_view path) const {
    constexpr size_t worth_a_search = 256;
    if (path.size() > worth_a_search && path.starts_with('/'))
        path =
            path.substr(0, std::max(deepest_ruled(allow_, path).size(), deepest_ruled(deny_, path).size()));
    Decision decision;
    const PathRule* nearest_hiding = nullptr;
    for (std::string_view at = path; !at.empty(); at = at == parent_of(at) ? "" : parent_of(at)) {
        if (!maybe_ruled_[fingerprint(at)]) continue;
        for (const PathRule& rule : rules_at(deny_, at)) {
            if (hides(rule.access) && nearest_hiding == nullptr) nearest_hiding = &rule;
            if (names_writing(rule.access)) decision.write_denied_by = &rule;
        }
        for (const PathRule& rule : rules_at(allow_, at)) {
            if (nearest_hiding != nullptr) break;
            decision.read = true;
            decision.write = decision.write || names_writing(rule.access);
            decision.execute = decision.execute || names_executing(rule.access);
        }
    }
    if (!decision.read) decision.hidden_by = nearest_hiding;
    if (decision.write_denied_by != nullptr) decision.write = false;
    return decision;
}

bool PathRules::allows_beneath(std::string_view folder) const {
    const auto next = std::ranges::upper_bound(allow_, folder, TreeOrder(), &PathRule::path);
    return next != allow_.end() && is_beneath(next->path, folder);
}

}  // namespace cordon

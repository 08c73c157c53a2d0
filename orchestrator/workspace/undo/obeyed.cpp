#include "orchestrator/workspace/undo/obeyed.hpp"

#include <ctime>

#include "orchestrator/policy/resolve/protected_names.hpp"

namespace cordon::undo {

Obeyed::Obeyed(BrokerPolicy policy) : policy_(std::move(policy)), guard_(policy_) {}

Obeyed Obeyed::in(const std::vector<std::string>& trees) {
    std::vector<PathRule> allow;
    allow.reserve(trees.size());
    for (const std::string& tree : trees) allow.push_back({tree, Access::readwrite, {}});
    return Obeyed({.mode = {.role = BrokerMode::Role::guards},
                   .rules = {std::move(allow), {}},
                   .brokered = trees,
                   .tops = trees,
                   .protected_names = protected_names()});
}

bool Obeyed::has(std::string_view path) const {
    return guard_.judge(Operation::write, path, files_).kind != Ruling::Kind::allowed;
}

// Finding every repository takes a search, so what their settings name is kept for a second, as by a broker.
void Obeyed::forget_what_was_seen() {
    files_.assume_unchanged_since(++moment_, static_cast<uint64_t>(::time(nullptr)));
}

}  // namespace cordon::undo

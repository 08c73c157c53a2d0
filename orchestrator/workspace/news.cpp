#include "orchestrator/workspace/news.hpp"

#include "orchestrator/support/failure.hpp"
#include "orchestrator/workspace/review.hpp"
#include "orchestrator/workspace/undo/history.hpp"

namespace cordon {

using undo::History;

News::News(Workspace workspace) : workspace_(std::move(workspace)) {
    std::vector<std::string> old;
    add_changes(old);
}

std::vector<std::string> News::take() {
    std::vector<std::string> lines;
    std::string trouble;
    try {
        add_changes(lines);
        add_held(lines);
    } catch (const Failure& cause) {
        trouble = cause.what();
    }
    if (std::exchange(trouble_, trouble) != trouble && !trouble.empty()) lines.push_back(trouble);
    return lines;
}

void News::add_changes(std::vector<std::string>& lines) {
    constexpr size_t most_named = 10;
    const History history(workspace_, History::Purpose::looking);
    const bool is_first_look = !std::exchange(has_looked_, true);
    for (const History::Item& item : history.items()) {
        const uint64_t id = item.summary.id;
        if (!item.is_open && (!ended_.insert(id).second || is_first_look)) continue;
        size_t count = 0;
        for (const undo::FileChange& each : history.changes_of(history.load(id))) {
            std::string line = concat(each.change, " ", each.path);
            if (told_[id].insert(line).second && ++count <= most_named) lines.push_back(std::move(line));
        }
        if (count > most_named)
            lines.push_back(concat("and ", count - most_named, " more changes (cordon diff ", id, ")"));
        if (!item.is_open) told_.erase(id);
    }
}

void News::add_held(std::vector<std::string>& lines) {
    std::map<std::string, std::string> now;
    for (const Waiting& each : review({workspace_, workspace_.path, {}}, Looking::at_names)) {
        now[each.path] = each.digest;
        const auto known = held_.find(each.path);
        if (known == held_.end() || known->second != each.digest)
            lines.push_back(concat("held: ", each.change, " ", each.path, " (cordon review)"));
    }
    held_ = std::move(now);
}

}  // namespace cordon

// A step as a diff, and the JSON forms that the command line and the daemon share.
#pragma once

#include "orchestrator/workspace/undo/reverse.hpp"

namespace cordon::undo {

// All of its text is safe for a terminal.
struct FileDiff {
    std::string path;
    std::string_view change;
    std::vector<std::string> remarks;  // on its type, mode or name, or why there are no lines
    std::vector<std::string> lines;    // the hunks of a unified diff
};

// `name` is as for History::id_of, or empty for the newest that stands. 0 if there is no step at all.
uint64_t step_to_show(const History& history, const std::string& name);
// One file at a time, until `visit` returns false. With `may_show`, a file is left out unless that accepts
// its absolute path, and the other one too if it was renamed.
void each_difference(const History& history, uint64_t id, const std::function<bool(const FileDiff&)>& visit,
                     const std::function<bool(const std::string&)>& may_show = nullptr);
// With its heading.
std::vector<std::string> unified(const FileDiff& diff);

Json to_json(const FileDiff& diff);
// For the audit log.
std::vector<std::string> audit_words(const Reversed& reversed);

// It lists at most `most_changes`.
Json to_json(const History& history, const History::Item& item, size_t most_changes = SIZE_MAX);
Json to_json(const Reversed& reversed, size_t most_changes = SIZE_MAX);

}  // namespace cordon::undo

// Works out what an undo or redo must do, and what stands in its way. It changes no file.
#pragma once

#include <map>
#include <set>

#include "orchestrator/workspace/undo/files.hpp"
#include "orchestrator/workspace/undo/step.hpp"
#include "proto/rules/paths.hpp"

namespace cordon::undo {

struct Wish {
    Side side = Side::before;        // that the tree is to get: `before` for an undo
    uint32_t number = 0;             // of the undo that is to be made, or taken back
    std::vector<std::string> paths;  // canonical; none for all
    bool is_forced = false;
    std::set<std::string> placeholders;  // of held changes, which are nobody's files
};

class Planner {
public:
    explicit Planner(Wish wish) : wish_(std::move(wish)) {}

    // For each step, in the order in which they will be carried out. Gives its entries their work, and the
    // states that they will have afterwards. `filled` says which slots have a file. False if it has no part.
    Result<bool> add(Step& step, std::vector<bool> filled);

    // Paths that have changed since. Unless it is forced, the plan must then be dropped.
    std::set<std::string> conflicts;
    // Paths whose content is not in the store, and which stay as they are.
    std::set<std::string> unsaved;

private:
    class Part;
    struct Future {
        State state;
        bool is_excused = false;  // it is not what it should be, through no doing of the user's
    };

    // As it will be after the steps so far.
    Result<Future> look(const std::string& path);
    Result<std::set<std::string>> children_of(const std::string& path);

    Wish wish_;
    Finder finder_;
    std::map<std::string, Future, TreeOrder> future_;
};

}  // namespace cordon::undo

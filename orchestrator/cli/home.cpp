// cordon home.
#include "orchestrator/audit/line.hpp"
#include "orchestrator/cli/decision.hpp"
#include "orchestrator/cli/options.hpp"
#include "orchestrator/cli/table.hpp"
#include "orchestrator/workspace/home/homes.hpp"
#include "orchestrator/workspace/undo/room.hpp"

namespace cordon::cli {

int execute(const HomeOptions& options, const UserContext& caller) {
    require_owner(caller, "private homes are for their owner to list and clear");
    const std::vector<home::Summary> homes = (options.clears ? home::clear : home::list)(
        find_workspace(caller, caller.workspace),
        options.takes_all ? home::Scope::all : home::Scope::this_workspace);
    std::vector<Row> rows{{"HOME", "CACHES", "STATE", "WORKSPACE"}};
    for (const home::Summary& each : homes) {
        const char* state = each.is_in_use   ? "in use"
                            : options.clears ? "cleared"
                            : each.is_gone   ? "gone"
                                             : "idle";
        rows.push_back({undo::in_words(each.bytes), undo::in_words(each.cache_bytes), state, each.workspace});
    }
    print(options.as_json ? escaped_json(to_json(homes)) + "\n" : table(std::move(rows)));
    if (homes.empty() && !options.as_json)
        log::notice(options.takes_all ? "there is no private home" : "this workspace has no private home");
    if (!options.clears || std::ranges::none_of(homes, &home::Summary::is_in_use)) return 0;
    log::notice("a home that is in use stays; end its commands and kept sandboxes first");
    return 1;
}

}  // namespace cordon::cli

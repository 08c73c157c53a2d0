#include "native-helper/broker/held/changes.hpp"

#include <sys/stat.h>

#include "native-helper/broker/held/sieve.hpp"
#include "proto/rules/paths.hpp"

namespace cordon::helper::broker {
namespace {

using holding::Entry;
using holding::Order;

bool changes_a_name(Operation operation) {
    return !contains(std::array{Operation::write, Operation::set_attributes, Operation::probe_mode},
                     operation);
}

uint64_t mount_of(const ResolvedPath& place) {
    return place.folder && !place.exists() ? FileStatus::of(place.folder.get()).mount : place.status.mount;
}

Reply order_and_retry(const Request& request, const Order& order) {
    constexpr int most_retries = 6;
    Context& context = *request.context;
    const std::string& path = order.names.front().path;
    if (!context.lock.is_held_alone()) return {Reply::Kind::try_alone};
    if (++context.retries > most_retries) {
        return refuse(request, path, error("its held copy cannot be shown here; see `cordon review`"));
    }
    const auto done = context.holding.order(order);
    return done ? Reply{Reply::Kind::try_alone} : refuse(request, path, done.failure());
}

// Passes only if the handle is on the copy's mount, or there is nothing for it to be on.
Result<std::monostate, Reply> reach_copy(const Request& request, const Change& change, const HeldName& name) {
    Holding& holding = request.context->holding;
    const ResolvedPath& place = *change.place;
    if (place.path == name.path && !place.exists()) return {};
    const Entry* entry = holding.entry_at(place.path);
    if (place.is_stand_in) return Reply::failure(ENOENT);
    // The stand-in for a removed folder is still there, so programs do not make it again.
    if (entry != nullptr && entry->state == Entry::State::removed_inside && place.path != name.path) {
        return order_and_retry(
            request, {.kind = Order::Kind::make, .path = name.path, .names = {name}, .mode = S_IFDIR | 0755});
    }
    if (entry == nullptr || entry->state != Entry::State::present || entry->mount == 0 ||
        entry->mount != mount_of(place) || (place.path == name.path && !place.object)) {
        return hold_and_retry(request, name);
    }
    if (takes_away(change.operation)) return {};
    if (name.is_settings) holding.has_unmerged_settings = true;
    const Check room = holding.check_room(name.path);
    if (!room) return refuse(request, place.path, room.failure());
    return {};
}

Order::Kind kind_of(std::span<const Change> changes) {
    const Operation first = changes.front().operation;
    if (changes.size() == 1) return first == Operation::remove ? Order::Kind::remove : Order::Kind::make;
    if (changes.size() > 2) return Order::Kind::exchange;
    return first == Operation::write ? Order::Kind::link : Order::Kind::move;
}

// The engine may have rights that the command lacks.
bool may_change_folder_of(const Change& change) {
    return !changes_a_name(change.operation) || !change.place->folder ||
           ::faccessat(change.place->folder.get(), ".", W_OK | X_OK, 0) == 0;
}

}  // namespace

Reply hold_and_retry(const Request& request, const HeldName& name) {
    return order_and_retry(request, {.kind = Order::Kind::hold, .path = name.path, .names = {name}});
}

Result<std::optional<Order>, Reply> plan_held_changes(const Request& request, std::span<const Change> changes,
                                                      std::span<const HeldName> names, bool is_certain) {
    const Context& context = *request.context;
    if (changes.size() == 1 && !names.front()) return std::optional<Order>();
    Order order{.kind = kind_of(changes), .path = changes.front().place->path};
    if (changes.size() > 1) order.target = changes[1].place->path;
    bool is_engines = names.front().path != names[changes.size() > 1 ? 1 : 0].path;
    for (size_t i = 0; i < changes.size(); ++i) {
        const Change& change = changes[i];
        const std::string& path = change.place->path;
        if (names[i]) {
            if (is_certain) TRY(reach_copy(request, change, names[i]));
            order.names.push_back(names[i]);
            is_engines = is_engines || (changes_a_name(change.operation) && path == names[i].path);
        } else if (change.source != nullptr) {
            std::vector<HeldName> kept =
                TRY(kept_back_from(request, change, static_cast<bool>(names[i - 1])));
            std::ranges::move(kept, std::back_inserter(order.kept_back));
        }
        const bool carries = (change.operation == Operation::take_folder || change.source != nullptr) &&
                             context.holding.has_entry_beneath(path);
        if (!carries && order.kept_back.empty()) continue;
        if (order.kind == Order::Kind::exchange)
            return refuse_whole_move(request, path, {Reason::moves_held_change});
        is_engines = true;
    }
    if (!is_engines) return std::optional<Order>();
    if (!std::ranges::all_of(changes, may_change_folder_of)) return Reply::failure(errno);
    if (!context.lock.is_held_alone()) return Reply{Reply::Kind::try_alone};
    return std::optional(std::move(order));
}

}  // namespace cordon::helper::broker

#include "native-helper/broker/held/handles.hpp"

#include "proto/rules/paths.hpp"

namespace cordon::helper::broker {
namespace {

// Whether its path leads to that very handle. One on a mount that is gone shows a path that means nothing.
bool is_current(const ResolvedPath& place) {
    const FileStatus had = place.folder ? FileStatus::of(place.folder.get()) : place.status;
    const Fd again = try_open_exact(AT_FDCWD, place.folder ? std::string(parent_of(place.path)) : place.path);
    const FileStatus now = FileStatus::of(again.get());
    return now.mount == had.mount && now.inode == had.inode;
}

// One that was opened before its name was held is on the mount around that name.
bool is_named_inside(const Holding& holding, const ResolvedPath& place) {
    const holding::Entry* entry = holding.entry_at(place.path);
    if (place.status.names == 0 || !place.is_foreign) return place.status.names != 0;
    return entry != nullptr &&
           FileStatus::of(AT_FDCWD, std::string(parent_of(entry->name.path))).mount == place.status.mount;
}

// cp and tar go on to look into what they make through such a descriptor.
void renew_descriptor(const Request& request, int number) {
    const Result<ResolvedPath> folder = resolve_handle(request.caller.handle(number).or_empty());
    if (!folder || request.context->holding.entry_at(folder->path) == nullptr || is_current(*folder)) return;
    const Fd current = try_open_exact(AT_FDCWD, folder->path);
    const Fd opened = open_quickly(current.get(), ".", O_RDONLY | O_DIRECTORY);
    if (opened && !request.context->guard.judge_reading(folder->path).denies())
        request.caller.replace_unread_descriptor(number, opened.get());
}

}  // namespace

Result<ResolvedPath> through_held_mounts(const Request& request, const Operand& operand, LastName last,
                                         Result<ResolvedPath> place) {
    Holding& holding = request.context->holding;
    const std::string path = place ? place->path : place.failure().message;
    if (!request.context->guard.is_brokered(path)) return place;
    if (!holding.catch_up()) return Error{{}, EIO};
    if (!holding.has_mounted() || (place && place->object && !is_named_inside(holding, *place))) return place;

    const bool is_held = holding.entry_at(path) != nullptr;
    if (place ? !is_current(*place) : is_held) {
        if (!is_held) return Error{{}, ENOENT};
        if (operand.folder >= 0 && !operand.is_descriptor) renew_descriptor(request, operand.folder);
        const bool is_object = place && place->object;
        place = resolve_path(request.caller, AT_FDCWD, place && place->has_slash ? path + "/" : path,
                             is_object ? LastName::unfollowed : last);
    }
    const holding::Entry* entry = place ? holding.entry_at(place->path) : nullptr;
    if (entry == nullptr || !place->folder || !place->exists() || place->path != entry->name.path)
        return place;
    if (entry->state == holding::Entry::State::removed_inside) {
        // Programs can see the stand-in, so reading it must work too.
        place->is_stand_in = true;
        if (last == LastName::entry || last == LastName::creatable) place->status = {};
        return place;
    }
    // A save from the host drops the mount at any moment, and the name then leads to the host's file.
    place->object = TRY(place->handle());
    place->status = FileStatus::of(place->object.get());
    return place;
}

}  // namespace cordon::helper::broker

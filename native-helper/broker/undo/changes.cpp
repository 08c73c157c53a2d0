#include "native-helper/broker/undo/changes.hpp"

#include <sys/stat.h>

#include <csignal>

#include "proto/rules/paths.hpp"

namespace cordon::helper::broker {
namespace {

using recording::Act;

bool is_open_for_writing(const ResolvedPath& place) {
    const Fd file = S_ISREG(place.status.type)
                        ? open_quickly(AT_FDCWD, own_descriptor(place.object.get()), O_RDONLY | O_NONBLOCK)
                        : Fd();
    return file && ::fcntl(file.get(), F_SETSIG, SIGCHLD) == 0 &&
           ::fcntl(file.get(), F_SETLEASE, F_RDLCK) != 0 && errno == EAGAIN;
}

// The store keeps a removed file under another name, unless it is being written. A handle from before the
// removal must not reach it there.
bool may_be_in_store(const Context& context, const ResolvedPath& place) {
    return place.status.names > 0 && !S_ISDIR(place.status.type) && !context.recording.knows(place.status) &&
           !is_open_for_writing(place);
}

// The notes for one call.
class Notes {
public:
    Notes(Context& context, std::span<const Change> changes) : context_(&context), changes_(changes) {}

    void describe(size_t index) {
        const Change& change = changes_[index];
        const ResolvedPath& place = *change.place;
        if (change.is_held) return describe_held(change);
        switch (change.operation) {
        case Operation::write:
            if (changes_.size() > 1)
                return need(is_followed(changes_[1]) ? Act::links : Act::gives_away, place);
            if (S_ISREG(place.status.type)) add(Act::overwrites, place);
            return;
        case Operation::set_attributes:
        case Operation::probe_mode: return add(Act::alters, place);
        case Operation::take_file:
        case Operation::take_folder: return describe_move(place, changes_[index + 1]);
        default:
            // An exchange destroys nothing, and an unnamed file is nobody's.
            if (changes_.size() > 2 || !place.folder) return;
            add_folder_of(place);
            if (!place.exists()) new_name_ = &place;
            return add(place.exists() ? Act::removes : Act::adds, place);
        }
    }

    // Nothing if the changes must not be made.
    std::optional<bool> send() {
        Recording& recording = context_->recording;
        if (packet_.empty()) return false;
        if (is_all_known_ && (new_name_ == nullptr || recording.tell(Act::adds, new_name_->path))) {
            recording.note_activity();
            return true;
        }
        const std::optional<bool> are_known = recording.ask(packet_);
        if (!are_known.value_or(false)) return are_known;
        for (const FileStatus& file : saved_) recording.add_known(file);
        return true;
    }

private:
    bool is_followed(const Change& arrival) const {
        return !arrival.arrives_as_copy && context_->recording.covers(arrival.place->path);
    }

    // All that happens on the host is that its own file is set aside, or put back.
    void describe_held(const Change& change) {
        const ResolvedPath& place = *change.place;
        const holding::Entry* entry = context_->holding.entry_at(place.path);
        if (entry == nullptr || !entry->has_original) return;
        if (place.path == entry->name.path) recording::append(packet_, Act::lists, parent_of(place.path));
        if (takes_away(change.operation)) return need(Act::removes_held, place);
        if (!place.exists() && place.path == entry->name.path) need(Act::renames, place);
    }

    void describe_move(const ResolvedPath& place, const Change& arrival) {
        add_folder_of(place);
        if (!is_followed(arrival)) return need(Act::gives_away, place);
        if (!S_ISDIR(place.status.type)) return add(Act::renames, place);
        need(Act::moves_folder, place, arrival.place->path);
    }

    void need(Act act, const ResolvedPath& place, std::string_view target = {}) {
        is_all_known_ = false;
        recording::append(packet_, act, place.path, target);
    }

    void add(Act act, const ResolvedPath& place) {
        recording::append(packet_, act, place.path);
        is_all_known_ = is_all_known_ && (!place.exists() || context_->recording.knows(place.status));
        if (act == Act::overwrites || (act == Act::alters && S_ISDIR(place.status.type)))
            saved_.push_back(place.status);
    }

    void add_folder_of(const ResolvedPath& place) {
        const FileStatus folder = FileStatus::of(place.folder.get());
        if (context_->recording.knows(folder)) return;
        saved_.push_back(folder);
        is_all_known_ = is_all_known_ && !place.exists() && context_->recording.has_known(folder);
        recording::append(packet_, Act::lists, parent_of(place.path));
    }

    Context* context_;
    std::span<const Change> changes_;
    std::string packet_;
    bool is_all_known_ = true;
    const ResolvedPath* new_name_ = nullptr;
    std::vector<FileStatus> saved_;  // once the recorder has answered
};

// A folder may take placeholders along, and the engine may take protected names out of it.
bool announce_held_parts(Context& context, const holding::Order& order) {
    Recording& recording = context.recording;
    if (!recording.covers(order.path) || order.target.empty()) return true;
    if (!recording.may_go_ahead(Act::renames, order.path)) return false;
    for (const holding::Entry& entry : context.holding.entries()) {
        if (!entry.has_original && is_beneath(entry.name.path, order.path))
            recording.tell(Act::ignores, entry.name.path);
    }
    return std::ranges::all_of(order.kept_back, [&](const HeldName& name) {
        return recording.may_go_ahead(Act::gives_away,
                                      join_path(order.path, relative_to(name.path, order.target)));
    });
}

}  // namespace

Result<bool, Reply> record_changes(const Request& request, std::span<const Change> changes,
                                   const holding::Order* order) {
    Context& context = *request.context;
    if (changes.empty() || !request.mode().records()) return false;
    const bool may = order == nullptr || changes.front().is_held || announce_held_parts(context, *order);
    Notes notes(context, changes);
    for (size_t i = 0; i < changes.size(); ++i) {
        const ResolvedPath& place = *changes[i].place;
        if (place.is_foreign || !context.recording.covers(place.path)) continue;
        if (changes[i].is_held || !place.has_lost_its_name) {
            notes.describe(i);
        } else if (may_be_in_store(context, place)) {
            return Reply::failure(ENOENT);
        }
    }
    const std::optional<bool> is_known = may ? notes.send() : std::nullopt;
    if (!is_known) return refuse(request, changes.back().place->path, error(cannot_be_undone));
    return *is_known;
}

void note_arrivals(Context& context, std::span<const Change> changes) {
    for (size_t i = 1; i < changes.size(); ++i) {
        if (changes[i].source != nullptr && changes[i - 1].is_held && !changes[i].is_held)
            context.recording.may_go_ahead(Act::has_arrived, changes[i].place->path);
    }
}

FileStatus what_was_made(const Change& change, const Reply& reply) {
    if (change.operation == Operation::create && reply.kind == Reply::Kind::descriptor)
        return FileStatus::of(reply.descriptor.get());
    const bool has_made_name =
        reply.kind == Reply::Kind::value && reply.value == 0 &&
        (change.operation == Operation::make_folder || change.operation == Operation::put_link);
    return has_made_name ? FileStatus::of(change.place->folder.get(), change.place->name) : FileStatus();
}

}  // namespace cordon::helper::broker

#include "native-helper/broker/held/holding.hpp"

#include <poll.h>

#include "proto/base/folders.hpp"
#include "proto/rules/paths.hpp"
#include "proto/wire/control.hpp"

namespace cordon::helper::broker {
namespace {

using holding::Entry;
using holding::Order;

// The first order of nearly every run is a `list` that finds nothing, so those two need no file.
Result<holding::Answer> ask_engine(int channel, const Order& order) {
    control::ChannelPair pair = TRY(control::make_channel());
    const Fd file = order.kind == Order::Kind::list ? Fd() : TRY(memory_file("cordon-order", encode(order)));
    const std::array passed{pair.far.get(), file.get()};
    TRY(control::send(channel, control::Type::hold, 0, {}, std::span(passed).first(file ? 2 : 1)));
    pair.far.reset();
    pollfd news{pair.near.get(), POLLIN, 0};
    while (::poll(&news, 1, -1) < 0 && errno == EINTR) {
    }
    const std::optional<control::Message> message = TRY(control::receive(pair.near.get()));
    if (!message || message->type != control::Type::ready) return Error{{}, EIO};
    if (message->fds.empty()) return holding::Answer();
    return holding::decode_answer(TRY(read_all(message->fds.front().get(), holding::message_limit)));
}

}  // namespace

Check Holding::catch_up() {
    if (generation_ != lock_->settings_generation()) TRY(order({}));
    return {};
}

Result<std::optional<std::string>, Objection> Holding::order(const Order& order) {
    if (!order.only_looks()) {
        ASSERT(lock_->is_held_alone());
        lock_->note_new_settings();
    }
    generation_.reset();
    const uint64_t generation = lock_->settings_generation();
    Result<holding::Answer> answer = ask_engine(channel_, order);
    // Another broker may have asked meanwhile, if it needed no lock to do so.
    if (!order.only_looks()) lock_->note_new_settings();
    if (!answer) return Objection(answer.failure());
    if (answer->is_stale) return Objection(error(answer->refusal));
    table_ = std::move(answer->table);
    generation_ = lock_->is_held_alone() ? lock_->settings_generation() : generation;
    facts_->add_hosts_targets(table_.hosts_targets);
    if (!answer->refusal.empty()) return Objection(error(answer->refusal));
    if (answer->number != 0) return Objection(Error{{}, answer->number});
    return std::move(answer->text);
}

const Entry* Holding::entry_at(std::string_view path) const {
    const auto found = std::ranges::find_if(
        table_.entries, [&](const Entry& each) { return is_within(path, each.name.path); });
    return found != table_.entries.end() ? &*found : nullptr;
}

bool Holding::is_only_inside(const std::string& path) const {
    const Entry* entry = entry_at(path);
    return entry != nullptr && !entry->has_original && entry->state == Entry::State::present &&
           entry->mount != 0 && FileStatus::of(AT_FDCWD, path).mount == entry->mount;
}

bool Holding::can_be_hidden(const Entry& entry) const {
    return entry.state == Entry::State::removed_inside && entry.name.has_two_parts &&
           !contains(unhidden_, entry.name.path) && !S_ISDIR(FileStatus::of(AT_FDCWD, entry.name.path).type);
}

bool Holding::has_stand_in_to_hide(std::string_view busy_with) const {
    return std::ranges::any_of(table_.entries, [&](const Entry& each) {
        return each.name.path != busy_with && can_be_hidden(each);
    });
}

void Holding::hide_stand_ins() {
    for (const Entry& entry : std::vector(table_.entries)) {
        if (!can_be_hidden(entry)) continue;
        const HeldName folder{std::string(parent_of(entry.name.path)), entry.name.tool};
        (void)order({.kind = Order::Kind::hold, .path = folder.path, .names = {folder}});
        const Entry* now = entry_at(entry.name.path);
        if (now != nullptr && now->name.path != folder.path) unhidden_.push_back(entry.name.path);
    }
}

bool Holding::has_entry_beneath(std::string_view folder) const {
    return std::ranges::any_of(table_.entries,
                               [&](const Entry& each) { return is_beneath(each.name.path, folder); });
}

bool Holding::hides_hosts_content_in(std::string_view folder) const {
    return std::ranges::any_of(table_.entries, [&](const Entry& each) {
        return each.has_original && is_beneath(each.name.path, folder);
    });
}

bool Holding::has_only_stand_ins(const std::string& folder) const {
    if (!has_entry_beneath(folder)) return false;
    const std::vector<FolderEntry> names = list_folder(folder).or_empty();
    return !names.empty() && std::ranges::all_of(names, [&](const FolderEntry& each) {
        const std::string path = join_path(folder, each.name);
        const Entry* entry = entry_at(path);
        return entry != nullptr ? entry->state == Entry::State::removed_inside
                                : each.is_folder && has_only_stand_ins(path);
    });
}

Result<std::string> Holding::read_hosts_file(const std::string& path) {
    if (entry_at(path) == nullptr) return TRY(read_git_file(path)).text;
    const auto text = order({.kind = Order::Kind::read_host, .path = path});
    if (!text) return error("the host's ", path, " cannot be read");
    return text->value_or("");
}

bool Holding::is_users_address(std::string_view address) const {
    return contains(table_.hosts_targets.users_addresses, address);
}

Check Holding::check_room(const std::string& path) {
    constexpr size_t between_measurements = 256;
    if (additions_ % between_measurements == 0) TRY(order({.kind = Order::Kind::measure, .path = path}));
    ++additions_;
    return {};
}

}  // namespace cordon::helper::broker

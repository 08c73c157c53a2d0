#include "native-helper/broker/held/settings.hpp"

#include <sys/stat.h>

#include "native-helper/broker/git/remotes.hpp"
#include "proto/rules/git/merge.hpp"

namespace cordon::helper::broker {

using holding::Order;

void merge_settings(Context& context, const std::string& path, const std::string& cwd) {
    // This also brings the user's edits into the copy, so it comes first.
    const auto hosts = context.holding.order({.kind = Order::Kind::read_host, .path = path});
    const Result<FileContent> held = read_git_file(path);
    const holding::Entry* entry = context.holding.entry_at(path);
    if (!hosts || !held || entry == nullptr || entry->state != holding::Entry::State::present) return;

    const bool has_original = entry->has_original;
    const std::string before = hosts->value_or("");
    const Remotes remotes(context, path);
    const bool is_free = context.policy->mode.allows_any_git_setting();
    const std::string wanted = is_free ? held->text : remotes.as_stored(before, held->text, cwd);
    const Result<std::string, Objection> merged = is_free ? wanted : context.questions.once_answered([&] {
        return with_harmless_changes(before, wanted, remotes);
    });
    if (!merged || (*hosts == *merged && wanted == held->text)) return;
    const recording::Act act = has_original ? recording::Act::removes : recording::Act::has_arrived;
    if (!context.recording.may_go_ahead(act, path)) return;
    if (context.holding.order(
            {.kind = Order::Kind::merge, .path = path, .text = *merged, .before = before, .copy = wanted})) {
        remotes.note_added(before, *merged);
    }
}

void merge_written_settings(Context& context) {
    constexpr int most_attempts = 50;
    if (!std::exchange(context.holding.has_unmerged_settings, false)) return;
    for (int attempt = 0; attempt < most_attempts && !context.lock.take(LockMode::alone); ++attempt) {
    }
    if (!context.lock.is_held_alone()) return;
    if (context.holding.catch_up()) {
        for (const holding::Entry& entry : std::vector(context.holding.entries())) {
            if (entry.name.is_settings) merge_settings(context, entry.name.path);
        }
    }
    context.questions.forget();
    context.lock.release();
}

}  // namespace cordon::helper::broker

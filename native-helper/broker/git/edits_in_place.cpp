#include "native-helper/broker/git/edits_in_place.hpp"

#include <fcntl.h>
#include <sys/timerfd.h>

#include <csignal>

#include "native-helper/broker/core/context.hpp"
#include "native-helper/clock.hpp"
#include "proto/rules/git/files.hpp"

namespace cordon::helper::broker {
namespace {

constexpr size_t most_edits = 16;
constexpr int64_t patience_ms = 200;
constexpr long tick_ns = 2'000'000;

// Giving one up forgets the signal.
bool take_lease(const Fd& file, int kind) {
    return ::fcntl(file.get(), F_SETSIG, SIGCHLD) == 0 && ::fcntl(file.get(), F_SETLEASE, kind) == 0;
}

// Whether it had one.
bool give_up_lease(const Fd& file) {
    return ::fcntl(file.get(), F_SETLEASE, F_UNLCK) == 0;
}

}  // namespace

Check EditsInPlace::begin(int opened, const std::string& path) {
    if (edits_.size() >= most_edits) return Error{{}, EMFILE};
    Edit edit{open_quickly(AT_FDCWD, own_descriptor(opened), O_RDONLY | O_NONBLOCK), {}, path};
    const FileContent present = TRY(read_git_file(path));
    TRY(replace_git_file(path, present));
    edit.before = edit.seen = present.text;
    edit.copy = open_quickly(AT_FDCWD, path, O_RDWR | O_NOFOLLOW | O_NONBLOCK);
    if (!edit.edited || !take_lease(edit.copy, F_WRLCK)) {
        return error("on this file system it can be replaced, but not edited in place");
    }
    edits_.push_back(std::move(edit));
    return {};
}

void EditsInPlace::update_copy(Context& context, Edit& edit) {
    ::lseek(edit.edited.get(), 0, SEEK_SET);
    Result<std::string> text = read_all(edit.edited.get(), git_file_limit);
    if (!text || std::exchange(edit.seen, *text) == *text) return;
    const bool is_index = git_file_named(edit.path) == GitFile::index;
    if (is_index) edit.verdict = check_index_at(context, edit.path, *text);
    if (!is_index) *text = with_exec_lines_guarded(edit.before, *text);
    if (::ftruncate(edit.copy.get(), 0) != 0) return;
    ::lseek(edit.copy.get(), 0, SEEK_SET);
    (void)write_all(edit.copy.get(), edit.verdict ? *text : edit.before);
}

void EditsInPlace::advance(Context& context) {
    std::erase_if(edits_, [&](Edit& edit) {
        // First, so that nothing can be written after the last look.
        const bool is_closed = take_lease(edit.edited, F_RDLCK);
        const bool is_wanted = ::fcntl(edit.copy.get(), F_GETLEASE) != F_WRLCK;
        update_copy(context, edit);
        if (is_closed && !edit.verdict) {
            context.reporter.report({DenialKind::write, edit.path,
                                     reason_for(edit.verdict.failure(), ", so it stays as it was")});
        }
        if (is_closed) give_up_lease(edit.edited);
        if (is_wanted && edit.wanted_since == 0) edit.wanted_since = milliseconds_now();
        // Most editors are done in a moment. For the others the lease is taken again once the reader has
        // left.
        if (is_closed || (is_wanted && milliseconds_now() - edit.wanted_since >= patience_ms)) {
            const bool was_gone = !give_up_lease(edit.copy);
            if (!is_closed && was_gone && take_lease(edit.copy, F_WRLCK)) edit.wanted_since = 0;
        }
        return is_closed;
    });
    if (std::ranges::all_of(edits_, [](const Edit& edit) { return edit.wanted_since == 0; }))
        return ticks_.reset();
    if (!ticks_) ticks_.reset(::timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC));
    const itimerspec once{{}, {0, tick_ns}};
    ::timerfd_settime(ticks_.get(), 0, &once, nullptr);
}

void EditsInPlace::watch(std::vector<pollfd>& watched) const {
    if (ticks_) watched.push_back({ticks_.get(), POLLIN, 0});
}

}  // namespace cordon::helper::broker

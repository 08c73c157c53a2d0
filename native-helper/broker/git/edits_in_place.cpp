#include "native-helper/broker/git/edits_in_place.hpp"

#include <fcntl.h>

#include <csignal>

#include "native-helper/broker/core/context.hpp"
#include "proto/rules/git/files.hpp"

namespace cordon::helper::broker {
namespace {

constexpr size_t most_edits = 16;

// Giving one up forgets the signal.
bool take_lease(const Fd& file, int kind) {
    return ::fcntl(file.get(), F_SETSIG, SIGCHLD) == 0 && ::fcntl(file.get(), F_SETLEASE, kind) == 0;
}

void give_up_lease(const Fd& file) {
    ::fcntl(file.get(), F_SETLEASE, F_UNLCK);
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
        if (is_closed || is_wanted) give_up_lease(edit.copy);
        return is_closed;
    });
}

}  // namespace cordon::helper::broker

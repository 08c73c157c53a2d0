#include "native-helper/broker/git/drafts.hpp"

#include <sys/stat.h>

#include "native-helper/broker/git/remotes.hpp"
#include "proto/rules/git/files.hpp"

namespace cordon::helper::broker {
namespace {

constexpr size_t most_drafts = 64;

Check check_text(const std::string& path, std::string_view text, const std::string& model) {
    if (model.empty()) {
        if (git_file_named(path) != GitFile::conflict_list) TRY(check_git_file(path, text));
        return {};
    }
    const Result<FileContent> wanted = read_git_file(model);
    if (wanted && wanted->mode != 0 && wanted->text == text) return {};
    return error("git would run it as a hook, and it differs from ", model);
}

// Leaves in `text` what may be written.
Check screen_settings(Context& context, const std::string& path, std::string& text) {
    const Remotes remotes(context, path);
    text = remotes.as_stored("", text);
    const Check harmless =
        context.questions.once_answered([&] { return check_git_settings("", text, remotes); });
    if (!harmless)
        text =
            context.questions.once_answered([&] { return harmless_git_settings(text, remotes); }).or_empty();
    remotes.note_added("", text);
    return harmless;
}

}  // namespace

Fd Drafts::begin(Fd file, std::string path, std::string model, std::string process) {
    errno = EMFILE;
    Result<Pipe> pipe = drafts_.size() < most_drafts ? make_pipe() : Result<Pipe>(error(""));
    if (!pipe || ::fcntl(pipe->reader.get(), F_SETFL, O_NONBLOCK) != 0) return {};
    drafts_.push_back({std::move(pipe->reader),
                       std::move(file),
                       std::move(path),
                       std::move(model),
                       std::move(process),
                       {}});
    return std::move(pipe->writer);
}

void Drafts::watch(std::vector<pollfd>& watched) const {
    for (const Draft& draft : drafts_) watched.push_back({draft.pipe.get(), POLLIN, 0});
}

void Drafts::advance(Context& context) {
    std::erase_if(drafts_, [&](Draft& draft) {
        std::array<char, 8192> chunk;
        ssize_t count = 0;
        while (draft.text.size() <= git_settings_limit &&
               (count = ::read(draft.pipe.get(), chunk.data(), chunk.size())) > 0) {
            draft.text.append(chunk.data(), static_cast<size_t>(count));
        }
        if (count >= 0) finish(context, draft);
        return count >= 0;
    });
}

void Drafts::finish(Context& context, Draft& draft) {
    const GitFile kind = draft.model.empty() ? git_file_named(draft.path) : GitFile::other;
    if (kind == GitFile::conflict_list && !keeps_conflict_list(context, draft.path, draft.text)) return;
    const bool is_whole = draft.text.size() <= git_settings_limit;
    const bool is_settings = is_whole && kind == GitFile::settings;
    Check done = !is_whole     ? error("it is too large to check")
                 : is_settings ? screen_settings(context, draft.path, draft.text)
                               : check_text(draft.path, draft.text, draft.model);
    const Status written = done || is_settings ? write_all(draft.file.get(), draft.text) : Status();
    if (!written) done = written.failure();
    // cp sets the mode last, on what it takes for the file.
    struct stat pipe{};
    if (::fstat(draft.pipe.get(), &pipe) == 0 && (pipe.st_mode & 0777) != 0600) {
        ::fchmod(draft.file.get(), pipe.st_mode & 0777);
    }
    // A hook that the user has switched off stays off.
    if (!draft.model.empty() && ::access(draft.model.c_str(), X_OK) != 0) {
        ::fchmod(draft.file.get(), FileStatus::of(draft.file.get()).mode & 0666);
    }
    if (done) return;
    const std::string_view outcome =
        is_settings && written ? ", so such settings are commented out" : ", so it is left empty";
    context.reporter.report(
        {DenialKind::write, draft.path, reason_for(done.failure(), outcome), draft.process});
}

}  // namespace cordon::helper::broker

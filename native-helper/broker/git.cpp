#include "native-helper/broker/git.hpp"

#include <fcntl.h>
#include <sys/stat.h>

#include <cstdio>

#include "proto/folders.hpp"
#include "proto/rules/git_settings.hpp"
#include "proto/rules/paths.hpp"

namespace cordon::helper::broker {
namespace {

constexpr size_t most_drafts = 64;

struct Settings {
    std::string text;
    mode_t mode = 0;  // 0 if there are none
};

Result<Settings> read_settings(const std::string& path) {
    const Fd file(::open(path.c_str(), O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY | O_CLOEXEC));
    if (!file && errno == ENOENT) return Settings();
    struct stat status{};
    if (!file || ::fstat(file.get(), &status) != 0 || !S_ISREG(status.st_mode)) {
        return error("git's settings must be a readable file");
    }
    Result<std::string> text = read_all(file.get(), git_settings_limit);
    if (!text) return error("the settings file ", text.failure().message);
    return Settings{std::move(*text), status.st_mode};
}

Status check_same(std::string_view text, const std::string& model) {
    const Result<Settings> wanted = read_settings(model);
    if (wanted && wanted->mode != 0 && wanted->text == text) return {};
    return error("git would run it as a hook, and it differs from ", model);
}

Status replace(const std::string& target, const Settings& settings) {
    const std::string temporary = target + ".checked";
    ::unlink(temporary.c_str());
    const Fd file(::open(temporary.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600));
    if (!file) return os_error("cannot copy git's settings");
    if (write_all(file.get(), settings.text) && ::fchmod(file.get(), settings.mode & 0777) == 0 &&
        ::rename(temporary.c_str(), target.c_str()) == 0) {
        return {};
    }
    const Error cause = os_error("cannot copy git's settings");
    ::unlink(temporary.c_str());
    return cause;
}

}  // namespace

Status install_git_settings(const std::string& source, const std::string& target,
                            const BrokerPolicy& policy) {
    Settings wanted = TRY(read_settings(source));
    if (wanted.mode == 0) return Error{{}, ENOENT};
    const std::string before = TRY(read_settings(target)).text;
    if (target.find("/modules/") != std::string::npos) {
        wanted.text = without_new_work_tree(before, wanted.text);
    }
    TRY(check_git_settings(before, wanted.text, policy));
    return replace(target, wanted);
}

Status secure_git_folder(const std::string& folder, const BrokerPolicy& policy) {
    const auto is_there = [&](std::string_view name, mode_t& type) {
        type = Details::of(AT_FDCWD, join_path(folder, name)).type;
        return type != 0 || errno != ENOENT;
    };
    mode_t type = 0;
    if (is_there("commondir", type)) {
        return error("it would make a git folder that cannot be searched, or points at other settings");
    }
    if (is_there("hooks", type)) {
        const Result<std::vector<FolderEntry>> hooks = list_folder(join_path(folder, "hooks"));
        const auto is_sample = [](const FolderEntry& hook) { return hook.name.ends_with(".sample"); };
        if (!S_ISDIR(type) || !hooks || !std::ranges::all_of(*hooks, is_sample)) {
            return error("it would make a git folder with live hooks");
        }
    }
    // A folder of that name is no settings file to git.
    if (policy.allow_git_config || !is_there("config", type) || S_ISDIR(type)) return {};
    const std::string path = join_path(folder, "config");
    const Settings settings = TRY(read_settings(path));
    const Status harmless = check_git_settings("", settings.text, policy);
    if (!harmless) return error("it would make a git folder, in whose config ", harmless.failure().message);
    return replace(path, settings);
}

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

std::vector<Drafts::Rejection> Drafts::advance(const BrokerPolicy& policy) {
    std::vector<Rejection> rejections;
    std::erase_if(drafts_, [&](Draft& draft) {
        std::array<char, 8192> chunk;
        ssize_t count = 0;
        while (draft.text.size() <= git_settings_limit &&
               (count = ::read(draft.pipe.get(), chunk.data(), chunk.size())) > 0) {
            draft.text.append(chunk.data(), static_cast<size_t>(count));
        }
        if (count < 0) return false;
        Status done = count != 0            ? Status(error("it is too large to check"))
                      : draft.model.empty() ? check_git_settings("", draft.text, policy)
                                            : check_same(draft.text, draft.model);
        if (done) done = write_all(draft.file.get(), draft.text);
        // cp sets the mode last, on what it takes for the file.
        struct stat pipe{};
        if (::fstat(draft.pipe.get(), &pipe) == 0 && (pipe.st_mode & 0777) != 0600) {
            ::fchmod(draft.file.get(), pipe.st_mode & 0777);
        }
        if (!done) rejections.push_back({draft.path, done.failure().message, draft.process});
        // A hook that the user has switched off stays off.
        if (!draft.model.empty() && ::access(draft.model.c_str(), X_OK) != 0) {
            ::fchmod(draft.file.get(), Details::of(draft.file.get()).mode & 0666);
        }
        return true;
    });
    return rejections;
}

}  // namespace cordon::helper::broker

#include "native-helper/broker/git/checked_files.hpp"

#include <fcntl.h>
#include <sys/stat.h>

#include <cstdio>

#include "native-helper/broker/git/remotes.hpp"
#include "native-helper/broker/undo/changes.hpp"
#include "native-helper/clock.hpp"
#include "proto/base/folders.hpp"
#include "proto/rules/git/files.hpp"
#include "proto/rules/git/index.hpp"
#include "proto/rules/links.hpp"
#include "proto/rules/paths.hpp"

namespace cordon::helper::broker {
namespace {

// For a file that no call has named.
Check before_replacing(Context& context, const std::string& path) {
    if (context.holding.entry_at(path) == nullptr &&
        !context.recording.may_go_ahead(recording::Act::removes, path)) {
        return error(cannot_be_undone);
    }
    return {};
}

Check check_content_until(Context& context, int64_t deadline, const std::string& folder,
                          std::string_view name) {
    const Result<std::vector<FolderEntry>> entries = list_folder(folder);
    if (!entries || milliseconds_now() > deadline)
        return error("it would be part of a git folder, and cannot be searched");
    for (const FolderEntry& entry : *entries) {
        const std::string inner = name.empty() ? entry.name : concat(name, "/", entry.name);
        if (entry.is_link ? is_gits_own(inner) : !entry.is_folder && steers_git(inner)) {
            return error("it would give a git folder ", entry.is_link ? "the link " : "the unchecked file ",
                         inner);
        }
        if (!entry.is_folder && git_file_named("/" + entry.name) == GitFile::conflict_list &&
            (!before_replacing(context, join_path(folder, entry.name)) ||
             ::unlink(join_path(folder, entry.name).c_str()) != 0)) {
            return error("it would give a git folder the unchecked file ", inner);
        }
        if (entry.is_folder && is_gits_own(inner + "/"))
            TRY(check_content_until(context, deadline, join_path(folder, entry.name), inner));
    }
    return {};
}

Check install_settings(Context& context, const std::string& target, FileContent wanted,
                       const std::string& cwd) {
    const std::string before = TRY(read_git_file(target)).text;
    const Remotes remotes(context, target);
    wanted.text = remotes.as_stored(before, wanted.text, cwd);
    TRY(check_git_settings(before, wanted.text, remotes));
    TRY(replace_git_file(target, wanted));
    remotes.note_added(before, wanted.text);
    return {};
}

Check secure_indexes(Context& context, const std::string& folder) {
    for (const FolderEntry& entry : TRY(list_folder(folder))) {
        const std::string path = join_path(folder, entry.name);
        if (entry.is_folder || git_file_named(path) != GitFile::index) continue;
        const FileContent index = TRY(read_git_file(path));
        TRY(check_index_at(context, path, index.text));
        TRY(before_replacing(context, path));
        TRY(replace_git_file(path, index));
    }
    return {};
}

// What the command has put there is no reason to refuse, if it can wait for the user instead.
Check hold_or(Objection objection, Context& context, HeldName name) {
    if (objection.is_undecided() || !context.policy->mode.holds() ||
        !context.created->is_own(parent_of(name.path)))
        return objection;
    if (!context.recording.may_go_ahead(recording::Act::gives_away, name.path))
        return error(cannot_be_undone);
    context.holding.has_unmerged_settings = true;
    TRY(context.holding.order({.kind = holding::Order::Kind::keep_back, .kept_back = {std::move(name)}}));
    return {};
}

}  // namespace

Result<FileContent> read_git_file(const std::string& path) {
    const Fd file(::open(path.c_str(), O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY | O_CLOEXEC));
    if (!file && errno == ENOENT) return FileContent();
    struct stat status{};
    if (!file || ::fstat(file.get(), &status) != 0 || !S_ISREG(status.st_mode)) {
        return error("what git obeys must be a readable file");
    }
    Result<std::string> text = read_all(file.get(), git_file_limit);
    if (!text) return error("the file ", text.failure().message);
    return FileContent{std::move(*text), status.st_mode, status.st_mtim};
}

Status replace_git_file(const std::string& target, const FileContent& content) {
    const std::string temporary = target + ".checked";
    ::unlink(temporary.c_str());
    const Fd file(::open(temporary.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600));
    if (!file) return os_error("cannot copy a file of git's");
    const std::array times{timespec{0, UTIME_OMIT}, content.modified};
    if (write_all(file.get(), content.text) && ::fchmod(file.get(), content.mode & 0777) == 0 &&
        ::futimens(file.get(), times.data()) == 0 && ::rename(temporary.c_str(), target.c_str()) == 0) {
        return {};
    }
    const Error cause = os_error("cannot copy a file of git's");
    ::unlink(temporary.c_str());
    return cause;
}

Check install_git_file(Context& context, const std::string& source, const std::string& target,
                       const std::string& cwd) {
    FileContent wanted = TRY(read_git_file(source));
    if (wanted.mode == 0) return Error{{}, ENOENT};
    const GitFile kind = git_file_named(target);
    if (kind == GitFile::settings) return install_settings(context, target, std::move(wanted), cwd);
    if (kind == GitFile::rebase_steps) {
        wanted.text = with_exec_lines_guarded(read_git_file(target).or_empty().text, wanted.text);
    } else if (kind == GitFile::conflict_list) {
        if (!keeps_conflict_list(context, target, wanted.text)) return {};
    } else if (kind == GitFile::index) {
        TRY(check_index_at(context, target, wanted.text));
    } else {
        TRY(check_git_file(target, wanted.text));
    }
    TRY(replace_git_file(target, wanted));
    return {};
}

Check check_index_at(Context& context, std::string_view path, std::string_view text) {
    std::string_view folder = parent_of(path);
    if (FileStatus::of(AT_FDCWD, join_path(folder, "commondir")).type != 0)
        folder = parent_of(parent_of(folder));
    const std::string file = join_path(folder, "config");
    const Result<std::string> hosts = context.holding.read_hosts_file(file);
    if (!hosts && context.holding.entry_at(file) != nullptr) return hosts.failure();
    const std::string& settings = hosts.or_empty();
    // A copy can bring the index before the settings that name its hash.
    if (!settings.empty() || !check_git_index(text, sha256_name_size))
        TRY(check_git_index(text, object_name_size(settings)));
    return {};
}

bool keeps_conflict_list(Context& context, const std::string& target, std::string_view list) {
    // Only a top repository's work tree stays where it is.
    std::string tree;
    for (const std::string& top : context.policy->tops) {
        const std::optional<Repository> repository = repository_at(top, *context.policy);
        const bool is_hosts = context.holding.entry_at(join_path(top, ".git")) == nullptr;
        if (is_hosts && repository && repository->folder == parent_of(target)) tree = repository->tree;
    }
    const auto is_commands = [&](std::string_view record) {
        const std::string file = normal_path(join_path(tree, conflicted_path(record)));
        return !tree.empty() && file != tree && locate(file).path == file &&
               !context.guard.judge_reading(file).denies() &&
               contains(std::array{Ruling::Kind::allowed, Ruling::Kind::held},
                        context.guard.judge(Operation::write, file, *context.created).kind);
    };
    context.lock.note_new_settings();
    if (list.size() <= git_settings_limit && std::ranges::all_of(split(list, '\0'), is_commands)) return true;
    ::unlink(target.c_str());
    context.reporter.report({DenialKind::write, target, {Reason::git_rerere_list}});
    return false;
}

Check check_git_content(Context& context, const std::string& folder, std::string_view name) {
    // The brokers of this tree wait meanwhile.
    constexpr int64_t longest_search_ms = 2000;
    return check_content_until(context, milliseconds_now() + longest_search_ms, folder, name);
}

Check secure_git_folder(Context& context, const std::string& folder, const std::string& destination) {
    const auto is_there = [&](std::string_view name, mode_t& type) {
        type = FileStatus::of(AT_FDCWD, join_path(folder, name)).type;
        return type != 0 || errno != ENOENT;
    };
    mode_t type = 0;
    if (is_there("commondir", type)) {
        return error("it would make a git folder that cannot be searched, or points at other settings");
    }
    if (context.holding.hides_hosts_content_in(folder))
        return error("it would make a git folder of one that has held changes; see `cordon review`");
    const auto is_held = [&](std::string_view name) {
        return context.holding.is_only_inside(join_path(folder, name));
    };
    if (is_there("hooks", type) && !is_held("hooks")) {
        const Result<std::vector<FolderEntry>> hooks = list_folder(join_path(folder, "hooks"));
        const auto is_sample = [](const FolderEntry& hook) { return hook.name.ends_with(".sample"); };
        if (!S_ISDIR(type) || !hooks || !std::ranges::all_of(*hooks, is_sample)) {
            TRY(hold_or(error("it would make a git folder with live hooks"), context,
                        {join_path(folder, "hooks"), "git"}));
        }
    }
    for (const RelativeHooks& hooks : context.policy->relative_hooks) {
        if (hooks.is_global && hooks.path != "hooks" && is_there(split(hooks.path, '/').front(), type)) {
            return error("it would make a git folder with hooks where core.hooksPath looks");
        }
    }
    TRY(check_git_content(context, folder, ""));
    TRY(secure_indexes(context, folder));
    // A folder of that name is no settings file to git.
    if (context.policy->mode.allows_any_git_setting() || !is_there("config", type) || S_ISDIR(type) ||
        is_held("config"))
        return {};
    const std::string path = join_path(folder, "config");
    FileContent settings = TRY(read_git_file(path));
    const Remotes remotes(context, join_path(destination, "config"), folder);
    settings.text = remotes.as_stored("", settings.text);
    if (const Check harmless = check_git_settings("", settings.text, remotes); !harmless) {
        return hold_or(harmless.failure().after("it would make a git folder, in whose config "), context,
                       {.path = path, .tool = "git", .is_settings = true});
    }
    TRY(before_replacing(context, path));
    TRY(replace_git_file(path, settings));
    remotes.note_added("", settings.text);
    return {};
}

bool is_submodule(std::string_view git_folder, const FileFacts& facts) {
    const std::string name(Guard::name_in_git_folder(git_folder, facts).value_or(""));
    return name.starts_with("modules/");
}

}  // namespace cordon::helper::broker

#include "proto/rules/git/files.hpp"

#include "proto/json/field.hpp"
#include "proto/rules/git/config.hpp"
#include "proto/rules/git/index.hpp"
#include "proto/rules/paths.hpp"
#include "proto/wire/broker_policy.hpp"

namespace cordon {
namespace {

constexpr std::array<Named<GitFile>, 5> interrupted_work{{
    {"rebase-merge/git-rebase-todo", GitFile::rebase_steps},
    {"rebase-merge/strategy", GitFile::merge_strategy},
    {"rebase-apply/strategy", GitFile::merge_strategy},
    {"rebase-apply/apply-opt", GitFile::apply_options},
    {"sequencer/opts", GitFile::sequencer_options},
}};

bool is_one_of(std::string_view word, std::initializer_list<std::string_view> words) {
    return contains(words, word);
}

bool skip(std::string_view& text, std::string_view start) {
    const bool is_there = text.starts_with(start);
    if (is_there) text.remove_prefix(start.size());
    return is_there;
}

// Any other is a program, git-merge-NAME.
Status check_strategy(std::string_view name) {
    if (is_one_of(name, {"", "ort", "recursive", "resolve", "octopus", "ours", "subtree"})) return {};
    return error("git would run the merge strategy ", quote(name), " when you continue");
}

Status check_sequencer_options(std::string_view text) {
    const GitConfig options = parse_git_config(text);
    if (!options.is_whole || contains(text, '\0')) return error("it is not a well-formed git settings file");
    for (const GitSetting& each : options.settings) {
        if (each.key == "strategy") TRY(check_strategy(each.value.value_or("")));
    }
    return {};
}

// What git am passes on. git apply has others, which write where they are told.
Status check_apply_options(std::string_view text) {
    constexpr std::array<std::string_view, 9> known{"'--whitespace=",
                                                    "'--ignore-space-change'",
                                                    "'--ignore-whitespace'",
                                                    "'--directory=",
                                                    "'--exclude=",
                                                    "'--include=",
                                                    "'--reject'",
                                                    "'-C",
                                                    "'-p"};
    for (std::string_view rest = trim(text); !rest.empty();) {
        const size_t end = rest.find('\'', 1);
        const bool is_known =
            std::ranges::any_of(known, [&](std::string_view start) { return rest.starts_with(start); });
        if (!is_known || end == std::string_view::npos)
            return error("git apply would be given an unusual option");
        rest = trim(rest.substr(end + 1));
    }
    return {};
}

// Releases of git-lfs differ in the message, and in what prints it.
bool is_lfs_hook(std::string_view name, std::string_view text) {
    if (!skip(text, "#!/bin/sh\ncommand -v git-lfs >/dev/null 2>&1 || { ") ||
        (!skip(text, R"(echo >&2 ")") && !skip(text, R"(printf >&2 "\n%s\n\n" ")"))) {
        return false;
    }
    const std::string_view message = text.substr(0, text.find('"'));
    return replace_all(message, "\\n", "").find_first_of(std::string_view("$`\\\0", 4)) ==
               std::string::npos &&
           text.substr(message.size()) == concat("\"; exit 2; }\ngit lfs ", name, " \"$@\"\n");
}

}  // namespace

GitFile git_file_named(std::string_view path) {
    const std::string name = ascii_lower(base_name(path));
    if (name == "config" || name == "config.worktree") return GitFile::settings;
    if (name == "index" || name.starts_with("sharedindex.")) return GitFile::index;
    if (name == "merge_rr") return GitFile::conflict_list;
    if (is_one_of(name, {"pre-push", "post-checkout", "post-commit", "post-merge"})) return GitFile::lfs_hook;
    for (const auto& [last_two, kind] : interrupted_work) {
        if (last_two.ends_with(name) &&
            last_two == concat(ascii_lower(base_name(parent_of(path))), "/", name))
            return kind;
    }
    return GitFile::other;
}

bool is_interrupted_work(GitFile kind) {
    return std::ranges::count(interrupted_work, kind, &Named<GitFile>::value) > 0;
}

// From githooks(5).
bool is_hook_name(std::string_view name) {
    const std::string lower = ascii_lower(name);
    std::string_view rest = lower;
    if (skip(rest, "pre-") || skip(rest, "post-")) {
        return is_one_of(rest, {"applypatch", "commit", "merge-commit", "rebase", "checkout", "merge", "push",
                                "receive", "update", "auto-gc", "rewrite", "index-change"});
    }
    return is_one_of(rest, {"applypatch-msg", "prepare-commit-msg", "commit-msg", "update", "proc-receive",
                            "reference-transaction", "push-to-checkout", "sendemail-validate"});
}

// Other folders in a bare repository can be work trees.
bool is_gits_own(std::string_view relative) {
    const size_t slash = relative.find('/');
    // git init makes a link called tXXXXXX, to learn whether links work.
    if (slash == std::string_view::npos) return relative.size() != 7 || !relative.starts_with('t');
    return is_one_of(ascii_lower(relative.substr(0, slash)),
                     {"objects", "refs", "reftable", "logs", "info", "worktrees", "modules", "remotes",
                      "branches", "rebase-merge", "rebase-apply", "sequencer", "rr-cache", "lost-found",
                      "notes_merge_worktree", "lfs"});
}

bool steers_git(std::string_view relative) {
    const std::string lower = ascii_lower(relative);
    const std::vector<std::string_view> names = split(lower, '/');
    // The old way to define a remote.
    if (names.size() == 2 && is_one_of(names.front(), {"remotes", "branches"})) return true;
    const bool is_placed = names.size() == 2 || (names.size() == 4 && names.front() == "worktrees");
    return is_placed && is_interrupted_work(git_file_named("/" + lower));
}

Status check_git_file(std::string_view path, std::string_view text) {
    switch (git_file_named(path)) {
    case GitFile::merge_strategy:
        return check_strategy(text.ends_with('\n') ? text.substr(0, text.size() - 1) : text);
    case GitFile::sequencer_options: return check_sequencer_options(text);
    case GitFile::apply_options: return check_apply_options(text);
    case GitFile::lfs_hook:
        if (is_lfs_hook(base_name(path), text)) return {};
        return error("git would run it as a hook, and it is not the one that git-lfs installs");
    default: return error(cannot_be_checked);
    }
}

std::string_view conflicted_path(std::string_view record) {
    const size_t tab = record.find('\t');
    const bool is_plain = tab != std::string_view::npos && stays_in_work_tree(record.substr(tab + 1));
    return is_plain ? record.substr(tab + 1) : std::string_view();
}

std::string with_exec_lines_guarded(std::string_view before, std::string_view steps) {
    const std::string test = concat(". ", inside_marker, " || exit; ");
    std::vector<std::string_view> users = split(before, '\n');
    std::ranges::sort(users);
    std::string guarded;
    while (!steps.empty()) {
        const std::string_view line = steps.substr(0, steps.find('\n'));
        steps.remove_prefix(std::min(line.size() + 1, steps.size()));
        const auto after_blanks = [](std::string_view text) {
            return text.substr(std::min(text.find_first_not_of(" \t"), text.size()));
        };
        std::string_view command = after_blanks(line);
        const bool runs = skip(command, "exec") || skip(command, "x");
        command = after_blanks(command);
        const bool stays = !runs || std::ranges::binary_search(users, line);
        skip(command, test);
        guarded += stays ? concat(line, "\n") : concat("exec ", test, command, "\n");
    }
    return guarded;
}

}  // namespace cordon

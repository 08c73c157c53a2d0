#include "orchestrator/policy/commands/exclusion.hpp"

#include <sys/stat.h>
#include <unistd.h>

#include "orchestrator/policy/commands/shell/plain_words.hpp"
#include "orchestrator/policy/commands/shell/wrappers.hpp"
#include "orchestrator/policy/resolve/files.hpp"
#include "orchestrator/policy/resolve/mount_table.hpp"
#include "orchestrator/support/shell_word.hpp"
#include "proto/rules/glob.hpp"
#include "proto/rules/paths.hpp"

namespace cordon {
namespace {

constexpr std::string_view usual_path = "/usr/local/bin:/usr/bin:/bin";

// Tells whether a command, in this run or an earlier one, could have chosen what a path leads to.
class Suspicion {
public:
    explicit Suspicion(const Policy& policy)
        : policy_(&policy), mounts_(read_small_file("/proc/self/mountinfo").value_or("")) {}

    bool falls_on(const std::string& path) const {
        const Location at = locate(path);
        return is_exposed(at.path) || backs_out_of_exposed_folder(path) ||
               std::ranges::any_of(at.links, [&](const Link& link) { return is_exposed(link.path); });
    }

private:
    // Denials do not count: a policy file is write-protected only while it is in use.
    bool is_in_writable_tree(std::string_view path) const {
        return is_within(path, policy_->project) ||
               std::ranges::any_of(policy_->rules.allow(), [&](const PathRule& rule) {
                   return names_writing(rule.access) && is_within(path, rule.path);
               });
    }

    // What /dev/fd and /proc/self lead to depends on who asks.
    bool is_exposed(const std::string& path) const {
        if (is_in_writable_tree(path) || is_within(path, "/dev") || is_within(path, "/proc")) return true;
        return std::ranges::any_of(mounts_.aliases(path), [&](const MountTable::Alias& alias) {
            return alias.of == path && is_in_writable_tree(alias.path) &&
                   is_same_file(std::string(parent_of(alias.path)), std::string(parent_of(path)));
        });
    }

    // In PROJECT/x/../../file, x can be a link at one moment and a folder at the next.
    bool backs_out_of_exposed_folder(const std::string& path) const {
        for (size_t at = path.find("/.."); at != std::string::npos; at = path.find("/..", at + 1)) {
            const std::string folder = locate(path.substr(0, at + 1)).path;
            if (!is_within(policy_->workspace, folder) && is_exposed(folder)) return true;
        }
        return false;
    }

    const Policy* policy_;
    MountTable mounts_;
};

bool is_regular_file(const std::string& path) {
    struct stat status{};
    return ::stat(path.c_str(), &status) == 0 && S_ISREG(status.st_mode);
}

// Unlike UserContext::search_path, with the relative and empty entries, as a shell has it.
std::vector<std::string> path_entries(const UserContext& caller) {
    const Environment& environment = caller.trusted().environment;
    const auto variable = environment.find("PATH");
    const std::string_view path = variable != environment.end() ? variable->second : usual_path;
    std::vector<std::string> entries(1);
    for (const char letter : path) {
        if (letter == ':') {
            entries.emplace_back();
        } else {
            entries.back() += letter;
        }
    }
    return entries;
}

Result<std::string> find_program(const std::string& name, const UserContext& caller,
                                 const Suspicion& suspicion) {
    for (const std::string& entry :
         contains(name, '/') ? std::vector<std::string>(1) : path_entries(caller)) {
        const std::string path = join_path(join_path(caller.workspace, entry), name);
        if (!is_regular_file(path) || ::access(path.c_str(), X_OK) != 0) continue;
        // The last name stays, since programs such as rustup's proxies go by it.
        std::string settled = join_path(locate(parent_of(path)).path, base_name(path));
        if (suspicion.falls_on(path) || suspicion.falls_on(settled)) {
            return error(quote(path), " is in, or reached through, the project or a writable folder");
        }
        return settled;
    }
    return error("there is no program ", quote(name));
}

Environment outside_environment(const UserContext& caller, const Suspicion& suspicion) {
    Environment environment = caller.environment;
    // Whoever asks for the command must not steer it with the likes of LD_PRELOAD.
    for (const std::string& name : caller.offered) environment.erase(name);
    if (caller.before_offers) environment = caller.before_offers->environment;
    std::vector<std::string> folders = path_entries(caller);
    std::erase_if(folders, [&](const std::string& folder) {
        return !folder.starts_with('/') || suspicion.falls_on(folder);
    });
    // An empty PATH would mean the current folder.
    environment["PATH"] = folders.empty() ? "/dev/null" : join(folders, ":");
    return environment;
}

Result<std::vector<std::string>> simple_command(shell::Words argv) {
    std::optional<std::vector<std::string>> words(std::in_place, argv.begin(), argv.end());
    if (const auto script = shell::shell_string(argv)) words = shell::plain_words(*script);
    if (!words) return error("the line is not one simple command of plain words");
    if (shell::is_wrapper(*words)) return error("it is run through ", quote(words->front()));
    return std::move(*words);
}

// A last " *" or ":*" also stands for no more words.
bool matches_line(std::string_view pattern, std::span<const std::string> words) {
    std::vector<std::string> quoted;
    std::ranges::transform(words, std::back_inserter(quoted), shell_word);
    const std::string line = join(quoted, " ");
    const bool is_open = pattern.ends_with(" *") || pattern.ends_with(":*");
    if (is_open) pattern.remove_suffix(2);
    const std::string glob = replace_all(quote_wildcards(pattern), "\\*", "*");
    return name_matches(glob, line) || (is_open && name_matches(glob + " *", line));
}

}  // namespace

Result<std::vector<std::string>> parse_excluded(std::string_view entry) {
    entry = trim(entry);
    if (entry.empty()) return error("is empty");
    if (entry.ends_with(":*") || entry.ends_with(" *")) entry.remove_suffix(2);
    std::optional<std::vector<std::string>> words = shell::plain_words(entry);
    if (!words) {
        return error(R"(must be the plain words that a command starts with, such as "docker compose")");
    }
    return std::move(*words);
}

Status check_unsandboxed_allowed(const Policy& policy) {
    const std::optional<std::string>& file = policy.commands.unsandboxed_allowed_by;
    if (!file) return error("the policy does not set allowUnsandboxed");
    if (!file->starts_with('/') || !is_regular_file(*file)) {
        return error("allowUnsandboxed counts only in a regular file");
    }
    if (Suspicion(policy).falls_on(*file)) {
        return error("allowUnsandboxed is set by ", quote(*file),
                     ", which a command could have written; keep it outside the project and the writable "
                     "folders");
    }
    return {};
}

bool matches_excluded(const CommandPattern& entry, std::span<const std::string> words) {
    if (entry.is_whole_line) return matches_line(trim(entry.text), words);
    const Result<std::vector<std::string>> start = parse_excluded(entry.text);
    return start && words.size() >= start->size() && std::ranges::equal(*start, words.first(start->size()));
}

Result<OutsideCommand> exclude(std::span<const std::string> argv, const CommandPattern& entry,
                               const Policy& policy, const UserContext& caller) {
    TRY(check_unsandboxed_allowed(policy));
    std::vector<std::string> words = TRY(simple_command(argv));
    if (!matches_excluded(entry, words)) {
        return error("the program is not named exactly ",
                     quote(trim(entry.text).substr(0, trim(entry.text).find_first_of(" :"))));
    }
    const Suspicion suspicion(policy);
    words.front() = TRY(find_program(words.front(), caller, suspicion));
    return OutsideCommand{std::move(words), outside_environment(caller, suspicion)};
}

}  // namespace cordon

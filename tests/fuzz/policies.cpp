// Policies, settings, manifests and command lines; globs; git's settings.
#include <fnmatch.h>

#include "orchestrator/policy/commands/blocked_pattern.hpp"
#include "orchestrator/policy/commands/shell/plain_words.hpp"
#include "orchestrator/policy/formats/formats.hpp"
#include "orchestrator/support/failure.hpp"
#include "orchestrator/tokens/bounds.hpp"
#include "orchestrator/tools/canonical_json.hpp"
#include "orchestrator/tools/manifest.hpp"
#include "proto/rules/git/address.hpp"
#include "proto/rules/git/files.hpp"
#include "proto/rules/git/index.hpp"
#include "proto/rules/git/keys.hpp"
#include "proto/rules/git/merge.hpp"
#include "proto/rules/glob.hpp"
#include "proto/rules/glob_set.hpp"
#include "proto/rules/paths.hpp"
#include "tests/fuzz/fuzz.hpp"

namespace cordon::fuzz {
namespace {

UserContext nobody() {
    return {.workspace = "/nonexistent/project", .home = "/nonexistent", .holds_token = false};
}

Bounds bounds_in(Json stored) {
    Document document(std::move(stored), "stored");
    Bounds bounds = read_bounds(document.root());
    or_throw(document.status());
    return bounds;
}

void check_bounds(Bounds bounds) {
    // As bounds_of leaves it.
    PolicySpec& spec = bounds.spec;
    spec.allow = spec.deny = spec.sockets = spec.devices = {};
    if (!spec.syscalls) spec.syscalls = default_syscalls();
    if (!spec.network.parents) spec.network.parents.emplace();

    const Json stored = stored_form(bounds);
    require_round_trip(stored);
    const Bounds again = bounds_in(stored);
    const std::optional<std::string> more = excess(again, again);
    require(!more, "a token's ceiling is within itself", more.value_or(""));
}

void check_settings(std::string_view text, Format format) {
    PolicyFiles files{{"/nonexistent/project/.claude/policy", std::string(text)}};
    const PolicySpec spec = load_policy(".claude/policy", format, nobody(), files);
    for (const std::string& notice : spec.notices) require_printable(notice);
    check_bounds({.spec = spec});
}

void check_manifest(std::string_view text) {
    const Json manifest = or_throw(parse_json(text, "manifest"));
    require_round_trip(manifest);
    const std::string canonical = canonical_json(manifest);
    require_same(canonical, canonical_json(parse_json(canonical, "canonical").value()),
                 "what is signed is canonical");

    const Tool tool = read_manifest(manifest, "manifest", nobody());
    for (const Grant& grant : tool.grants) {
        const std::string shown = describe(grant);
        for (const std::string_view line : split(shown, '\n')) {
            require(line.starts_with("  "), "a manifest cannot add a line of its own", line);
            require_printable(line);
        }
        require(covers(tool, grant, {}), "what was granted is not asked for again", shown);
    }
}

void check_written_form(std::string_view text, const auto& parse) {
    const std::string written = to_text(to_json(or_throw(parse(text))));
    const auto again = parse(written);
    require(again && to_text(to_json(*again)) == written, "a written policy reads back the same", written);
}

// Lines: an entry of `commands.blocked`, and shell text.
void check_command_line(std::string_view input) {
    Result<BlockedPattern> blocked = BlockedPattern::parse(take_line(input));
    const std::vector<std::string> argv{"sh", "-c", std::string(input)};
    shell::for_each_invocation(argv, [&](const shell::Invocation& invocation) {
        require(invocation.depth <= shell::deepest, "nesting is bounded");
        if (blocked) blocked->advance(invocation);
    });

    // Behind a program's name, no word is a keyword.
    const std::string line = concat("program ", input);
    const std::optional<std::vector<std::string>> words = shell::plain_words(line);
    if (!words) return;
    std::vector<shell::Command> commands;
    const bool is_whole =
        shell::read_script(line, 0, [&](const shell::Command& each) { commands.push_back(each); });
    require(
        is_whole && commands.size() == 1 && commands[0].words == *words && commands[0].redirections.empty(),
        "what may leave the sandbox is read the same way when it is checked for blocking", line);
}

GlobSet::State walk(const GlobSet& globs, GlobSet::State state, std::string_view path) {
    for (const std::string_view name : split(path, '/')) state = globs.step(state, name);
    return state;
}

bool path_matches(std::string_view pattern, std::string_view path) {
    GlobSet globs;
    const GlobSet::State start = globs.add(pattern, 0);
    return !globs.matches(walk(globs, start, path)).empty();
}

// Where the C library has no extensions, and no ruling of its own on malformed patterns.
bool is_portable(std::string_view pattern, std::string_view name) {
    const auto is_ascii = [](char letter) { return letter > 0 && letter <= '~'; };
    return std::ranges::all_of(concat(pattern, name), is_ascii) && !contains(pattern, '[') &&
           !pattern.ends_with('\\');
}

struct NowhereToReach final : SettingsContext {
    Check reach(std::string_view /*address*/, bool /*for_sending*/) const override { return error("is far"); }
    bool is_commands_own(std::string_view /*remote*/, std::string_view /*address*/) const override {
        return false;
    }
};

}  // namespace

// A line that says what it is, then the text.
void policy(std::string_view input) {
    const std::string_view kind = take_line(input);
    try {
        if (kind == "policy") check_settings(input, Format::native);
        if (kind == "settings") check_settings(input, Format::settings);
        if (kind == "manifest") check_manifest(input);
        if (kind == "bounds") check_bounds(bounds_in(or_throw(parse_json(input, "stored"))));
        if (kind == "helper")
            check_written_form(input,
                               [](std::string_view text) { return parse_helper_policy(text, "helper"); });
        if (kind == "broker") check_written_form(input, parse_broker_policy);
        if (kind == "shell") check_command_line(input);
    } catch (const Failure& failure) {
        require_printable(failure.what());
    }
}

// Lines: a path, and two patterns.
void glob(std::string_view input) {
    const std::string path(take_line(input));
    const std::string pattern(take_line(input));
    const bool as_name = name_matches(pattern, path);
    if (is_portable(pattern, path)) {
        require(as_name == (::fnmatch(pattern.c_str(), path.c_str(), 0) == 0),
                "a glob means what it does to fnmatch");
    }
    std::string quoted;
    for (const char letter : path)
        quoted += concat(contains(std::string_view("*?[\\"), letter) ? "\\" : "", letter);
    require(name_matches(quoted, path) && name_matches("*", path), "any name can be matched", path);

    GlobSet both;
    const GlobSet::State first = both.add(pattern, 0);
    const GlobSet::State start = GlobSet::merge(first, both.add(input, 1));
    const std::vector<size_t> tags = both.matches(walk(both, start, path));
    const bool alone = path_matches(pattern, path);
    require(contains(tags, 0U) == alone && contains(tags, 1U) == path_matches(input, path),
            "patterns match together as they do alone");
    require(!alone || path_matches("**/" + pattern, "folder/" + path), "** takes any folder");

    const std::string normal = normal_path("/" + path);
    require(normal_path(normal) == normal && !contains(split(normal, '/'), "..") &&
                is_within(normal, parent_of(normal)),
            "a normal path is canonical", normal);
}

// A repository's settings, a form feed, and what a command would have in their place.
void git_config(std::string_view input) {
    const std::string_view before = input.substr(0, input.find('\f'));
    const std::string after =
        without_new_work_tree(before, std::string(input.substr(std::min(before.size() + 1, input.size()))));
    const std::vector<GitSetting> old_settings = parse_git_config(before).settings;
    const GitConfig again = parse_git_config(format_git_config(old_settings));
    require(again.is_whole && again.settings == old_settings, "written settings read back the same",
            format_git_config(old_settings));
    for (const GitSetting& setting : old_settings) {
        if (const auto address = parse_git_address(setting.value.value_or(""))) {
            require(address->path.empty() != address->host_and_port.empty(),
                    "an address has a host or a path", *setting.value);
        }
        const std::string path = git_path(setting, "/folder", "/home");
        require(path.empty() || (path.starts_with('/') && !contains(path, '\0')), "a path is absolute", path);
    }

    const std::string steps = with_exec_lines_guarded("", after);
    require(with_exec_lines_guarded("", steps) == steps, "steps are guarded once", steps);

    // With a signature, or nearly every input would be passed as no index at all.
    const Status index = check_git_index(concat("DIRC", input), object_name_size(before));
    if (!index) require_printable(index.failure().message);

    const std::string merged = with_harmless_changes(std::string(before), after, NowhereToReach()).value();
    require(merged == before || check_git_settings(before, merged, NowhereToReach()),
            "what is merged is harmless", merged);

    const Check allowed = check_git_settings(before, after, NowhereToReach());
    if (!allowed) return require_printable(allowed.failure().message);
    for (const GitSetting& setting : parse_git_config(after).settings) {
        const bool is_harmless =
            rule_for(setting) != nullptr && setting.key != "url" && setting.key != "pushurl";
        const auto is_same = [&](const GitSetting& old) {
            return old.is(setting.section, setting.key) && old.subsection == setting.subsection &&
                   old.value.value_or("true") == setting.value.value_or("true");
        };
        require(is_harmless || std::ranges::any_of(old_settings, is_same), "only harmless settings are added",
                setting.key);
    }
}

}  // namespace cordon::fuzz

#include "proto/rules/git_settings.hpp"

#include "proto/rules/git_config.hpp"

namespace cordon {
namespace {

// HELPER::ADDRESS names a program, and a leading dash could be taken for an option of ssh's.
bool is_plain_address(std::string_view value) {
    const size_t helper_end = value.find("::");
    const bool names_helper = helper_end != std::string_view::npos && value.find_first_of("/[") > helper_end;
    return !names_helper && !value.starts_with('-') && value.find("://-") == std::string_view::npos;
}

// A strategy names a program.
bool are_plain_merge_options(std::string_view value) {
    constexpr auto plain =
        std::to_array<std::string_view>({"--ff", "--no-ff", "--ff-only", "--squash", "--commit",
                                         "--no-commit", "--no-edit", "--log", "--no-log"});
    return std::ranges::all_of(split(value, ' '),
                               [&](std::string_view word) { return contains(plain, word); });
}

bool has_harmless_key(const GitSetting& setting, const BrokerPolicy& policy) {
    const std::string section = concat(setting.section, setting.subsection ? ".NAME." : ".");
    return contains(policy.harmless_git_keys, section + setting.key) ||
           contains(policy.harmless_git_keys, section + "*");
}

bool is_harmless(const GitSetting& setting, const BrokerPolicy& policy) {
    if (!has_harmless_key(setting, policy)) return false;
    const std::string value = setting.value.value_or("");
    if (setting.key == "mergeoptions") return are_plain_merge_options(value);
    const bool is_address =
        contains(std::array{"url", "pushurl", "remote", "pushremote", "pushdefault"}, setting.key);
    return !is_address || is_plain_address(value);
}

}  // namespace

std::string without_new_work_tree(std::string_view before, std::string after) {
    constexpr std::string_view line = "\n\tworktree = ";
    const size_t at = after.find(line);
    if (at != std::string::npos && before.find(line) == std::string_view::npos) {
        after.erase(at, after.find('\n', at + 1) - at);
    }
    return after;
}

Status check_git_settings(std::string_view before, std::string_view after, const BrokerPolicy& policy) {
    GitConfig old_config = parse_git_config(before);
    GitConfig new_config = parse_git_config(after);
    // git would cut a name short at a NUL, and so read another key.
    if (!new_config.is_whole || contains(after, '\0')) {
        return error("it is not a well-formed git settings file");
    }
    // It decides which folder a relative hooksPath starts from.
    const bool is_bare_fixed = std::ranges::any_of(old_config.settings, [](const GitSetting& each) {
        return each.is_include() || each.is("core", "hookspath");
    });
    // A later value would override the user's own.
    const bool are_merge_options_fixed =
        std::ranges::any_of(old_config.settings, [&](const GitSetting& each) {
            return each.is_include() || (each.key == "mergeoptions" && !is_harmless(each, policy));
        });
    for (GitConfig* config : {&old_config, &new_config}) {
        std::erase_if(config->settings, [&](const GitSetting& each) {
            return is_harmless(each, policy) && !(is_bare_fixed && each.is("core", "bare")) &&
                   !(are_merge_options_fixed && each.key == "mergeoptions");
        });
    }
    // In order, since the last value of a key counts.
    const auto [old_one, new_one] = std::ranges::mismatch(old_config.settings, new_config.settings);
    const bool has_new = new_one != new_config.settings.end();
    if (!has_new && old_one == old_config.settings.end()) return {};
    const GitSetting& changed =
        has_new && new_config.settings.size() >= old_config.settings.size() ? *new_one : *old_one;
    const std::string key =
        concat(changed.section, ".", changed.subsection ? *changed.subsection + "." : "", changed.key);
    if (has_harmless_key(changed, policy))
        return error("this value of ", quote(key), " is not known to be harmless");
    return error(quote(key), " is not a git setting that is known to be harmless");
}

}  // namespace cordon

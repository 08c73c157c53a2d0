#include "proto/rules/git/merge.hpp"

#include <tuple>

namespace cordon {
namespace {

using Key = std::tuple<const std::string&, const std::optional<std::string>&, const std::string&>;

Key key_of(const GitSetting& setting) {
    return {setting.section, setting.subsection, setting.key};
}

bool share_a_section(const GitSetting& left, const GitSetting& right) {
    return left.section == right.section && left.subsection == right.subsection;
}

// The values of one key keep their order.
std::vector<const GitSetting*> by_key(const std::vector<GitSetting>& settings) {
    std::vector<const GitSetting*> sorted;
    sorted.reserve(settings.size());
    for (const GitSetting& each : settings) sorted.push_back(&each);
    std::ranges::sort(sorted, [](const GitSetting* left, const GitSetting* right) {
        return key_of(*left) != key_of(*right) ? key_of(*left) < key_of(*right) : left < right;
    });
    return sorted;
}

std::string with_values(std::string text, const GitSetting& key, const std::vector<GitSetting>& values) {
    if (!text.empty() && !text.ends_with('\n')) text += '\n';
    const GitConfig config = parse_git_config(text);
    std::optional<size_t> place;
    for (size_t i = config.settings.size(); i-- > 0;) {
        const auto [start, end] = config.spans[i];
        if (key_of(config.settings[i]) == key_of(key)) {
            const size_t line = text.find_last_not_of(" \t", start - 1) + 1;
            text.erase(line, end - line);
            place = line;
        } else if (!place && share_a_section(config.settings[i], key)) {
            place = end;
        }
    }
    const std::string lines = format_git_config(values);
    if (!place) return text + lines;
    return text.insert(*place, lines.substr(lines.find('\n') + 1));
}

// On the host, git would take that name for a path.
bool names_a_held_remote(const GitSetting& key, std::string_view candidate,
                         const std::vector<GitSetting>& wanted) {
    const auto defines = [](const std::vector<GitSetting>& settings, const GitSetting& naming) {
        return std::ranges::any_of(settings, [&](const GitSetting& each) {
            return each.section == "remote" && each.subsection == naming.value;
        });
    };
    return contains(std::array{"remote", "pushremote", "pushdefault"}, key.key) &&
           std::ranges::any_of(wanted, [&](const GitSetting& each) {
               return key_of(each) == key_of(key) && defines(wanted, each) &&
                      !defines(parse_git_config(candidate).settings, each);
           });
}

// Half of a remote or a submodule would mean something else than the whole.
std::vector<std::vector<GitSetting>> in_groups(const std::vector<GitSetting>& keys) {
    std::vector<std::vector<GitSetting>> groups;
    for (const GitSetting& key : keys) {
        const bool is_part = key.subsection && (key.section == "remote" || key.section == "submodule");
        if (groups.empty() || !is_part || !share_a_section(groups.back().back(), key)) groups.emplace_back();
        groups.back().push_back(key);
    }
    return groups;
}

}  // namespace

std::optional<std::vector<GitSetting>> changed_git_keys(std::string_view before, std::string_view after) {
    if (std::max(before.size(), after.size()) > git_settings_limit) return std::nullopt;
    const std::array versions{parse_git_config(before), parse_git_config(after)};
    if (!versions[0].is_whole || !versions[1].is_whole || contains(before, '\0') || contains(after, '\0'))
        return std::nullopt;
    const std::array sorted{by_key(versions[0].settings), by_key(versions[1].settings)};
    const auto key_at = [](const GitSetting* each) { return key_of(*each); };
    const auto value_at = [](const GitSetting* each) { return each->value; };
    std::vector<GitSetting> keys;
    for (size_t side = 0; side < sorted.size(); ++side) {
        for (auto next = sorted.at(side).begin(); next != sorted.at(side).end();) {
            const GitSetting& each = **next;
            const auto own = std::ranges::equal_range(sorted.at(side), key_of(each), {}, key_at);
            const auto other = std::ranges::equal_range(sorted.at(1 - side), key_of(each), {}, key_at);
            if (side == 0 ? !std::ranges::equal(own, other, {}, value_at, value_at) : other.empty())
                keys.push_back({each.section, each.subsection, each.key, {}});
            next = own.end();
        }
    }
    std::ranges::sort(keys, {}, key_of);
    return keys;
}

std::string with_git_values(std::string text, std::string_view source, std::span<const GitSetting> keys) {
    const std::vector<GitSetting> settings = parse_git_config(source).settings;
    for (const GitSetting& key : keys) {
        std::vector<GitSetting> values;
        std::ranges::copy_if(settings, std::back_inserter(values),
                             [&](const GitSetting& each) { return key_of(each) == key_of(key); });
        text = with_values(std::move(text), key, values);
    }
    return text;
}

Result<std::string, Objection> with_harmless_changes(const std::string& before, const std::string& after,
                                                     const SettingsContext& context) {
    // Each is checked together with those before it.
    constexpr size_t most_keys = 200;
    const Check whole = check_git_settings(before, after, context);
    if (whole) return after;
    if (whole.failure().is_undecided()) return whole.failure();
    std::vector<GitSetting> keys = changed_git_keys(before, after).value_or(std::vector<GitSetting>());
    keys.resize(std::min(keys.size(), most_keys));
    std::vector<std::vector<GitSetting>> groups = in_groups(keys);
    const std::vector<GitSetting> wanted = parse_git_config(after).settings;
    std::string merged = before;
    // A branch can name a remote that comes after it.
    for (int round = 0; round < 2; ++round) {
        for (std::vector<GitSetting>& group : groups) {
            if (group.empty()) continue;
            std::string candidate = with_git_values(merged, after, group);
            if (names_a_held_remote(group.front(), candidate, wanted)) continue;
            const Check harmless = check_git_settings(before, candidate, context);
            if (harmless.failure().is_undecided()) return harmless.failure();
            if (!harmless) continue;
            merged = std::move(candidate);
            group.clear();
        }
    }
    return merged;
}

}  // namespace cordon

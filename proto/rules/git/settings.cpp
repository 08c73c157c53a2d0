#include "proto/rules/git/settings.hpp"

#include <cctype>
#include <tuple>

#include "proto/rules/git/keys.hpp"

namespace cordon {
namespace {

using Values = std::vector<std::string>;

std::string name_of(const GitSetting& setting) {
    return quote(
        concat(setting.section, ".", setting.subsection ? *setting.subsection + "." : "", setting.key));
}

GitSetting sibling(const GitSetting& setting, std::string key) {
    return {setting.section, setting.subsection, std::move(key), {}};
}

// One version of the file, by key.
class Version {
public:
    explicit Version(std::vector<GitSetting> settings) : in_order_(std::move(settings)) {
        for (const GitSetting& each : in_order_) by_key_.push_back(&each);
        std::ranges::sort(by_key_, [](const GitSetting* left, const GitSetting* right) {
            return key_of(left) != key_of(right) ? key_of(left) < key_of(right) : left < right;
        });
    }

    const std::vector<GitSetting>& settings() const { return in_order_; }

    Values values(const GitSetting& key) const {
        Values all;
        for (const GitSetting* each : std::ranges::equal_range(by_key_, key_of(&key), {}, key_of)) {
            all.push_back(each->value.value_or("true"));
        }
        return all;
    }

    Values addresses_of(const std::string& remote) const {
        Values all = values({"remote", remote, "url", {}});
        for (std::string& each : values({"remote", remote, "pushurl", {}})) all.push_back(std::move(each));
        return all;
    }

    template <typename Test>
    bool has(Test test) const {
        return std::ranges::any_of(in_order_, test);
    }

private:
    using Key = std::tuple<const std::string&, const std::optional<std::string>&, const std::string&>;
    static Key key_of(const GitSetting* each) { return {each->section, each->subsection, each->key}; }

    std::vector<GitSetting> in_order_;
    std::vector<const GitSetting*> by_key_;
};

bool is_listed(const GitKeyRule& rule, std::string_view value) {
    return rule.values.empty() || contains(split(rule.values, ' '), ascii_lower(value));
}

// A word could come to be read as a step of a rebase.
bool is_comment_sign(std::string_view value) {
    return value == "auto" ||
           std::ranges::all_of(value, [](unsigned char letter) { return std::ispunct(letter) != 0; });
}

// git also takes a remote's name for an address, and an address for a name.
bool is_plain_remote_name(std::string_view name) {
    return !name.empty() && name.find_first_of("./-~") != 0 && !contains(name, ':') &&
           name.find("..") == std::string_view::npos;
}

bool is_relative_path(std::string_view address) {
    return address.find(':') >= address.find('/') && !address.empty() && address.find_first_of("/~-") != 0;
}

bool holds_an_address(const GitSetting& setting) {
    return setting.key == "url" || setting.key == "pushurl";
}

bool refers_to_a_remote(const GitSetting& setting) {
    return setting.is("branch", "remote") || setting.is("branch", "pushremote") ||
           setting.is("remote", "pushdefault") || setting.is("extensions", "partialclone");
}

// The NAME, if it fetches into refs/remotes/NAME/.
std::string tracking_name_in(std::string_view refspec) {
    const std::vector<std::string_view> sides = split(refspec, ':');
    const std::vector<std::string_view> names = split(sides.size() == 2 ? sides.back() : "", '/');
    const bool is_tracking = names.size() > 3 && names[0] == "refs" && names[1] == "remotes";
    return is_tracking && !contains(names[2], '*') ? std::string(names[2]) : "";
}

// Any other ref on this side could be the user's own work.
bool fetches_into_its_own(std::string_view refspec, std::string_view remote, bool may_name_a_tag) {
    if (refspec.starts_with('+')) refspec.remove_prefix(1);
    const size_t colon = refspec.find(':');
    if (colon == std::string_view::npos) return true;
    const std::string_view target = refspec.substr(colon + 1);
    if (contains(target, ':')) return false;
    return target.starts_with(concat("refs/remotes/", remote, "/")) ||
           (may_name_a_tag && target.starts_with("refs/tags/") && !contains(target, '*') &&
            target == refspec.substr(0, colon));
}

class Comparison {
public:
    Comparison(GitConfig before, GitConfig after, const SettingsContext& context)
        : before_(std::move(before.settings)), after_(std::move(after.settings)), context_(&context) {}

    Check check() const {
        // The last value of a key counts, and an include may hold one. So what does not change keeps its
        // order.
        std::array<std::vector<GitSetting>, 2> kept;
        for (const Version* version : {&after_, &before_}) {
            for (const GitSetting& each : version->settings()) {
                const GitKeyRule* rule = rule_for(each);
                const Change change{&each, rule, before_.values(each), after_.values(each)};
                if (change.before != change.after) {
                    TRY(check(change));
                } else if (rule == nullptr || rule->freedom != GitFreedom::any_value) {
                    kept.at(version == &after_ ? 1 : 0).push_back(each);
                }
            }
        }
        TRY(check_dangling_names());
        const auto moved = std::ranges::mismatch(kept[0], kept[1]).in1;
        return moved == kept[0].end()
                   ? Check()
                   : not_harmless("moving ", name_of(*moved), " is not known to be harmless");
    }

private:
    struct Change {
        const GitSetting* key;
        const GitKeyRule* rule;
        Values before, after;

        std::string subject() const { return key->subsection.value_or(""); }
        bool is_in_section(const GitSetting& each) const {
            return each.section == key->section && each.subsection == key->subsection;
        }
        Values added() const {
            Values all = after;
            std::erase_if(all, [&](const std::string& value) { return contains(before, value); });
            return all;
        }
        template <typename Test>
        bool all_values(Test test) const {
            return std::ranges::all_of(before, test) && std::ranges::all_of(after, test);
        }
        Check only_if(bool is_harmless) const {
            return is_harmless
                       ? Check()
                       : not_harmless("this change of ", name_of(*key), " is not known to be harmless");
        }
    };

    Check check(const Change& change) const {
        if (change.rule == nullptr) {
            return not_harmless(name_of(*change.key), " is not a git setting that is known to be harmless");
        }
        const bool has_listed_values =
            change.all_values([&](const std::string& value) { return is_listed(*change.rule, value); });
        const bool is_new = context_->is_new_repository;
        switch (change.rule->freedom) {
        case GitFreedom::any_value:
            return change.only_if(!change.key->is("core", "bare") || may_change_bare());
        case GitFreedom::listed_values: return change.only_if(has_listed_values);
        case GitFreedom::cautious:
            return change.only_if(has_listed_values && (is_new || !change.after.empty()));
        case GitFreedom::when_new:
            return change.only_if(has_listed_values && is_new && names_a_remote(change));
        case GitFreedom::comment_sign: return change.only_if(change.all_values(is_comment_sign));
        case GitFreedom::merge_options: return change.only_if(may_change_merge_options(change));
        case GitFreedom::merged_branch:
            return change.only_if(change.all_values([](const std::string& ref) {
                return ref.find_first_of(":*") == std::string::npos && !ref.starts_with('+');
            }));
        default: break;
        }
        TRY(change.only_if(!context_->is_worktrees));
        switch (change.rule->freedom) {
        case GitFreedom::remote_address: return check_remote_address(change);
        case GitFreedom::submodule_address: return reach_all(change, change.added(), false);
        case GitFreedom::fetch_refspec: return change.only_if(may_change_refspecs(change));
        case GitFreedom::mirror:
            TRY(change.only_if(may_mirror()));
            return reach_all(change, after_.addresses_of(change.subject()), false);
        case GitFreedom::upstream: return check_upstream(change);
        default: return check_push_target(change);
        }
    }

    // A name whose remote has gone is a path to git. That is a step of each `git remote rename`.
    Check check_dangling_names() const {
        for (const GitSetting& each : after_.settings()) {
            const std::string name = each.value.value_or("");
            if (!refers_to_a_remote(each) || is_defined(name) || before_.addresses_of(name).empty()) continue;
            TRY(reach_all({&each, nullptr, {}, {}}, {name}, false));
        }
        return {};
    }

    // It decides which folder a relative hooksPath starts from, and whether a mirror is a place to work in.
    bool may_change_bare() const {
        return !before_.has([&](const GitSetting& each) {
            return each.is_include() || each.is("core", "hookspath") ||
                   (each.is("remote", "mirror") && !context_->is_in_cache);
        });
    }

    // A strategy names a program, and a later value would override the user's own.
    bool may_change_merge_options(const Change& change) const {
        return !before_.has([](const GitSetting& each) { return each.is_include(); }) &&
               change.all_values([&](const std::string& options) {
                   return std::ranges::all_of(split(options, ' '), [&](std::string_view word) {
                       return is_listed(*change.rule, word);
                   });
               });
    }

    // git would take an unknown remote's name for its address.
    bool names_a_remote(const Change& change) const {
        if (change.key->section != "remote" && !refers_to_a_remote(*change.key)) return true;
        const Values names = change.key->section == "remote" && !change.after.empty()
                                 ? Values{change.subject()}
                                 : change.after;
        return std::ranges::all_of(names, [&](const std::string& name) { return is_defined(name); });
    }

    bool is_defined(const std::string& remote) const {
        return !after_.values({"remote", remote, "url", {}}).empty();
    }

    // So is one that does not exist yet.
    bool is_commands_own(const std::string& remote) const {
        return context_->is_commands_own(remote, {}) &&
               std::ranges::all_of(before_.addresses_of(remote), [&](const std::string& address) {
                   return !address.empty() && context_->is_commands_own(remote, address);
               });
    }

    // As `git clone --mirror` leaves it, where nobody commits and pushes. npm calls its own .git.
    bool may_mirror() const {
        const bool is_bare = after_.values({"core", {}, "bare", {}}) == Values{"true"};
        return context_->is_new_repository &&
               (context_->is_in_cache || (is_bare && !context_->is_called_dot_git));
    }

    bool may_change_refspecs(const Change& change) const {
        const std::string remote = change.subject();
        const bool is_own = is_commands_own(remote);
        const auto is_harmless = [&](const std::string& refspec) {
            const std::string other = tracking_name_in(refspec);
            return fetches_into_its_own(refspec, remote, is_own) ||
                   (!other.empty() && !is_defined(other) && is_commands_own(other));
        };
        // One that starts with ^ holds something back.
        const auto stays = [&](const std::string& refspec) {
            return !refspec.starts_with('^') || contains(change.after, refspec);
        };
        return may_mirror() || (std::ranges::all_of(change.added(), is_harmless) &&
                                (is_own || std::ranges::all_of(change.before, stays)));
    }

    Check reach_all(const Change& change, const Values& addresses, bool for_sending) const {
        const bool mirrors = after_.has([](const GitSetting& each) { return each.is("remote", "mirror"); });
        for (const std::string& address : addresses) {
            if (!mirrors && context_->is_users_address(address)) continue;
            const Check reached = context_->reach(address, for_sending);
            if (!reached) return reached.failure().after(name_of(*change.key) + " ");
        }
        return {};
    }

    // Nor can one of the user's be removed, or it could be added again.
    Check check_remote_address(const Change& change) const {
        if (!is_commands_own(change.subject())) {
            return not_harmless(
                name_of(*change.key),
                " is older than this sandbox, and says where your git fetches and pushes, so no "
                "change of it is harmless");
        }
        TRY(change.only_if(change.after.empty() || is_plain_remote_name(change.subject())));
        if (std::ranges::any_of(change.added(), is_relative_path)) {
            return error(name_of(*change.key),
                         " has a relative path whose meaning can change; give the full path");
        }
        const bool is_pushed_to = before_.has([&](const GitSetting& each) {
            return each.key.starts_with("push") && refers_to_a_remote(each) && each.value == change.subject();
        });
        return reach_all(change, change.added(), is_pushed_to || change.key->key == "pushurl");
    }

    // A remote, an address, or "." for the repository itself.
    Check reach_target(const Change& change, const std::string& target, bool for_sending) const {
        if (target == ".") return {};
        return reach_all(change, is_defined(target) ? after_.addresses_of(target) : Values{target},
                         for_sending);
    }

    // As when a branch is renamed or copied.
    bool is_copied(const Change& change, const std::string& target) const {
        return !before_.has([&](const GitSetting& each) { return change.is_in_section(each); }) &&
               before_.has([&](const GitSetting& each) {
                   return each.is(change.key->section, change.key->key) && each.value == target;
               });
    }

    // A branch gets its first upstream at checkout, with no connection made, so any of the remotes will do.
    Check check_upstream(const Change& change) const {
        const bool leaves_users_remote = !std::ranges::all_of(
            change.before, [&](const std::string& remote) { return is_commands_own(remote); });
        if (!leaves_users_remote && change.after.size() == 1 && is_defined(change.after.front())) return {};
        // The last one counts, so another order is a change too.
        for (const std::string& target : change.after) {
            if (!is_copied(change, target)) TRY(reach_target(change, target, leaves_users_remote));
        }
        return {};
    }

    Check check_push_target(const Change& change) const {
        const Values upstream = after_.values(sibling(*change.key, "remote"));
        const auto is_in_its_section = [&](const GitSetting& each) { return change.is_in_section(each); };
        const bool goes_with_its_branch = change.key->section == "branch" && !after_.has(is_in_its_section);
        TRY(change.only_if(goes_with_its_branch ||
                           std::ranges::all_of(change.before, [&](const std::string& remote) {
                               return is_commands_own(remote);
                           })));
        for (const std::string& target : change.after) {
            if (is_copied(change, target)) continue;
            const bool is_usual = context_->is_new_repository || contains(upstream, target);
            if (!is_usual || !is_defined(target)) TRY(reach_target(change, target, true));
        }
        return {};
    }

    Version before_, after_;
    const SettingsContext* context_;
};

}  // namespace

std::string without_new_work_tree(std::string_view before, std::string after) {
    constexpr std::string_view line = "\n\tworktree = ";
    const size_t at = after.find(line);
    if (at != std::string::npos && before.find(line) == std::string_view::npos) {
        after.erase(at, after.find('\n', at + 1) - at);
    }
    return after;
}

Check check_git_settings(std::string_view before, std::string_view after, const SettingsContext& context) {
    // Each is compared with all that share its key.
    constexpr size_t most_values = 500;
    if (after.size() > git_settings_limit) return error("it is too large to check");
    GitConfig wanted = parse_git_config(after);
    // git would cut a name short at a NUL, and so read another key.
    if (!wanted.is_whole || contains(after, '\0')) return error("it is not a well-formed git settings file");
    const Version by_key(wanted.settings);
    if (by_key.has([&](const GitSetting& each) { return by_key.values(each).size() > most_values; })) {
        return error("it has more than ", most_values, " values for one key");
    }
    return Comparison(parse_git_config(before), std::move(wanted), context).check();
}

Result<std::string, Objection> harmless_git_settings(std::string_view text, const SettingsContext& context) {
    // Each is checked together with those before it.
    constexpr size_t most_settings = 200;
    std::vector<GitSetting> kept;
    std::vector<GitSetting> left_out;
    for (GitSetting& each : parse_git_config(text).settings) {
        kept.push_back(std::move(each));
        const Check harmless = kept.size() + left_out.size() <= most_settings
                                   ? check_git_settings("", format_git_config(kept), context)
                                   : Check(error("there are too many"));
        if (harmless.failure().is_undecided()) return harmless.failure();
        if (harmless) continue;
        left_out.push_back(std::move(kept.back()));
        kept.pop_back();
    }
    std::string result = format_git_config(kept);
    const std::string rest = format_git_config(left_out);
    if (!rest.empty()) result += "# cordon left these out, as they are not known to be harmless:\n";
    for (const std::string_view line : split(rest, '\n')) result += concat("# ", line, "\n");
    return result;
}

std::string with_full_addresses(std::string_view before, std::string_view after, std::string_view tree,
                                SpellOut spell_out) {
    std::vector<std::string_view> old = split(before, '\n');
    std::ranges::sort(old);
    std::string result;
    while (!after.empty()) {
        const std::string_view line = after.substr(0, after.find('\n'));
        const std::string_view whole = after.substr(0, line.size() + 1);
        after.remove_prefix(whole.size());
        std::vector<GitSetting> parsed;
        if (!std::ranges::binary_search(old, line))
            parsed = parse_git_config(concat("[branch]\n", line)).settings;
        const std::string value =
            parsed.size() == 1 && !contains(line, '[') ? parsed[0].value.value_or("") : "";
        const bool is_path =
            !value.empty() &&
            (holds_an_address(parsed[0])
                 ? is_relative_path(value) || (value.starts_with('/') && contains(split(value, '/'), ".."))
                 : (refers_to_a_remote(parsed[0]) && value.starts_with('.') && value != "."));
        if (is_path) parsed[0].value = spell_out(tree, value);
        const std::string written = is_path ? format_git_config(parsed) : "";
        result += is_path ? std::string_view(written).substr(written.find('\n') + 1) : whole;
    }
    return result;
}

}  // namespace cordon

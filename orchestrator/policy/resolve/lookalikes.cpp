#include "orchestrator/policy/resolve/lookalikes.hpp"

#include <unicase.h>

#include <cstdlib>

#include "orchestrator/policy/resolve/expand.hpp"
#include "orchestrator/policy/resolve/files.hpp"
#include "orchestrator/support/failure.hpp"
#include "proto/rules/paths.hpp"

namespace cordon {
namespace {

std::string folded(std::string_view spelt) {
    if (std::ranges::all_of(spelt, [](unsigned char byte) { return byte < 0x80; })) return ascii_lower(spelt);
    std::string name(spelt);
    // Soft hyphen, zero-width spaces, word joiner and byte order mark.
    for (const char* invisible : {"\u00ad", "\u200b", "\u200c", "\u200d", "\u2060", "\ufeff"}) {
        name = replace_all(name, invisible, "");
    }
    size_t length = 0;
    const std::unique_ptr<uint8_t, decltype(&std::free)> text(
        u8_casefold(reinterpret_cast<const uint8_t*>(name.data()), name.size(), nullptr, UNINORM_NFKC,
                    nullptr, &length),
        &std::free);
    return text ? std::string(text.get(), text.get() + length) : name;
}

// What it would name in a shell, on Windows or as a URL, if only that exists.
std::optional<std::string> meant_elsewhere(const WrittenRule& rule, const UserContext& caller) {
    std::string_view text = rule.path;
    if (text.starts_with("file://")) text.remove_prefix(std::string_view("file://").size());
    if (text.size() > 2 && text.front() == text.back() && contains(std::string_view("'\""), text.front())) {
        text = text.substr(1, text.size() - 2);
    }
    for (const char* backslash : {"/", ""}) {
        WrittenRule respelt = rule;
        respelt.path = replace_all(text, "\\", backslash);
        if (respelt.path == rule.path) break;
        try {
            std::string path = normal_path(expand_path(respelt, caller).literal);
            if (exists(path) && !exists(expand_path(rule, caller).literal)) return path;
        } catch (const Failure&) {
            continue;  // then it is no path either
        }
    }
    return std::nullopt;
}

class Finder {
public:
    // For the first part of `path` that is missing.
    std::optional<std::string> lookalike_of(std::string path) {
        if (exists(path)) return std::nullopt;
        while (!exists(std::string(parent_of(path)))) path = std::string(parent_of(path));
        const std::string_view name = base_name(path);
        const Names& present = names_in(std::string(parent_of(path)));
        const auto found = present.find(folded(name));
        if (found == present.end() || found->second == name) return std::nullopt;
        return join_path(parent_of(path), found->second);
    }

private:
    using Names = std::map<std::string, std::string>;  // by their folded form

    const Names& names_in(const std::string& folder) {
        const auto [listed, is_new] = folders_.try_emplace(folder);
        if (!is_new) return listed->second;
        const Result<std::vector<FolderEntry>> entries = list_folder(folder);
        for (const FolderEntry& entry : entries.or_empty())
            listed->second.emplace(folded(entry.name), entry.name);
        return listed->second;
    }

    std::map<std::string, Names> folders_;
};

}  // namespace

std::vector<std::string> lookalike_notices(const PolicySpec& spec, const UserContext& caller) {
    std::vector<std::string> notices;
    // They would tell a token's holder of names that it may not see.
    if (caller.holds_token) return notices;
    Finder finder;
    for (const std::vector<WrittenRule>* rules : {&spec.deny, &spec.allow}) {
        for (const WrittenRule& rule : *rules) {
            if (rule.origin.is(Origin::preset)) continue;
            if (const std::optional<std::string> meant = meant_elsewhere(rule, caller)) {
                notices.push_back(concat(rule.origin, ": ", quote(rule.path), " does not apply to ",
                                         quote(*meant),
                                         "; write a plain path, with no quotes, backslashes or file://"));
            }
            const std::optional<std::string> other =
                finder.lookalike_of(normal_path(expand_path(rule, caller).base));
            if (!other) continue;
            notices.push_back(
                concat(rule.origin, ": ", quote(rule.path), " does not apply to ", quote(*other),
                       ", which differs in letter case or in how its accents or spaces are encoded"));
        }
    }
    return notices;
}

}  // namespace cordon

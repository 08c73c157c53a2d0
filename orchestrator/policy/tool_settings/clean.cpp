#include "orchestrator/policy/tool_settings/clean.hpp"

#include "orchestrator/policy/commands/secret_names.hpp"
#include "orchestrator/policy/tool_settings/urls.hpp"
#include "proto/rules/glob.hpp"

namespace cordon::tool_settings {
namespace {

bool is_among(const std::vector<std::string>& patterns, std::string_view path) {
    return std::ranges::any_of(patterns, [&](const std::string& each) { return name_matches(each, path); });
}

bool has_controls(std::string_view text) {
    return std::ranges::any_of(text, [](unsigned char letter) {
        return (letter < ' ' && letter != '\t' && letter != '\n') || letter == 0x7f;
    });
}

// Each function changes a value in place, and says whether it stays. `path` is its key as the table spells
// it.
class Cleaner {
public:
    Cleaner(const Tool& tool, Cleaned& result) : tool_(&tool), result_(&result) {}

    bool clean_value(Json& value, const std::string& path) {
        if (value.kind == Json::Kind::null) return false;
        if (value.kind == Json::Kind::string) return clean_text(value.text, path);
        std::vector<Json> kept;
        bool follows_secret_option = false;
        for (Json& item : value.items) {
            // As in the arguments ["--api-key", "…"].
            const bool is_option =
                value.kind == Json::Kind::array && item.text.starts_with('-') && !contains(item.text, '=') &&
                is_secret_option(
                    item.text.substr(std::min(item.text.find_first_not_of('-'), item.text.size())));
            if (std::exchange(follows_secret_option, is_option) || is_option) continue;
            const bool stays =
                value.kind == Json::Kind::object ? clean_member(item, path) : clean_value(item, path);
            if (stays) kept.push_back(std::move(item));
        }
        const bool is_emptied = kept.empty() && !value.items.empty();
        value.items = std::move(kept);
        return !is_emptied;
    }

private:
    bool clean_member(Json& member, const std::string& parent) {
        const std::string key = replace_all(ascii_lower(member.key), "_", "-");
        const std::string path = parent.empty() ? key : concat(parent, ".", key);
        if (parent.empty() && !tool_->keep.empty() && !contains(tool_->keep, key)) return false;
        if (is_among(tool_->drop, path.ends_with("[]") ? path.substr(0, path.size() - 2) : path))
            return false;
        if (has_controls(member.key) || without_logins(member.key) != member.key) return false;
        // In npm's @scope:registry, the scope is the user's word.
        const std::string_view name = std::string_view(member.key).substr(member.key.rfind(':') + 1);
        if (is_secret_name(name) && !is_among(tool_->named, parent) && !is_among(tool_->named, path))
            return false;
        return clean_value(member, path);
    }

    bool clean_text(std::string& text, const std::string& path) {
        const std::optional<std::string> harmless = without_logins(text);
        if (!harmless && !urls_in(text).empty()) result_->lost_urls.push_back(path);
        if (!harmless || has_controls(text)) return false;
        text = *harmless;
        if (is_among(tool_->certificates, path)) result_->certificate_files.push_back(text);
        return true;
    }

    const Tool* tool_;
    Cleaned* result_;
};

}  // namespace

Cleaned clean(const Tool& tool, Json settings) {
    Cleaned result{std::move(settings)};
    Cleaner(tool, result).clean_value(result.settings, "");
    return result;
}

}  // namespace cordon::tool_settings

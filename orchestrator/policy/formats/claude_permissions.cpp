// The `permissions` of Claude Code's settings. Rules for its other tools, such as Bash, are about its
// prompts.
#include "orchestrator/policy/formats/readers.hpp"
#include "orchestrator/policy/resolve/special_paths.hpp"
#include "proto/rules/links.hpp"
#include "proto/rules/paths.hpp"

namespace cordon {
namespace {

// What is between the brackets of TOOL(…).
std::optional<std::string> subject_of(std::string_view rule, std::string_view tool) {
    rule = trim(rule);
    if (!rule.starts_with(concat(tool, "(")) || !rule.ends_with(')')) return std::nullopt;
    const std::string_view subject = trim(rule.substr(tool.size() + 1, rule.size() - tool.size() - 2));
    if (subject.empty()) return std::nullopt;
    return replace_all(replace_all(subject, "\\(", "("), "\\)", ")");
}

class Permissions {
public:
    Permissions(std::string root, ClaudeScope scope, const UserContext& caller, PolicySpec& spec)
        : root_(std::move(root)), scope_(scope), caller_(&caller), spec_(&spec) {}

    void deny(const Field& entry) {
        const std::string rule = entry.text();
        if (const auto path = subject_of(rule, "Read")) deny_path(entry, *path, Access::read);
        if (const auto path = subject_of(rule, "Edit")) deny_path(entry, *path, Access::write);
        if (const auto host = host_in(rule)) {
            if (contains(*host, '/')) return ignore(entry, "it is no host's name");
            const Result<HostPattern> pattern = HostPattern::parse(*host);
            if (!pattern) return entry.reject(concat("is not a host rule: ", pattern.failure().message));
            spec_->network.denied.push_back({*pattern, {}, origin_of(entry)});
        }
    }

    void allow(const Field& entry) {
        const std::string rule = entry.text();
        if (auto path = subject_of(rule, "Edit")) {
            if (path->ends_with("/**")) path->resize(path->size() - 2);
            // Claude Code's sandbox skips these too, on Linux.
            if (path->find_first_of("*?") == std::string::npos)
                spec_->allow.push_back(rule_for(entry, *path, Access::readwriteexecute));
        }
        if (const auto host = host_in(rule)) {
            const Result<HostRule> allowed =
                contains(*host, '/') ? error("it is no host's name") : parse_allowed_host(*host);
            if (!allowed) return ignore(entry, allowed.failure().message);
            spec_->network.allowed.push_back({allowed->pattern, {}, origin_of(entry)});
            spec_->network.mode = NetworkMode::filtered;
        }
    }

    // These are plain paths.
    void add_folder(const Field& entry) {
        WrittenRule rule{entry.text(), Access::readwriteexecute, origin_of(entry), true};
        if (scope_ == ClaudeScope::project) rule.folder = root_;
        spec_->allow.push_back(std::move(rule));
    }

private:
    void ignore(const Field& entry, std::string_view why) {
        spec_->notices.push_back(concat(entry.place(), ": ", quote(entry.text()), " is ignored: ", why));
    }

    static std::optional<std::string> host_in(std::string_view rule) {
        constexpr std::string_view prefix = "domain:";
        const std::optional<std::string> subject = subject_of(rule, "WebFetch");
        if (!subject || !subject->starts_with(prefix)) return std::nullopt;
        return std::string(trim(std::string_view(*subject).substr(prefix.size())));
    }

    // They are written as in a .gitignore, which has no variables or braces.
    WrittenRule rule_for(const Field& entry, std::string_view path, Access access) const {
        WrittenRule rule{"", access, origin_of(entry)};
        if (path.starts_with("//")) {
            rule.path = path.substr(1);
        } else if (path.starts_with('/')) {
            rule.path = concat(".", path);
            rule.folder = root_;
        } else {
            rule.path = path == "~" || path.starts_with("~/") ? std::string(path) : concat("./", path);
        }
        rule.literal = rule.path.find_first_of("*?[") == std::string::npos;
        if (!rule.literal) rule.path = replace_all(replace_all(rule.path, "$", "$$"), "{", "[{]");
        return rule;
    }

    void deny_path(const Field& entry, std::string path, Access access) {
        // It takes something out of an earlier rule, and to deny more is the safe side.
        if (path.starts_with('!')) return;
        const bool is_relative = !path.starts_with('/') && !path.starts_with("~/") && path != "~";
        if (is_relative && path.find('/') >= path.size() - 1 && !path.starts_with("..") && path != "." &&
            path != "./") {
            path.insert(0, "**/");
        }
        WrittenRule rule = rule_for(entry, path, access);
        if (is_kernel_path(rule.path) && (!rule.literal || !can_mask_kernel_path(rule.path))) {
            return ignore(entry, "the sandbox has a /proc and a /dev of its own");
        }
        rule.is_searched_nearby = !is_relative;
        spec_->deny.push_back(rule);
        // Claude Code is usually started at the project's root, wherever its shell has gone since.
        if (is_relative && scope_ == ClaudeScope::project &&
            is_beneath(caller_->workspace, locate(root_).path)) {
            rule.folder = root_;
            spec_->deny.push_back(std::move(rule));
        }
    }

    std::string root_;
    ClaudeScope scope_;
    const UserContext* caller_;
    PolicySpec* spec_;
};

}  // namespace

void read_claude_permissions(const Field& permissions, const std::string& root, ClaudeScope scope,
                             const UserContext& caller, PolicySpec& spec) {
    Permissions reader(root, scope, caller, spec);
    for (const Field& entry : permissions["deny"].elements()) reader.deny(entry);
    for (const Field& entry : permissions["allow"].elements()) reader.allow(entry);
    for (const Field& entry : permissions["additionalDirectories"].elements()) reader.add_folder(entry);
}

}  // namespace cordon

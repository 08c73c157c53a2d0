// Paths, globs and unix sockets, as PathRules and Guard judge them.
#include "orchestrator/backends/seatbelt/patterns.hpp"
#include "orchestrator/backends/seatbelt/profile.hpp"
#include "proto/rules/paths.hpp"

namespace cordon::seatbelt {
namespace {

using Paths = std::set<std::string, TreeOrder>;

constexpr std::string_view using_sockets = "network-outbound network-bind network-inbound";
constexpr std::array<std::string_view, 4> operations{"file-read*", "process-exec", writing, using_sockets};
using Rights = std::array<bool, operations.size()>;

// What /lib and ld.so.cache are on Linux: no program starts without them.
constexpr std::array runtime{
    "/System/Library", "/System/Cryptexes",    "/System/Volumes/Preboot/Cryptexes", "/Library/Apple",
    "/usr/lib",        "/private/var/db/dyld", "/private/var/db/timezone",          "/private/var/select"};
// Where /usr/bin/git, cc and python3 lead.
constexpr std::array developer_tools{"/Library/Developer", "/Applications/Xcode.app",
                                     "/private/var/db/xcode_select_link"};

PathRules rules_on_macos(const Policy& policy, const Setting& setting) {
    std::vector<PathRule> allow = policy.rules.allow();
    std::vector<PathRule> deny = policy.rules.deny();
    const auto add = [&](const std::string& path) {
        if (policy.rules.decide(path).hidden_by == nullptr) allow.push_back({path, Access::execute});
    };
    std::ranges::for_each(runtime, add);
    if (policy.rules.decide("/usr/bin").execute) std::ranges::for_each(developer_tools, add);
    if (!setting.temporary.empty()) allow.push_back({setting.temporary, Access::readwriteexecute});
    // It is the host's, with the user's terminals in it.
    deny.push_back({"/dev", Access::read});
    // What .config/systemd and .config/autostart are on Linux.
    if (!policy.home.empty()) deny.push_back({join_path(policy.home, "Library/LaunchAgents"), Access::write});
    for (const Substitute& file : policy.substitutes) {
        if (file.hides_secret) deny.push_back({file.path, Access::read});
    }
    return {std::move(allow), std::move(deny)};
}

void add_with_ancestors(Paths& paths, std::string_view path) {
    while (paths.emplace(path).second) path = parent_of(path);
}

// A glob's names, and where it stands after part of a path. The position past the last is a match.
class GlobCursor {
public:
    explicit GlobCursor(std::string_view pattern) {
        for (const std::string_view name : split(pattern, '/')) {
            if (name.starts_with("**") && name != "**") names_.emplace_back("**");
            if (name != ".") names_.push_back(name);
        }
        enter(0);
    }

    void step(std::string_view name) {
        for (const size_t at : std::exchange(positions_, {})) {
            if (at == names_.size()) continue;
            if (names_[at] == "**") {
                enter(at);
            } else if (name_matches(names_[at], name)) {
                enter(at + 1);
            }
        }
    }

    bool matches() const { return positions_.contains(names_.size()); }

    // For each way in which a longer path could match.
    std::vector<std::string> continuations() const {
        std::vector<std::string> all;
        for (const size_t at : positions_) {
            // What follows ** is part of that one's expression.
            if (at == names_.size() || (at > 0 && names_[at - 1] == "**")) continue;
            std::string& pattern = all.emplace_back();
            for (const std::string_view name : std::span(names_).subspan(at)) {
                pattern += name == "**" ? std::string(any_folders) : "/" + name_pattern(name);
            }
        }
        return all;
    }

private:
    void enter(size_t at) {
        positions_.insert(at);
        if (at < names_.size() && names_[at] == "**") enter(at + 1);
    }

    std::vector<std::string_view> names_;
    std::set<size_t> positions_;
};

class FileRules {
public:
    FileRules(Writer& writer, const Policy& policy, const Setting& setting)
        : writer_(&writer), policy_(&policy), setting_(&setting), rules_(rules_on_macos(policy, setting)) {}

    void write() {
        writer_->comment("Paths, each folder before what is beneath it");
        writer_->deny_everywhere("file-link");
        write_trees();
        writer_->comment("Globs");
        for (const GlobRule& glob : policy_->broker.globs) write_glob(glob);
        writer_->comment("Renaming a folder must not carry a denied path away, nor bring one in");
        write_pins();
        writer_->comment("The way to what is allowed");
        write_ways();
    }

private:
    Rights rights_at(const std::string& path, const Guard& guard) const {
        const Decision decision = rules_.decide(path);
        // A socket in the workspace may be the host's; one in the private folder cannot be.
        const bool is_own = !setting_->temporary.empty() && is_within(path, setting_->temporary);
        return {decision.read, decision.execute, decision.write,
                is_own ? decision.read : !guard.judge_socket(path).denies()};
    }

    // Rights change only at a rule's path, so saying how they change there says everything.
    void write_trees() {
        BrokerPolicy without_globs = policy_->broker;
        without_globs.globs.clear();
        const Guard guard(without_globs);
        Paths ruled(without_globs.sockets.begin(), without_globs.sockets.end());
        for (const auto* list : {&rules_.allow(), &rules_.deny()}) {
            for (const PathRule& rule : *list) ruled.insert(rule.path);
        }
        for (const std::string& path : ruled) {
            const Rights before = path == "/" ? Rights{} : rights_at(std::string(parent_of(path)), guard);
            const Rights here = rights_at(path, guard);
            std::vector<std::string_view> gained;
            std::vector<std::string_view> lost;
            for (size_t i = 0; i < operations.size(); ++i) {
                if (here.at(i) != before.at(i)) (here.at(i) ? gained : lost).push_back(operations.at(i));
            }
            if (!gained.empty()) writer_->allow(join(gained, " "), {writer_->subpath(path)});
            if (!lost.empty()) writer_->deny(join(lost, " "), {writer_->subpath(path)});
        }
    }

    Writer::Filters matches_beneath(std::string_view folder, const GlobCursor& cursor) const {
        Writer::Filters filters;
        for (const std::string& rest : cursor.continuations()) {
            filters.push_back(writer_->regex(concat(starting_at(folder), rest, and_beneath)));
        }
        return filters;
    }

    // An allowance inside a match reopens it, and from there the glob is matched afresh.
    void write_glob(const GlobRule& glob) {
        const GlobCursor start(glob.pattern);
        if (names_writing(glob.access)) writer_->deny(writing, matches_beneath(glob.base, start));
        if (!hides(glob.access)) return;

        std::map<std::string, GlobCursor> reopened;
        for (const PathRule& rule : policy_->rules.allow()) {
            if (!is_within(rule.path, glob.base)) continue;
            GlobCursor cursor = start;
            bool is_inside = false;
            for (const std::string_view name : split(relative_to(rule.path, glob.base), '/')) {
                is_inside = is_inside || cursor.matches();
                cursor.step(name);
            }
            if (cursor.matches() ? glob.yields : is_inside) reopened.emplace(rule.path, cursor);
        }
        if (!reopened.contains(glob.base)) hide_matches(glob.base, start, reopened);
        for (const auto& [folder, cursor] : reopened) hide_matches(folder, cursor, reopened);
    }

    void hide_matches(const std::string& folder, const GlobCursor& cursor,
                      const std::map<std::string, GlobCursor>& reopened) {
        Writer::Filters exceptions;
        for (const auto& [other, state] : reopened) {
            if (other == folder) exceptions.push_back(writer_->literal(other));
            if (is_beneath(other, folder)) exceptions.push_back(writer_->subpath(other));
        }
        Writer::Filters filters = matches_beneath(folder, cursor);
        for (std::string& filter : filters) filter = Writer::except(filter, exceptions);
        writer_->deny(join(operations, " "), filters);
    }

    void write_pins() {
        Paths pinned;
        for (const PathRule& rule : rules_.deny()) {
            if (names_writing(rule.access) || !policy_->missing.contains(rule.path)) {
                add_with_ancestors(pinned, rule.path);
            }
        }
        for (const GlobRule& glob : policy_->broker.globs) add_with_ancestors(pinned, glob.base);
        for (const std::string& link : policy_->fixed_links) add_with_ancestors(pinned, link);
        for (const PathRule& rule : rules_.allow()) {
            if (names_writing(rule.access)) add_with_ancestors(pinned, rule.path);
        }
        add_with_ancestors(pinned, setting_->helper);
        Writer::Filters filters;
        for (const std::string& path : pinned) {
            if (rules_.decide(path).write) filters.push_back(writer_->literal(path));
        }
        writer_->deny("file-write-unlink file-write-create", filters);
    }

    void write_ways() {
        Paths ways{"/etc", "/tmp", "/var", "/dev"};
        for (const PathRule& rule : rules_.allow()) {
            if (rules_.decide(rule.path).read) add_with_ancestors(ways, parent_of(rule.path));
        }
        for (const Link& link : policy_->links) add_with_ancestors(ways, link.path);
        add_with_ancestors(ways, parent_of(setting_->helper));
        add_with_ancestors(ways, policy_->workspace);
        Writer::Filters filters;
        for (const std::string& path : ways) {
            if (!rules_.decide(path).read) filters.push_back(writer_->literal(path));
        }
        writer_->allow("file-read-metadata", filters);
        // The loader opens the root.
        writer_->allow("file-read*", {R"((literal "/"))"});
        writer_->allow("file-read* process-exec", {writer_->literal(setting_->helper)});
    }

    Writer* writer_;
    const Policy* policy_;
    const Setting* setting_;
    PathRules rules_;
};

}  // namespace

void write_file_rules(Writer& writer, const Policy& policy, const Setting& setting) {
    FileRules(writer, policy, setting).write();
}

}  // namespace cordon::seatbelt

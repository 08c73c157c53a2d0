#include "orchestrator/diagnostics/learn.hpp"

#include <unistd.h>

#include "orchestrator/diagnostics/hints.hpp"
#include "orchestrator/diagnostics/wording.hpp"
#include "orchestrator/policy/resolve/expand.hpp"
#include "orchestrator/policy/resolve/protected_names.hpp"
#include "proto/rules/glob.hpp"
#include "proto/rules/paths.hpp"

namespace cordon {
namespace {

using Paths = std::set<std::string, TreeOrder>;

constexpr size_t siblings_worth_a_folder = 3;

constexpr std::array<std::string_view, 14> credential_names{
    ".env",    ".env.*", "*.pem",        "*.key",    "*.p12",   "*.pfx",      "*.kdbx",
    "id_rsa*", "id_e*",  "*credential*", "*secret*", "*token*", "*password*", "*shadow*"};
// Whoever can use one of these can act outside the sandbox, or as the user.
constexpr std::array<std::string_view, 12> powerful_sockets{
    "*docker*",  "*podman*", "*containerd*", "*bus*", "systemd", ".x11-unix",
    "wayland-*", "*agent*",  "ssh*",         "gnupg", "tmux-*",  "keyring"};

template <typename Patterns>
bool has_name_like(std::string_view path, const Patterns& patterns) {
    return std::ranges::any_of(split(path, '/'), [&](std::string_view name) {
        return std::ranges::any_of(
            patterns, [&](std::string_view pattern) { return name_matches(pattern, ascii_lower(name)); });
    });
}

bool passes_protected_name(std::string_view path) {
    for (; path.size() > 1 && path.starts_with('/'); path = parent_of(path)) {
        if (ends_in_protected_name(path) ||
            contains(std::array{".git", ".claude"}, ascii_lower(base_name(path))))
            return true;
    }
    return false;
}

class Learner {
public:
    explicit Learner(const UserContext& caller)
        : caller_(&caller), home_(caller.home.empty() ? "" : locate(caller.home).path) {
        PolicyFiles none;
        for (const WrittenRule& rule : load_policy("read-only", Format::native, caller, none).deny) {
            if (!home_.empty()) sensitive_.push_back(locate(expand_path(rule, caller).literal).path);
        }
        for (const std::string& path : protected_places(caller)) sensitive_.push_back(locate(path).path);
    }

    void add(const Violation& violation) {
        const std::string folder(parent_of(violation.target));
        const bool needs_folder = violation.kind == DenialKind::write &&
                                  violation.remedy == remedy_for_path(DenialKind::write, folder, home_);
        const std::string path = violation.kind != DenialKind::write
                                     ? violation.target
                                     : path_to_allow_writing(needs_folder ? folder : violation.target);
        const std::string why = violation.remedy.is_flag() || violation.remedy.kind == Remedy::allow_syscall
                                    ? objection(violation, path)
                                    : in_words(violation.reason);
        if (!why.empty()) {
            return left_out_.push_back(
                concat(name_of(denial_kind_names, violation.kind), " ", violation.target, " (", why, ")"));
        }
        if (violation.kind == DenialKind::read) reads_.insert(path);
        if (violation.kind == DenialKind::write) writes_.insert(path);
        if (violation.kind == DenialKind::socket) sockets_.insert(path);
        if (violation.kind == DenialKind::syscall) syscalls_.insert(violation.target);
        if (violation.kind == DenialKind::network) hosts_.insert(host_rule_for(violation.target));
    }

    // Programs look at each folder on the way to a file, and allowing the file makes those appear.
    void pass_by(const std::string& folder) {
        const auto lies_beneath = [&](const std::string& path) { return is_within(path, folder); };
        for (const Paths* paths : {&reads_, &writes_, &sockets_}) {
            if (std::ranges::any_of(*paths, lies_beneath)) return;
        }
        left_out_.push_back(concat("read ", folder, " (it holds something that is left out)"));
    }

    Lesson finish(const PolicyOptions& base) {
        const bool is_preset =
            base.source.find_first_of("./") == std::string::npos && !exists_as_file(base.source);
        Json policy = Json::object().set(
            "extends", Json::bytes(is_preset ? base.source : join_path(caller_->workspace, base.source)));
        Json allow = Json::array();
        Json deny = Json::array();
        add_written(allow, base.allow_read, Access::execute);
        add_written(allow, base.allow_write, Access::readwriteexecute);
        add_written(deny, base.deny_read, Access::read);
        add_written(deny, base.deny_write, Access::write);
        const Paths writes = condensed(writes_, true);
        for (const std::string& path : condensed(reads_, false)) {
            if (is_covered(path, writes)) continue;
            const bool may_run = locate(path).kind == FileKind::folder || ::access(path.c_str(), X_OK) == 0;
            add_written(allow, {written(path)}, may_run ? Access::execute : Access::read);
        }
        for (const std::string& path : writes) add_written(allow, {written(path)}, Access::readwrite);

        hosts_.insert(base.hosts.begin(), base.hosts.end());
        std::vector<std::string> sockets = base.sockets;
        for (const std::string& path : sockets_) sockets.push_back(written(path));
        set_unless_empty(policy, "filesystem", {{"allow", allow}, {"deny", deny}});
        set_unless_empty(policy, "network",
                         {{"allowedDomains", Json::list(hosts_)}, {"allowUnixSockets", Json::list(sockets)}});
        set_unless_empty(policy, "syscalls", {{"allow", Json::list(syscalls_)}});
        if (!base.logins.empty()) {
            Json logins =
                Json::object().set("from", Json::bytes("settings")).set("hosts", Json::list(base.logins));
            policy.set("secrets", Json::array().add(std::move(logins)));
        }
        return {std::move(policy), std::move(left_out_)};
    }

private:
    bool exists_as_file(const std::string& name) const {
        return !is_preset(name) && locate(join_path(caller_->workspace, name)).kind == FileKind::file;
    }

    static std::string host_rule_for(const std::string& target) {
        const Result<Target> parsed = Target::parse(target);
        const bool is_plain_name = parsed && !parsed->host.address() && !parsed->host.is_localhost();
        return is_plain_name && (parsed->port == 80 || parsed->port == 443) ? parsed->host.text() : target;
    }

    static bool is_covered(const std::string& path, const Paths& trees) {
        return std::ranges::any_of(trees, [&](const std::string& tree) { return is_within(path, tree); });
    }

    static void add_written(Json& rules, const std::vector<std::string>& paths, Access access) {
        for (const std::string& path : paths) {
            rules.add(Json::object()
                          .set("path", Json::bytes(path))
                          .set("access", Json::bytes(name_of(access_names, access))));
        }
    }

    static void set_unless_empty(Json& policy, std::string_view key, const std::vector<Named<Json>>& lists) {
        Json section = Json::object();
        for (const auto& [name, list] : lists) {
            if (!list.items.empty()) section.set(name, list);
        }
        if (!section.items.empty()) policy.set(key, std::move(section));
    }

    std::string written(const std::string& path) const {
        std::string text;
        const bool in_workspace = is_within(path, caller_->workspace);
        const bool in_home = !home_.empty() && is_beneath(path, home_);
        const std::string spelt = in_workspace ? concat("./", relative_to(path, caller_->workspace))
                                  : in_home    ? concat("~/", relative_to(path, home_))
                                               : path;
        for (const char letter : spelt) text.append(letter == '$' ? 2 : 1, letter);
        return text == "./" ? "." : text;
    }

    // Empty if there is none.
    std::string objection_to_path(const std::string& path, bool for_writing) const {
        if (split(path, '/').size() < (for_writing ? 2U : 1U) || (!home_.empty() && is_within(home_, path))) {
            return concat("it would take all of ", path);
        }
        const auto overlaps = [&](const std::string& other) {
            return is_within(path, other) || is_within(other, path);
        };
        if (std::ranges::any_of(sensitive_, overlaps) || passes_protected_name(path)) {
            return "it is protected, or holds credentials";
        }
        const std::string_view own_part =
            is_within(path, home_) && !home_.empty() ? relative_to(path, home_) : path;
        if (has_name_like(own_part, credential_names)) return "its name suggests a credential";
        const auto holds_programs = [&](const std::string& folder) { return overlaps(locate(folder).path); };
        if (for_writing && !is_within(path, caller_->workspace) &&
            std::ranges::any_of(caller_->search_path(), holds_programs)) {
            return "programs are run from there";
        }
        return {};
    }

    std::string objection(const Violation& violation, const std::string& path) const {
        if (violation.kind == DenialKind::syscall) return {};
        if (violation.kind == DenialKind::network) {
            const Result<Target> target = Target::parse(violation.target, 1);
            const bool is_special = !target || (target->host.address() &&
                                                classify(*target->host.address()) != AddressClass::ordinary);
            return is_special || violation.reason.code != Reason::host_unlisted
                       ? "such an address is yours to allow"
                       : "";
        }
        if (violation.kind == DenialKind::socket && has_name_like(path, powerful_sockets)) {
            return "it may lead out of the sandbox";
        }
        if (passes_protected_name(violation.target)) {
            return "it is protected, or holds credentials";
        }
        return objection_to_path(path, violation.kind == DenialKind::write);
    }

    Paths condensed(Paths paths, bool for_writing) const {
        std::map<std::string, size_t> children;
        for (const std::string& path : paths) ++children[std::string(parent_of(path))];
        for (const auto& [folder, count] : children) {
            if (count >= siblings_worth_a_folder && split(folder, '/').size() > 1 &&
                objection_to_path(folder, for_writing).empty()) {
                paths.insert(folder);
            }
        }
        Paths outermost;
        for (const std::string& path : paths) {
            if (!is_covered(path, outermost)) outermost.insert(path);
        }
        return outermost;
    }

    const UserContext* caller_;
    std::string home_;
    std::vector<std::string> sensitive_, left_out_;
    Paths reads_, writes_, sockets_;
    std::set<std::string> hosts_, syscalls_;
};

}  // namespace

Lesson learn(const std::vector<Violation>& violations, const PolicyOptions& base, const UserContext& caller) {
    Learner learner(caller);
    std::vector<Violation> on_the_way;
    for (const Violation& violation : violations) {
        const auto lies_beneath = [&](const Violation& other) {
            return is_beneath(other.target, violation.target);
        };
        if (violation.kind == DenialKind::read && std::ranges::any_of(violations, lies_beneath)) {
            on_the_way.push_back(violation);
        } else {
            learner.add(violation);
        }
    }
    for (const Violation& violation : on_the_way) learner.pass_by(violation.target);
    return learner.finish(base);
}

}  // namespace cordon

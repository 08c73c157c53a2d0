#include "native-helper/standalone.hpp"

#include <fcntl.h>
#include <sys/stat.h>

#include "native-helper/confine/confine.hpp"
#include "native-helper/confine/landlock.hpp"
#include "native-helper/confine/seccomp/rules.hpp"
#include "native-helper/executable.hpp"
#include "proto/rules/links.hpp"
#include "proto/wire/control.hpp"

namespace cordon::helper {
namespace {

void warn(std::string_view message) {
    (void)write_all(STDERR_FILENO, concat("sandbox-helper: warning: ", message, "\n"));
}

// Asks the descriptor, not the path, so the file cannot be swapped after the check.
Status check_private(int fd, const std::string& name) {
    struct stat status{};
    if (::fstat(fd, &status) != 0) return os_error(name);
    if (!S_ISREG(status.st_mode)) return error(name, ": is not a regular file; pass a pipe on fd 3 instead");
    if (status.st_uid != ::getuid()) return error(name, ": belongs to another user");
    if ((status.st_mode & 07777U) != 0600) return error(name, ": must have mode 0600; run chmod 600 on it");
    return {};
}

Result<HelperPolicy> read_policy(int fd, const std::string& name) {
    const Result<std::string> text = read_all(fd, helper_policy_limit);
    if (text) return parse_helper_policy(*text, name);
    if (text.failure().number == EBADF) return error("no policy: open one on fd 3, or give --policy-file");
    return error(name, " ", text.failure().message);
}

Result<std::vector<PathRule>> enforceable_allowances(const HelperPolicy& policy) {
    std::vector<PathRule> allow;
    for (const LocatedRule& each : locate_allowances(policy.allow)) {
        if (each.location.kind == FileKind::missing) continue;
        if (each.untrusted_link.empty()) {
            allow.push_back({each.location.path, each.rule.access, each.rule.origin});
        } else {
            warn(concat(quote(each.rule.path), " grants nothing: ", quote(each.untrusted_link),
                        " is a link inside a writable tree"));
        }
    }
    std::vector<PathRule> deny;
    for (const PathRule& rule : policy.deny) {
        const Location location = locate(rule.path);
        deny.push_back({location.path, rule.access, rule.origin});
        // A link that the command can replace would take the denied name along.
        for (const Link& link : location.links) {
            if (names_writing(rule.access)) deny.push_back({link.path, Access::write, rule.origin});
        }
    }
    TRY(check_landlock_can_enforce(PathRules(allow, std::move(deny))));
    return allow;
}

Result<Confinement> plan(const HelperPolicy& policy) {
    Confinement confinement;
    confinement.allow = TRY(enforceable_allowances(policy));
    confinement.landlock_abi = usable_landlock_abi(policy.landlock_abi_cap);
    for (const int fd : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}) {
        if (::fcntl(fd, F_GETFD) == 0) confinement.descriptors.push_back({fd, fd});
    }
    seccomp::Surroundings surroundings;
    surroundings.sockets = policy.sockets;
    surroundings.truncation_unguarded = confinement.landlock_abi < landlock::first_abi_with_truncate;
    surroundings.tracing_unguarded = confinement.landlock_abi == 0;
    confinement.filter = TRY(seccomp::build_filter(policy.syscalls, surroundings, native_architecture));
    return confinement;
}

std::vector<std::string> own_environment() {
    std::vector<std::string> entries;
    for (char** entry = environ; *entry != nullptr; ++entry) entries.emplace_back(*entry);
    return entries;
}

Failure confine_and_exec(Confinement& confinement, std::vector<std::string> argv) {
    const std::string complaint = concat("sandbox-helper: cannot run ", quote(argv.front()), ": ");
    Executable command(std::move(argv), own_environment());
    uint32_t applied = 0;
    if (std::optional<Failure> failure = confine(confinement, applied)) return std::move(*failure);

    // Under the filter from here on: no allocation, and no call but write and exit.
    const int reason = command.exec();
    const std::string_view hint =
        reason == EACCES ? "; the program, its interpreter and its loader each need \"execute\" access\n"
                         : "\n";
    for (const std::string_view part :
         {std::string_view(complaint), std::string_view(std::strerror(reason)), hint}) {
        if (::write(STDERR_FILENO, part.data(), part.size()) < 0) break;
    }
    ::_exit(static_cast<int>(Stage::exec));
}

}  // namespace

Failure run_standalone(const std::optional<std::string>& policy_file, std::vector<std::string> argv) {
    const std::string name = policy_file ? printable(*policy_file) : "fd 3";
    Fd source(policy_file ? ::open(policy_file->c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY)
                          : control::policy_fd);
    if (!source) return {errno == EACCES ? Stage::permissions : Stage::policy, os_error(name)};
    if (policy_file) {
        if (const Status checked = check_private(source.get(), name); !checked) {
            return {Stage::permissions, checked.failure()};
        }
    }
    const Result<HelperPolicy> policy = read_policy(source.get(), name);
    source.reset();
    if (!policy) return {Stage::policy, policy.failure()};
    Result<Confinement> confinement = plan(*policy);
    if (!confinement) return {Stage::policy, confinement.failure()};

    if (confinement->landlock_abi == 0) {
        if (!policy->best_effort) {
            return {Stage::landlock,
                    error("this kernel offers no Landlock; it takes Linux 5.13 with landlock in "
                          "its lsm= list, or \"bestEffort\": true to run with files unconfined")};
        }
        warn("this kernel offers no Landlock, so files are not confined");
    }
    return confine_and_exec(*confinement, std::move(argv));
}

}  // namespace cordon::helper

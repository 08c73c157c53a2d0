#include <fcntl.h>
#include <sysexits.h>

#include "orchestrator/backends/bwrap/plan.hpp"
#include "orchestrator/backends/cgroup.hpp"
#include "orchestrator/backends/programs.hpp"
#include "orchestrator/diagnostics/doctor/attempt.hpp"
#include "orchestrator/diagnostics/doctor/gather.hpp"
#include "orchestrator/diagnostics/doctor/probes_linux.hpp"
#include "orchestrator/support/digest.hpp"
#include "orchestrator/support/failure.hpp"

namespace cordon::doctor {
namespace {

HelperFacts try_helper(const UserContext& caller) {
    HelperFacts helper{.recorded_digest = recorded_helper_digest};
    try {
        helper.path = find_helper(caller, Policy());
        const Fd file(::open(helper.path.c_str(), O_RDONLY | O_CLOEXEC));
        if (!file) throw Failure(os_error("cannot read ", quote(helper.path)));
        constexpr size_t largest = size_t{256} << 20U;
        helper.digest = sha256_hex(or_throw(read_all(file.get(), largest)));
    } catch (const Failure& cause) {
        helper.found = failed_attempt(error(cause.what()));
    }
    if (helper.is_genuine()) {
        helper.starts =
            attempt({.program = helper.path, .argv = {"sandbox-helper"}, .expected_status = EX_USAGE});
    }
    return helper;
}

// Distributions backport flags, so the version does not tell.
std::vector<std::string> flags_missing_from(const std::string& help) {
    std::vector<std::string> flags = bwrap::arguments(bwrap::View::read_only, true, true, 0, 0);
    flags.emplace_back("--args");
    std::erase_if(flags, [&](const std::string& word) {
        return !word.starts_with("--") || help.find(word + " ") != std::string::npos;
    });
    return flags;
}

BwrapFacts try_bwrap(const UserContext& caller) {
    BwrapFacts facts;
    try {
        facts.path = find_bwrap("", caller, Policy());
    } catch (const Failure& cause) {
        return {.found = failed_attempt(error(cause.what()))};
    }
    const auto run = [&](std::string_view words) {
        const std::vector<std::string_view> argv = split(words, ' ');
        return attempt({facts.path, {argv.begin(), argv.end()}});
    };
    facts.found = run("bwrap --version");
    if (!facts.found.worked) return facts;
    facts.version = facts.found.text;
    facts.missing_flags = flags_missing_from(run("bwrap --help").text);
    if (!facts.missing_flags.empty()) return facts;

    constexpr std::string_view isolated =
        "bwrap --unshare-user --unshare-pid --unshare-ipc --unshare-uts --unshare-net --ro-bind / /";
    facts.namespaces = run(concat(isolated, " /bin/sh -c :"));
    if (facts.namespaces->worked) facts.fresh_proc = run(concat(isolated, " --proc /proc /bin/sh -c :"));
    return facts;
}

}  // namespace

void gather_from_linux(Facts& facts, const UserContext& caller) {
    facts.program = locate("/proc/self/exe").path;
    LinuxFacts& kernel = facts.kernel.emplace();
    kernel.surroundings = read_surroundings();
    kernel.offered_controllers = read_offered_controllers();
    // First, as it needs this process to be alone in its cgroup.
    if (const auto claimed = cgroup::Delegation::claim())
        kernel.delegated_controllers = claimed->controllers();
    kernel.helper = try_helper(caller);
    kernel.bwrap = try_bwrap(caller);
    try_namespaces(kernel);
    try_confinement(kernel);
    for (const char* name : {"bwrap", "landlock"}) {
        facts.backends.push_back(kernel.helper.is_genuine() ? try_backend(name, facts.program, caller)
                                                            : BackendFacts{name});
    }
}

}  // namespace cordon::doctor

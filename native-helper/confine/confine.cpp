#include "native-helper/confine/confine.hpp"

#include <fcntl.h>
#include <linux/seccomp.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

#include "native-helper/confine/capabilities.hpp"
#include "native-helper/confine/landlock.hpp"
#include "proto/base/kernel.hpp"
#include "proto/base/passing.hpp"
#include "proto/wire/control.hpp"

namespace cordon::helper {
namespace {

Status apply_landlock(const Confinement& confinement) {
    landlock::Ruleset ruleset =
        TRY(landlock::Ruleset::create(confinement.landlock_abi, confinement.keeps_signals_in));
    for (const PathRule& rule : confinement.allow) TRY(ruleset.allow(rule));
    for (const FdMapping& descriptor : confinement.descriptors) TRY(ruleset.allow_reopening(descriptor.from));
    if (confinement.program >= 0)
        TRY(ruleset.add(confinement.program, landlock::read_file | landlock::execute));
    // Many tools list the folders above the workspace, which then hold only what was granted.
    if (confinement.mounts_hide_the_rest) TRY(ruleset.allow_listing_everywhere());
    return ruleset.enforce();
}

Status install_filter(Confinement& confinement, uint32_t& applied) {
    const sock_fprog program{static_cast<uint16_t>(confinement.filter.size()), confinement.filter.data()};
    if (confinement.handover < 0) {
        if (::prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program, 0, 0) == 0) return {};
        return os_error("cannot install the seccomp filter");
    }
    // SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV, from Linux 5.19: a signal does not restart a call that has been
    // taken up.
    constexpr unsigned wait_killable = 1U << 5U;
    ::fcntl(confinement.handover, F_SETFD, FD_CLOEXEC);
    for (const unsigned extra : {wait_killable | restart_before_receipt, wait_killable, 0U}) {
        const std::array listener{static_cast<int>(::syscall(
            SYS_seccomp, SECCOMP_SET_MODE_FILTER, SECCOMP_FILTER_FLAG_NEW_LISTENER | extra, &program))};
        if (listener[0] < 0) continue;
        TRY(send_passing(confinement.handover, "l", listener, confinement.handover_key));
        applied |= control::listener | (extra == 0 ? uint32_t{control::calls_can_repeat} : 0U);
        return {};
    }
    return os_error("cannot install the seccomp filter with a listener");
}

}  // namespace

Status confine_broker(const Confinement& confinement, const BrokerPolicy& policy, int proc) {
    // There, a domain would forbid the very renames that the broker is needed for.
    if (confinement.landlock_abi == 1) return {};
    const uint64_t reading = landlock::read_file | landlock::read_folder;
    landlock::Ruleset ruleset =
        TRY(landlock::Ruleset::create(confinement.landlock_abi, false,
                                      landlock::execute | (policy.mode.opens_for_reading() ? 0 : reading)));
    for (const PathRule& rule : confinement.allow) TRY(ruleset.allow(rule));
    for (const PathRule& rule : policy.reach) TRY(ruleset.allow(rule));
    for (const std::string& tree : policy.brokered) TRY(ruleset.allow({tree, Access::readwrite, {}}));
    for (const FdMapping& descriptor : confinement.descriptors) TRY(ruleset.allow_reopening(descriptor.from));
    TRY(ruleset.allow_listing_everywhere());
    TRY(ruleset.add(proc, reading));
    if (confinement.program >= 0) TRY(ruleset.add(confinement.program, landlock::read_file));
    if (::prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) != 0) return os_error("cannot set no_new_privs");
    return ruleset.enforce();
}

Status hand_over(Confinement& confinement) {
    if (!remap_descriptors(confinement.descriptors)) return os_error("cannot arrange the descriptors");
    for (int resource = 0; const rlimit& limit : confinement.resource_limits) {
        if (::setrlimit(resource++, &limit) != 0) return os_error("cannot set a resource limit");
    }
    return {};
}

std::optional<Failure> confine(Confinement& confinement, uint32_t& applied) {
    if (::prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) != 0) {
        return Failure{Stage::permissions, os_error("cannot set no_new_privs")};
    }
    if (confinement.landlock_abi > 0) {
        if (const Status done = apply_landlock(confinement); !done) {
            return Failure{Stage::landlock, done.failure()};
        }
        applied |= control::landlock;
    }
    if (const Status done = hand_over(confinement); !done) return Failure{Stage::exec, done.failure()};
    if (const Status done = drop_capabilities(); !done) return Failure{Stage::capabilities, done.failure()};
    applied |= control::no_capabilities;

    if (const Status done = install_filter(confinement, applied); !done) {
        return Failure{Stage::seccomp, done.failure()};
    }
    applied |= control::seccomp;
    return std::nullopt;
}

}  // namespace cordon::helper

#include "native-helper/confine.hpp"

#include <linux/seccomp.h>
#include <sys/prctl.h>

#include "native-helper/capabilities.hpp"
#include "native-helper/landlock.hpp"
#include "proto/control.hpp"

namespace cordon::helper {
namespace {

Status apply_landlock(const Confinement& confinement) {
    landlock::Ruleset ruleset =
        TRY(landlock::Ruleset::create(confinement.landlock_abi, confinement.keeps_signals_in));
    for (const PathRule& rule : confinement.allow) TRY(ruleset.allow(rule));
    for (const FdMapping& descriptor : confinement.descriptors) TRY(ruleset.allow_reopening(descriptor.from));
    // Many tools list the folders above the workspace, which then hold only what was granted.
    if (confinement.mounts_hide_the_rest) TRY(ruleset.allow_listing_everywhere());
    return ruleset.enforce();
}

}  // namespace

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

    const sock_fprog program{static_cast<uint16_t>(confinement.filter.size()), confinement.filter.data()};
    if (::prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program, 0, 0) != 0) {
        return Failure{Stage::seccomp, os_error("cannot install the seccomp filter")};
    }
    applied |= control::seccomp;
    return std::nullopt;
}

}  // namespace cordon::helper

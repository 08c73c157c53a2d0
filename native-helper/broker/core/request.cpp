#include "native-helper/broker/core/request.hpp"

#include <sys/stat.h>

#include <climits>

#include "native-helper/broker/held/handles.hpp"
#include "proto/rules/paths.hpp"

namespace cordon::helper::broker {

Result<ResolvedPath> Request::resolve(const Operand& operand, LastName last) const {
    context->forget_what_may_have_changed();
    EarlyWalk found = early != nullptr ? std::exchange(*early, {}) : EarlyWalk();
    // Otherwise a folder on the way may have been moved since.
    const bool is_fresh = found.place && found.tenure == Lock::tenure();
    Result<ResolvedPath> place =
        is_fresh ? Result<ResolvedPath>(std::move(*found.place)) : walk(operand, last);
    return mode().holds() ? through_held_mounts(*this, operand, last, std::move(place)) : std::move(place);
}

Result<ResolvedPath> Request::walk(const Operand& operand, LastName last) const {
    if (operand.is_descriptor && operand.folder < 0) return Error{{}, EBADF};
    std::string path = operand.is_descriptor ? "" : TRY(caller.text(operand.path, PATH_MAX));
    const BrokerPolicy& policy = *context->policy;
    if (!policy.shared_memory.empty() && is_beneath(path, "/dev/shm") &&
        !policy.rules.decide(normal_path(path)).read) {
        path = concat(policy.shared_memory, "/", relative_to(path, "/dev/shm"));
    }
    Result<ResolvedPath> place = path.empty() && (operand.is_descriptor || operand.may_be_empty)
                                     ? resolve_handle(TRY(caller.handle(operand.folder)))
                                     : resolve_path(caller, operand.folder, path, last);
    // Every mount is then ours, even one that cannot be reached by its path just now.
    if (place && !policy.mode.has_own_mounts() && place->path.starts_with('/') &&
        !place->path.starts_with("/memfd:")) {
        place->is_foreign = false;
    }
    return place;
}

void Request::adopt_umask() const {
    ::umask(static_cast<mode_t>(caller.status("Umask", 8)));
}

mode_t Request::less_umask(uint64_t mode) const {
    return static_cast<mode_t>(mode & 07777U & ~caller.status("Umask", 8));
}

std::string Request::working_folder() const {
    return resolve_handle(caller.handle(AT_FDCWD).or_empty()).or_empty().path;
}

Reply dead_end(int number) {
    const bool lies_in_files = contains(std::array{ENOENT, ENOTDIR, ELOOP, EEXIST, EISDIR}, number);
    return lies_in_files ? Reply::failure(number) : Reply::proceed();
}

}  // namespace cordon::helper::broker

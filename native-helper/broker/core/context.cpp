#include "native-helper/broker/core/context.hpp"

#include <fcntl.h>
#include <linux/magic.h>
#include <sys/stat.h>
#include <sys/statfs.h>

#include <climits>
#include <ctime>

#include "native-helper/broker/no_namespaces/processes.hpp"
#include "proto/rules/git/files.hpp"
#include "proto/rules/paths.hpp"

namespace cordon::helper::broker {

using Kind = Ruling::Kind;

namespace {

// Mounted a second time, it would show every process.
bool is_in_procfs(const ResolvedPath& place) {
    static std::vector<uint64_t> other_mounts;
    if (!place.exists() || contains(other_mounts, place.status.mount)) return false;
    struct statfs system{};
    if (::fstatfs(place.handle()->get(), &system) != 0) return false;
    if (system.f_type != PROC_SUPER_MAGIC) other_mounts.push_back(place.status.mount);
    return system.f_type == PROC_SUPER_MAGIC;
}

// The place's handle was had first, and dies with its process. So a number that is used again does no harm.
bool is_strangers(const Request& request, const ResolvedPath& place) {
    if (request.context->policy->own_processes) return false;
    if (!is_within(place.path, "/proc") && is_in_procfs(place)) return true;
    const pid_t process = process_named_by(place.path);
    return process != 0 && standing_of(request, process) != Standing::inside;
}

Ruling strangers() {
    return {Kind::unlisted, std::string(outside_process)};
}

bool is_own_terminal(const Context& context, const ResolvedPath& place) {
    return place.path.starts_with("/dev/") &&
           (makes_terminals(place.path) || context.terminals.find(place.status) >= 0);
}

// The command has no rights of its own on these, as Landlock cannot tell them from the host's.
bool is_brokers_to_open(const Context& context, const ResolvedPath& place) {
    return (!context.policy->own_processes && process_named_by(place.path) != 0) ||
           (!context.policy->own_mounts && is_own_terminal(context, place));
}

}  // namespace

void Context::forget_what_may_have_changed() const {
    // The user's own changes to git's settings are noticed within a second.
    const auto now = static_cast<uint64_t>(::time(nullptr));
    created->assume_unchanged_since(lock.generation() + now, lock.settings_generation() + now);
}

Result<ResolvedPath> Request::find(const Operand& operand, LastName last) const {
    if (operand.is_descriptor && operand.folder < 0) return Error{{}, EBADF};
    context->forget_what_may_have_changed();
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
    if (!policy.own_mounts && place->path.starts_with('/') && !place->path.starts_with("/memfd:")) {
        place->is_foreign = false;
    }
    return place;
}

Ruling Request::judge(Operation operation, const ResolvedPath& place) const {
    if (is_strangers(*this, place)) return strangers();
    if (!is_kernel_path(place.path)) return context->guard.judge(operation, place.path, *context->created);
    // Landlock and the mounts decide on the sandbox's own /dev and /proc.
    if (context->policy->own_mounts) return {};
    const bool is_own_process = process_named_by(place.path) != 0 && !contains(split(place.path, '/'), "net");
    if (is_own_process || context->terminals.find(place.status) >= 0) return {};
    if (operation != Operation::write) return {Kind::unlisted, "it is the host's"};
    return makes_terminals(place.path) ? Ruling()
                                       : context->guard.judge(operation, place.path, *context->created);
}

Ruling Request::judge_reading(const ResolvedPath& place) const {
    if (is_strangers(*this, place)) return strangers();
    if (is_own_terminal(*context, place)) return {};
    Ruling ruling = context->guard.judge_reading(place.path);
    return ruling.kind == Kind::unlisted && process_named_by(place.path) != 0 ? Ruling() : ruling;
}

void Request::report(std::string_view kind, const std::string& path, const Ruling& ruling, bool is_absent,
                     bool needs_folder) const {
    if (!context->policy->guards || (is_kernel_path(path) && ruling.kind != Kind::forbidden)) return;
    context->reporter.report(
        {std::string(kind), path, ruling.rule, {}, ruling.kind == Kind::unlisted, is_absent, needs_folder},
        &caller);
}

void Request::report_absent(bool for_writing, const Error& failure) const {
    const std::string& path = failure.message;
    if (!path.starts_with('/')) return;
    const Guard& guard = context->guard;
    const Ruling ruling =
        for_writing ? guard.judge(Operation::write, path, *context->created) : guard.judge_reading(path);
    if (ruling.denies()) report(for_writing ? "write" : "read", path, ruling, true);
}

void Request::adopt_umask() const {
    ::umask(static_cast<mode_t>(caller.status("Umask", 8)));
}

Reply dead_end(int number) {
    const bool lies_in_files = contains(std::array{ENOENT, ENOTDIR, ELOOP, EEXIST, EISDIR}, number);
    return lies_in_files ? Reply::failure(number) : Reply::proceed();
}

Reply refuse(const Request& request, const std::string& path, const Error& cause) {
    if (cause.number == EAGAIN) return {Reply::Kind::try_later};
    if (cause.number != 0) return Reply::failure(cause.number);
    request.report("write", path, {Kind::forbidden, cause.message});
    return Reply::failure(EACCES);
}

std::optional<Reply> vet(const Request& request, Operation operation, const ResolvedPath& place,
                         bool may_proceed, Ruling& ruling) {
    Context& context = *request.context;
    if (place.is_foreign) return may_proceed ? Reply::proceed() : Reply::failure(EACCES);
    ruling = request.judge(operation, place);
    if (ruling.denies()) {
        request.report(
            "write", place.path, ruling, false,
            !contains(std::array{Operation::write, Operation::set_attributes, Operation::probe_mode},
                      operation));
    }
    if (may_proceed && !context.guard.is_brokered(place.path) && !is_brokers_to_open(context, place)) {
        return Reply::proceed();
    }
    if (ruling.denies()) return Reply::failure(EACCES);
    // mv then copies, and each name is judged.
    if (ruling.kind == Kind::only_by_copy) return Reply::failure(EXDEV);
    if ((ruling.kind == Kind::if_safe_for_git || ruling.kind == Kind::edited_aside) &&
        !context.lock.is_held_alone()) {
        return Reply{Reply::Kind::try_alone};
    }
    if (!request.caller.is_waiting()) return Reply{Reply::Kind::given};

    if (ruling.kind != Kind::if_safe_for_git || ascii_lower(place.name) == ".git") return std::nullopt;
    const std::string folder(parent_of(place.path));
    const bool completes =
        context.created->exists(join_path(folder, ascii_lower(place.name) == "refs" ? "objects" : "refs"))
            .value_or(true);
    Status safe;
    if (completes) {
        safe = operation == Operation::put_link ? error("it would make a git folder with a link in it")
                                                : secure_git_folder(context, folder, folder);
    }
    if (!safe) return refuse(request, place.path, safe.failure());
    // A folder's content is still to be checked.
    if (!completes || operation != Operation::put_folder) ruling = {};
    return std::nullopt;
}

std::optional<Reply> vet(const Request& request, Operation operation, const ResolvedPath& place,
                         bool may_proceed) {
    Ruling ruling;
    std::optional<Reply> reply = vet(request, operation, place, may_proceed, ruling);
    if (reply || ruling.kind == Kind::allowed) return reply;
    return refuse(request, place.path, error(cannot_be_checked));
}

}  // namespace cordon::helper::broker

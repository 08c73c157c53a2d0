// Making, removing and moving names. Landlock covers all of these, so any may be left to the kernel.
#include <fcntl.h>
#include <linux/fs.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include <climits>

#include "native-helper/broker/core/calls.hpp"
#include "native-helper/broker/core/gate.hpp"
#include "proto/base/folders.hpp"
#include "proto/rules/paths.hpp"

namespace cordon::helper::broker {
namespace {

using Kind = Ruling::Kind;

Result<ResolvedPath> resolve_entry(const Request& request, const Operand& operand) {
    Result<ResolvedPath> place = request.resolve(operand, LastName::entry);
    if (!place) report_absent(request, DenialKind::write, place.failure());
    return place;
}

template <typename Make>
Reply add_name(const Request& request, Operation operation, Make make) {
    const Result<ResolvedPath> place = resolve_entry(request, request.first);
    if (!place) return dead_end(place.failure().number);
    if (place->exists()) return dead_end(EEXIST);
    const Permit permit = TRY(authorize(request, {{operation, &*place}}, Elsewhere::left_to_kernel));
    return permit.perform([&] { return make(*place); });
}

Operation putting(const ResolvedPath& source) {
    if (S_ISDIR(source.status.type)) return Operation::put_folder;
    return S_ISLNK(source.status.type) ? Operation::put_link : Operation::put_file;
}

bool is_brokers_to_move(const Request& request, const ResolvedPath& from, const ResolvedPath& to) {
    const Guard& guard = request.context->guard;
    return guard.is_brokered(from.path) || guard.is_brokered(to.path) ||
           (request.context->moves_everything && parent_of(from.path) != parent_of(to.path));
}

bool crosses(const Request& request, uint64_t from_mount, const ResolvedPath& from, const ResolvedPath& to) {
    const BrokerPolicy& policy = *request.context->policy;
    return from_mount != FileStatus::of(to.folder.get()).mount ||
           (!policy.mode.has_own_mounts() && are_in_different_trees(policy, from.path, to.path));
}

// Between mounts. Tools then fall back to copying, which is worth stopping only if that will be denied.
Reply refuse_crossing(const Request& request, const ResolvedPath& from, const ResolvedPath& to, bool moves) {
    const Context& context = *request.context;
    for (const ResolvedPath* place : {moves ? &from : &to, &to}) {
        const Ruling ruling = context.guard.judge(place == &to ? Operation::create : Operation::remove,
                                                  place->path, *context.created);
        if (ruling.kind != Kind::forbidden || !context.policy->mode.guards()) continue;
        report(request, {.target = place->path}, ruling);
        return Reply::failure(EACCES);
    }
    return Reply::failure(EXDEV);
}

void add_move(std::vector<Change>& changes, const ResolvedPath& from, const ResolvedPath& to) {
    const bool is_folder = S_ISDIR(from.status.type);
    changes.push_back({is_folder ? Operation::take_folder : Operation::take_file, &from});
    changes.push_back({putting(from), &to, Content::checked, is_folder ? &from : nullptr});
}

// The kernel will make it, under the command's own rights. It is judged so that a denial is reported.
Reply leave_move_to_kernel(const Request& request, const ResolvedPath& from, const ResolvedPath& to) {
    TRY(authorize(request, {{putting(from), &to}}, Elsewhere::left_to_kernel));
    return Reply::proceed();
}

// Puts a checked copy of a file that git obeys in place.
Reply install(const Request& request, const ResolvedPath& from, const ResolvedPath& to) {
    Fd cwd = request.caller.handle(AT_FDCWD).or_empty();
    const Check installed = install_git_file(*request.context, from.path, to.path,
                                             resolve_handle(std::move(cwd)).or_empty().path);
    return installed ? Reply() : refuse(request, to.path, installed.failure());
}

Reply rename_into_git_file(const Request& request, const ResolvedPath& from, const ResolvedPath& to) {
    if ((request.flags & ~uint32_t{RENAME_NOREPLACE}) != 0 || from.has_slash || to.has_slash) {
        return Reply::failure(EINVAL);
    }
    if (from.path == to.path) return {};
    Reply reply = install(request, from, to);
    if (reply.kind == Reply::Kind::value && reply.value == 0)
        ::unlinkat(from.folder.get(), from.name.c_str(), 0);
    return reply;
}

}  // namespace

Reply make_folder(const Request& request) {
    return add_name(request, Operation::make_folder, [&](const ResolvedPath& place) {
        request.adopt_umask();
        Reply reply = Reply::of(
            ::mkdirat(place.folder.get(), place.name.c_str(), static_cast<mode_t>(request.rest[0])));
        if (reply.value == 0) request.context->created->add(FileStatus::of(place.folder.get(), place.name));
        return reply;
    });
}

Reply make_node(const Request& request) {
    // The kernel refuses any other kind before it looks at the path.
    static constexpr std::array<uint64_t, 6> kinds{0, S_IFREG, S_IFIFO, S_IFSOCK, S_IFCHR, S_IFBLK};
    if (!contains(kinds, request.rest[0] & S_IFMT)) return Reply::proceed();
    return add_name(request, Operation::create, [&](const ResolvedPath& place) {
        request.adopt_umask();
        return Reply::of(::syscall(SYS_mknodat, place.folder.get(), place.name_as_written().c_str(),
                                   request.rest[0], request.rest[1]));
    });
}

Reply make_symlink(const Request& request) {
    const Result<std::string> target = request.caller.text(request.rest[0], PATH_MAX);
    if (!target || target->empty()) return Reply::proceed();
    return add_name(request, Operation::put_link, [&](const ResolvedPath& place) {
        return Reply::of(::symlinkat(target->c_str(), place.folder.get(), place.name_as_written().c_str()));
    });
}

Reply make_hard_link(const Request& request) {
    if ((request.flags & ~uint32_t{AT_SYMLINK_FOLLOW | AT_EMPTY_PATH}) != 0) return Reply::proceed();
    const Result<ResolvedPath> from = request.resolve(
        request.first, (request.flags & AT_SYMLINK_FOLLOW) != 0 ? LastName::followed : LastName::unfollowed);
    if (!from || !from->exists()) return dead_end(from ? ENOENT : from.failure().number);
    // Not left to the kernel, which would not take a descriptor that the broker opened for the caller's own.
    const Result<ResolvedPath> to = request.resolve(request.second, LastName::entry);
    if (!to) report_absent(request, DenialKind::write, to.failure());
    if (!to || to->exists()) return Reply::failure(to ? EEXIST : to.failure().number);
    if (to->has_slash || FileStatus::of(to->folder.get()).names == 0) return Reply::failure(ENOENT);
    if (!is_brokers_to_move(request, *from, *to) && !from->object)
        return leave_move_to_kernel(request, *from, *to);
    if (crosses(request, from->status.mount, *from, *to)) {
        return refuse_crossing(request, *from, *to, false);
    }
    if (S_ISDIR(from->status.type)) return Reply::failure(EPERM);

    // By handle, since what kind of file it is has been judged.
    const Result<Fd> source = from->handle();
    if (!source || FileStatus::of(source->get()).type != from->status.type) return Reply::failure(ENOENT);
    const Permit permit = TRY(authorize(
        request, {{Operation::write, &*from}, {putting(*from), &*to, Content::checked}}, Elsewhere::judged));
    // libgit2 links its lock file into place.
    if (permit.condition().kind == Kind::if_harmless) {
        if (!request.context->lock.is_held_alone()) return {Reply::Kind::try_alone};
        return permit.perform([&] { return install(request, *from, *to); });
    }
    return permit.perform([&] {
        return Reply::of(::linkat(AT_FDCWD, own_descriptor(source->get()).c_str(), to->folder.get(),
                                  to->name_as_written().c_str(), AT_SYMLINK_FOLLOW));
    });
}

Reply remove_name(const Request& request) {
    if ((request.flags & ~uint32_t{AT_REMOVEDIR}) != 0) return Reply::proceed();
    const Result<ResolvedPath> place = request.resolve(request.first, LastName::entry);
    if (!place || !place->exists()) return dead_end(place ? ENOENT : place.failure().number);
    if (!place->folder) return Reply::proceed();
    // git and others try to remove each folder above what they have removed. That is no denial to report.
    if (S_ISDIR(place->status.type) && request.flags == AT_REMOVEDIR &&
        request.context->guard.is_brokered(place->path) &&
        request.context->guard.judge(Operation::remove, place->path, *request.context->created).denies() &&
        !list_folder(place->path).or_empty().empty()) {
        return Reply::failure(ENOTEMPTY);
    }
    const Permit permit = TRY(authorize(request, {{Operation::remove, &*place}}, Elsewhere::left_to_kernel));
    return permit.perform([&] {
        return Reply::of(::unlinkat(place->folder.get(), place->name_as_written().c_str(),
                                    static_cast<int>(request.flags)));
    });
}

Reply rename_name(const Request& request) {
    const bool exchanges = (request.flags & RENAME_EXCHANGE) != 0;
    if (request.flags != 0 && request.flags != RENAME_NOREPLACE && request.flags != RENAME_EXCHANGE)
        return Reply::proceed();
    const Result<ResolvedPath> from = resolve_entry(request, request.first);
    const Result<ResolvedPath> to = resolve_entry(request, request.second);
    if (!from || !to) return dead_end((from ? to : from).failure().number);
    if (!from->folder || !to->folder) return Reply::proceed();
    const bool is_crossing = crosses(request, FileStatus::of(from->folder.get()).mount, *from, *to);
    if (!from->exists() || (exchanges && !to->exists())) return dead_end(is_crossing ? EXDEV : ENOENT);
    if (request.flags == RENAME_NOREPLACE && to->exists()) return dead_end(is_crossing ? EXDEV : EEXIST);
    if (is_crossing) return refuse_crossing(request, *from, *to, true);
    if (!is_brokers_to_move(request, *from, *to)) return leave_move_to_kernel(request, *from, *to);

    std::vector<Change> changes;
    add_move(changes, *from, *to);
    if (exchanges) add_move(changes, *to, *from);
    const Permit permit = TRY(authorize(request, std::move(changes), Elsewhere::judged));
    return permit.perform([&] {
        if (permit.condition().kind == Kind::if_harmless) return rename_into_git_file(request, *from, *to);
        return Reply::of(::syscall(SYS_renameat2, from->folder.get(), from->name_as_written().c_str(),
                                   to->folder.get(), to->name_as_written().c_str(), request.flags));
    });
}

}  // namespace cordon::helper::broker

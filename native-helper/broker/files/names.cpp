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

// `mode` and `target` describe the same to the engine.
template <typename Make>
Reply add_name(const Request& request, Operation operation, uint64_t mode, const std::string& target,
               Make make) {
    const Result<ResolvedPath> place = resolve_entry(request, request.first);
    if (!place) return dead_end(place.failure().number);
    if (place->exists()) return dead_end(EEXIST);
    const Permit permit = TRY(authorize(request, {{operation, &*place}}, Elsewhere::left_to_kernel));
    const auto act = [&] { return make(*place); };
    if (!permit.is_engines())
        return operation == Operation::make_folder ? permit.perform_beside_others(act) : permit.perform(act);
    if (place->has_slash && !S_ISDIR(mode)) return Reply::failure(ENOENT);
    return permit.perform_by_engine(static_cast<mode_t>(mode & S_IFMT) | request.less_umask(mode), target);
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
    // A held copy counts as part of the tree that it is mounted in.
    const auto tree_of = [&](const ResolvedPath& place, uint64_t mount) {
        const holding::Entry* entry = request.context->holding.entry_at(place.path);
        return entry != nullptr ? FileStatus::of(AT_FDCWD, std::string(parent_of(entry->name.path))).mount
                                : mount;
    };
    return tree_of(from, from_mount) != tree_of(to, FileStatus::of(to.folder.get()).mount) ||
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
    // It is no surprise between file systems, and tools that link or move single files expect it.
    const bool would_work_outside =
        moves && S_ISDIR(from.status.type) && from.status.device == FileStatus::of(to.folder.get()).device;
    return would_work_outside ? refuse_whole_move(request, to.path, {Reason::other_mount})
                              : Reply::failure(EXDEV);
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

// Puts a checked copy of a file that git obeys in place. Settings that do not pass are held, if they can be.
Reply install(const Request& request, const Permit& permit, const ResolvedPath& from, const ResolvedPath& to,
              bool moves) {
    const Check installed = install_git_file(*request.context, from.path, to.path, request.working_folder());
    if (installed && moves) ::unlinkat(from.folder.get(), from.name.c_str(), 0);
    if (installed) return {};
    const bool is_objected_to = contains(
        std::array{Objection::Kind::forbidden, Objection::Kind::not_harmless}, installed.failure().kind);
    return is_objected_to && permit.can_be_held() ? permit.perform_by_engine()
                                                  : refuse(request, to.path, installed.failure());
}

Reply rename_into_git_file(const Request& request, const Permit& permit, const ResolvedPath& from,
                           const ResolvedPath& to) {
    if ((request.flags & ~uint32_t{RENAME_NOREPLACE}) != 0 || from.has_slash || to.has_slash) {
        return Reply::failure(EINVAL);
    }
    return from.path == to.path ? Reply() : install(request, permit, from, to, true);
}

// For a file from O_TMPFILE, which arrives as a copy.
Reply link_unnamed(const Permit& permit, const ResolvedPath& from) {
    const Fd file = open_quickly(AT_FDCWD, own_descriptor(from.object.get()), O_RDONLY | O_NONBLOCK);
    Result<std::string> content = read_all(file.get(), holding::message_limit / 8);
    if (!content || !S_ISREG(from.status.type)) return Reply::failure(EXDEV);
    return permit.perform_by_engine(from.status.mode, std::move(*content));
}

bool concerns_holding(const Request& request, const ResolvedPath& from, const ResolvedPath& to) {
    const Context& context = *request.context;
    const bool may_be_sifted =
        S_ISDIR(from.status.type) && (context.guard.starts_two_part_name(to.path) ||
                                      !context.guard.dependency_folder_of(from.path).empty());
    const auto is_held = [&](const ResolvedPath& place) {
        return context.holding.entry_at(place.path) != nullptr ||
               context.holding.has_entry_beneath(place.path) ||
               context.guard.judge(putting(from), place.path, *context.created).held;
    };
    return request.mode().holds() && (may_be_sifted || is_held(from) || is_held(to));
}

// The errno of a rename that cannot work. Nothing is to be held for such a one.
int misfit(const ResolvedPath& from, const ResolvedPath& to) {
    const bool is_folder = S_ISDIR(from.status.type);
    if (!is_folder && (from.has_slash || to.has_slash)) return ENOTDIR;
    if (is_beneath(to.path, from.path)) return EINVAL;
    if (is_beneath(from.path, to.path)) return ENOTEMPTY;
    if (!to.exists() || from.path == to.path) return 0;
    if (is_folder != S_ISDIR(to.status.type)) return is_folder ? ENOTDIR : EISDIR;
    return is_folder && !list_folder(to.path).or_empty().empty() ? ENOTEMPTY : 0;
}

}  // namespace

Reply make_folder(const Request& request) {
    return add_name(request, Operation::make_folder, S_IFDIR | (request.rest[0] & 01777), {},
                    [&](const ResolvedPath& place) {
                        request.adopt_umask();
                        Reply reply = Reply::of(::mkdirat(place.folder.get(), place.name.c_str(),
                                                          static_cast<mode_t>(request.rest[0])));
                        if (reply.value == 0)
                            request.context->created->add(FileStatus::of(place.folder.get(), place.name));
                        return reply;
                    });
}

Reply make_node(const Request& request) {
    // The kernel refuses any other kind before it looks at the path.
    static constexpr std::array<uint64_t, 6> kinds{0, S_IFREG, S_IFIFO, S_IFSOCK, S_IFCHR, S_IFBLK};
    if (!contains(kinds, request.rest[0] & S_IFMT)) return Reply::proceed();
    const uint64_t mode = request.rest[0] | ((request.rest[0] & S_IFMT) == 0 ? S_IFREG : 0);
    return add_name(request, Operation::create, mode, {}, [&](const ResolvedPath& place) {
        request.adopt_umask();
        return Reply::of(::syscall(SYS_mknodat, place.folder.get(), place.name_as_written().c_str(),
                                   request.rest[0], request.rest[1]));
    });
}

Reply make_symlink(const Request& request) {
    const Result<std::string> target = request.caller.text(request.rest[0], PATH_MAX);
    if (!target || target->empty()) return Reply::proceed();
    return add_name(request, Operation::put_link, S_IFLNK, *target, [&](const ResolvedPath& place) {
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
        return permit.perform([&] { return install(request, permit, *from, *to, false); });
    }
    if (permit.is_engines())
        return from->status.names > 0 ? permit.perform_by_engine() : link_unnamed(permit, *from);
    return permit.perform([&] {
        return Reply::of(::linkat(AT_FDCWD, own_descriptor(source->get()).c_str(), to->folder.get(),
                                  to->name_as_written().c_str(), AT_SYMLINK_FOLLOW));
    });
}

Reply remove_name(const Request& request) {
    if ((request.flags & ~uint32_t{AT_REMOVEDIR}) != 0) return Reply::proceed();
    const Result<ResolvedPath> place = request.resolve(request.first, LastName::entry);
    if (place && place->is_stand_in) return {};
    if (!place || !place->exists()) return dead_end(place ? ENOENT : place.failure().number);
    if (!place->folder) return Reply::proceed();
    // git and others try to remove each folder above what they have removed. That is no denial to report.
    Context& context = *request.context;
    if (S_ISDIR(place->status.type) && request.flags == AT_REMOVEDIR &&
        context.guard.is_brokered(place->path)) {
        // It has to stay for what the host keeps in it.
        if (context.holding.has_only_stand_ins(place->path)) return {};
        if (context.guard.judge(Operation::remove, place->path, *context.created).kind != Kind::allowed &&
            !list_folder(place->path).or_empty().empty()) {
            return Reply::failure(ENOTEMPTY);
        }
    }

    const Permit permit = TRY(authorize(request, {{Operation::remove, &*place}}, Elsewhere::left_to_kernel));
    if (permit.is_engines()) {
        if (place->has_slash && !S_ISDIR(place->status.type)) return Reply::failure(ENOTDIR);
        Reply reply = permit.perform_by_engine(request.flags == AT_REMOVEDIR ? S_IFDIR : S_IFREG);
        if (request.caller.name() != "git") context.holding.hide_stand_ins();
        return reply;
    }
    const bool takes_entries = context.holding.has_entry_beneath(place->path);
    if (takes_entries && !context.lock.is_held_alone()) return {Reply::Kind::try_alone};
    Reply reply = permit.perform([&] {
        return Reply::of(::unlinkat(place->folder.get(), place->name_as_written().c_str(),
                                    static_cast<int>(request.flags)));
    });
    if (takes_entries && reply.value == 0)
        (void)context.holding.order({.kind = holding::Order::Kind::note_gone, .path = place->path});
    return reply;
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

    const int number = request.mode().holds() && !exchanges ? misfit(*from, *to) : 0;
    if ((number != 0 || from->path == to->path) && concerns_holding(request, *from, *to))
        return Reply::failure(number);
    std::vector<Change> changes;
    add_move(changes, *from, *to);
    if (exchanges) add_move(changes, *to, *from);
    const Permit permit = TRY(authorize(request, std::move(changes), Elsewhere::judged));
    if (permit.is_engines()) return permit.perform_by_engine();
    return permit.perform([&] {
        if (permit.condition().kind == Kind::if_harmless)
            return rename_into_git_file(request, permit, *from, *to);
        return Reply::of(::syscall(SYS_renameat2, from->folder.get(), from->name_as_written().c_str(),
                                   to->folder.get(), to->name_as_written().c_str(), request.flags));
    });
}

}  // namespace cordon::helper::broker

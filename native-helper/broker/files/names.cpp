// Making, removing and moving names. Landlock covers all of these, so any may be left to the kernel.
#include <fcntl.h>
#include <linux/fs.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include <climits>

#include "native-helper/broker/core/context.hpp"
#include "native-helper/clock.hpp"
#include "proto/base/folders.hpp"
#include "proto/rules/git/config.hpp"
#include "proto/rules/git/files.hpp"
#include "proto/rules/paths.hpp"

namespace cordon::helper::broker {
namespace {

using Kind = Ruling::Kind;

// The brokers of this tree wait meanwhile.
constexpr int64_t longest_search = 300'000'000;

Result<ResolvedPath> find_entry(const Request& request, const Operand& operand) {
    Result<ResolvedPath> place = request.find(operand, LastName::entry);
    if (!place) request.report_absent(true, place.failure());
    return place;
}

template <typename Make>
Reply add_name(const Request& request, Operation operation, Make make) {
    const Result<ResolvedPath> place = find_entry(request, request.first);
    if (!place) return dead_end(place.failure().number);
    if (place->exists()) return dead_end(EEXIST);
    if (auto reply = vet(request, operation, *place, true)) return std::move(*reply);
    return make(*place);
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
           (!policy.own_mounts && are_in_different_trees(policy, from.path, to.path));
}

// Between mounts. Tools then fall back to copying, which is worth stopping only if that will be denied.
Reply refuse_crossing(const Request& request, const ResolvedPath& from, const ResolvedPath& to, bool moves) {
    const Context& context = *request.context;
    for (const ResolvedPath* place : {moves ? &from : &to, &to}) {
        const Ruling ruling = context.guard.judge(place == &to ? Operation::create : Operation::remove,
                                                  place->path, *context.created);
        if (ruling.kind != Kind::forbidden || !context.policy->guards) continue;
        request.report("write", place->path, ruling);
        return Reply::failure(EACCES);
    }
    return Reply::failure(EXDEV);
}

// A folder takes along whatever a glob denies in it, under its old name or its new.
Status check_content(const Guard& guard, const std::string& from, const std::string& to, int64_t deadline) {
    if (!guard.has_globs_beneath(from) && !guard.has_globs_beneath(to)) return {};
    const Result<std::vector<FolderEntry>> entries = list_folder(from);
    if (!entries) return error("it cannot be searched for what a glob denies");
    for (const FolderEntry& entry : *entries) {
        // mv then copies it.
        if (nanoseconds_now() > deadline) return Error{{}, EXDEV};
        const std::array paths{join_path(from, entry.name), join_path(to, entry.name)};
        for (const std::string& path : paths) {
            if (const GlobRule* glob = guard.matching_glob(path, false)) {
                return error("it would move ", path, ": ", glob->origin);
            }
        }
        if (entry.is_folder) TRY(check_content(guard, paths[0], paths[1], deadline));
    }
    return {};
}

// What is in a git folder has been judged, but a relative remote means another place at a top, and a mirror
// must not become the repository of a folder in which the user works.
Status check_arrival_in_git(Context& context, const ResolvedPath& from, const ResolvedPath& to,
                            const Ruling& ruling) {
    const bool is_git_folder = Guard::is_git_folder(from.path, *context.created, false);
    if (ruling.kind == Kind::if_safe_for_git && ascii_lower(to.name) == ".git") {
        const auto mirrors = [](const GitSetting& each) { return each.is("remote", "mirror"); };
        const bool is_settled =
            is_git_folder && !contains(context.policy->tops, parent_of(to.path)) &&
            std::ranges::none_of(parse_git_config(read_git_file(from.path + "/config")->text).settings,
                                 mirrors);
        return is_settled ? Status() : secure_git_folder(context, from.path, to.path);
    }
    const std::optional<std::string_view> name =
        ruling.kind == Kind::if_safe_for_git ? to.name : Guard::name_in_git_folder(to.path, *context.created);
    if (!name || !is_gits_own(concat(*name, "/")) || (is_git_folder && name->starts_with("modules/")))
        return {};
    return check_git_content(from.path, *name);
}

// One direction of a rename. Leaves `if_harmless` in `ruling`.
std::optional<Reply> vet_move(const Request& request, const ResolvedPath& from, const ResolvedPath& to,
                              Ruling& ruling) {
    Context& context = *request.context;
    const bool is_folder = S_ISDIR(from.status.type);
    if (auto reply = vet(request, is_folder ? Operation::take_folder : Operation::take_file, from, false))
        return reply;
    if (auto reply = vet(request, putting(from), to, false, ruling)) return reply;
    if (!is_folder) return std::nullopt;

    Status fit = check_content(context.guard, from.path, to.path, nanoseconds_now() + longest_search);
    if (fit && context.policy->guards && context.policy->rules.decide(to.path).write) {
        fit = check_arrival_in_git(context, from, to, ruling);
    }
    return fit ? std::nullopt : std::optional(refuse(request, to.path, fit.failure()));
}

Status install(const Request& request, const ResolvedPath& from, const ResolvedPath& to) {
    Result<Fd> cwd = request.caller.handle(AT_FDCWD);
    return install_git_file(*request.context, from.path, to.path,
                            cwd ? resolve_handle(std::move(*cwd))->path : "");
}

Reply rename_into_git_file(const Request& request, const ResolvedPath& from, const ResolvedPath& to) {
    if ((request.flags & ~uint32_t{RENAME_NOREPLACE}) != 0 || from.has_slash || to.has_slash) {
        return Reply::failure(EINVAL);
    }
    if (from.path == to.path) return {};
    const Status installed = install(request, from, to);
    if (!installed) return refuse(request, to.path, installed.failure());
    ::unlinkat(from.folder.get(), from.name.c_str(), 0);
    return {};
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
    const Result<ResolvedPath> from = request.find(
        request.first, (request.flags & AT_SYMLINK_FOLLOW) != 0 ? LastName::followed : LastName::unfollowed);
    if (!from || !from->exists()) return dead_end(from ? ENOENT : from.failure().number);
    // Not left to the kernel, which would not take a descriptor that the broker opened for the caller's own.
    const Result<ResolvedPath> to = request.find(request.second, LastName::entry);
    if (!to) request.report_absent(true, to.failure());
    if (!to || to->exists()) return Reply::failure(to ? EEXIST : to.failure().number);
    if (to->has_slash || FileStatus::of(to->folder.get()).names == 0) return Reply::failure(ENOENT);
    if (!is_brokers_to_move(request, *from, *to) && !from->object) {
        return vet(request, putting(*from), *to, true).value_or(Reply::proceed());
    }
    if (crosses(request, from->status.mount, *from, *to)) {
        return refuse_crossing(request, *from, *to, false);
    }
    if (S_ISDIR(from->status.type)) return Reply::failure(EPERM);

    // By handle, since what kind of file it is has been judged.
    const Result<Fd> source = from->handle();
    if (!source || FileStatus::of(source->get()).type != from->status.type) return Reply::failure(ENOENT);
    if (auto reply = vet(request, Operation::write, *from, false)) return std::move(*reply);
    Ruling ruling;
    if (auto reply = vet(request, putting(*from), *to, false, ruling)) return std::move(*reply);
    // libgit2 links its lock file into place.
    if (ruling.kind == Kind::if_harmless) {
        if (!request.context->lock.is_held_alone()) return {Reply::Kind::try_alone};
        const Status installed = install(request, *from, *to);
        return installed ? Reply() : refuse(request, to->path, installed.failure());
    }
    return Reply::of(::linkat(AT_FDCWD, own_descriptor(source->get()).c_str(), to->folder.get(),
                              to->name_as_written().c_str(), AT_SYMLINK_FOLLOW));
}

Reply remove_name(const Request& request) {
    if ((request.flags & ~uint32_t{AT_REMOVEDIR}) != 0) return Reply::proceed();
    const Result<ResolvedPath> place = request.find(request.first, LastName::entry);
    if (!place || !place->exists()) return dead_end(place ? ENOENT : place.failure().number);
    if (!place->folder) return Reply::proceed();
    // git and others try to remove each folder above what they have removed. That is no denial to report.
    if (S_ISDIR(place->status.type) && request.flags == AT_REMOVEDIR &&
        request.context->guard.is_brokered(place->path) &&
        request.context->guard.judge(Operation::remove, place->path, *request.context->created).denies() &&
        !list_folder(place->path)->empty()) {
        return Reply::failure(ENOTEMPTY);
    }
    if (auto reply = vet(request, Operation::remove, *place, true)) return std::move(*reply);
    return Reply::of(
        ::unlinkat(place->folder.get(), place->name_as_written().c_str(), static_cast<int>(request.flags)));
}

Reply rename_name(const Request& request) {
    const bool exchanges = (request.flags & RENAME_EXCHANGE) != 0;
    if (request.flags != 0 && request.flags != RENAME_NOREPLACE && request.flags != RENAME_EXCHANGE)
        return Reply::proceed();
    const Result<ResolvedPath> from = find_entry(request, request.first);
    const Result<ResolvedPath> to = find_entry(request, request.second);
    if (!from || !to) return dead_end((from ? to : from).failure().number);
    if (!from->folder || !to->folder) return Reply::proceed();
    const bool is_crossing = crosses(request, FileStatus::of(from->folder.get()).mount, *from, *to);
    if (!from->exists() || (exchanges && !to->exists())) return dead_end(is_crossing ? EXDEV : ENOENT);
    if (request.flags == RENAME_NOREPLACE && to->exists()) return dead_end(is_crossing ? EXDEV : EEXIST);
    if (is_crossing) return refuse_crossing(request, *from, *to, true);
    if (!is_brokers_to_move(request, *from, *to)) {
        return vet(request, putting(*from), *to, true).value_or(Reply::proceed());
    }

    Ruling forth;
    Ruling back;
    if (auto reply = vet_move(request, *from, *to, forth)) return std::move(*reply);
    if (auto reply = exchanges ? vet_move(request, *to, *from, back) : std::nullopt) return std::move(*reply);
    if (forth.kind == Kind::if_harmless || back.kind == Kind::if_harmless) {
        return rename_into_git_file(request, *from, *to);
    }
    return Reply::of(::syscall(SYS_renameat2, from->folder.get(), from->name_as_written().c_str(),
                               to->folder.get(), to->name_as_written().c_str(), request.flags));
}

}  // namespace cordon::helper::broker

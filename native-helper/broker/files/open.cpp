// Opening files.
#include <fcntl.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>

#include <cstdlib>

#include "native-helper/broker/core/blocking_calls.hpp"
#include "native-helper/broker/core/calls.hpp"
#include "native-helper/broker/core/gate.hpp"
#include "proto/rules/git/files.hpp"
#include "proto/rules/paths.hpp"

namespace cordon::helper::broker {
namespace {

using Kind = Ruling::Kind;

constexpr int most_attempts = 8;

struct Opening {
    int flags;
    mode_t mode;

    bool has(int bits) const { return (flags & bits) == bits; }
    bool writes() const { return (flags & (O_WRONLY | O_RDWR | O_TRUNC)) != 0; }
    LastName last() const {
        if (!has(O_CREAT)) return has(O_NOFOLLOW) ? LastName::unfollowed : LastName::followed;
        return has(O_EXCL) || has(O_NOFOLLOW) ? LastName::entry : LastName::creatable;
    }
    // Landlock cannot refuse this below ABI 3.
    bool truncates_without_writing() const {
        return has(O_TRUNC) && (flags & 3) != O_WRONLY && (flags & 3) != O_RDWR;
    }
};

Fd open_place(const ResolvedPath& place, int flags, mode_t mode) {
    if (!place.object) {
        return open_quickly(place.folder.get(), place.name, flags | O_NOCTTY | O_NOFOLLOW, mode);
    }
    return open_quickly(AT_FDCWD, own_descriptor(place.object.get()), (flags | O_NOCTTY) & ~O_NOFOLLOW, mode);
}

// The broker itself never waits, for a FIFO's other end or for a lease.
Reply open_existing(const Request& request, const ResolvedPath& place, Opening how) {
    const bool closes_on_exec = how.has(O_CLOEXEC);
    // Should it have vanished, creating it has to be judged first.
    const int flags = S_ISDIR(place.status.type) ? how.flags : how.flags & ~O_CREAT;
    const bool must_wait =
        S_ISFIFO(place.status.type) && (flags & 3) != O_RDWR && place.path.starts_with('/');
    if (how.has(O_NONBLOCK) || !must_wait) {
        const bool truncates_later =
            S_ISREG(place.status.type) && how.has(O_TRUNC) && !how.truncates_without_writing();
        Fd file = open_place(place, (truncates_later ? flags & ~O_TRUNC : flags) | O_NONBLOCK, how.mode);
        if (file && !how.has(O_NONBLOCK)) ::fcntl(file.get(), F_SETFL, flags);
        if (file || errno != EWOULDBLOCK || how.has(O_NONBLOCK)) {
            Reply reply = Reply::with(std::move(file), closes_on_exec);
            reply.truncates = truncates_later;
            reply.needs_no_turn = !how.writes() && (S_ISREG(place.status.type) || S_ISDIR(place.status.type));
            return reply;
        }
    }
    // By handle, since the name may be another file's by the time the wait is over.
    const Result<Fd> handle = place.handle();
    if (!handle) return Reply::failure(handle.failure().number);
    const auto wait = [&] {
        const int plain = (flags | O_CLOEXEC | O_NOCTTY) & ~O_NOFOLLOW;
        return Reply::with(Fd(::open(own_descriptor(handle->get()).c_str(), plain)), closes_on_exec);
    };
    return answer_from_child(request.caller, {handle->get()}, wait, Waking::for_the_caller);
}

// For a checked file of git's that has just been opened for writing.
Reply set_aside(const Request& request, const std::string& path, Reply opened) {
    if (opened.kind != Reply::Kind::descriptor) return opened;
    const Check begun = request.context->edits_in_place.begin(opened.descriptor.get(), path);
    return begun ? std::move(opened) : refuse(request, path, begun.failure());
}

Reply make_file(const Request& request, ResolvedPath& place, Opening how) {
    request.adopt_umask();
    Fd file = open_place(place, how.flags | O_EXCL, how.mode);
    if (file) place.status = FileStatus::of(file.get());
    return Reply::with(std::move(file), how.has(O_CLOEXEC));
}

Reply make_ordinary_file(const Request& request, ResolvedPath& place, Opening how, const Permit& permit) {
    const auto make = [&] { return make_file(request, place, how); };
    // A program cannot be run while we, or a child of ours, have it open for writing. Making it executable
    // later would be a call to us, by when that is over.
    const bool is_program = (how.mode & 0111) != 0;
    Reply reply = is_program ? permit.perform(make) : permit.perform_beside_others(make);
    if (reply.kind != Reply::Kind::descriptor) return reply;
    reply.may_overtake = reply.needs_no_turn = !is_program;
    request.context->just_created = std::move(place);
    return reply;
}

Reply make_checked_file(const Request& request, ResolvedPath& place, Opening how, const Ruling& ruling) {
    Reply made = make_file(request, place, how);
    if (made.kind != Reply::Kind::descriptor) return made;
    if (ruling.kind == Kind::edited_aside) return set_aside(request, place.path, std::move(made));
    Fd file = std::move(made.descriptor);
    if (ruling.kind == Kind::if_harmless || ruling.kind == Kind::if_same) {
        file =
            request.context->drafts.begin(std::move(file), place.path, ruling.model, request.caller.name());
    } else if (ruling.kind == Kind::fixed_content) {
        // git always writes the same, so what the command writes can go nowhere.
        file = write_all(file.get(), commondir_content) ? memory_file("commondir", "").or_empty() : Fd();
    }
    Reply reply = Reply::with(std::move(file), how.has(O_CLOEXEC));
    request.context->just_created = std::move(place);
    return reply;
}

// Otherwise the kernel would check no more than the right to read, whatever the path had become.
Elsewhere fallback_for(const Request& request, Opening how) {
    const bool asks_to_write = (how.flags & 3) == O_WRONLY || (how.flags & 3) == O_RDWR;
    const bool is_covered =
        !how.truncates_without_writing() && (asks_to_write || !request.mode().opens_for_reading());
    return is_covered ? Elsewhere::left_to_kernel : Elsewhere::judged;
}

Reply create(const Request& request, ResolvedPath& place, Opening how) {
    const Change change{Operation::create, &place, how.writes() ? Content::checked : Content::stays_empty};
    const Permit permit = TRY(authorize(request, {change}, fallback_for(request, how)));
    if (permit.condition().kind != Kind::allowed)
        return permit.perform([&] { return make_checked_file(request, place, how, permit.condition()); });
    if (!permit.is_engines()) return make_ordinary_file(request, place, how, permit);
    if (Reply made = permit.perform_by_engine(S_IFREG | 0600); made.value != 0) return made;
    // Now the name leads to the copy, whose mode may be one that could not be opened.
    const holding::Entry* entry = request.context->holding.entry_at(place.path);
    const Result<Fd> copy = place.handle();
    if (entry == nullptr || !copy || FileStatus::of(copy->get()).mount != entry->mount)
        return Reply::failure(EIO);
    Fd file =
        open_quickly(AT_FDCWD, own_descriptor(copy->get()), how.flags & ~(O_CREAT | O_EXCL | O_NOFOLLOW));
    if (file) ::fchmod(file.get(), request.less_umask(how.mode));
    return Reply::with(std::move(file), how.has(O_CLOEXEC));
}

Reply create_unnamed(const Request& request, const ResolvedPath& folder, Opening how) {
    const ResolvedPath inside{
        .name = "#", .path = join_path(folder.path, "#"), .status = {.mount = folder.status.mount}};
    const Permit permit = TRY(authorize(request, {{Operation::create, &inside}}, fallback_for(request, how)));
    return permit.perform([&] {
        request.adopt_umask();
        return Reply::with(open_place(folder, how.flags, how.mode), how.has(O_CLOEXEC));
    });
}

// In the broker's hands /dev/tty would be the broker's.
Reply open_terminal(const Request& request, Opening how) {
    const Fd file(::open(concat(request.caller.thread(), "/stat").c_str(), O_RDONLY | O_CLOEXEC));
    const std::string stat = read_all(file.get(), 4096).or_empty();
    const std::vector<std::string_view> fields =
        split(std::string_view(stat).substr(stat.rfind(')') + 1), ' ');
    const auto device =
        static_cast<dev_t>(fields.size() > 4 ? std::strtoul(std::string(fields[4]).c_str(), nullptr, 10) : 0);
    if (device == 0) return Reply::failure(ENXIO);
    const std::string path = concat("/dev/pts/", minor(device));
    return Reply::with(Fd(::open(path.c_str(), how.flags | O_CLOEXEC | O_NOCTTY)), how.has(O_CLOEXEC));
}

Reply open_allowed(const Request& request, ResolvedPath& place, Opening how) {
    Terminals& terminals = request.context->terminals;
    if (!S_ISCHR(place.status.type)) return open_existing(request, place, how);
    if (place.path == "/dev/tty") return open_terminal(request, how);
    if (request.context->policy->mode.has_own_mounts()) return open_existing(request, place, how);
    if (const int held = terminals.find(place.status); held >= 0) {
        place.object.reset(::fcntl(held, F_DUPFD_CLOEXEC, 0));
        if (!place.object) return Reply::failure(errno);
    } else if (is_beneath(place.path, "/dev/pts") && !makes_terminals(place.path) && !place.is_foreign) {
        return Reply::failure(ENOENT);
    }
    Reply reply = open_existing(request, place, how);
    if (makes_terminals(place.path)) terminals.add(reply.descriptor.get());
    return reply;
}

Reply open_for_reading(const Request& request, ResolvedPath& place, Opening how, Elsewhere elsewhere) {
    const Permit permit = TRY(authorize(request, Reading{&place, how.flags, elsewhere}));
    return permit.perform([&] { return open_allowed(request, place, how); });
}

// The errno, if the flags do not suit what is there.
int mismatch(const ResolvedPath& place, Opening how) {
    if (how.has(O_CREAT) && place.folder && place.has_slash) return EISDIR;
    if (!place.exists()) return 0;
    if (how.has(O_CREAT | O_EXCL)) return EEXIST;
    if (how.has(O_DIRECTORY) && !S_ISDIR(place.status.type)) return ENOTDIR;
    return S_ISLNK(place.status.type) ? ELOOP : 0;
}

Reply open_nothing(const Request& request, Opening how, const Error& cause) {
    const bool changes = how.writes() || how.has(O_CREAT);
    if (auto shown = changes ? std::nullopt : show_instead(request, cause.message, how.flags))
        return std::move(*shown);
    if (changes || request.mode().traces())
        report_absent(request, changes ? DenialKind::write : DenialKind::read, cause);
    return fallback_for(request, how) == Elsewhere::left_to_kernel ? dead_end(cause.number)
                                                                   : Reply::failure(cause.number);
}

Reply open_for_writing(const Request& request, ResolvedPath& place, Opening how) {
    if (S_ISDIR(place.status.type)) return Reply::failure(EISDIR);
    if ((how.flags & (3 | O_TRUNC | O_CREAT)) == O_RDWR && settles_for_reading(request, place)) {
        return open_for_reading(request, place, {how.flags & ~O_RDWR, how.mode}, Elsewhere::judged);
    }
    const Permit permit =
        TRY(authorize(request, {{Operation::write, &place, Content::checked}}, fallback_for(request, how)));
    const Kind condition = permit.condition().kind;
    if (condition == Kind::allowed) return permit.perform([&] { return open_allowed(request, place, how); });
    if (condition != Kind::edited_aside || !S_ISREG(place.status.type)) {
        return refuse(request, place.path, error(cannot_be_checked));
    }
    return permit.perform([&] {
        // Never by a child that waits, which would hand the file over as it is.
        return set_aside(request, place.path,
                         open_existing(request, place, {how.flags | O_NONBLOCK, how.mode}));
    });
}

Reply open_found(const Request& request, ResolvedPath& place, Opening how) {
    if (request.context->handed.has(place.status, how.flags)) place.is_foreign = true;
    if (const int number = mismatch(place, how); number != 0) return Reply::failure(number);
    if (how.has(O_TMPFILE))
        return place.exists() ? create_unnamed(request, place, how) : Reply::failure(ENOENT);
    if (!place.exists() && how.has(O_CREAT)) return create(request, place, how);
    if (!how.writes()) return open_for_reading(request, place, how, Elsewhere::left_to_kernel);
    return place.exists() ? open_for_writing(request, place, how)
                          : open_nothing(request, how, {place.path, ENOENT});
}

}  // namespace

Reply open_file(const Request& request) {
    const Opening how{static_cast<int>(request.flags), static_cast<mode_t>(request.rest[0])};
    // The kernel looks at the flags first.
    if (how.has(O_DIRECTORY) && !open_quickly(-1, "", how.flags) && errno == EINVAL) {
        return Reply::failure(EINVAL);
    }
    // The name can come, go or become a link between our look and our call.
    for (int attempt = 1;; ++attempt) {
        Result<ResolvedPath> place = request.resolve(request.first, how.last());
        if (!place) return open_nothing(request, how, place.failure());
        Reply reply = open_found(request, *place, how);
        const bool may_have_changed = (reply.value == -EEXIST && !how.has(O_EXCL)) ||
                                      (reply.value == -ENOENT && how.has(O_CREAT)) ||
                                      (reply.value == -ELOOP && !how.has(O_NOFOLLOW));
        if (!may_have_changed || attempt == most_attempts) return reply;
        if (how.has(O_CREAT) && !request.context->lock.is_held()) return {Reply::Kind::try_alone};
    }
}

// Only for the usual cases, in which it does not matter what other calls do to the last name meanwhile.
EarlyWalk walk_early_to_open(const Request& request) {
    const Opening how{static_cast<int>(request.flags), 0};
    const uint64_t tenure = Lock::tenure();
    const bool creates = how.has(O_CREAT);
    const bool is_locked = tenure % 2 == 1;
    // A creation takes the lock and a reading releases it, either of which would spoil the walk.
    if (creates != is_locked || (!creates && how.writes())) return {};
    Result<ResolvedPath> place = request.walk(request.first, how.last());
    if (!place || (creates && place->exists())) return {};
    return {tenure, std::move(*place)};
}

// Programs often ask whether a file is there, and never open a hidden one.
Reply look_at(const Request& request) {
    const bool follows = (request.flags & AT_SYMLINK_NOFOLLOW) == 0;
    const Result<ResolvedPath> place =
        request.resolve(request.first, follows ? LastName::followed : LastName::unfollowed);
    if (!place || !place->exists()) {
        report_absent(request, DenialKind::read, place ? Error{place->path} : place.failure());
    }
    return Reply::proceed();
}

// A working folder cannot be moved onto a mount afterwards, and would go on showing the host's files.
Reply enter_folder(const Request& request) {
    Context& context = *request.context;
    const Result<ResolvedPath> place =
        request.mode().holds() ? request.resolve(request.first, LastName::followed) : error("");
    if (place && S_ISDIR(place->status.type) && context.guard.is_brokered(place->path) &&
        context.holding.entry_at(place->path) == nullptr) {
        // git's rules take a search, which most changes of folder are not worth.
        const auto judge = place->name == "hooks" ? &Guard::judge : &Guard::judge_by_names;
        const Ruling ruling =
            (context.guard.*judge)(Operation::create, join_path(place->path, "#"), *context.created);
        if (ruling.held && !is_within(context.policy->home, parent_of(ruling.held.path))) {
            if (!context.lock.is_held_alone()) return {Reply::Kind::try_alone};
            // If that cannot be done, it is said when something is to change.
            (void)context.holding.order(
                {.kind = holding::Order::Kind::hold, .path = ruling.held.path, .names = {ruling.held}});
        }
    }
    return request.mode().traces() ? look_at(request) : Reply::proceed();
}

}  // namespace cordon::helper::broker

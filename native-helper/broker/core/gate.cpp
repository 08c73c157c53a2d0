#include "native-helper/broker/core/gate.hpp"

#include <linux/magic.h>
#include <sys/stat.h>
#include <sys/statfs.h>
#include <sys/syscall.h>

#include "native-helper/broker/files/moved_folders.hpp"
#include "native-helper/broker/held/changes.hpp"
#include "native-helper/broker/held/settings.hpp"
#include "native-helper/broker/no_namespaces/processes.hpp"
#include "native-helper/broker/undo/changes.hpp"
#include "proto/rules/git/files.hpp"
#include "proto/rules/git/index.hpp"
#include "proto/rules/paths.hpp"

namespace cordon::helper::broker {
namespace {

using Kind = Ruling::Kind;

// Mounted a second time, it would show every process.
bool is_in_procfs(const ResolvedPath& place) {
    static std::vector<uint64_t> other_mounts;
    if (!place.exists() || contains(other_mounts, place.status.mount)) return false;
    struct statfs system{};
    if (::fstatfs(place.handle().or_empty().get(), &system) != 0) return false;
    if (system.f_type != PROC_SUPER_MAGIC) other_mounts.push_back(place.status.mount);
    return system.f_type == PROC_SUPER_MAGIC;
}

// The place's handle was had first, and dies with its process. So a number that is used again does no harm.
bool is_strangers(const Request& request, const ResolvedPath& place) {
    if (request.context->policy->mode.has_own_processes()) return false;
    if (!is_within(place.path, "/proc") && is_in_procfs(place)) return true;
    const pid_t process = process_named_by(place.path);
    return process != 0 && standing_of(request, process) != Standing::inside;
}

bool is_own_terminal(const Context& context, const ResolvedPath& place) {
    return place.path.starts_with("/dev/") &&
           (makes_terminals(place.path) || context.terminals.find(place.status) >= 0);
}

// The command has no rights of its own on these, as Landlock cannot tell them from the host's.
bool is_brokers_to_open(const Context& context, const ResolvedPath& place) {
    return (!context.policy->mode.has_own_processes() && process_named_by(place.path) != 0) ||
           (!context.policy->mode.has_own_mounts() && is_own_terminal(context, place));
}

// What is granted in the private home is mounted on folders that all of the workspace's sandboxes share. One
// with other grants could move such a folder, so the path alone does not say whose file this is.
bool is_misplaced(Context& context, const ResolvedPath& place) {
    const BrokerPolicy& policy = *context.policy;
    if (!policy.mode.has_own_mounts() || !context.guard.is_in_dot_entry(place.path)) return false;
    if (context.homes_mount == 0) context.homes_mount = FileStatus::of(AT_FDCWD, policy.private_home).mount;
    const uint64_t mount =
        place.status.mount != 0 ? place.status.mount : FileStatus::of(place.folder.get()).mount;
    if (mount == context.homes_mount) return policy.rules.decide(place.path).read;
    const auto has_been_replaced = [&](const MountedGrant& top) {
        if (!is_within(place.path, top.path)) return false;
        const FileStatus now = FileStatus::of(AT_FDCWD, top.path);
        return now.mount == context.homes_mount ||
               (S_ISDIR(now.type) ? now.inode & INT64_MAX : 0) != top.inode;
    };
    return context.guard.is_in_private_home(place.path) ||
           std::ranges::any_of(policy.mounted_in_home, has_been_replaced);
}

// The user may have staged something else meanwhile, which git would then take to have been changed back.
bool is_for(const Request& request, const ShownInstead& copy) {
    if (copy.index.empty()) return true;
    if (request.caller.name() != "git") return false;
    const std::vector<StagedFile> staged =
        files_in_git_index(read_git_file(copy.index).or_empty().text, copy.object.size(), {&copy.name, 1});
    return staged.size() == 1 && staged.front().object == copy.object;
}

// As Guard's, with the sandbox's processes and terminals known.
Ruling judge(const Request& request, Operation operation, const ResolvedPath& place) {
    const Context& context = *request.context;
    if (is_strangers(request, place)) return {Kind::unlisted, {Reason::outside_process}};
    if (is_misplaced(*request.context, place)) return {Kind::forbidden, {Reason::moved_in_home}};
    if (!is_kernel_path(place.path)) {
        Ruling ruling = context.guard.judge(operation, place.path, *context.created);
        // Against accidents only: a process chooses its own name, and git can be made to write anything.
        const bool is_astray = request.mode().holds() && !ruling.denies() &&
                               context.guard.is_left_to_git(place.path) && request.caller.name() != "git";
        return is_astray ? Ruling{Kind::unlisted, {Reason::left_to_git}} : std::move(ruling);
    }
    // Landlock and the mounts decide on the sandbox's own /dev and /proc.
    if (request.mode().has_own_mounts()) return {};
    const bool is_own_process = process_named_by(place.path) != 0 && !contains(split(place.path, '/'), "net");
    if (is_own_process || context.terminals.find(place.status) >= 0) return {};
    if (operation != Operation::write) return {Kind::unlisted, {Reason::hosts_file}};
    return makes_terminals(place.path) ? Ruling()
                                       : context.guard.judge(operation, place.path, *context.created);
}

Ruling judge_reading(const Request& request, const ResolvedPath& place) {
    if (is_strangers(request, place)) return {Kind::unlisted, {Reason::outside_process}};
    if (is_own_terminal(*request.context, place)) return {};
    if (is_misplaced(*request.context, place)) return {Kind::forbidden, {Reason::moved_in_home}};
    const Guard& guard = request.context->guard;
    // The rules are about the real home. They say why something is absent from the private one.
    if (place.exists() && guard.is_in_private_home(place.path))
        return guard.judge_reading_in_private_home(place.path);
    Ruling ruling = guard.judge_reading(place.exists() ? place.path : guard.as_in_real_home(place.path));
    return ruling.kind == Kind::unlisted && process_named_by(place.path) != 0 ? Ruling() : ruling;
}

// Pipes, memory files and the like; and a file from outside only if the caller was given it to write.
bool is_callers_own(const Request& request, const ResolvedPath& place) {
    if (!place.path.starts_with('/') || place.status.names == 0) return true;
    return request.first.is_descriptor && S_ISREG(place.status.type) &&
           request.caller.is_open_for_writing(request.first.folder, place.status.mount, place.status.inode);
}

// Without its hooks, a push succeeds and uploads no large file. A process chooses its own name, so it is the
// check of the content that makes this safe.
bool installs_lfs_hook(const Request& request, const Change& change) {
    const Guard& guard = request.context->guard;
    const std::string& path = change.place->path;
    return change.operation == Operation::create && change.content == Content::checked &&
           git_file_named(path) == GitFile::lfs_hook && request.caller.name() == "git-lfs" &&
           guard.is_brokered(path) && guard.takes_harmless_hook(path);
}

// A folder becomes a git folder when it gets the second of `objects` and `refs`, or is renamed to .git.
Check check_new_git_folder(Context& context, const Change& change, Ruling& ruling) {
    const ResolvedPath& place = *change.place;
    const std::string name = ascii_lower(place.name);
    if (ruling.kind != Kind::if_safe_for_git || name == ".git") return {};
    const std::string folder(parent_of(place.path));
    const bool completes =
        context.created->exists(join_path(folder, name == "refs" ? "objects" : "refs")).value_or(true);
    // A folder's content is still to be checked.
    if (!completes || change.operation != Operation::put_folder) ruling = {};
    if (!completes) return {};
    if (change.operation == Operation::put_link) return error("it would make a git folder with a link in it");
    return secure_git_folder(context, folder, folder);
}

// What has a copy is changed there, whatever it is called by now. Only the ruling knows what a removal means.
void settle_holding(const Request& request, const Change& change, Ruling& ruling) {
    const holding::Entry* entry = request.context->holding.entry_at(change.place->path);
    if (entry == nullptr) {
        if ((ruling.denies() || ruling.kind == Kind::held) && installs_lfs_hook(request, change))
            ruling = {Kind::if_harmless};
        return;
    }
    if (ruling.denies() || ruling.kind == Kind::only_by_copy) return;
    HeldName name = entry->name;
    name.removal = ruling.held.path == name.path ? ruling.held.removal : Removal::direct;
    ruling = {.kind = Kind::held, .held = std::move(name)};
}

// What a folder takes along, or what a new name makes of the folder that it is in.
Check check_folders(Context& context, const Change& change, Ruling& ruling) {
    const ResolvedPath& place = *change.place;
    // These checks see the sandbox's files, and git would go by the host's.
    const bool moves_git_folder =
        change.operation == Operation::take_folder && ascii_lower(place.name) == ".git";
    const bool is_blind = change.source != nullptr && ruling.kind == Kind::if_safe_for_git &&
                          (context.holding.entry_at(change.source->path) != nullptr ||
                           context.holding.hides_hosts_content_in(change.source->path));
    if (is_blind || (moves_git_folder && context.holding.hides_hosts_content_in(place.path)))
        return Error{{}, EXDEV};
    TRY(check_new_git_folder(context, change, ruling));
    if (change.source == nullptr) return {};
    return check_moved_folder(context, *change.source, place,
                              ruling.kind == Kind::held ? Ruling() : std::exchange(ruling, {}));
}

// git locks its settings before it reads them, so this is the moment to show the user's latest edits.
const HeldName* settings_locked_by(const Context& context, const Change& change) {
    constexpr std::string_view ending = ".lock";
    const std::string& path = change.place->path;
    if (change.operation != Operation::create || !path.ends_with(ending) || context.retries > 0)
        return nullptr;
    const holding::Entry* entry = context.holding.entry_at(path.substr(0, path.size() - ending.size()));
    return entry != nullptr && entry->name.is_settings ? &entry->name : nullptr;
}

// Gives the condition that is left for the handler to meet.
Result<Ruling, Reply> authorize_one(const Request& request, const Change& change, Elsewhere elsewhere) {
    Context& context = *request.context;
    const ResolvedPath& place = *change.place;
    const bool may_proceed = elsewhere == Elsewhere::left_to_kernel;
    if (place.is_foreign) {
        if (elsewhere == Elsewhere::judged_unless_own && is_callers_own(request, place)) return Ruling();
        return may_proceed ? Reply::proceed() : Reply::failure(EACCES);
    }

    if (request.mode().holds() && context.guard.is_brokered(place.path) && !context.holding.catch_up())
        return Reply::failure(EIO);
    Ruling ruling = judge(request, change.operation, place);
    settle_holding(request, change, ruling);
    if (ruling.denies()) {
        constexpr std::array to_a_file{Operation::write, Operation::set_attributes, Operation::probe_mode};
        report(request, {.target = place.path, .needs_folder = !contains(to_a_file, change.operation)},
               ruling);
    }
    // Not left to a read-only mount, whose EROFS no ordinary user gets.
    if (ruling.denies() && request.mode().guards() && !is_kernel_path(place.path))
        return Reply::failure(EACCES);
    if (may_proceed && !context.guard.is_brokered(place.path) && !is_brokers_to_open(context, place)) {
        return Reply::proceed();
    }
    if (ruling.denies()) return Reply::failure(EACCES);
    if (ruling.kind == Kind::only_by_copy) return refuse_whole_move(request, place.path, ruling.reason);
    if ((ruling.kind == Kind::if_safe_for_git || ruling.kind == Kind::edited_aside) &&
        !context.lock.is_held_alone()) {
        return Reply{Reply::Kind::try_alone};
    }
    if (!request.caller.is_waiting()) return Reply{Reply::Kind::given};

    if (context.holding.has_stand_in_to_hide(place.path)) {
        if (context.lock.is_held_alone()) context.holding.hide_stand_ins();
        return Reply{Reply::Kind::try_alone};
    }
    if (const HeldName* settings = settings_locked_by(context, change))
        return hold_and_retry(request, HeldName(*settings));
    if (const Check content = check_folders(context, change, ruling); !content)
        return refuse(request, place.path, content.failure());
    if (ruling.kind == Kind::held) return ruling;
    if (change.content == Content::stays_empty && ruling.kind != Kind::fixed_content) return Ruling();
    if (change.content == Content::unchecked && ruling.kind != Kind::allowed) {
        return refuse(request, place.path, error(cannot_be_checked));
    }
    return ruling;
}

// With the errno that mounts would give, where that is not at odds with the path's being in use.
Reply refuse_unmounted(const Request& request, const ResolvedPath& place, const Ruling& ruling) {
    const PathRules& rules = request.context->policy->rules;
    const bool is_on_the_way = rules.allows_beneath(place.path);
    const bool would_show = place.exists() && rules.decide(parent_of(place.path)).read;
    if (!is_on_the_way && (request.mode().traces() || (would_show && ruling.kind == Kind::forbidden))) {
        report(request, {.kind = DenialKind::read, .target = place.path, .is_absent = !place.exists()},
               ruling);
    }
    return Reply::failure(is_on_the_way || would_show ? EACCES : ENOENT);
}

}  // namespace

Authorization authorize(const Request& request, std::vector<Change> changes, Elsewhere elsewhere) {
    Permit permit(request);
    std::vector<HeldName> names;
    HeldName if_not_harmless;
    for (Change& change : changes) {
        Ruling condition = TRY(authorize_one(request, change, elsewhere));
        const bool is_held = condition.kind == Kind::held;
        change.is_held = is_held;
        change.arrives_as_copy = is_held || condition.kind == Kind::if_harmless;
        names.push_back(is_held ? condition.held : HeldName());
        if (is_held || condition.kind == Kind::allowed || permit.condition_.kind == Kind::if_harmless)
            continue;
        if_not_harmless = condition.held;
        permit.condition_ = std::move(condition);
    }
    if (request.mode().holds()) {
        const bool touches_a_copy = std::ranges::any_of(names, &HeldName::operator bool);
        if (changes.size() == 2 && if_not_harmless) {
            names.back() = std::move(if_not_harmless);
            if (touches_a_copy) permit.condition_ = {};
        }
        if (touches_a_copy && permit.condition_.kind != Kind::allowed)
            return refuse_whole_move(request, changes.back().place->path, {Reason::moves_held_change});
        permit.order_ =
            TRY(plan_held_changes(request, changes, names, permit.condition_.kind == Kind::allowed));
    }
    permit.changes_ = std::move(changes);
    return permit;
}

std::optional<FileBeingWritten> FileBeingWritten::of(const Request& request) {
    if (!request.first.is_descriptor || request.context->socket_access.makes_sockets()) return std::nullopt;
    Fd file = request.caller.borrow(request.first.folder);
    const int access = file ? ::fcntl(file.get(), F_GETFL) & 3 : O_RDONLY;
    struct stat status{};
    const bool is_written = (access == O_WRONLY || access == O_RDWR) &&
                            ::syscall(SYS_fstat, file.get(), &status) == 0 && S_ISREG(status.st_mode);
    return is_written ? std::optional(FileBeingWritten(std::move(file))) : std::nullopt;
}

// Opening it was the change that was judged.
Permit authorize(const Request& request, const FileBeingWritten& /*file*/) {
    return Permit(request);
}

Authorization authorize(const Request& request, const Reading& reading) {
    const BrokerMode& mode = request.mode();
    const ResolvedPath& place = *reading.place;
    const bool is_ours = mode.opens_for_reading() || reading.elsewhere != Elsewhere::left_to_kernel;
    const Ruling ruling =
        !place.is_foreign && (is_ours || mode.traces()) ? judge_reading(request, place) : Ruling();
    if (auto shown = place.is_foreign ? std::nullopt : show_instead(request, place.path, reading.flags)) {
        return std::move(*shown);
    }
    if (!mode.has_own_mounts() && ruling.denies()) return refuse_unmounted(request, place, ruling);
    // The folders on the way to what is allowed can be listed, and show only that.
    const bool is_on_the_way = S_ISDIR(place.status.type) && ruling.kind == Kind::unlisted;
    const bool is_wanted = mode.traces() || (ruling.kind == Kind::forbidden && place.exists());
    if (ruling.denies() && !is_on_the_way && is_wanted) {
        report(request, {.kind = DenialKind::read, .target = place.path, .is_absent = !place.exists()},
               ruling);
    }
    if (!is_ours) return Reply::proceed();

    if (!place.exists()) return Reply::failure(ENOENT);
    // Where a mount hides a folder, that mount is all that can be seen.
    const bool is_masked =
        S_ISDIR(place.status.type) && (is_on_the_way || ::access(place.path.c_str(), W_OK) != 0);
    if ((ruling.kind == Kind::forbidden && !is_masked) ||
        contains(std::array{Reason::outside_process, Reason::moved_in_home}, ruling.reason.code)) {
        return Reply::failure(EACCES);
    }
    if (!request.caller.is_waiting()) return Reply{Reply::Kind::given};
    return Permit(request);
}

Result<bool, Reply> Permit::about_to_perform() const {
    // Or another broker could have renamed a folder on the way since it was judged.
    ASSERT(changes_.empty() || request_->context->lock.is_held());
    return record_changes(*request_, changes_, order_ ? &*order_ : nullptr);
}

FileStatus Permit::result_of(const Reply& reply) const {
    return changes_.size() == 1 ? what_was_made(changes_.front(), reply) : FileStatus();
}

Reply Permit::perform_by_engine(mode_t mode, std::string text) const {
    using Order = holding::Order;
    Context& context = *request_->context;
    Order order = order_.value();
    order.mode = mode;
    order.text = std::move(text);
    // The file that was to be linked has no name that the engine could find it by.
    if (order.kind == Order::Kind::link && mode != 0) {
        order.kind = Order::Kind::make;
        order.path = std::exchange(order.target, {});
    }
    TRY(about_to_perform());
    const std::string& last = order.target.empty() ? order.path : order.target;
    if (const auto done = context.holding.order(order); !done) return refuse(*request_, last, done.failure());
    note_arrivals(context, changes_);
    const holding::Entry* entry = context.holding.entry_at(last);
    if (entry == nullptr || !entry->name.is_settings) return {};
    if (order.target.empty()) {
        context.holding.has_unmerged_settings = true;
    } else {
        merge_settings(context, last, request_->working_folder());
    }
    return {};
}

bool settles_for_reading(const Request& request, const ResolvedPath& place) {
    return request.mode().read_only_files == BrokerMode::ReadOnlyFiles::opened_for_reading &&
           S_ISREG(place.status.type) && !place.is_foreign && !is_kernel_path(place.path) &&
           !judge_reading(request, place).denies() && judge(request, Operation::write, place).denies();
}

std::optional<Reply> show_instead(const Request& request, const std::string& path, int flags) {
    const std::vector<ShownInstead>& copies = request.context->policy->shown_instead;
    const auto shown = std::ranges::find(copies, path, &ShownInstead::path);
    if (shown == copies.end() || !is_for(request, *shown)) return std::nullopt;
    return Reply::with(memory_file("cordon", shown->content).or_empty(), (flags & O_CLOEXEC) != 0);
}

void report(const Request& request, control::Denial denial, const Ruling& ruling) {
    if (!request.mode().guards() || (is_kernel_path(denial.target) && ruling.kind != Kind::forbidden)) return;
    denial.target = request.context->guard.as_in_real_home(denial.target);
    denial.reason = ruling.reason;
    denial.can_be_allowed = ruling.kind == Kind::unlisted;
    request.context->reporter.report(std::move(denial), &request.caller);
}

void report_absent(const Request& request, DenialKind kind, const Error& failure) {
    const std::string& path = failure.message;
    if (!path.starts_with('/')) return;
    const Context& context = *request.context;
    const Ruling ruling = kind == DenialKind::write
                              ? context.guard.judge(Operation::write, path, *context.created)
                              : context.guard.judge_reading(context.guard.as_in_real_home(path));
    if (ruling.denies()) report(request, {.kind = kind, .target = path, .is_absent = true}, ruling);
}

Reply refuse_whole_move(const Request& request, const std::string& path, Reason reason) {
    reason.can_be_copied = true;
    // mv is denied nothing by this: each name that it goes on to copy is judged.
    if (request.caller.name() != "mv")
        report(request, {.target = path}, {Kind::forbidden, std::move(reason)});
    return Reply::failure(EXDEV);
}

Reply refuse(const Request& request, const std::string& path, const Objection& objection) {
    if (objection.is_undecided()) return {Reply::Kind::try_later};
    // The checks of held changes, and the engine, say so in this way.
    if (objection.number == EXDEV) return refuse_whole_move(request, path, {Reason::moves_held_change});
    if (objection.kind == Objection::Kind::failed) return Reply::failure(objection.number);
    Reason reason = reason_for(objection);
    if (objection.kind == Objection::Kind::not_harmless) reason.unheld = request.mode().why_unheld();
    report(request, {.target = path}, {Kind::forbidden, std::move(reason)});
    return Reply::failure(EACCES);
}

}  // namespace cordon::helper::broker

#include "orchestrator/agents/logins.hpp"

#include <fcntl.h>
#include <sys/file.h>

#include "orchestrator/agents/documents.hpp"
#include "orchestrator/agents/home_files.hpp"
#include "orchestrator/support/digest.hpp"
#include "orchestrator/support/failure.hpp"
#include "orchestrator/workspace/trees.hpp"

namespace cordon::agents {
namespace {

constexpr size_t largest_login = size_t{64} << 10U;

Store store_for(const Profile& profile, const UserContext& owner) {
    return {owner, concat("login-", profile.name, ".json"), 1};
}

// Nothing if it cannot be understood, as when it is half written.
std::optional<LoginParts> read_login(const std::string& home, const LoginFile& file) {
    const std::optional<Json> document = read_document(home, file.path);
    if (!document) return std::nullopt;
    LoginParts parts = split_login(*document, file.shape);
    return to_text(parts.shared).size() > largest_login ? std::nullopt : std::optional(std::move(parts));
}

// The profile may have been narrowed since.
Json saved_login(const Json& content, const LoginFile& file) {
    return split_login(object_in(object_in(content, "files"), file.path), file.shape).shared;
}

void put_within(Json& content, std::string_view part, std::string_view name, Json member) {
    Json all = object_in(content, part);
    put_member(all, name, std::move(member));
    put_member(content, part, std::move(all));
}

// Of two refreshes with one token only the first can have succeeded, so the store's is preferred.
Json save_changes(Json& content, const LoginFile& file, const Json& agreed, const Json& found) {
    Json login = merged(agreed, saved_login(content, file), found, Depth::top_level);
    if (to_text(login).size() > largest_login) return saved_login(content, file);
    put_within(content, "files", file.path, login);
    return login;
}

// Files that are gone from a home in which no agent runs are no logout.
Json without_removals(Json found, const Json& agreed) {
    for (const Json& member : agreed.items) {
        if (found.find(member.key) == nullptr) found.add(member);
    }
    return found;
}

// What a command has done to one home must not keep the agent from starting in every other.
bool clear_login(const std::string& home, const LoginFile& file, const Json& rest) {
    try {
        write_document(home, file.path, rest);
        return true;
    } catch (const Failure&) {
        return false;
    }
}

}  // namespace

SharedLogin::SharedLogin(const Profile& profile, const UserContext& owner, std::string home)
    : profile_(&profile), store_(store_for(profile, owner)), home_(std::move(home)) {
    sweep_abandoned_homes();
    store_.update([&](Json& content) {
        in_use_.reset(::open(users_file(home_).c_str(), O_RDONLY | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0600));
        if (!in_use_ || ::flock(in_use_.get(), LOCK_SH) != 0)
            throw Failure(os_error("cannot lock ", quote(users_file(home_))));
        exchange_with(content);
    });
}

void SharedLogin::exchange() {
    std::string stamps = stamp_of(locate(store_.path()).path);
    for (const LoginFile& file : profile_->logins) {
        const std::string path = join_path(home_, file.path);
        stamps += S_ISREG(status_of(path).st_mode) ? stamp_of(path) : "-";
    }
    if (stamps == stamps_) return;
    if (!is_agreed(store_.read())) store_.update([&](Json& content) { exchange_with(content); });
    stamps_ = std::move(stamps);
}

void SharedLogin::leave() {
    stamps_.clear();
    exchange();
    // Closing is not enough, as the engine has forked.
    ::flock(in_use_.get(), LOCK_UN);
    sweep_abandoned_homes();
}

bool SharedLogin::is_saved(const Profile& profile, const UserContext& owner) {
    const Json content = store_for(profile, owner).read();
    return std::ranges::any_of(
        profile.logins, [&](const LoginFile& file) { return !saved_login(content, file).items.empty(); });
}

// Beside the home, where no command can reach it. It is locked only under the store's lock.
std::string SharedLogin::users_file(const std::string& home) const {
    return concat(home, ".", profile_->name, ".users");
}

bool SharedLogin::is_in_use(const std::string& home) const {
    const Fd file(::open(users_file(home).c_str(), O_RDONLY | O_NOFOLLOW | O_CLOEXEC));
    if (!file) return errno != ENOENT;
    return ::flock(file.get(), LOCK_EX | LOCK_NB) != 0 || ::flock(file.get(), LOCK_UN) != 0;
}

bool SharedLogin::is_agreed(const Json& content) const {
    const Json agreed = object_in(object_in(content, "homes"), sha256_hex(home_));
    return std::ranges::all_of(profile_->logins, [&](const LoginFile& file) {
        const Json saved = saved_login(content, file);
        const std::optional<LoginParts> found = read_login(home_, file);
        return !found || (is_same(saved, found->shared) && is_same(saved, object_in(agreed, file.path)));
    });
}

void SharedLogin::exchange_with(Json& content) const {
    Json agreed = object_in(object_in(content, "homes"), sha256_hex(home_));
    put_member(agreed, "folder", Json::bytes(home_));
    for (const LoginFile& file : profile_->logins) {
        // What lies in a home before the agent starts there is any command's, and is not passed on.
        const bool is_new = agreed.find(file.path) == nullptr;
        const std::optional<LoginParts> found = read_login(home_, file);
        if (!found && !is_new) continue;
        const Json login = is_new ? saved_login(content, file)
                                  : save_changes(content, file, object_in(agreed, file.path), found->shared);
        if (!found || !is_same(login, found->shared))
            write_document(home_, file.path, overlaid(found ? found->rest : Json::object(), login));
        put_member(agreed, file.path, login);
    }
    put_within(content, "homes", sha256_hex(home_), std::move(agreed));
}

void SharedLogin::sweep(Json& content, Sweep sweep) const {
    Json remaining = Json::object();
    const Json homes = object_in(content, "homes");
    for (Json agreed : homes.items) {
        Document entry(agreed, printable(store_.path()));
        const std::string home = entry.root().required("folder").text();
        or_throw(entry.status());
        const bool is_abandoned = !is_in_use(home);
        bool is_cleared = is_abandoned && sweep == Sweep::clear;
        for (const LoginFile& file : profile_->logins) {
            const std::optional<LoginParts> found = is_abandoned ? read_login(home, file) : std::nullopt;
            if (!found || found->shared.items.empty() || agreed.find(file.path) == nullptr) continue;
            const Json before = object_in(agreed, file.path);
            const Json left = without_removals(found->shared, before);
            save_changes(content, file, before, left);
            put_member(agreed, file.path, left);
            if (sweep == Sweep::clear && !clear_login(home, file, found->rest)) is_cleared = false;
        }
        if (!is_cleared) remaining.add(std::move(agreed));
    }
    put_member(content, "homes", std::move(remaining));
}

// A login is on the disk in the store before its last other copy goes.
void SharedLogin::sweep_abandoned_homes() const {
    for (const Sweep each : {Sweep::fetch, Sweep::clear})
        store_.update([&](Json& content) { sweep(content, each); });
}

}  // namespace cordon::agents

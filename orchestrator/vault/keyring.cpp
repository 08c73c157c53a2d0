#include "orchestrator/vault/keyring.hpp"

#include <fcntl.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include "orchestrator/policy/policy.hpp"
#include "orchestrator/support/failure.hpp"
#include "orchestrator/support/platform.hpp"
#include "orchestrator/support/spawn.hpp"
#include "proto/rules/paths.hpp"

namespace cordon {
namespace {

constexpr size_t most_output = 4096;

// No policy is at hand, and earlier runs had others. So all that the user could write is suspect.
bool is_beyond_commands(std::string_view path, const std::string& project) {
    if (::geteuid() == 0) {
        return !is_within(path, project) &&
               (is_within(path, "/usr") || is_within(path, "/nix/store") || parent_of(path) == "/");
    }
    for (std::string at(path);; at = std::string(parent_of(at))) {
        struct stat status{};
        if (::lstat(at.c_str(), &status) != 0 || status.st_uid == ::geteuid()) return false;
        if (!S_ISLNK(status.st_mode) && ::access(at.c_str(), W_OK) == 0) return false;
        if (at == "/") return true;
    }
}

std::string find_secret_tool(const UserContext& owner) {
    const std::string project = find_project(owner.workspace, locate(owner.home).path);
    std::string suspect;
    for (const std::string& folder : owner.trusted().search_path()) {
        const std::string candidate = join_path(folder, "secret-tool");
        const Location at = locate(candidate);
        if (at.kind != FileKind::file || ::access(at.path.c_str(), X_OK) != 0) continue;
        const auto is_safe = [&](const Link& link) { return is_beyond_commands(link.path, project); };
        if (is_beyond_commands(at.path, project) && std::ranges::all_of(at.links, is_safe)) return at.path;
        suspect = candidate;
    }
    throw Failure(suspect.empty() ? "there is no secret-tool on PATH"
                                  : concat("a command could have written ", quote(suspect)),
                  " (the system's is in the package libsecret-tools)");
}

// Whether it succeeded. One that takes too long is killed.
bool wait_for(pid_t child, std::chrono::seconds patience) {
    const Fd exit = platform::watch_exit(child);
    pollfd watched{exit.get(), POLLIN, 0};
    const auto deadline = std::chrono::steady_clock::now() + patience;
    int ready = 0;
    while (exit && ready <= 0 && std::chrono::steady_clock::now() < deadline)
        ready = ::poll(&watched, 1, 500);
    if (ready <= 0) ::kill(-child, SIGKILL);
    int status = -1;
    while (::waitpid(child, &status, 0) < 0 && errno == EINTR) {
    }
    if (ready <= 0) throw Failure("secret-tool did not answer within ", patience.count(), " s");
    return status == 0;
}

// What is there now: a bus that secret-tool started may keep the pipe open.
Sensitive drain(const Fd& pipe) {
    Sensitive buffer(most_output);
    ::fcntl(pipe.get(), F_SETFL, O_NONBLOCK);
    const ssize_t count = ::read(pipe.get(), buffer.data(), most_output);
    return Sensitive(trim(buffer.view().substr(0, static_cast<size_t>(std::max<ssize_t>(count, 0)))));
}

}  // namespace

Keyring::Keyring(const UserContext& owner, std::chrono::seconds patience)
    : program_(find_secret_tool(owner)), patience_(patience) {
    // No others, since GLib and the loader take code from some.
    for (const char* name : {"DBUS_SESSION_BUS_ADDRESS", "XDG_RUNTIME_DIR"}) {
        if (const auto value = owner.trusted().variable(name))
            environment_.push_back(concat(name, "=", *value));
    }
    if (environment_.empty()) throw Failure("there is no session bus");
}

Sensitive Keyring::call(std::vector<std::string> words, const std::string& id, std::string_view input) const {
    words.insert(words.begin(), program_);
    words.insert(words.end(), {"application", "cordon", "vault", id});
    Pipe given = or_throw(make_pipe());
    const Pipe printed = or_throw(make_pipe());
    const Pipe complaints = or_throw(make_pipe());
    or_throw(write_all(given.writer.get(), input));
    given.writer.reset();
    const pid_t child =
        or_throw(spawn_apart(std::move(words), environment_,
                             std::array{given.reader.get(), printed.writer.get(), complaints.writer.get()}));
    if (wait_for(child, patience_)) return drain(printed.reader);
    const Sensitive complaint = drain(complaints.reader);
    if (complaint.view().empty()) throw Failure("the keyring is locked, or does not hold the key");
    throw Failure(quote(complaint.view()));
}

void Keyring::store(const std::string& id, const Sensitive& key) const {
    call({"store", "--label=cordon vault"}, id, crypto::in_hex(key).view());
    if (look_up(id).view() != key.view()) throw Failure("the keyring did not keep the key");
}

Sensitive Keyring::look_up(const std::string& id) const {
    const std::optional<Sensitive> key = crypto::from_hex(call({"lookup"}, id, {}).view());
    if (!key || key->view().size() != crypto::key_size) throw Failure("what the keyring holds is no key");
    return *key;
}

void Keyring::forget(const std::string& id) const noexcept {
    try {
        call({"clear"}, id, {});
    } catch (const std::exception&) {
        // The key opens nothing, so it is only clutter.
        return;
    }
}

}  // namespace cordon

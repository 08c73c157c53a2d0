// cordon service install, cordon service uninstall.
#include <fcntl.h>
#include <spawn.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include <csignal>
#include <cstdio>

#include "orchestrator/cli/options.hpp"
#include "orchestrator/policy/resolve/files.hpp"
#include "orchestrator/support/failure.hpp"
#include "orchestrator/support/log.hpp"
#include "orchestrator/support/platform.hpp"
#include "orchestrator/support/spawn.hpp"
#include "packaging/units.hpp"
#include "proto/rules/links.hpp"
#include "proto/rules/paths.hpp"

namespace cordon::cli {
namespace {

constexpr const char* socket_unit = "cordond.socket";
constexpr const char* service_unit = "cordond.service";
// How cordon knows its own files, those of older releases too.
constexpr std::string_view signature = "# Written by `cordon service install`.";

bool is_program(const std::string& path) {
    return ::access(path.c_str(), X_OK) == 0 && locate(path).kind == FileKind::file;
}

bool is_ours(const std::string& path) {
    return read_small_file(path).value_or("").starts_with(signature);
}

class Systemctl {
public:
    explicit Systemctl(const UserContext& caller) {
        for (const std::string& folder : caller.search_path()) {
            program_ = join_path(folder, "systemctl");
            if (is_program(program_)) return;
        }
        throw Failure("cannot find systemctl on PATH; without systemd, start cordond yourself");
    }

    void run(std::vector<std::string> words) const {
        words.insert(words.begin(), {"systemctl", "--user"});
        const std::vector<char*> argv = pointers_to(words);
        // If our parent ignored it, there would be no status to wait for.
        (void)std::signal(SIGCHLD, SIG_DFL);
        pid_t child = 0;
        errno = ::posix_spawn(&child, program_.c_str(), nullptr, nullptr, argv.data(), environ);
        int status = 0;
        if (errno != 0 || ::waitpid(child, &status, 0) != child) {
            throw Failure(os_error("cannot run ", quote(program_)));
        }
        if (status != 0) {
            throw Failure("`", join(words, " "), "` failed; put right what it reports, and try again");
        }
    }

private:
    std::string program_;
};

// As the first word of ExecStart.
std::string unit_word(const std::string& path) {
    if (printable(path) != path || path.find_first_of("\"'\\") != std::string::npos) {
        throw Failure("systemd cannot start ", quote(path), ": it takes no quote, backslash or control ",
                      "character in a program's path; install cordon elsewhere");
    }
    if (path.find_first_of(" %$") == std::string::npos) return path;
    // systemd would not undo $$ in the program's path. A colon turns variables off instead.
    std::string word = "\":";
    for (const char letter : path) word.append(letter == '%' ? 2 : 1, letter);
    return word + '"';
}

std::string service_text() {
    const std::string daemon = join_path(parent_of(locate(platform::own_program()).path), "cordond");
    if (!is_program(daemon)) throw Failure("cannot find ", quote(daemon), "; put cordond beside cordon");
    constexpr std::string_view blank = "@cordond@";
    std::string text(embedded::cordond_service_in);
    return text.replace(text.find(blank), blank.size(), unit_word(daemon));
}

void write_unit(const std::string& path, std::string_view text) {
    // systemd passes over hidden files.
    std::string draft = join_path(parent_of(path), ".cordond.XXXXXX");
    const Fd file(::mkostemp(draft.data(), O_CLOEXEC));
    if (!file) throw Failure(os_error("cannot write ", quote(path)));
    const std::string content = concat(signature, " Make changes with `systemctl --user edit`.\n", text);
    if (write_all(file.get(), content) && ::fchmod(file.get(), 0644) == 0 && ::fsync(file.get()) == 0 &&
        ::rename(draft.c_str(), path.c_str()) == 0) {
        return;
    }
    const Error cause = os_error("cannot write ", quote(path));
    ::unlink(draft.c_str());
    throw Failure(cause);
}

void install_units(const std::string& folder, const UserContext& caller) {
    const std::string service = service_text();
    const Systemctl systemctl(caller);
    for (const char* unit : {socket_unit, service_unit}) {
        const std::string path = join_path(folder, unit);
        if (exists(path) && !is_ours(path)) {
            throw Failure("cordon did not write ", quote(path), "; move it away, and try again");
        }
    }
    or_throw(make_folders(locate(folder).path));
    write_unit(join_path(folder, service_unit), service);
    write_unit(join_path(folder, socket_unit), embedded::cordond_socket);
    systemctl.run({"daemon-reload"});
    systemctl.run({"enable", "--now", socket_unit});
    // A daemon that is running is still the old program.
    systemctl.run({"try-restart", service_unit});
    log::notice(concat("installed in ", quote(folder), "; cordond starts on first use"));
}

void uninstall_units(const std::string& folder, const UserContext& caller) {
    std::vector<std::string> units;
    // The socket goes first, or a caller could start the service again.
    for (const char* unit : {socket_unit, service_unit}) {
        const std::string path = join_path(folder, unit);
        if (is_ours(path)) {
            units.emplace_back(unit);
        } else if (exists(path)) {
            log::notice(concat("cordon did not write ", quote(path), ", so it stays"));
        }
    }
    if (units.empty()) return log::notice(concat("nothing to remove from ", quote(folder)));
    const Systemctl systemctl(caller);
    for (const std::string& unit : units) systemctl.run({"stop", unit});
    if (contains(units, socket_unit)) systemctl.run({"disable", socket_unit});
    for (const std::string& unit : units) {
        const std::string path = join_path(folder, unit);
        if (::unlink(path.c_str()) != 0 && errno != ENOENT) {
            throw Failure(os_error("cannot remove ", quote(path)));
        }
    }
    systemctl.run({"daemon-reload"});
    log::notice(concat("removed ", join(units, " and "), " from ", quote(folder)));
}

}  // namespace

int execute(const ServiceOptions& options, const UserContext& caller) {
    const std::string config = caller.config_home();
    if (config.empty()) throw Failure("the units have no folder; set HOME or XDG_CONFIG_HOME");
    (options.install ? install_units : uninstall_units)(join_path(config, "systemd/user"), caller);
    return 0;
}

}  // namespace cordon::cli

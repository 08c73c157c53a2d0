#include "orchestrator/backends/podman/own_files.hpp"

#include <unistd.h>

#include "orchestrator/policy/formats/toml.hpp"
#include "orchestrator/policy/resolve/files.hpp"
#include "orchestrator/support/failure.hpp"
#include "orchestrator/support/shortage.hpp"
#include "proto/rules/paths.hpp"

namespace cordon::podman {
namespace {

// As in containers/containers.conf.d/10-site.conf.
constexpr int settings_depth = 2;

class OwnFiles {
public:
    explicit OwnFiles(const UserContext& caller) : caller_(&caller) {}

    std::vector<std::string> find() {
        add_settings("/etc/containers", 0);
        add_settings("/usr/share/containers", 0);
        if (!caller_->config_home().empty()) add_settings(join_path(caller_->config_home(), "containers"), 0);
        for (const char* name : settings_variables) {
            // podman starts in the root folder.
            if (const auto path = caller_->variable(name)) add_settings(join_path("/", *path), 0);
        }
        if (!caller_->data_home().empty()) paths_.push_back(join_path(caller_->data_home(), "containers"));
        if (::geteuid() == 0) paths_.emplace_back("/var/lib/containers");
        const std::string runtime = ::geteuid() == 0 ? "/run" : caller_->runtime_folder();
        if (runtime.empty()) {
            for (const char* start :
                 {"/run/user/", "/tmp/podman-run-", "/tmp/containers-user-", "/tmp/run-"}) {
                paths_.push_back(concat(start, ::geteuid()));
            }
        } else {
            for (const char* name : {"containers", "libpod", "runc", "crun"})
                paths_.push_back(join_path(runtime, name));
        }
        return std::move(paths_);
    }

private:
    // Each entry, since it may be a link to somewhere else.
    void add_settings(const std::string& path, int depth) {
        paths_.push_back(path);
        if (depth == 0 || path.ends_with(".conf")) {
            const Result<Json> settings = parse_toml(read_small_file(path).value_or(""), path);
            for (const char* table : {"engine", "storage"}) {
                if (const Json* values = settings.or_empty().find(table)) add_paths_in(*values);
            }
        }
        const Result<std::vector<FolderEntry>> entries =
            depth < settings_depth ? unless_shortage(list_folder(path)) : error("");
        for (const FolderEntry& entry : entries.or_empty())
            add_settings(join_path(path, entry.name), depth + 1);
    }

    // Runtimes, hooks and stores.
    void add_paths_in(const Json& value) {
        for (const Json& item : value.items) add_paths_in(item);
        std::string path = value.kind == Json::Kind::string ? value.text : "";
        for (const auto& [name, meaning] : std::array<std::pair<std::string_view, std::string>, 4>{
                 {{"$HOME", caller_->home},
                  {"${HOME}", caller_->home},
                  {"$UID", concat(::geteuid())},
                  {"$USER", caller_->variable("USER").value_or("")}}}) {
            if (const size_t at = path.find(name); at != std::string::npos)
                path.replace(at, name.size(), meaning);
        }
        if (path.starts_with('/')) paths_.push_back(std::move(path));
    }

    const UserContext* caller_;
    std::vector<std::string> paths_;
};

}  // namespace

void check_own_files(const UserContext& caller, const Policy& policy) {
    for (const std::string& path : OwnFiles(caller).find()) {
        const Location at = locate(path);
        const auto opens_a_part = [&](const PathRule& rule) {
            return is_within(rule.path, at.path) && policy.rules.decide(rule.path).write;
        };
        if (policy.is_at_commands_mercy(at) || std::ranges::any_of(policy.rules.allow(), opens_a_part)) {
            throw Failure("refusing to use podman: it obeys ", quote(path),
                          ", which the command could change; add --deny-write for it");
        }
    }
}

}  // namespace cordon::podman

#include "orchestrator/backends/podman/plan.hpp"

#include "orchestrator/backends/podman/own_files.hpp"
#include "proto/rules/paths.hpp"
#include "proto/wire/control.hpp"

namespace cordon::podman {
namespace {

// Descriptors cannot reach a podman on another machine.
constexpr const char* local_only = "--remote=false";

// OCI runtimes act on these, unconfined, and podman passes an image's on.
constexpr std::array<std::string_view, 4> runtime_annotations{"run.oci.", "org.systemd.", "module.wasm.",
                                                              "org.criu."};

}  // namespace

std::vector<std::string> inspect_arguments(const std::string& name) {
    constexpr const char* format =
        R"(--format={"id": {{json .ID}}, "env": {{json .Config.Env}}, "annotations": {{json .Annotations}} })";
    return {local_only, "image", "inspect", format, "--", name};
}

std::vector<std::string> run_arguments(const Image& image, bool own_network) {
    // Defaults are spelt out, since containers.conf can change them.
    std::vector<std::string> all;
    const auto add = [&](std::initializer_list<std::string_view> words) {
        all.insert(all.end(), words.begin(), words.end());
    };
    add({local_only, "run", "--rm", "--pull=never", "--label=cordon", "--log-driver=none",
         "--sdnotify=ignore"});
    add({"--read-only", "--read-only-tmpfs=false", "--image-volume=ignore", "--workdir=/"});
    add({"--cap-drop=all", "--security-opt=no-new-privileges"});
    // Rootless, that is the caller, who needs no subordinate ids for it.
    add({"--userns=host", "--user=0:0"});
    add({"--pid=private", "--ipc=private", "--uts=private", concat("--hostname=", host_name)});
    add({own_network ? "--network=none" : "--network=host"});
    // Limits are the engine's: a run joins a cgroup of its.
    add({"--cgroupns=host", "--pids-limit=-1"});
    // The helper installs the policy's filter. A label would take relabelling the user's files.
    add({"--security-opt=seccomp=unconfined", "--security-opt=label=disable"});
    // Nothing but the helper may start, and it must be pid 1.
    add({"--init=false", "--systemd=false", "--no-healthcheck", "--env-host=false", "--http-proxy=false"});
    add({concat("--preserve-fds=", helper_fd - 2), concat("--entrypoint=/proc/self/fd/", helper_fd)});
    add({image.id, "--supervise", control::protocol});
    return all;
}

Result<Image> parse_inspection(std::string_view text) {
    constexpr std::string_view name = "podman's description of the image";
    Document document(TRY(parse_json(text, name)), name);
    const Field id = document.root().required("id");
    Image image{id.text(), {}};
    if (image.id.empty() || image.id.find_first_not_of("0123456789abcdef") != std::string::npos) {
        id.reject("is not an image's id");
    }
    if (const Field variables = document.root()["env"]; !variables.is(Json::Kind::null)) {
        for (const std::string& entry : variables.texts()) add_entry(image.environment, entry);
    }
    const Field annotations = document.root()["annotations"];
    for (const Field& each :
         annotations.is(Json::Kind::null) ? std::vector<Field>() : annotations.members()) {
        const auto starts_it = [&](std::string_view start) { return each.key().starts_with(start); };
        if (std::ranges::any_of(runtime_annotations, starts_it)) {
            each.reject("would steer the container's runtime; use an image without it");
        }
    }
    image.environment.emplace("PATH", "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin");
    TRY(document.status());
    return image;
}

Environment own_environment(const UserContext& caller, const Policy& policy) {
    Environment environment;
    const auto pass = [&](const char* name) {
        if (const auto value = caller.variable(name)) environment[name] = *value;
    };
    std::ranges::for_each(settings_variables, pass);
    std::ranges::for_each(std::array{"HOME", "XDG_CONFIG_HOME", "XDG_DATA_HOME", "XDG_RUNTIME_DIR",
                                     "DBUS_SESSION_BUS_ADDRESS", "STORAGE_DRIVER"},
                          pass);
    // It looks there for newuidmap and for its runtime.
    std::vector<std::string> folders = caller.search_path();
    std::erase_if(folders, [&](const std::string& folder) {
        return policy.could_be_planted(folder) || policy.could_be_planted(locate(folder).path);
    });
    folders.insert(folders.end(), {"/usr/sbin", "/usr/bin"});
    environment["PATH"] = join(folders, ":");
    return environment;
}

HelperPolicy supervisor_policy(const Policy& policy, const Image& image) {
    HelperPolicy helper = bwrap::supervisor_policy(policy);
    helper.allow.push_back({"/", Access::read, {}});

    // A right on a folder reaches through every mount beneath it. So the whole image can be executed only if
    // that adds nothing to a rule that was written.
    std::vector<std::string> folders = policy.image.system_folders;
    folders.emplace_back("/");
    for (const std::string_view folder : split(image.environment.at("PATH"), ':')) {
        if (folder.starts_with('/')) folders.push_back(normal_path(folder));
    }
    for (const std::string& folder : folders) {
        const auto would_gain = [&](const PathRule& rule) {
            return (is_within(rule.path, folder) || is_within(folder, rule.path)) &&
                   !policy.rules.decide(rule.path).execute && !rule.origin.is(Origin::git) &&
                   !rule.origin.is(Origin::preset) && !rule.origin.is(Origin::variable);
        };
        if (contains(policy.image.system_folders, folder) ||
            std::ranges::none_of(policy.rules.allow(), would_gain)) {
            helper.allow.push_back({folder, Access::execute, {}});
        }
    }
    return helper;
}

void adapt_to_image(std::vector<std::string>& argv, std::vector<std::string>& environment, const Image& image,
                    bool has_bash) {
    Environment merged = image.environment;
    for (const std::string& entry : environment) {
        const size_t equals = entry.find('=');
        merged[entry.substr(0, equals)] = entry.substr(equals + 1);
    }
    environment = entries_of(merged);
    // What `-c` stands for.
    if (!has_bash && argv.size() == 4 && argv[0] == "/bin/bash" && argv[1] == "-c" && argv[2] == "--") {
        argv[0] = "/bin/sh";
    }
}

}  // namespace cordon::podman

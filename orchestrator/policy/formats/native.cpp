// cordon's own format. policies/policy.schema.json describes the same keys.
#include "orchestrator/policy/formats/readers.hpp"

namespace cordon {
namespace {

void read_rules(const Field& list, std::vector<WrittenRule>& rules) {
    for (const Field& entry : list.elements()) {
        // `origin` is what `cordon policy show` prints; it means nothing when read back.
        entry.only({"path", "access", "literal", "origin"});
        rules.push_back({entry.required("path").text(), entry.required("access").choice(access_names),
                         origin_of(entry), entry["literal"].boolean()});
    }
}

void read_filesystem(const Field& field, PolicySpec& spec) {
    field.only({"allow", "deny", "private", "discover", "guard", "protected", "allowGitConfig"});
    read_rules(field["allow"], spec.allow);
    read_rules(field["deny"], spec.deny);
    constexpr std::array<Named<std::string_view>, 3> may_be_private{
        {{"/tmp", "/tmp"}, {"/var/tmp", "/var/tmp"}, {"/dev/shm", "/dev/shm"}}};
    for (const Field& entry : field["private"].elements()) {
        spec.private_folders.emplace(entry.choice(may_be_private));
    }
    for (const Field& entry : field["discover"].elements()) {
        spec.discover.insert(entry.choice(discovery_names));
    }
    if (const Field allowed = field["allowGitConfig"]) spec.allow_git_config = allowed.boolean();

    if (const Field guard = field["guard"]) spec.guard = guard.choice(guard_names);
    if (const Field choice = field["protected"]) spec.on_protected = choice.choice(on_protected_names);
}

void read_environment(const Field& field, EnvironmentRules& rules) {
    field.only({"inherit", "withhold", "withholdSecretValues", "set"});
    std::ranges::move(field["inherit"].texts(), std::back_inserter(rules.inherit));
    std::ranges::move(field["withhold"].texts(), std::back_inserter(rules.withhold));
    if (const Field values = field["withholdSecretValues"]) rules.withhold_secret_values = values.boolean();
    for (const Field& variable : field["set"].members()) {
        const std::string_view name = variable.key();
        if (name.empty() || contains(name, '=') || contains(name, '\0')) {
            variable.reject("is not a variable's name");
        }
        rules.set[std::string(name)] = variable.text();
    }
}

void read_limits(const Field& field, Limits& limits) {
    field.only({"memoryBytes", "processes", "cpuPercent", "outputBytes", "processMemoryBytes",
                "processCpuSeconds", "temporaryBytes"});
    const auto read = [&](std::string_view key, uint64_t least, uint64_t most,
                          std::optional<uint64_t>& limit) {
        if (const Field value = field[key]) {
            limit = value.is(Json::Kind::null) ? std::nullopt : std::optional(value.integer(least, most));
        }
    };
    read("memoryBytes", uint64_t{1} << 20U, uint64_t{1} << 50U, limits.memory_bytes);
    read("processes", 1, uint64_t{1} << 22U, limits.processes);
    read("cpuPercent", 1, 1'000'000, limits.cpu_percent);
    read("processMemoryBytes", uint64_t{1} << 20U, uint64_t{1} << 50U, limits.process_memory_bytes);
    read("processCpuSeconds", 1, longest_timeout.count() / 1000, limits.process_cpu_seconds);
    read("temporaryBytes", uint64_t{1} << 20U, uint64_t{1} << 50U, limits.temporary_bytes);
    if (const Field output = field["outputBytes"]) limits.output_bytes = output.integer(0, most_output_bytes);
}

void read_undo(const Field& field, UndoRules& rules) {
    if (!field) return;
    rules.is_on = !field.is(Json::Kind::boolean) || field.boolean();
    if (!rules.is_on) rules.is_required = false;
    if (field.is(Json::Kind::boolean)) return;
    field.only({"maxBytes", "maxAgeDays", "pauseSeconds", "require"});
    if (const Field bytes = field["maxBytes"]) rules.max_bytes = bytes.integer(1, uint64_t{1} << 50U);
    if (const Field days = field["maxAgeDays"]) rules.max_age_days = days.integer(1, 36'500);
    if (const Field seconds = field["pauseSeconds"]) rules.pause_seconds = seconds.integer(1, 86'400);
    if (const Field required = field["require"]) rules.is_required = required.boolean();
}

void read_commands(const Field& field, const std::string& file, CommandRules& rules) {
    field.only({"blocked", "excluded", "allowUnsandboxed", "autoAllow"});
    read_blocked_commands(field["blocked"], rules);
    read_excluded_commands(field["excluded"], rules);
    read_allow_unsandboxed(field["allowUnsandboxed"], file, rules);
    if (const Field auto_allow = field["autoAllow"]) rules.auto_allow = auto_allow.boolean();
}

void read_namespaces(const Field& field, std::set<std::string>& required) {
    field.only({"pid", "net", "mnt", "user"});
    for (const Field& each : field.members()) {
        if (each.boolean()) {
            required.emplace(each.key());
        } else {
            required.erase(std::string(each.key()));
        }
    }
}

}  // namespace

void read_ignored_violations(const Field& field, IgnoredViolations& ignored) {
    for (const Field& command : field.members()) {
        for (std::string& target : command.texts()) ignored.emplace_back(command.key(), std::move(target));
    }
}

void refuse_if_used(const Field& field, std::string_view reason) {
    if (!field || (field.is(Json::Kind::boolean) && !field.boolean())) return;
    if (field.is(Json::Kind::array) && field.elements().empty()) return;
    field.reject(reason);
}

void read_native(const Field& root, const std::string& file, PolicySpec& spec) {
    root.only({"$schema",    "extends", "filesystem",  "syscalls", "network",    "namespaces",
               "timeoutMs",  "env",     "devices",     "backend",  "bestEffort", "ignoreViolations",
               "trace",      "limits",  "commands",    "secrets",  "image",      "wasm",
               "acceptGaps", "undo",    "allowSigning"});
    read_filesystem(root["filesystem"], spec);
    read_syscalls(root["syscalls"], spec.syscalls);
    read_native_network(root["network"], spec);
    read_ignored_violations(root["ignoreViolations"], spec.ignored_violations);
    read_namespaces(root["namespaces"], spec.required_namespaces);
    read_environment(root["env"], spec.environment);
    for (const Field& device : root["devices"].elements()) {
        spec.devices.push_back({device.text(), Access::readwrite, origin_of(device)});
    }
    if (const Field timeout = root["timeoutMs"]; timeout.is(Json::Kind::null)) {
        spec.timeout.reset();
    } else if (timeout) {
        spec.timeout = std::chrono::milliseconds(timeout.integer(1, longest_timeout.count()));
    }
    if (const Field trace = root["trace"]) spec.trace = trace.boolean();
    if (const Field signing = root["allowSigning"]) spec.allows_signing = signing.boolean();
    if (const Field wasm = root["wasm"]) spec.runs_wasm = wasm.boolean();
    if (const Field gaps = root["acceptGaps"]) spec.accepts_gaps = gaps.boolean();
    if (const Field image = root["image"]) {
        spec.image = image.text();
        if (spec.image.empty()) image.reject("is empty");
        if (spec.backend == BackendKind::automatic) spec.backend = BackendKind::podman;
    }
    if (const Field backend = root["backend"]) spec.backend = backend.choice(backend_names);
    if (const Field best_effort = root["bestEffort"]) spec.best_effort = best_effort.boolean();
    read_limits(root["limits"], spec.limits);
    read_undo(root["undo"], spec.undo);
    read_commands(root["commands"], file, spec.commands);
    read_secrets_list(root["secrets"], spec);
}

}  // namespace cordon

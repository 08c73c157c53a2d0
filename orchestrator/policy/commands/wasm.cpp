#include "orchestrator/policy/commands/wasm.hpp"

#include <fcntl.h>

#include "orchestrator/policy/commands/shell/plain_words.hpp"
#include "orchestrator/policy/resolve/expand.hpp"
#include "orchestrator/policy/spec/preset_rules.hpp"
#include "orchestrator/support/failure.hpp"
#include "proto/base/fd.hpp"
#include "proto/base/folders.hpp"
#include "proto/rules/guard.hpp"
#include "proto/rules/paths.hpp"

namespace cordon {
namespace {

// A unit is about one instruction. The rlimit on CPU time holds too, and covers compiling.
constexpr uint64_t fuel_per_second = 4'000'000'000;

bool can_be_named(std::string_view path) {
    return !contains(path, ':') && is_utf8(path);
}

// A folder covers those beneath it, and wasmer refuses to open both.
std::vector<std::string> outermost(const std::set<std::string>& folders) {
    std::vector<std::string> kept;
    for (const std::string& folder : folders) {
        const auto covers_it = [&](const std::string& other) { return is_within(folder, other); };
        if (std::ranges::any_of(kept, covers_it)) continue;
        if (!can_be_named(folder)) {
            throw Failure("a WASI runtime cannot open ", quote(folder),
                          ", whose path has a colon or is not UTF-8; rename it");
        }
        kept.push_back(folder);
    }
    return kept;
}

struct Opening {
    std::string host;
    std::string guest;
};

// A module's relative paths start at its root. So what is granted in the starting folder appears there too.
std::vector<Opening> openings(const Policy& policy, const WasmCall& call) {
    const std::vector<std::string> folders = outermost(policy.wasm.folders);
    const auto holds_start = [&](const std::string& folder) { return is_within(call.folder, folder); };
    const bool opens_start = std::ranges::any_of(folders, holds_start) && can_be_named(call.folder);
    const bool is_wasmer = !policy.wasm.is_wasmtime;
    if (is_wasmer && contains(folders, "/")) {
        throw Failure("wasmer cannot open the root folder for a module; allow the folders that it needs");
    }
    std::vector<Opening> all;
    const auto alias = [&](const std::string& folder) {
        const std::string guest = join_path("/", relative_to(folder, call.folder));
        const auto clashes = [&](const std::string& other) {
            return is_within(guest, other) || is_within(other, guest);
        };
        // wasmer has these of its own.
        const bool is_taken =
            is_wasmer && contains(std::array{"/.app", "/.private", "/bin", "/dev", "/etc"}, guest);
        if (!is_taken && can_be_named(folder) && std::ranges::none_of(folders, clashes))
            all.push_back({folder, guest});
    };
    for (const std::string& folder : folders) {
        if (is_beneath(folder, call.folder)) alias(folder);
    }
    // Of a folder that is its root, wasmer shows only the files.
    if (opens_start && is_wasmer) {
        for (const std::string& name : call.subfolders) alias(join_path(call.folder, name));
    }
    for (const std::string& folder : folders) all.push_back({folder, folder});
    // Last, or wasmer would make the way to the others inside it.
    if (opens_start) all.push_back({call.folder, is_wasmer ? "/" : "."});
    return all;
}

bool has_network(const NetworkPolicy& network) {
    return network.mode == NetworkMode::unrestricted || !network.allowed.empty() ||
           !network.published.empty();
}

void add_wasmtime_options(const Policy& policy, const WasmCall& call, std::vector<std::string>& words) {
    const Limits& limits = policy.limits;
    words.insert(words.end(), {"-C", "cache=n"});
    if (limits.process_cpu_seconds) {
        words.insert(words.end(), {"-W", concat("fuel=", *limits.process_cpu_seconds * fuel_per_second)});
    }
    if (const auto most = limits.process_memory_bytes ? limits.process_memory_bytes : limits.memory_bytes) {
        words.insert(words.end(), {"-W", concat("max-memory-size=", *most)});
    }
    if (has_network(policy.network)) {
        words.insert(words.end(), {"-S", "inherit-network=y", "-S", "allow-ip-name-lookup=y"});
    }
    for (const Opening& each : openings(policy, call))
        words.push_back(concat("--dir=", each.host, "::", each.guest));
    for (const std::string& name : call.variables) words.push_back(concat("--env=", name));
}

void add_wasmer_options(const Policy& policy, const WasmCall& call, std::vector<std::string>& words) {
    words.insert(words.end(), {"--quiet", "--disable-cache", "--forward-host-env"});
    if (has_network(policy.network)) words.emplace_back("--net");
    for (const Opening& each : openings(policy, call))
        words.push_back(concat("--volume=", each.host, ":", each.guest));
}

}  // namespace

// Those that were granted on purpose, and not only so that the runtime can start. WASI knows no single
// files, so one of those opens its folder, in which the sandbox still shows nothing else.
WasmRules with_modules_folders(WasmRules wasm, const PolicySpec& spec, const UserContext& caller,
                               const PathRules& rules) {
    for (const WrittenRule& rule : spec.allow) {
        const Location at = locate(expand_path(rule, caller).literal);
        if (is_system_folder(rule) || is_kernel_path(at.path) || at.kind == FileKind::missing ||
            !rules.decide(at.path).read) {
            continue;
        }
        wasm.folders.emplace(at.kind == FileKind::folder ? at.path : parent_of(at.path));
    }
    return wasm;
}

std::vector<std::string> wasm_notices(const Policy& policy) {
    if (!policy.wasm.is_wasmer() || !policy.rules.decide(policy.workspace).write) return {};
    return {
        "wasmer discards what a module makes by a relative path at the top of the workspace; give it "
        "an absolute path or a subfolder"};
}

bool is_wasm_module(const std::string& path) {
    constexpr std::array<char, 4> magic{'\0', 'a', 's', 'm'};
    if (locate(path).kind != FileKind::file) return false;
    const Fd file(::open(path.c_str(), O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC));
    std::array<char, 4> start{};
    return file && ::pread(file.get(), start.data(), start.size(), 0) > 0 && start == magic;
}

std::vector<std::string> module_and_arguments(const std::vector<std::string>& argv) {
    const bool is_for_shell = argv.size() == 4 && contains(std::array{"/bin/bash", "/bin/sh"}, argv[0]) &&
                              argv[1] == "-c" && argv[2] == "--";
    const auto words = is_for_shell ? shell::plain_words(argv[3]) : std::nullopt;
    return words && !words->empty() ? *words : argv;
}

std::vector<std::string> wasm_command(const Policy& policy, const WasmCall& call) {
    if (policy.wasm.runtime.empty()) {
        throw Failure("cannot find a WASI runtime; put wasmtime or wasmer on PATH, outside the project");
    }
    std::vector<std::string> words{policy.wasm.runtime, "run"};
    (policy.wasm.is_wasmtime ? add_wasmtime_options : add_wasmer_options)(policy, call, words);
    for (const std::string& entry : call.offered) words.push_back(concat("--env=", entry));
    words.emplace_back("--");
    words.insert(words.end(), call.argv.begin(), call.argv.end());
    return words;
}

std::pair<std::vector<std::string>, int> prepare_module(const Policy& policy, WasmCall call) {
    call.folder = locate(call.folder).path;
    const Location module = locate(join_path(call.folder, call.argv.front()));
    if (module.kind == FileKind::missing) return {{}, ENOENT};
    if (!is_wasm_module(module.path)) return {{}, ENOEXEC};
    if (Guard(policy.broker).judge_reading(module.path).denies()) return {{}, EACCES};
    call.argv.front() = module.path;
    const Result<std::vector<FolderEntry>> entries = list_folder(call.folder);
    for (const FolderEntry& entry : entries.or_empty()) {
        if (entry.is_folder && policy.rules.decide(join_path(call.folder, entry.name)).read) {
            call.subfolders.push_back(entry.name);
        }
    }
    return {wasm_command(policy, call), 0};
}

}  // namespace cordon

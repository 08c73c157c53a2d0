// The WASI runtime that PATH leads to.
#include <unistd.h>

#include "orchestrator/policy/resolve/discover/discover.hpp"
#include "proto/rules/paths.hpp"

namespace cordon {

void discover_wasm_runtime(const Survey& survey, const std::string& project, Findings& findings,
                           WasmRules& wasm) {
    // wasmtime first, since it can count a module's instructions.
    for (const std::string_view name : {"wasmtime", "wasmer"}) {
        for (const std::string& folder : survey.caller->trusted().search_path()) {
            const Location at = locate(join_path(folder, name));
            // The runtime is one of the layers, so a command must not have been able to plant it.
            if (at.kind != FileKind::file || ::access(at.path.c_str(), X_OK) != 0 ||
                survey.in_writable_tree(at) || is_within(at.path, project) || is_within(folder, project)) {
                continue;
            }
            wasm.runtime = at.path;
            wasm.is_wasmtime = name == "wasmtime";
            // It would try to make a folder of its own, though it needs none.
            if (!wasm.is_wasmtime) findings.environment["WASMER_DIR"] = std::string("/");
            const Origin origin(Origin::wasm);
            findings.allow.push_back({at.path, Access::execute, origin});
            const std::string_view prefix = parent_of(parent_of(at.path));
            const std::string libraries = join_path(prefix, "lib");
            if (!survey.holds_home(prefix) && locate(libraries).path == libraries) {
                findings.allow.push_back({libraries, Access::read, origin});
            }
            return;
        }
    }
}

}  // namespace cordon

// From a WASI module and its arguments to the command line of a runtime.
#pragma once

#include "orchestrator/policy/policy.hpp"

namespace cordon {

// For once the rules are final.
WasmRules with_modules_folders(WasmRules wasm, const PolicySpec& spec, const UserContext& caller,
                               const PathRules& rules);
std::vector<std::string> wasm_notices(const Policy& policy);

// By its first bytes. A runtime would take anything else for a package, or for native code that it has
// compiled.
bool is_wasm_module(const std::string& path);

// There is no shell. What was meant for one is taken as words, if it is no more than that.
std::vector<std::string> module_and_arguments(const std::vector<std::string>& argv);

struct WasmCall {
    std::vector<std::string> argv;        // the module, by its absolute path, and its arguments
    std::string folder;                   // what its relative paths start from
    std::vector<std::string> subfolders;  // the names of the folders in that one
    std::vector<std::string> variables;   // by name, since a command line is public
    // NAME=VALUE. They may come from a model, so the runtime must not have them itself: think of LD_PRELOAD.
    std::vector<std::string> offered;
};

// Pure. Throws if there is no runtime, or it cannot be told of a folder.
std::vector<std::string> wasm_command(const Policy& policy, const WasmCall& call);

// Looks the module and the subfolders up. Either the runtime's command line, or the errno that running the
// module fails with.
std::pair<std::vector<std::string>, int> prepare_module(const Policy& policy, WasmCall call);

}  // namespace cordon

// From a WASI module and its arguments to the command line of a runtime.
#pragma once

#include "orchestrator/policy/policy.hpp"

namespace cordon {

// By its first bytes. A runtime would take anything else for a package, or for native code that it has
// compiled.
bool is_wasm_module(const std::string& path);

struct WasmCall {
    std::vector<std::string> argv;        // the module, by its absolute path, and its arguments
    std::string folder;                   // what its relative paths start from
    std::vector<std::string> subfolders;  // the names of the folders in that one
    std::vector<std::string> variables;   // by name, since a command line is public
};

// Pure. Throws if there is no runtime, or it cannot be told of a folder.
std::vector<std::string> wasm_command(const Policy& policy, const WasmCall& call);

}  // namespace cordon

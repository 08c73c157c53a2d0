# Checks that includes point the way that docs/design/architecture.md says. Files are named from the checkout's root.
BEGIN {
    may["proto"] = "policies"
    may["native-helper"] = "proto"
    may["support"] = "proto policies"
    may["policy"] = "support " may["support"]
    may["backends"] = may["proxy"] = may["state"] = "policy " may["policy"]
    may["audit"] = "state " may["state"]
    may["vault"] = may["tokens"] = "audit " may["audit"]
    may["tools"] = "vault " may["vault"]
    may["workspace"] = "orchestrator/backends/held_mount.hpp audit " may["audit"]
    may["diagnostics"] = "orchestrator/workspace/undo/outcome.hpp backends proxy " may["proxy"]
    may["engine"] = may["rpc"] = "diagnostics backends proxy tokens tools workspace " may["tools"]
    may["cli"] = may["daemon"] = "engine rpc packaging " may["engine"]
    may["agents"] = "diagnostics workspace " may["workspace"]
    may["cli"] = "agents " may["cli"]
    may["engine"] = "orchestrator/rpc/sockets.hpp " may["engine"]
    may["macos-helper"] = "native-helper/executable.hpp native-helper/file_calls.hpp backends proxy " may["proxy"]
    may["pch"] = "support"
}
function layer(path) {
    if (path ~ /^orchestrator\/backends\/seatbelt\/helper\//) return "macos-helper"
    sub(/^orchestrator\//, "", path)
    sub(/\/.*/, "", path)
    return path
}
function allows(own, name) {
    return (own in may) && index(" " may[own] " ", " " name " ") > 0
}
FILENAME ~ /^(orchestrator|proto|native-helper)\// && /^# *include *("|<(orchestrator|proto|native-helper)\/)/ {
    split($0, parts, /["<>]/)
    header = parts[2]
    own = layer(FILENAME)
    if (header !~ /\.\./ && (layer(header) == own || allows(own, layer(header)) || allows(own, header))) next
    printf "%s:%d: %s may not include %s; see docs/design/architecture.md\n", FILENAME, FNR, own, header
    failed = 1
}
END { exit failed }

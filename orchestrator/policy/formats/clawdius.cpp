// The [shell_sandbox] table of Clawdius's config.toml.
#include "orchestrator/policy/formats/readers.hpp"

namespace cordon {

void read_clawdius(const Field& root, PolicySpec& spec) {
    const Field table = root["shell_sandbox"];
    if (!table) {
        return table.reject(
            "is missing, and is all that cordon reads of Clawdius's settings; add a [shell_sandbox] table");
    }
    table.only({"blocked_commands", "timeout_secs", "max_output_bytes", "restrict_to_cwd"});
    read_blocked_commands(table["blocked_commands"], spec.commands);

    const Field timeout = table["timeout_secs"];
    spec.timeout = std::chrono::seconds(timeout ? timeout.integer(1, longest_timeout.count() / 1000) : 120);
    if (const Field output = table["max_output_bytes"]) {
        spec.limits.output_bytes = output.integer(0, most_output_bytes);
    }
    if (const Field restricted = table["restrict_to_cwd"]; restricted && !restricted.boolean()) {
        spec.notices.push_back(concat(restricted.place(),
                                      ": restrict_to_cwd is false, but the development preset still applies; "
                                      "open other folders with --allow-read or --allow-write"));
    }
}

}  // namespace cordon

// One reader for each format. They read no files, and leave their mistakes in the Document.
#pragma once

#include "orchestrator/policy/spec.hpp"

namespace cordon {

// Adds to `spec`, which already holds what the policy extends.
void read_native(const Field& root, PolicySpec& spec);

// Adds to `spec`, which holds srt's defaults.
void read_srt(const Field& root, PolicySpec& spec);
bool looks_like_srt(const Json& root);

// The formats share their network keys.
void read_native_network(const Field& field, NetworkPolicy& network);
void read_srt_network(const Field& field, NetworkPolicy& network);

void read_ignored_violations(const Field& field, IgnoredViolations& ignored);

// Refuses a key that cannot be honoured, unless its value asks for nothing.
void refuse_if_used(const Field& field,
                    std::string_view reason = "is not supported by this release of cordon");

}  // namespace cordon

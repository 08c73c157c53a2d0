// One record as a line of the log, and that line as it is shown. docs/reference/audit.md describes the
// format.
#pragma once

#include "orchestrator/audit/audit.hpp"

namespace cordon {

inline constexpr int audit_version = 1;
inline constexpr size_t longest_audit_line = size_t{64} * 1024;

// Redacted and bounded, with its newline.
std::string audit_line(const AuditRecord& record, const Environment& known,
                       std::chrono::system_clock::time_point time);

// Fails for a damaged line, or one of another version.
Result<Json> parse_audit_line(std::string_view line);

// Both are safe for a terminal, whatever the record holds.
std::string readable_record(const Json& record);
std::string escaped_json(const Json& record);

// As RFC 3339 has it, with milliseconds.
std::string utc_text(std::chrono::system_clock::time_point time);

}  // namespace cordon

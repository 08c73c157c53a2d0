// The audit log's files: whole lines from many writers at once, rotated by size.
#pragma once

#include <chrono>
#include <vector>

#include "proto/base/fd.hpp"

namespace cordon {

struct AuditLimits {
    size_t file_bytes = size_t{8} << 20U;
    std::chrono::milliseconds patience = std::chrono::seconds(2);
};

inline constexpr size_t audit_files_kept = 5;

// `line` ends with its newline. Either all of it is added, or nothing.
Status append_audit_line(int folder, std::string_view line, const AuditLimits& limits = {});

struct AuditFile {
    std::string name;
    Fd content;
};

// For reading, newest first. It holds up no writer.
Result<std::vector<AuditFile>> open_audit_files(int folder);

}  // namespace cordon

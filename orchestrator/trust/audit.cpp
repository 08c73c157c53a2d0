#include "orchestrator/trust/audit.hpp"

#include <sys/stat.h>

#include "orchestrator/policy/files.hpp"
#include "orchestrator/trust/audit_files.hpp"
#include "orchestrator/trust/audit_line.hpp"

namespace cordon {
namespace {

Result<Fd> open_private_folder(const std::string& path) {
    const Location location = locate(path);
    Fd folder = TRY(make_folders(location.path));
    struct stat status{};
    if (::fstat(folder.get(), &status) != 0 || !S_ISDIR(status.st_mode) || status.st_uid != ::geteuid()) {
        return error(quote(path), " is not a folder of yours");
    }
    if ((status.st_mode & 0777U) == 0700) return folder;
    // A link could lead to any folder, whose mode is not cordon's to change.
    if (!is_same_file(path, location.path)) {
        return error(quote(path), " is a link to a folder whose mode is not 0700");
    }
    if (::chmod(location.path.c_str(), 0700) != 0) return os_error("cannot make ", quote(path), " private");
    return folder;
}

Error unwritable(const Error& cause) {
    return {concat("cannot write the audit log: ", cause.message), cause.number};
}

}  // namespace

Result<AuditLog> AuditLog::open(const Caller& caller) {
    Result<Fd> folder = open_private_folder(TRY(audit_folder(caller)));
    if (!folder) return unwritable(folder.failure());
    AuditLog log;
    log.folder_ = std::move(*folder);
    return log;
}

Status AuditLog::append(const AuditRecord& record, const Environment& known) const {
    const Status added =
        append_audit_line(folder_.get(), audit_line(record, known, std::chrono::system_clock::now()));
    return added ? Status() : unwritable(added.failure());
}

}  // namespace cordon

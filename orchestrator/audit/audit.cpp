#include "orchestrator/audit/audit.hpp"

#include "orchestrator/audit/files.hpp"
#include "orchestrator/audit/line.hpp"
#include "orchestrator/state/folder.hpp"

namespace cordon {
namespace {

Error unwritable(const Error& cause) {
    return {concat("cannot write the audit log: ", cause.message), cause.number};
}

}  // namespace

Result<AuditLog> AuditLog::open(const UserContext& caller) {
    Result<Fd> folder = open_state_folder(caller);
    if (!folder) return unwritable(folder.failure());
    AuditLog log;
    log.folder_ = std::move(*folder);
    return log;
}

Status audit_held(const UserContext& owner, Json requester, std::string folder, std::string verb,
                  std::vector<std::string> paths) {
    if (paths.empty()) return {};
    paths.insert(paths.begin(), std::move(verb));
    return TRY(AuditLog::open(owner))
        .append({.event = "held",
                 .caller = std::move(requester),
                 .argv = std::move(paths),
                 .folder = std::move(folder)},
                {});
}

Status audit_decision(const UserContext& owner, std::string event, Json requester,
                      std::vector<std::string> words, std::string refusal) {
    const AuditRecord record{.event = std::move(event),
                             .caller = std::move(requester),
                             .argv = std::move(words),
                             .folder = owner.workspace,
                             .error = std::move(refusal)};
    return TRY(AuditLog::open(owner)).append(record, owner.environment);
}

Json describe_requester(std::string_view via, pid_t pid) {
    return Json::object()
        .set("via", Json::bytes(via))
        .set("pid", Json::integer(pid))
        .set("uid", Json::integer(::geteuid()));
}

Status AuditLog::append(const AuditRecord& record, const Environment& known) const {
    const Status added =
        append_audit_line(folder_.get(), audit_line(record, known, std::chrono::system_clock::now()));
    return added ? Status() : unwritable(added.failure());
}

}  // namespace cordon

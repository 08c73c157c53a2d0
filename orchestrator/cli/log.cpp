// cordon log.
#include "orchestrator/support/log.hpp"

#include <fcntl.h>

#include "orchestrator/audit/files.hpp"
#include "orchestrator/audit/line.hpp"
#include "orchestrator/cli/options.hpp"
#include "orchestrator/state/folder.hpp"
#include "orchestrator/support/failure.hpp"
#include "orchestrator/support/platform.hpp"
#include "proto/rules/paths.hpp"

namespace cordon::cli {
namespace {

// From the end, so that a few records do not cost the parsing of all.
void add_newest_first(const std::string& path, int file, const LogOptions& options,
                      std::vector<std::string>& shown) {
    const Result<std::string> content = read_all(file, 8 * AuditLimits().file_bytes);
    if (!content) throw Failure(quote(path), " ", content.failure().message);
    std::string_view rest = *content;
    if (!rest.empty() && !rest.ends_with('\n')) {
        log::notice(concat(path, ": the last line is incomplete; skipped"));
        rest = rest.substr(0, rest.rfind('\n') + 1);
    }
    for (auto number = std::ranges::count(rest, '\n'); number > 0 && shown.size() < options.count; --number) {
        rest.remove_suffix(1);
        const size_t start = rest.rfind('\n') + 1;
        const Result<Json> record = parse_audit_line(rest.substr(start));
        rest = rest.substr(0, start);
        if (record) {
            shown.push_back(options.as_json ? escaped_json(*record) : readable_record(*record));
        } else {
            log::notice(concat(path, ":", number, ": the line ", record.failure().message, "; skipped"));
        }
    }
}

}  // namespace

int execute(const LogOptions& options, const UserContext& caller) {
    const std::string path = or_throw(state_folder(caller));
    const Fd folder(::open(path.c_str(), platform::open_for_search | O_DIRECTORY | O_CLOEXEC));
    if (!folder && errno == ENOENT) return 0;
    if (!folder) throw Failure(os_error("cannot open ", quote(path)));
    const Result<std::vector<AuditFile>> files = open_audit_files(folder.get());
    if (!files) throw Failure("in ", quote(path), ": ", files.failure().message);

    std::vector<std::string> shown;
    for (const AuditFile& file : *files) {
        if (shown.size() >= options.count) break;
        add_newest_first(join_path(path, file.name), file.content.get(), options, shown);
    }
    std::ranges::reverse(shown);
    if (!shown.empty()) or_throw(write_all(STDOUT_FILENO, join(shown, "\n") + "\n"));
    return 0;
}

}  // namespace cordon::cli

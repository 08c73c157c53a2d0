// The tools `read_file`, `write_file`, `edit_file` and `list_files`. They act inside the sandbox, as a
// command would.
#include "orchestrator/cli/mcp/excerpt.hpp"
#include "orchestrator/cli/mcp/run_report.hpp"
#include "orchestrator/cli/mcp/sight.hpp"
#include "orchestrator/cli/mcp/tools.hpp"
#include "orchestrator/engine/file_access.hpp"

namespace cordon::cli::mcp {
namespace {

// The one path that a call is about.
class FileOfCall {
public:
    FileOfCall(ToolCall* call, std::string path) : call_(call), path_(std::move(path)) {
        call->stop = [scope = scope_](Haste) { scope.abort(); };
    }

    Task<> enter() { sandbox_ = co_await call_->enter(); }

    Task<FileResult> read(uint64_t offset, uint64_t length) const {
        return access({.verb = file_call::Verb::read, .offset = offset, .length = length}, {});
    }
    Task<FileResult> write(std::string data, bool appends) const {
        return access({.verb = file_call::Verb::write, .appends = appends, .makes_parents = true},
                      std::move(data));
    }
    Task<FileResult> list(std::string after) const {
        return access({.verb = file_call::Verb::list, .after = std::move(after)}, {});
    }

    ToolAnswer report_change(std::string_view done, const FileResult& result) const {
        RunResult as_run;
        as_run.held = result.held;
        as_run.changes = result.changes;
        Sight(sandbox_->policy()).keep_visible(as_run.held, sandbox_->workspace().path);
        return {concat(done, " ", quote(path_), "\n", remarks_on(std::move(as_run)))};
    }

private:
    Task<FileResult> access(file_call::Request request, std::string data) const {
        request.path = path_;
        return access_file(&call_->session->engine(), {.request = std::move(request),
                                                       .data = std::move(data),
                                                       .sandbox = sandbox_,
                                                       .requester = call_->session->requester().description,
                                                       .scope = scope_});
    }

    ToolCall* call_;
    std::string path_;
    Scope scope_;
    std::shared_ptr<Sandbox> sandbox_;
};

std::string path_argument(const Field& path) {
    std::string text = path.text();
    if (path && (text.empty() || text.size() > file_call::longest_path))
        path.reject(concat("must have 1 to ", file_call::longest_path, " bytes"));
    return path ? text : ".";
}

// The length of the first `*count` lines, which it counts down; or of all, if there are fewer.
size_t pass_lines(std::string_view bytes, uint64_t* count) {
    size_t length = 0;
    for (; *count > 0; --*count) {
        length = bytes.find('\n', length) + 1;
        if (length == 0) return bytes.size();
    }
    return length;
}

Task<uint64_t> offset_of_line(const FileOfCall* file, uint64_t line) {
    uint64_t offset = 0;
    for (uint64_t before = line - 1; before > 0;) {
        const FileResult piece = co_await file->read(offset, file_call::most_read_bytes);
        offset += pass_lines(piece.answer.data, &before);
        if (before > 0 && !piece.answer.has_more) throw Failure("the file ends before line ", line);
    }
    co_return offset;
}

// Text stays exactly as it is, since the model may write it back.
std::string page_of_file(const file_call::Answer& read, uint64_t offset, uint64_t lines) {
    std::string_view piece =
        fitting_start(std::string_view(read.data).substr(0, pass_lines(read.data, &lines)), page_size);
    const bool is_text = is_utf8(piece) && !contains(piece, '\0');
    std::string text = is_text ? std::string(piece) : legible(piece);
    if (!is_text)
        add_remark(text, R"(that is not UTF-8 text, so some bytes are shown as \xNN; do not write it back)");
    if (piece.size() < read.data.size() || read.has_more) {
        add_remark(text, concat("the file has ", read.file.size, R"( bytes; go on with "offset": )",
                                offset + piece.size()));
    }
    if (text.empty())
        add_remark(text, offset == 0 ? "the file is empty"
                                     : concat("the file ends after ", read.file.size, " bytes"));
    return text;
}

std::string line_for_entry(const file_call::Entry& entry) {
    const std::string name = printable(entry.name);
    switch (entry.type) {
    case file_call::Type::file: return concat(name, "\t", entry.size, " bytes\n");
    case file_call::Type::directory: return name + "/\n";
    case file_call::Type::link: return name + "\tlink\n";
    default: return name + "\tother\n";
    }
}

size_t count_occurrences(std::string_view text, std::string_view part) {
    size_t count = 0;
    for (size_t at = 0; (at = text.find(part, at)) != std::string_view::npos; at += part.size()) ++count;
    return count;
}

std::string with_edit(std::string_view text, std::string_view before, std::string_view after,
                      bool replaces_all) {
    const size_t count = count_occurrences(text, before);
    if (count == 0)
        throw Failure(
            R"(nothing was changed, as "old" is not in the file; it must match exactly, blanks too)");
    if (!replaces_all && text.find(before) != text.rfind(before))
        throw Failure(
            R"(nothing was changed, as "old" is in the file more than once; give more of its surroundings, or set "all")");
    if (text.size() - (count * before.size()) + (count * after.size()) > file_call::most_written_bytes)
        throw Failure("nothing was changed, as the file would have more than ", file_call::most_written_bytes,
                      " bytes");
    return replace_all(text, before, after);
}

}  // namespace

Task<ToolAnswer> read_sandbox_file(ToolCall* call) {
    const Field arguments = call->arguments();
    arguments.only({"path", "line", "lines", "offset"});
    FileOfCall file(call, path_argument(arguments.required("path")));
    const uint64_t line = arguments["line"] ? arguments["line"].integer(1, INT64_MAX) : 1;
    const uint64_t lines = arguments["lines"] ? arguments["lines"].integer(1, INT64_MAX) : UINT64_MAX;
    uint64_t offset = arguments["offset"].integer(0, INT64_MAX);
    if (line > 1 && offset > 0) arguments["offset"].reject(R"(cannot go with "line")");
    co_await file.enter();
    if (line > 1) offset = co_await offset_of_line(&file, line);
    // More than a page, so that the page's end is chosen and not the read's.
    const FileResult read = co_await file.read(offset, 2 * page_size);
    ToolAnswer answer;
    answer.text = page_of_file(read.answer, offset, lines);
    co_return answer;
}

Task<ToolAnswer> write_sandbox_file(ToolCall* call) {
    const Field arguments = call->arguments();
    arguments.only({"path", "content", "append"});
    FileOfCall file(call, path_argument(arguments.required("path")));
    std::string content = arguments.required("content").bytes();
    const bool appends = arguments["append"].boolean();
    const std::string done = concat(appends ? "appended " : "wrote ", content.size(), " bytes to");
    co_await file.enter();
    const std::unique_ptr<Deferred> turn = co_await call->session->turn_to_write();
    const FileResult written = co_await file.write(std::move(content), appends);
    co_return file.report_change(done, written);
}

Task<ToolAnswer> edit_sandbox_file(ToolCall* call) {
    const Field arguments = call->arguments();
    arguments.only({"path", "old", "new", "all"});
    FileOfCall file(call, path_argument(arguments.required("path")));
    const std::string before = arguments.required("old").bytes();
    const std::string after = arguments.required("new").bytes();
    const bool replaces_all = arguments["all"].boolean();
    if (before.empty()) arguments["old"].reject("must not be empty");
    co_await file.enter();
    const std::unique_ptr<Deferred> turn = co_await call->session->turn_to_write();
    FileResult read = co_await file.read(0, file_call::most_read_bytes);
    if (read.answer.has_more)
        throw Failure("a file of more than ", file_call::most_read_bytes,
                      " bytes cannot be edited; use a command");
    auto work = [text = std::move(read.answer.data), before, after, replaces_all] {
        return with_edit(text, before, after, replaces_all);
    };
    std::string edited = co_await call->session->engine().compute(std::move(work));
    const FileResult written = co_await file.write(std::move(edited), false);
    co_return file.report_change("edited", written);
}

Task<ToolAnswer> list_sandbox_files(ToolCall* call) {
    const Field arguments = call->arguments();
    arguments.only({"path", "after"});
    FileOfCall folder(call, path_argument(arguments["path"]));
    std::string after = arguments["after"].text();
    co_await folder.enter();
    const FileResult listed = co_await folder.list(after);
    ToolAnswer answer;
    bool has_more = listed.answer.has_more;
    for (const file_call::Entry& entry : listed.answer.entries) {
        if (answer.text.size() >= page_size) {
            has_more = true;
            break;
        }
        answer.text += line_for_entry(entry);
        after = entry.name;
    }
    if (has_more)
        add_remark(answer.text,
                   concat(R"(there are more; go on with "after": )", to_text(Json::bytes(after))));
    if (answer.text.empty()) add_remark(answer.text, "there is nothing to list");
    co_return answer;
}

}  // namespace cordon::cli::mcp

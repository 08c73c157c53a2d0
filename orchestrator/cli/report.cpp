#include "orchestrator/cli/report.hpp"

#include <fcntl.h>

#include "orchestrator/support/failure.hpp"
#include "proto/rules/paths.hpp"

namespace cordon::cli {
namespace {

void refuse_planted_links(const Location& location, const Policy& policy) {
    for (const Link& link : location.links) {
        if (policy.could_be_planted(link.path)) {
            throw Failure("cannot write the report through ", quote(link.path),
                          ", a link that a command could have made");
        }
    }
}

}  // namespace

Report::Report(const std::string& name, PolicySpec& spec, const Caller& caller) {
    constexpr int flags = O_WRONLY | O_CREAT | O_CLOEXEC | O_NOCTTY;
    const Policy policy = resolve(spec, caller);
    const std::string path = join_path(caller.workspace, name);
    const Location folder = locate(parent_of(path));
    const std::string leaf(base_name(path));
    refuse_planted_links(folder, policy);
    if (policy.could_be_planted(join_path(folder.path, leaf))) {
        // Whatever is there, a link or a FIFO, is replaced rather than opened.
        const Fd parent = or_throw(open_exact(AT_FDCWD, folder.path));
        ::unlinkat(parent.get(), leaf.c_str(), 0);
        file_.reset(::openat(parent.get(), leaf.c_str(), flags | O_EXCL, 0666));
    } else {
        refuse_planted_links(locate(path), policy);
        // A descriptor's file is shared with whoever else writes there.
        const bool is_descriptor = is_within(path, "/dev/fd") || path.starts_with("/dev/std");
        file_.reset(::open(path.c_str(), flags | (is_descriptor ? O_APPEND : O_TRUNC), 0666));
    }
    if (!file_) throw Failure(os_error("cannot write the report ", quote(path)));
    spec.files.push_back(path);
}

Status Report::write(const Json& result) {
    return write_all(file_.get(), to_text(result, JsonLayout::indented) + "\n");
}

}  // namespace cordon::cli

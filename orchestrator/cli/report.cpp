#include "orchestrator/cli/report.hpp"

#include <fcntl.h>

#include "orchestrator/support/failure.hpp"
#include "proto/rules/paths.hpp"

namespace cordon::cli {
namespace {

constexpr int flags = O_WRONLY | O_CREAT | O_CLOEXEC | O_NOCTTY;

void refuse_planted_links(const Location& location, const Policy& policy) {
    for (const Link& link : location.links) {
        if (policy.rules.decide(link.path).write) {
            throw Failure("cannot write the report through ", quote(link.path),
                          ", a link inside a writable tree");
        }
    }
}

}  // namespace

Report::Report(const std::string& name, const Policy& policy)
    : path_(join_path(policy.workspace, name)), policy_(&policy) {
    const Location folder = locate(parent_of(path_));
    refuse_planted_links(folder, policy);
    if (policy.rules.decide(join_path(folder.path, base_name(path_))).write) {
        if (::faccessat(open_folder().get(), ".", W_OK, 0) != 0)
            throw Failure(os_error("cannot write ", quote(path_)));
        return;
    }
    refuse_planted_links(locate(path_), policy);
    // A descriptor's file is shared with whoever else writes there.
    const bool is_descriptor = is_within(path_, "/dev/fd") || path_.starts_with("/dev/std");
    file_.reset(::open(path_.c_str(), flags | (is_descriptor ? O_APPEND : O_TRUNC), 0666));
    if (!file_) throw Failure(os_error("cannot write ", quote(path_)));
}

Fd Report::open_folder() const {
    const Location folder = locate(parent_of(path_));
    refuse_planted_links(folder, *policy_);
    return or_throw(open_exact(AT_FDCWD, folder.path));
}

void Report::write(const RunResult& result) {
    if (!file_) {
        const Fd folder = open_folder();
        const std::string name(base_name(path_));
        ::unlinkat(folder.get(), name.c_str(), 0);
        file_.reset(::openat(folder.get(), name.c_str(), flags | O_EXCL, 0666));
    }
    if (!file_ || !write_all(file_.get(), to_text(to_json(result), JsonLayout::indented) + "\n")) {
        throw Failure(os_error("cannot write ", quote(path_)));
    }
}

}  // namespace cordon::cli

#include "orchestrator/cli/report.hpp"

#include <fcntl.h>

#include "orchestrator/cli/ask.hpp"
#include "orchestrator/support/platform.hpp"
#include "orchestrator/workspace/saved_rules.hpp"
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

// A name at a time, since a sandbox has no openat2.
Fd open_folder(const std::string& canonical) {
    constexpr int flags = O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC;
    Fd folder(::open("/", flags | platform::open_for_search));
    for (const std::string_view name : split(canonical, '/')) {
        if (folder)
            folder.reset(
                ::openat(folder.get(), std::string(name).c_str(), flags | platform::open_for_search));
    }
    if (!folder) throw Failure(os_error("cannot write the report in ", quote(canonical)));
    return folder;
}

}  // namespace

Report::Report(const std::string& name, PolicySpec& spec, const UserContext& caller) {
    constexpr int flags = O_WRONLY | O_CREAT | O_CLOEXEC | O_NOCTTY;
    // A holder may be in a sandbox, where no broker can be had.
    const Policy policy =
        resolve(holds_token(caller) ? PolicySpec{.allow = spec.allow, .guard = GuardKind::mounts}
                                    : with_saved_rules(spec, caller),
                caller);
    const std::string path = join_path(caller.workspace, name);
    const Location folder = locate(parent_of(path));
    const std::string leaf(base_name(path));
    refuse_planted_links(folder, policy);
    if (policy.could_be_planted(join_path(folder.path, leaf))) {
        // Whatever is there, a link or a FIFO, is replaced rather than opened.
        const Fd parent = open_folder(folder.path);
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

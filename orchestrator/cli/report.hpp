// The file that --report names.
#pragma once

#include "orchestrator/engine/result.hpp"
#include "orchestrator/policy/policy.hpp"
#include "proto/fd.hpp"

namespace cordon::cli {

// cordon writes it with the user's full rights, so a command must not be able to choose where it goes.
class Report {
public:
    // Throws now, before anything runs, if it could not be written later.
    Report(const std::string& name, const Policy& policy);

    // For once the sandbox is closed.
    void write(const RunResult& result);

private:
    Fd open_folder() const;

    std::string path_;
    const Policy* policy_;
    Fd file_;  // opened early unless the command could replace it
};

}  // namespace cordon::cli

// The file that --report names.
#pragma once

#include "orchestrator/policy/policy.hpp"
#include "proto/base/fd.hpp"

namespace cordon::cli {

// cordon writes it with the user's full rights, and the user believes it. So a command can choose
// neither where it goes nor what it says.
class Report {
public:
    // Creates the file, and adds it to those that `spec` protects.
    Report(const std::string& name, PolicySpec& spec, const UserContext& caller);

    Status write(const Json& result);

private:
    Fd file_;
};

}  // namespace cordon::cli

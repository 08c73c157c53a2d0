// Tries things in a child process: they may confine it, kill it or hang.
#pragma once

#include <functional>

#include "orchestrator/diagnostics/doctor/facts.hpp"
#include "proto/base/result.hpp"

namespace cordon::doctor {

Attempt failed_attempt(const Error& cause);

// `name` is for the message if the child is killed.
Attempt attempt(std::string_view name, const std::function<Status()>& work);

struct Invocation {
    std::string program;
    std::vector<std::string> argv;
    std::vector<std::string> environment;
    std::string folder = "/";
    int expected_status = 0;
};

// Its text is all that the program printed.
Attempt attempt(Invocation invocation);

}  // namespace cordon::doctor

// Denials, from what `log stream` prints. Pure.
#pragma once

#include "orchestrator/policy/policy.hpp"
#include "proto/wire/control.hpp"

namespace cordon::seatbelt {

struct Report {
    std::string process;
    std::string operation;
    std::string target;
    std::string tag;
    size_t count = 1;

    bool operator==(const Report&) const = default;
};

// The arguments for log(1) that select the tags which hold `mark`, a word of letters, digits and dashes.
std::vector<std::string> log_arguments(std::string_view mark);

// Nothing unless the line is the kernel's, and tells of a denial.
std::optional<Report> parse_report(std::string_view line);

// Nothing for what the user did not ask to hear of.
std::optional<control::Denial> denial_for(const Report& report, const BrokerMode& mode);
// With the reason for one whose path is all that the log gave. It looks at the path, and so can block.
control::Denial explained(control::Denial denial, const Policy& policy);

}  // namespace cordon::seatbelt

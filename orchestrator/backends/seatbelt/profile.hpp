// From a resolved Policy to a Seatbelt profile. Pure.
#pragma once

#include "orchestrator/backends/gap.hpp"
#include "orchestrator/backends/seatbelt/sbpl.hpp"
#include "orchestrator/policy/policy.hpp"

namespace cordon::seatbelt {

// What a run has that its policy does not name. Paths are canonical.
struct Setting {
    std::string tag;
    std::string helper;
    std::string temporary;  // stands in for the private folders; may be empty
    std::string terminal;   // the command's own; may be empty
};

Profile make_profile(const Policy& policy, const Setting& setting);

// What the policy asks for and the profile does not give.
std::vector<Gap> gaps_of(const Policy& policy);

// Why Seatbelt cannot meet `spec` at all; empty if it can.
std::string obstacle_to(const PolicySpec& spec);

// The parts of make_profile.
void write_file_rules(Writer& writer, const Policy& policy, const Setting& setting);
void write_name_rules(Writer& writer, const BrokerPolicy& policy, const Setting& setting);
void write_network_rules(Writer& writer, const NetworkPolicy& network);

// A hard link is another way to write a file.
inline constexpr std::string_view writing = "file-write* file-link";

}  // namespace cordon::seatbelt

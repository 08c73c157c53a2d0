// From a Policy to what podman and the supervisor are told. Pure.
//
// podman makes the namespaces and the image's root, and is given no path of the host's: it would mount by
// name, and create mount points. The mounts are those of a bwrap::Plan, made by descriptor.
#pragma once

#include "orchestrator/backends/bwrap/plan.hpp"

namespace cordon::podman {

// After the supervisor's own two.
inline constexpr int helper_fd = 5;
inline constexpr std::string_view host_name = "cordon";

struct Image {
    std::string id;
    Environment environment;  // always has PATH
};

// Both follow the program's name. Neither can pull.
std::vector<std::string> inspect_arguments(const std::string& name);
std::vector<std::string> run_arguments(const Image& image, bool own_network);

Result<Image> parse_inspection(std::string_view text);

// What podman needs of the caller's, to find its settings and images.
Environment own_environment(const UserContext& caller, const Policy& policy);

HelperPolicy supervisor_policy(const Policy& policy, const Image& image);

// Adds the image's variables where the command has none of that name, and does without a missing bash.
void adapt_to_image(std::vector<std::string>& argv, std::vector<std::string>& environment, const Image& image,
                    bool has_bash);

}  // namespace cordon::podman

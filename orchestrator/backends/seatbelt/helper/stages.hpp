// The jobs of macOS's sandbox-helper; protocol.hpp has how they fit together. Each throws Failure.
#pragma once

#include <string>
#include <vector>

namespace cordon::seatbelt {

void keep(std::vector<std::string> argv);
// Returns only if the command did not start, and has then said so.
void enter(bool must_be_confined);
// A ProxyCommand for ssh, through $http_proxy.
void connect_through_proxy(const std::string& host, const std::string& port);

// As the kernel tells it.
bool is_confined();

}  // namespace cordon::seatbelt

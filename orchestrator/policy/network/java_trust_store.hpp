// Certificates in the form that Java reads, as it takes no PEM. Pure.
#pragma once

#include <string>

namespace cordon {

// A JKS file for -Djavax.net.ssl.trustStore, to be opened without a password. `pem` is as `certificates_in`
// gives it.
std::string java_trust_store(std::string_view pem);

}  // namespace cordon

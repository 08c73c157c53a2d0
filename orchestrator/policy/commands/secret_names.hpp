// Guesses from a name whether what it stands for is a secret.
#pragma once

#include <string_view>

namespace cordon {

// SSHPASS, DB_PW, dbPassword2.
bool names_a_password(std::string_view name);
// That, or a token, a key or the like. Of a variable, a flag or a member of an object.
bool is_secret_name(std::string_view name);
// Of a URL or a connection string, where shorter names are usual.
bool is_secret_parameter(std::string_view name);
// In a list of options, where MAX_TOKEN_LEN and WITH_AUTH are usual.
bool is_secret_option(std::string_view name);

}  // namespace cordon

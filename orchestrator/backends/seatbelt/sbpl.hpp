// Writes Seatbelt's profile language. Text from a policy travels as parameters and never enters the profile,
// so no path can end a string or add a rule.
#pragma once

#include <map>
#include <string>
#include <vector>

namespace cordon::seatbelt {

struct Profile {
    std::string text;
    std::vector<std::string> parameters;  // NAME=VALUE, each for a -D
};

// The last rule that matches wins. But one for a single operation beats any for a wildcard, wherever it
// stands, so what is denied with a wildcard must be allowed with the same.
class Writer {
public:
    using Filters = std::vector<std::string>;

    // `tag` ends the system log's message for each denial.
    explicit Writer(std::string_view tag);

    std::string filter(std::string_view kind, std::string_view value);
    std::string literal(std::string_view path) { return filter("literal", path); }
    std::string subpath(std::string_view path) { return filter("subpath", path); }
    std::string regex(std::string_view pattern) { return filter("regex", pattern); }
    static std::string except(std::string filter, const Filters& exceptions);

    // Where any of the filters matches; with none, nowhere.
    void allow(std::string_view operations, const Filters& filters);
    void deny(std::string_view operations, const Filters& filters);
    void deny_everywhere(std::string_view operations);
    void comment(std::string_view text);
    void verbatim(std::string_view rules) { profile_.text += rules; }

    Profile take() { return std::move(profile_); }

private:
    std::string parameter(std::string_view value);

    Profile profile_;
    std::map<std::string, std::string, std::less<>> names_;
    std::string message_;
};

}  // namespace cordon::seatbelt

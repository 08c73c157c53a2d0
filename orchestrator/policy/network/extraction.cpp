#include "orchestrator/policy/network/extraction.hpp"

// Unlike std::regex, it neither recurses nor searches without bound.
#include <boost/regex.hpp>

namespace cordon {
namespace {

// As JavaScript reads it without flags.
boost::regex compile(const std::string& pattern) {
    return boost::regex(pattern, boost::regex::ECMAScript | boost::regex::no_mod_m | boost::regex::no_mod_s);
}

}  // namespace

Status check_extraction(const std::string& pattern) {
    try {
        if (compile(pattern).mark_count() > 0) return {};
        return error("has no group; put the secret part in parentheses");
    } catch (const std::runtime_error& cause) {
        return error("is not a regular expression: ", printable(cause.what()));
    }
}

Result<std::vector<std::string_view>> extract(const std::string& pattern, std::string_view text) {
    try {
        std::vector<std::string_view> parts;
        const boost::regex expression = compile(pattern);
        const boost::cregex_iterator end;
        for (boost::cregex_iterator match(text.begin(), text.end(), expression); match != end; ++match) {
            const boost::csub_match& group = (*match)[1];
            if (group.length() > 0) parts.emplace_back(group.first, group.second);
        }
        return parts;
    } catch (const std::runtime_error&) {
        return error(R"("extract" takes too long to match; simplify it)");
    }
}

}  // namespace cordon

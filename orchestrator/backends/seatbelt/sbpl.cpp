#include "orchestrator/backends/seatbelt/sbpl.hpp"

#include "orchestrator/support/failure.hpp"

namespace cordon::seatbelt {
namespace {

std::string listed(const Writer::Filters& filters) {
    const std::string_view gap = filters.size() > 1 ? "\n  " : " ";
    return concat(gap, join(filters, gap));
}

}  // namespace

Writer::Writer(std::string_view tag) {
    profile_.text = "(version 1)\n";
    message_ = concat(" (with message ", parameter(tag), ")");
    deny_everywhere("default");
}

std::string Writer::parameter(std::string_view value) {
    // An argument would end there, and so name something else.
    if (contains(value, '\0')) throw Failure(quote(value), " cannot be part of a profile, as it holds a NUL");
    const auto [entry, is_new] = names_.try_emplace(std::string(value), concat("P", names_.size()));
    if (is_new) profile_.parameters.push_back(concat(entry->second, "=", value));
    return concat("(param \"", entry->second, "\")");
}

std::string Writer::filter(std::string_view kind, std::string_view value) {
    return concat("(", kind, " ", parameter(value), ")");
}

std::string Writer::except(std::string filter, const Filters& exceptions) {
    if (exceptions.empty()) return filter;
    return concat("(require-all ", filter, " (require-not ", join(exceptions, ") (require-not "), "))");
}

void Writer::allow(std::string_view operations, const Filters& filters) {
    if (!filters.empty()) profile_.text += concat("(allow ", operations, listed(filters), ")\n");
}

void Writer::deny(std::string_view operations, const Filters& filters) {
    if (!filters.empty()) profile_.text += concat("(deny ", operations, listed(filters), message_, ")\n");
}

void Writer::deny_everywhere(std::string_view operations) {
    profile_.text += concat("(deny ", operations, message_, ")\n");
}

void Writer::comment(std::string_view text) {
    profile_.text += concat("\n; ", text, "\n");
}

}  // namespace cordon::seatbelt

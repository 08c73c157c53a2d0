// The resolver inside a sandbox. It answers from the host rules alone, so no query ever leaves. Pure.
#pragma once

#include <functional>
#include <map>

#include "orchestrator/policy/network/hosts.hpp"

namespace cordon::proxy::dns {

inline constexpr uint16_t port = 53;

struct Question {
    std::string name;
    bool wants_ipv4 = false;
    size_t length = 0;  // of the query, up to the question's end
};

// Nothing unless it is a plain query with one question.
std::optional<Question> parse_query(std::string_view packet);

enum class Outcome : uint8_t { found = 0, failure = 2, no_such_name = 3 };

std::string answer(std::string_view query, const Question& question, Outcome outcome,
                   const std::optional<Address>& address);

// Over TCP. Nothing until all of the first message has come.
std::optional<std::string_view> framed_message(std::string_view stream);
std::string framed(std::string_view message);

// An address for each name, by which a connection can be traced back to the name.
class StandIns {
public:
    // Nothing once they have run out.
    std::optional<Address> address_for(const Host& name);
    // The address itself, unless it stands in for a name.
    Host host_at(const Address& address) const;

private:
    std::map<std::string, size_t> numbers_;
    std::vector<Host> names_;
};

}  // namespace cordon::proxy::dns

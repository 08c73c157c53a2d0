#include "orchestrator/proxy/dns/dns.hpp"
#include "tests/unit/catch.hpp"

using namespace cordon;
using namespace cordon::proxy;
using namespace std::string_view_literals;

namespace {

constexpr std::string_view query = "\x12\x34\1\0\0\1\0\0\0\0\0\0\1A\4test\0\0\1\0\1"sv;

}  // namespace

TEST_CASE("a query is answered with its own question, and no part of one parses") {
    const std::optional<dns::Question> question = dns::parse_query(concat(query, "more"));
    REQUIRE(question);
    CHECK(question->name == "A.test");
    CHECK(to_hex(dns::answer(query, *question, dns::Outcome::found, Address::v4({1, 2, 3, 4}))) ==
          concat("123485800001000100000000", to_hex(query.substr(12)), "c00c000100010000003c000401020304"));
    CHECK(to_hex(dns::answer(query, *question, dns::Outcome::no_such_name, {})) ==
          concat("123485830001000000000000", to_hex(query.substr(12))));
    for (size_t length = 0; length < query.size(); ++length) {
        CHECK_FALSE(dns::parse_query(query.substr(0, length)));
    }
    CHECK_FALSE(dns::parse_query(concat(query.substr(0, 12), "\xc0\x0c\0\1\0\1"sv)));
}

TEST_CASE("a stand-in leads back to its name, and any other address to itself") {
    dns::StandIns stand_ins;
    const Address first = *stand_ins.address_for(Host::parse("a.test").value());
    const Address second = *stand_ins.address_for(Host::parse("b.test").value());
    CHECK(stand_ins.address_for(Host::parse("A.test.").value()) == first);
    CHECK(stand_ins.host_at(first).text() == "a.test");
    CHECK(stand_ins.host_at(second).text() == "b.test");
    for (const char* other : {"198.18.1.2", "198.18.0.1", "10.0.1.0"}) {
        CHECK(stand_ins.host_at(*Address::parse(other)).text() == other);
    }
}

#include "orchestrator/proxy/gate/verdict.hpp"
#include "tests/unit/catch.hpp"

using namespace cordon;
using namespace std::string_literals;

namespace {

std::string canonical(std::string_view text) {
    const Result<Host> host = Host::parse(text);
    return host ? host->text() : "invalid";
}

Target target(std::string_view text) {
    const Result<Target> parsed = Target::parse(text, 80);
    REQUIRE(parsed);
    return *parsed;
}

bool matches(std::string_view pattern, std::string_view text) {
    const Result<HostPattern> parsed = HostPattern::parse(pattern);
    REQUIRE(parsed);
    REQUIRE(HostPattern::parse(parsed->text()).value().text() == parsed->text());
    return parsed->matches(target(text));
}

bool may_lead_to(const char* address, const Lines& allowed = {}, const Lines& denied = {}) {
    NetworkPolicy policy;
    for (const std::string& text : allowed) policy.allowed.push_back(parse_allowed_host(text).value());
    for (const std::string& text : denied) policy.denied.push_back(parse_allowed_host(text).value());
    const std::array own{AddressRange::parse("10.1.1.0/24").value()};
    return !proxy::judge_address(policy, target("a.test"), Address::parse(address).value(), own);
}

bool goes_direct(const char* no_proxy, std::string_view text) {
    return ParentProxies{ParentProxy::parse("p.test").value(), {}, no_proxy}.route(
               target(text), Traffic::tunnel) == nullptr;
}

}  // namespace

TEST_CASE("a host has one canonical form") {
    CHECK(canonical("A_b.Example.") == "a_b.example");
    CHECK(canonical("B\u00dccher.test") == "xn--bcher-kva.test");
    CHECK(canonical("[2001:DB8:0::1]") == "2001:db8::1");
    for (const char* spelling : {"127.1", "0x7f.0.0.1", "0177.0.0.1", "2130706433", "127.0.0.1.",
                                 "::ffff:127.0.0.1", "[::FFFF:7f00:1]", "\uff11\uff12\uff17\u3002\uff11"}) {
        CHECK(canonical(spelling) == "127.0.0.1");
    }
}

TEST_CASE("a malformed host is refused") {
    for (const std::string& text :
         {""s, "."s, "a..b"s, "a.b.."s, "a\0.b"s, "a\r\nb"s, "127.0.0.1 x"s, "fe80::1%eth0"s, "a/b"s, "a@b"s,
          "%61.test"s, "[a.test]"s, "1.2.3.256"s, "a.0x1"s, "08.1.1.1"s, "\xff.test"s, "a\uff0fb.test"s,
          std::string(64, 'a') + ".test"}) {
        CAPTURE(text);
        CHECK(canonical(text) == "invalid");
    }
    for (const char* text :
         {"a.test", "a.test:", "a.test:0", "a.test:65536", "a.test:+1", "::1:80", "[::1]80"}) {
        CHECK_FALSE(Target::parse(text));
    }
}

TEST_CASE("patterns match names, subdomains, ranges and ports") {
    CHECK(matches("*.a.test", "x.y.a.test"));
    CHECK_FALSE(matches("*.a.test", "a.test"));
    CHECK_FALSE(matches("*.a.test", "xa.test"));
    CHECK_FALSE(matches("a.test:443", "a.test:80"));
    CHECK(matches("*:22", "[::2]:22"));
    CHECK(matches("10.0.0.0/9:80", "10.127.0.1"));
    CHECK_FALSE(matches("10.0.0.0/9", "10.128.0.1"));
    CHECK(matches("[2001:db8::/32]:80", "[2001:db8::1]"));
    CHECK_FALSE(matches("::/0", "1.2.3.4"));
    CHECK(matches("::ffff:10.0.0.0/104", "10.1.2.3"));
    CHECK(matches("localhost:80", "[::1]"));
    CHECK_FALSE(matches("localhost", "127.0.0.2"));
    for (const char* bad : {"*.1.2.3.4", "10/8", "1.2.3.4/", "1.2.3.4/-1", "::/129", "*a.test"}) {
        CHECK_FALSE(HostPattern::parse(bad));
    }
}

TEST_CASE("a name may lead to private ranges, but not to special addresses") {
    for (const char* fine :
         {"8.8.8.8", "10.0.0.1", "172.16.0.1", "192.168.1.1", "100.64.0.1", "fd12::1", "64:ff9b::808:808"}) {
        CAPTURE(fine);
        CHECK(may_lead_to(fine));
    }
    for (const char* special :
         {"127.9.9.9", "::1", "0.0.0.0", "::", "169.254.0.1", "169.254.169.254", "fe80::1", "224.0.0.1",
          "ff02::1", "255.255.255.255", "100.100.100.200", "168.63.129.16", "fd00:ec2::254", "10.1.1.1",
          "::ffff:169.254.169.254", "64:ff9b::a9fe:a9fe", "2002:7f00:1::", "::127.0.0.1"}) {
        CAPTURE(special);
        CHECK_FALSE(may_lead_to(special));
        CHECK_FALSE(may_lead_to(special, {"0.0.0.0/0", "::/0"}));
        CHECK(may_lead_to(special, {special}));
    }
    CHECK(may_lead_to("127.0.0.2", {"127.0.0.0/8"}));
    CHECK_FALSE(may_lead_to("169.254.169.254", {"169.254.0.0/16"}));
    CHECK_FALSE(may_lead_to("127.0.0.1", {"127.0.0.1:81"}));
    CHECK_FALSE(may_lead_to("64:ff9b::a00:1", {}, {"10.0.0.0/8"}));
}

TEST_CASE("parent proxy URLs") {
    CHECK(ParentProxy::parse("p.test:3128").value().text() == "http://p.test:3128");
    CHECK(ParentProxy::parse("HTTPS://[::1]/").value().text() == "https://[::1]:443");
    CHECK(ParentProxy::parse("u:p@ss/w%3A@p.test").value().login == "u:p@ss/w:");
    CHECK(ParentProxy::parse("http://token@p.test").value().login == "token:");
    for (const char* bad :
         {"socks5://u:hunter2@p.test", "http://u:hunter2@", "http://u:hunter2", "u:hunter2@p.test:x"}) {
        const Result<ParentProxy> parsed = ParentProxy::parse(bad);
        CHECK_FALSE(parsed);
        CHECK_FALSE(mentions(parsed.failure().message, "hunter2"));
    }
}

TEST_CASE("NO_PROXY") {
    for (const char* list : {"*", "a.test", ".a.test", "*.A.test", "x, test", "x y.a.test:80"}) {
        CHECK(goes_direct(list, "y.a.test"));
    }
    for (const char* list : {"", "st", "y.a.test:81", ",", "."}) CHECK_FALSE(goes_direct(list, "y.a.test"));
    for (const char* list : {"10.0.0.0/8", "10.1.2.3"}) CHECK(goes_direct(list, "10.1.2.3"));
    for (const char* list : {"11.0.0.0/", "11.0.0.0/x", "11.0.0.0/33", "11.0.0.0/0x0", "2.3"}) {
        CHECK_FALSE(goes_direct(list, "10.1.2.3"));
    }
    for (const char* list : {"[fd00::1]", "fd00::1", "[fd00::1]:80", "fd00::/8"}) {
        CHECK(goes_direct(list, "[fd00::1]"));
    }
    for (const char* local : {"localhost", "127.0.0.5", "[::1]"}) CHECK(goes_direct("", local));
}

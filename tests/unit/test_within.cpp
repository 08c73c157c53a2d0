// Properties of "is this policy within that one", judged by the code that enforces policies.
#include <random>

#include "orchestrator/proxy/gate/verdict.hpp"
#include "orchestrator/tokens/bucket.hpp"
#include "orchestrator/tokens/ceiling.hpp"
#include "proto/rules/paths.hpp"
#include "tests/unit/scratch.hpp"

using namespace cordon;

namespace {

constexpr std::array names{"a", "ab", "b"};
constexpr std::array patterns{"**/b", "a*/a", "*"};
constexpr std::array host_patterns{"a.test",         "x.a.test",    "*.a.test",        "*.x.a.test",
                                   "xa.test",        "localhost",   "127.0.0.1",       "127.0.0.0/8",
                                   "10.0.0.0/8",     "10.1.0.0/16", "10.1.2.3",        "0.0.0.0/0",
                                   "169.254.0.0/16", "*.localhost", "169.254.169.254", "[2001:db8::1]"};
constexpr std::array hosts{"a.test",      "x.a.test",        "y.x.a.test",  "xa.test",      "localhost",
                           "x.localhost", "[::1]",           "127.0.0.1",   "127.0.0.2",    "10.1.2.3",
                           "10.2.0.1",    "169.254.169.254", "169.254.1.1", "[2001:db8::1]"};

std::vector<std::string> paths_down_to(size_t depth) {
    std::vector<std::string> paths{"/"};
    for (size_t i = 0; i < paths.size(); ++i) {
        if (split(paths[i], '/').size() == depth) break;
        for (const char* name : names) paths.push_back(join_path(paths[i], name));
    }
    return paths;
}

class Dice {
public:
    size_t below(size_t count) { return engine_() % count; }

    template <typename Range>
    auto one_of(const Range& range) {
        return range.at(below(range.size()));
    }

    // One step, which may widen or narrow.
    void change_files(Bounds& bounds) {
        std::vector<PathRule> allow = bounds.rules.allow();
        std::vector<PathRule> deny = bounds.rules.deny();
        const Access access = one_of(access_names).value;
        const size_t kind = below(5);
        if (kind < 4) {
            add_or_drop(kind < 2 ? allow : deny, PathRule{one_of(ruled_), access, {Origin::file, "test"}});
        } else {
            add_or_drop(
                bounds.globs,
                GlobRule{one_of(ruled_), one_of(patterns), access, {Origin::file, "test"}, below(2) == 0});
        }
        bounds.rules = PathRules(allow, deny);
    }

    void change_hosts(Bounds& bounds) {
        NetworkPolicy& network = bounds.spec.network;
        network.mode = NetworkMode::filtered;
        const HostPattern pattern =
            HostPattern::parse(concat(one_of(host_patterns), below(3) == 0 ? ":80" : "")).value();
        const size_t kind = below(6);
        if (kind == 0 && pattern.kind == HostPattern::Kind::addresses) {
            return add_or_drop(network.denied_addresses, pattern.range);
        }
        add_or_drop(kind == 1 ? network.denied : network.allowed, HostRule{pattern, {}});
    }

private:
    template <typename Item>
    void add_or_drop(std::vector<Item>& list, Item item) {
        if (list.empty() || below(3) > 0) return list.push_back(std::move(item));
        list.erase(list.begin() + static_cast<ptrdiff_t>(below(list.size())));
    }

    // NOLINTNEXTLINE(bugprone-random-generator-seed,cert-msc32-c,cert-msc51-cpp): failures must repeat
    std::mt19937 engine_{7};
    std::vector<std::string> ruled_ = paths_down_to(3);
};

std::set<std::string> file_deeds(const Bounds& bounds) {
    static const std::vector<std::string> paths = paths_down_to(4);
    const BrokerPolicy policy{.rules = bounds.rules, .globs = bounds.globs};
    const Guard guard(policy);
    std::set<std::string> deeds;
    for (const std::string& path : paths) {
        if (guard.judge_reading(path).denies()) continue;
        deeds.insert("read " + path);
        if (bounds.rules.decide(path).execute) deeds.insert("run " + path);
        if (bounds.rules.decide(path).write && guard.matching_glob(path, false) == nullptr)
            deeds.insert("write " + path);
    }
    return deeds;
}

std::set<std::string> connections(const Bounds& bounds) {
    const NetworkPolicy& network = bounds.spec.network;
    const std::array own{*AddressRange::parse("10.1.2.3")};
    std::set<std::string> made;
    for (const char* host : hosts) {
        for (const uint16_t port : {80, 443}) {
            const Target target = Target::parse(host, port).value();
            if (proxy::judge_target(network, target)) continue;
            for (const char* resolved : hosts) {
                const std::optional<Address> address = Host::parse(resolved).value().address();
                if (address && target.host.address().value_or(*address) == *address &&
                    !proxy::judge_address(network, target, *address, own)) {
                    made.insert(concat(target.text(), " at ", resolved));
                }
            }
        }
    }
    return made;
}

// Returns how often a changed policy was within the one before, and how often not.
std::pair<size_t, size_t> check_properties(void (Dice::*change)(Bounds&),
                                           std::set<std::string> (*deeds)(const Bounds&)) {
    Dice dice;
    std::pair<size_t, size_t> seen;
    for (size_t round = 0; round < 1500; ++round) {
        std::array<Bounds, 3> chain;
        for (size_t steps = 2 + dice.below(6); steps > 0; --steps) (dice.*change)(chain[0]);
        for (const size_t i : {1, 2}) {
            chain.at(i) = chain.at(i - 1);
            for (size_t steps = 1 + dice.below(2); steps > 0; --steps) (dice.*change)(chain.at(i));
        }
        INFO("round " << round);
        REQUIRE(!excess(chain[0], chain[0]));
        const bool is_within = !excess(chain[1], chain[0]);
        ++(is_within ? seen.first : seen.second);
        if (!is_within) continue;
        REQUIRE(std::ranges::includes(deeds(chain[0]), deeds(chain[1])));
        if (!excess(chain[2], chain[1])) REQUIRE(!excess(chain[2], chain[0]));
    }
    return seen;
}

Bounds bounds_for(const Scratch& scratch, const std::string& policy) {
    const PolicySpec spec = load_policy(parse_json(policy, "policy").value(), "policy", scratch.caller);
    return bounds_of(resolve(spec, scratch.caller), spec, scratch.caller);
}

}  // namespace

TEST_CASE("being within is reflexive and transitive, and allows no file that the outer policy denies") {
    const auto [within, beyond] = check_properties(&Dice::change_files, file_deeds);
    CHECK(within > 300);
    CHECK(beyond > 300);
}

TEST_CASE("being within allows no connection that the outer policy's gate would refuse") {
    const auto [within, beyond] = check_properties(&Dice::change_hosts, connections);
    CHECK(within > 300);
    CHECK(beyond > 300);
}

TEST_CASE("each restriction of a ceiling survives being stored, and is imposed on a policy that lacks it") {
    const Scratch scratch;
    const std::string key = GENERATE(
        R"("timeoutMs": 5)", R"("limits": {"memoryBytes": 2000000})", R"("limits": {"outputBytes": 5})",
        R"("limits": {"processes": 5})", R"("limits": {"processCpuSeconds": 5})",
        R"("namespaces": {"net": true})", R"("acceptGaps": false)", R"("commands": {"blocked": ["make"]})",
        R"("filesystem": {"guard": "broker"})", R"("backend": "bwrap")",
        R"("filesystem": {"deny": [{"path": "**/$$x*", "access": "write"}]})",
        R"("filesystem": {"deny": [{"path": "sub", "access": "read"}]})",
        R"("network": {"deniedDomains": ["*.a.b"]})",
        R"("network": {"deniedResolvedAddresses": ["10.0.0.0/8"]})",
        R"("network": {"parentProxy": {"https": "http://me:p%40ss@a.b:1"}})");
    INFO(key);
    Document stored(stored_form(bounds_for(scratch, concat(R"({"extends": "development", )", key, "}"))),
                    "stored");
    const Bounds most = read_bounds(stored.root());
    REQUIRE(stored.status());
    const std::string plain = R"({"extends": "development", "network": {}})";
    CHECK(excess(bounds_for(scratch, plain), most));

    const Ceiling ceiling(most, "");
    for (const PolicySpec& asked :
         {load_policy(parse_json(plain, "").value(), "policy", scratch.caller), ceiling.whole()}) {
        const PolicySpec spec = ceiling.impose_on(asked);
        Policy policy = resolve(spec, scratch.caller);
        CHECK_NOTHROW(ceiling.admit(policy, spec, scratch.caller));
    }
}

TEST_CASE("a secret is lent only for its hosts, and request rules only tighten") {
    const auto host = [](const char* text) { return HostPattern::parse(text).value(); };
    NetworkPolicy most{.secrets = {{"key", "KEY", {host("*.a.b")}}}};
    most.requests = {{{host("x.a.b"), "/v1/*", {"GET", "POST"}}}, {{{host("y.a.b"), "", {"PUT"}}}}};
    const auto is_within = [&](const std::function<void(NetworkPolicy&)>& change) {
        NetworkPolicy wanted = most;
        change(wanted);
        return !excess_in_network(wanted, most);
    };
    CHECK(is_within([&](auto& it) { it.secrets = {{"key", "OTHER", {host("x.a.b:443")}}}; }));
    CHECK(!is_within([&](auto& it) { it.secrets[0].hosts = {host("a.b")}; }));
    CHECK(!is_within([](auto& it) { it.secrets[0].name = "other"; }));
    CHECK(!is_within([](auto& it) { it.secrets[0].allows_plain_http = true; }));
    CHECK(!is_within([](auto& it) { it.secrets[0].source = SecretSource::file; }));
    CHECK(is_within([](auto& it) { it.requests.allowed[0].methods = {"GET"}; }));
    CHECK(is_within([&](auto& it) { it.requests.allowed.push_back({host("z.a.b"), "/z", {}}); }));
    CHECK(!is_within([](auto& it) { it.requests.allowed[0].methods = {}; }));
    CHECK(!is_within([](auto& it) { it.requests.allowed[0].path = "/*"; }));
    CHECK(!is_within([&](auto& it) { it.requests.allowed[0].host = host("x.a.b:443"); }));
    CHECK(!is_within([&](auto& it) { it.requests.allowed.push_back({host("*.a.b"), "/z", {}}); }));
    CHECK(!is_within([](auto& it) { it.requests.denied.clear(); }));
    CHECK(!is_within([&](auto& it) { it.requests.denied[0].unless.push_back({host("y.a.b"), "/y", {}}); }));
}

TEST_CASE(
    "a bucket gives its burst at once, then one at each interval, and saves up no more than the burst") {
    using namespace std::chrono_literals;
    Bucket bucket({.per_minute = 60, .burst = 3});
    for (const Bucket::Time now : {Bucket::Time(1s), Bucket::Time(1h)}) {
        for (int i = 0; i < 3; ++i) {
            CHECK(bucket.wait(now) == 0s);
            bucket.take(now);
        }
        CHECK(bucket.wait(now) == 1s);
        CHECK(bucket.wait(now + 400ms) == 600ms);
        CHECK(bucket.wait(now + 1s) == 0s);
    }
}

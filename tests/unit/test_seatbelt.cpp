#include <random>

#include "orchestrator/backends/seatbelt/profile.hpp"
#include "orchestrator/backends/seatbelt/reports.hpp"
#include "orchestrator/policy/resolve/files.hpp"
#include "orchestrator/policy/resolve/protected_names.hpp"
#include "orchestrator/proxy/socks/messages.hpp"
#include "proto/rules/disk.hpp"
#include "tests/unit/sbpl.hpp"
#include "tests/unit/scratch.hpp"

using namespace cordon;
using namespace cordon::seatbelt;

namespace {

const Setting setting{"TAG", "/opt/cordon/sandbox-helper", "/private/tmp/cordon-1", "/dev/ttys004"};

struct NothingOwn final : Disk {
    bool is_own(std::string_view /*folder*/) const override { return false; }
};

Policy policy_with(std::vector<PathRule> allow, std::vector<PathRule> deny = {},
                   std::vector<GlobRule> globs = {}) {
    Policy policy;
    policy.workspace = allow.back().path;
    policy.broker.rules = policy.rules = PathRules(std::move(allow), std::move(deny));
    policy.broker.globs = std::move(globs);
    policy.broker.protected_names = protected_names();
    for (const PathRule& rule : policy.rules.allow()) {
        if (names_writing(rule.access)) policy.broker.tops.push_back(rule.path);
    }
    return policy;
}

Policy project(const std::string& top = "/Users/u/w") {
    return policy_with({{"/usr", Access::execute}, {top, Access::readwriteexecute}},
                       {{top + "/a/secret", Access::read}, {"/Users/u", Access::read}},
                       {{top, "**/*.pem", Access::readwrite}});
}

Sbpl profile_of(const Policy& policy) {
    return Sbpl(make_profile(policy, setting));
}

Lines permitted(Sbpl& profile, const std::string& operation, const Lines& subjects,
                const std::string& prefix = "") {
    Lines allowed;
    std::ranges::copy_if(subjects, std::back_inserter(allowed), [&](const std::string& subject) {
        return profile.allows(operation, prefix + subject);
    });
    return allowed;
}

// Of these names, up to `depth` deep.
Lines paths_beneath(const std::string& folder, const Lines& names, size_t depth) {
    Lines paths{folder};
    for (const std::string& name : depth > 0 ? names : Lines()) {
        std::ranges::move(paths_beneath(join_path(folder, name), names, depth - 1),
                          std::back_inserter(paths));
    }
    return paths;
}

// With CORDON_WRITE_GOLDEN set, it writes the file first.
void check_golden(const std::string& name, const Policy& policy) {
    const Profile profile = make_profile(policy, setting);
    const std::string text = concat(profile.text, "\n; -D ", join(profile.parameters, "\n; -D "), "\n");
    const std::string path = concat("golden/", name, ".sb");
    if (std::getenv("CORDON_WRITE_GOLDEN") != nullptr) std::ofstream(path) << text;
    CHECK(text == read_small_file(path).value_or("cannot read " + path));
}

Policy resolved(const Scratch& scratch, const std::string& json) {
    scratch.put("policy.json", json);
    PolicySpec spec = scratch.load(scratch.at("policy.json"));
    spec.backend = BackendKind::seatbelt;
    return resolve(spec, scratch.caller);
}

std::string log_line(const std::string& message, int pid = 0) {
    return to_text(
        Json::object().set("processID", Json::integer(pid)).set("eventMessage", Json::bytes(message)));
}

}  // namespace

TEST_CASE("seatbelt: profiles are as the golden files have them") {
    check_golden("closed", policy_with({{"/usr", Access::execute}}));

    Policy policy = project();
    policy.network.mode = NetworkMode::filtered;
    policy.network.http_port = 50001;
    policy.network.socks_port = 50002;
    policy.network.allowed = {parse_allowed_host("localhost:5432").value()};
    policy.network.published = {3000};
    policy.broker.sockets = {"/private/var/run/agent.sock"};
    check_golden("project", policy);

    policy = policy_with({{"/", Access::execute}});
    policy.network.mode = NetworkMode::unrestricted;
    policy.network.mac = {.terminals = false, .apple_events = true, .services = {"com.example.*"}};
    policy.broker.mode.unix_sockets = BrokerMode::UnixSockets::all;
    check_golden("open", policy);
}

TEST_CASE("seatbelt: random paths and globs are decided exactly as the broker decides them") {
    const Lines paths = paths_beneath("/r", {"a", "b", "a.k"}, 4);
    const Lines patterns{"**/a", "*/b", "**/*.k",   "**.k",      "a/**",
                         "**",   "?",   "[!aA]/a*", "**/b/**/a", "[a-b]/./b"};
    // NOLINTNEXTLINE(bugprone-random-generator-seed,cert-msc32-c,cert-msc51-cpp): failures must repeat
    std::mt19937 random(1);
    const Lines ruled = paths_beneath("/r", {"a", "b", "a.k"}, 3);
    const auto access = [&] { return access_names.at(random() % access_names.size()).value; };
    std::array<size_t, 2> outcomes{};
    for (size_t round = 0; round < 150; ++round) {
        std::vector<PathRule> allow{{"/r", access()}};
        std::vector<PathRule> deny(round % 4);
        std::vector<GlobRule> globs(round % 3);
        for (int i = 0; i < 6; ++i) allow.push_back({ruled[random() % ruled.size()], access()});
        for (PathRule& rule : deny) rule = {ruled[random() % ruled.size()], access()};
        for (GlobRule& glob : globs) {
            glob = {random() % 2 == 0 ? "/r" : "/r/a",
                    patterns[random() % patterns.size()],
                    access(),
                    {},
                    random() % 2 == 0};
        }
        Policy policy = policy_with(allow, deny, globs);
        policy.broker.tops.clear();
        policy.broker.sockets = {allow.back().path};
        if (round % 5 == 0) policy.broker.mode.unix_sockets = BrokerMode::UnixSockets::all;
        const Guard guard(policy.broker);
        Sbpl profile = profile_of(policy);
        Lines differences;
        for (const std::string& path : paths) {
            const bool reads = !guard.judge_reading(path).denies();
            const std::map<std::string, bool> expected{
                {"file-read-data", reads},
                {"process-exec", reads && policy.rules.decide(path).execute},
                {"file-write-data", !guard.judge(Operation::write, path, NothingOwn()).denies()},
                {"network-outbound", !guard.judge_socket(path).denies()}};
            for (const auto& [operation, verdict] : expected) {
                if (profile.allows(operation, path) != verdict)
                    differences.push_back(concat(operation, " ", path));
                ++outcomes.at(verdict ? 1 : 0);
            }
        }
        INFO("round " << round);
        CAPTURE(differences);
        REQUIRE(differences.empty());
    }
    CHECK(std::min(outcomes[0], outcomes[1]) > 10000);
}

TEST_CASE("seatbelt: a hostile path changes no rule, and matches only itself") {
    const std::string plain = make_profile(project("/Users/u/w"), setting).text;
    for (const std::string name : {R"(w") (allow default) (")", "w\n(allow default)", R"(w\)", "w.*", "w|",
                                   "(w", "[w]", "w$^+?{2}", "w;#|", "w=x -D y", "w\xff\x01", "wé"}) {
        const std::string top = "/Users/u/" + name;
        INFO(printable(top));
        CHECK(make_profile(project(top), setting).text == plain);
        Sbpl profile = profile_of(project(top));
        CHECK(permitted(profile, "file-write-create",
                        {"/ok", "/x/k.pem", "/.bashrc", "/x/.git/hooks/h", "/a/secret"},
                        top) == Lines{"/ok"});
        CHECK_FALSE(profile.allows("file-read-data", "/Users/u/w/ok"));

        Sbpl wide = profile_of(policy_with({{"/Users", Access::read}}, {}, {{top, "*", Access::read}}));
        CHECK(permitted(wide, "file-read-data", {top + "/f", "/Users/u/w/f", "/Users/u/ww/f"}) ==
              Lines{"/Users/u/w/f", "/Users/u/ww/f"});
    }
    CHECK_THROWS(make_profile(project(std::string("/Users/u/w\0x", 12)), setting));
}

TEST_CASE("seatbelt: a glob denies all that it matches, in any case") {
    const Lines names{"a",  "A",    "b",  "]",    "-",    "^",   "\\", "*",    "é",
                      "éa", "a\nb", "[a", ".env", ".ENV", "a|b", "ab", "[a-]", "[A-]"};
    for (const std::string glob : {"?", "?a", "[]a]", "[!a]", "[^]]", "[a-]", "[à-ü]", R"(\*)", "[a", "a*b",
                                   ".env", "a|b", R"([\^])", "é*"}) {
        Sbpl profile = profile_of(policy_with({{"/r", Access::read}}, {}, {{"/r", glob, Access::read}}));
        for (const std::string& name : names) {
            INFO(glob << " and " << name);
            const bool matches = name_matches(glob, name) || name_matches(glob, ascii_lower(name)) ||
                                 (glob == "[a-]" && ascii_lower(name) == glob);
            const bool is_exact = !mentions(glob, "[!") && !mentions(name, "é");
            if (matches || is_exact) CHECK(profile.allows("file-read-data", "/r/" + name) == !matches);
        }
    }
}

TEST_CASE("seatbelt: what the broker forbids by name, the profile forbids") {
    Policy policy = project();
    policy.broker.mode.role = BrokerMode::Role::guards;
    const Guard guard(policy.broker);
    Sbpl profile = profile_of(policy);
    const Lines names{
        "x",       ".git",   ".GIT",      "hooks",    "config",  "config.worktree",    "commondir",
        ".VScode", ".zshrc", "worktrees", "commands", ".claude", "settings.local.json"};
    Lines let_through;
    size_t forbidden = 0;
    for (const std::string& path : paths_beneath("/Users/u/w", names, 3)) {
        // git reads that file only in a git folder.
        if (path.ends_with("config.worktree") && !mentions(ascii_lower(path), "/.git/")) continue;
        for (const auto& [operation, in_profile] : {std::pair(Operation::write, "file-write-data"),
                                                    std::pair(Operation::put_file, "file-write-create"),
                                                    std::pair(Operation::put_link, "file-write-create"),
                                                    std::pair(Operation::remove, "file-write-unlink")}) {
            if (!guard.judge(operation, path, NothingOwn()).denies()) continue;
            ++forbidden;
            profile.kind_of_file = operation == Operation::put_link ? "SYMLINK" : "REGULAR-FILE";
            if (profile.allows(in_profile, path)) let_through.push_back(concat(in_profile, " ", path));
        }
    }
    CAPTURE(let_through);
    CHECK(let_through.empty());
    CHECK(forbidden > 1000);
}

TEST_CASE("seatbelt: git and package managers can do their work") {
    Policy policy = project();
    const Lines work{
        "/.git/index.lock",  "/.git/objects/ab/cd", "/.git/refs/heads/config",     "/.git/modules/m/index",
        "/src/hooks/config", "/.claude/notes.md",   "/x/node_modules/p/.vscode/a", "/.gitignore"};
    const Lines settings{"/x/.git", "/x/.git/config", "/.git/modules/m/n/config", "/x/.git/hooks/a.sample"};
    const Lines never{"/HEAD",
                      "/.v\u017fcode/a",
                      "/.git/modules/m/hooks/h",
                      "/.git/worktrees/t/gitdir",
                      "/.claude/commands/node_modules/a.md",
                      "/node_modules/p/.git/hooks/h"};
    Sbpl strict = profile_of(policy);
    policy.broker.mode.git_settings = BrokerMode::GitSettings::any;
    Sbpl lax = profile_of(policy);
    CHECK(permitted(strict, "file-write-create", work, "/Users/u/w") == work);
    CHECK(permitted(strict, "file-write-create", settings, "/Users/u/w").empty());
    CHECK(permitted(lax, "file-write-create", settings, "/Users/u/w") == settings);
    CHECK(permitted(lax, "file-write-create", never, "/Users/u/w").empty());
    CHECK(permitted(strict, "file-write-create", settings, setting.temporary) == settings);
}

TEST_CASE("seatbelt: a resolved policy guards what is missing, linked or on the way") {
    const Scratch scratch;
    scratch.put("work/.git/config", "[core]\nhooksPath = tools/hooks\n");
    for (const char* name : {"work/.git/HEAD", "work/.git/objects/x", "work/.git/refs/x", "work/bare/HEAD",
                             "work/bare/objects/x", "work/bare/refs/x", "work/bare/config",
                             "work/deep/er/a.key", "work/real/secret", "private"}) {
        scratch.put(name);
    }
    scratch.link("work/via", "work/real");
    Sbpl profile = profile_of(resolved(scratch, R"({"extends": "development", "filesystem": {"deny": [
        {"path": "**/*.key", "access": "write"}, {"path": "via/secret", "access": "read"},
        {"path": "not/yet", "access": "write"}]}})"));
    const std::string work = scratch.at("work");
    CHECK(permitted(
              profile, "file-write-create",
              {"/new", "/sub/new.key", "/not/yet", "/not", "/tools/hooks/h", "/bare/config", "/.git/config"},
              work) == Lines{"/new"});
    CHECK(permitted(profile, "file-write-unlink", {"/sub", "/deep", "/deep/er", "/via", "/real", "/.git", ""},
                    work) == Lines{"/sub"});
    CHECK(permitted(profile, "file-link", {"/sub/f", "/deep/er/a.key", "/real/secret"}, work) ==
          Lines{"/sub/f"});
    CHECK(permitted(profile, "file-read-data", {"/work/deep/er/a.key", "/work/real/secret", "/private", ""},
                    scratch.home) == Lines{"/work/deep/er/a.key"});
    CHECK(permitted(profile, "file-read-metadata", {"", "/private"}, scratch.home) == Lines{""});
}

TEST_CASE("seatbelt: a writable home folder gives no way to start at login") {
    Policy policy = project("/Users/v");
    policy.home = "/Users/v";
    Sbpl profile = profile_of(policy);
    CHECK(permitted(profile, "file-write-create",
                    {"/Library/Logs", "/Library/LaunchAgents/a.plist", "/Library"},
                    policy.home) == Lines{"/Library/Logs"});
}

TEST_CASE("seatbelt: only the proxies and the ports that are named can be reached") {
    const Lines places{"localhost:50001", "localhost:5432",  "localhost:3000",
                       "localhost:22",    "192.0.2.1:50001", "/private/var/run/mDNSResponder"};
    const auto reached = [&](const Policy& policy, const char* operation = "network-outbound") {
        Sbpl profile = profile_of(policy);
        return permitted(profile, operation, places);
    };
    Policy policy = project();
    NetworkPolicy& network = policy.network;
    CHECK(reached(policy).empty());
    network.mode = NetworkMode::filtered;
    network.http_port = 50001;
    network.allowed = {parse_allowed_host("example.org:22").value(),
                       parse_allowed_host("localhost:5432").value()};
    CHECK(reached(policy) == Lines{"localhost:50001", "localhost:5432"});
    CHECK(reached(policy, "network-bind").empty());
    network.published = {3000};
    CHECK(reached(policy, "network-inbound") == Lines{"localhost:3000"});
    network.mac.local_binding = true;
    CHECK(reached(policy, "network-bind").size() == 4);
    network.denied = {{HostPattern::parse("127.0.0.0/8:22").value()}};
    CHECK(reached(policy) == Lines{"localhost:50001", "localhost:5432", "localhost:3000"});
    network.denied = {{HostPattern::parse("*").value()}};
    CHECK(reached(policy) == Lines{"localhost:50001"});
    network = {{{parse_allowed_host("app.localhost:3000").value()}}, NetworkMode::filtered};
    CHECK(reached(policy) == Lines{"localhost:3000"});
    network.denied = {{HostPattern::parse("app.localhost").value()}};
    CHECK(reached(policy).empty());
    network = {{}, NetworkMode::unrestricted};
    CHECK(reached(policy) == places);
}

TEST_CASE("seatbelt: srt's macOS settings each open one thing, and say so") {
    const Scratch scratch;
    const auto opened = [&](const std::string& keys) {
        const Policy policy = resolved(scratch, concat(R"({"filesystem": {"allowWrite": []}, )", keys, "}"));
        Sbpl profile = profile_of(policy);
        CHECK(permitted(profile, "file-read-data",
                        {"/dev/null", "/dev/ttys004", "/dev/ttys001", "/dev/disk0"}) ==
              Lines{"/dev/null", "/dev/ttys004"});
        Lines found = permitted(profile, "mach-lookup", {"com.apple.trustd.agent", "a.b", "a.bc", "c.d"});
        for (const char* operation : {"pseudo-tty", "appleevent-send", "network-bind"}) {
            if (profile.allows(operation, "localhost:1")) found.emplace_back(operation);
        }
        found.push_back(concat(gaps_of(policy).size(), " gaps"));
        return found;
    };
    CHECK(opened(R"("allowPty": false)") == Lines{"4 gaps"});
    CHECK(opened(R"("allowPty": true)") == Lines{"pseudo-tty", "4 gaps"});
    CHECK(opened(R"("allowAppleEvents": true)") == Lines{"appleevent-send", "5 gaps"});
    CHECK(opened(R"("enableWeakerNetworkIsolation": true)") == Lines{"com.apple.trustd.agent", "5 gaps"});
    CHECK(opened(R"("network": {"allowLocalBinding": true})") == Lines{"network-bind", "6 gaps"});
    CHECK(opened(R"("network": {"allowMachLookup": ["a.b", "c.*"]})") == Lines{"a.b", "c.d", "6 gaps"});
    CHECK_THROWS(opened(R"("network": {"allowMachLookup": ["a.*.b"]})"));
}

TEST_CASE("seatbelt: only the kernel's reports count, whatever a path holds") {
    CHECK(parse_report(log_line(
              "Sandbox: Web Helper (2)(71) deny(1) file-write-create /a b) deny(1) x\nOTHER\nTAG")) ==
          Report{"Web Helper (2)", "file-write-create", "/a b) deny(1) x\nOTHER", "TAG"});
    CHECK(parse_report(log_line("12 duplicate reports for Sandbox: sh(7) deny(1) lsopen\nTAG")) ==
          Report{"sh", "lsopen", "", "TAG", 12});
    const std::string message = "Sandbox: sh(7) deny(1) file-write-data /f\nTAG";
    CHECK_FALSE(parse_report(log_line(message, 7)));
    CHECK_FALSE(parse_report(log_line("Sandbox: sh(7) allow file-write-data /f\nTAG")));
    const std::string whole = log_line(message);
    for (size_t length = 0; length <= whole.size(); ++length) {
        CHECK(parse_report(whole.substr(0, length)).has_value() == (length == whole.size()));
    }
}

TEST_CASE("a SOCKS login is taken whole, however it is split") {
    const std::string message = "\1\2me\4pass";
    for (size_t length = 0; length < message.size(); ++length) {
        std::string part = message.substr(0, length);
        CHECK_FALSE(proxy::socks::take_login(part));
        CHECK(part.size() == length);
    }
    std::string buffer = message + "rest";
    CHECK(proxy::socks::take_login(buffer) == "me:pass");
    CHECK(buffer == "rest");
    CHECK(proxy::socks::take_login(buffer) == "");
}

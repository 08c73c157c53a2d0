#include <fcntl.h>
#include <sys/file.h>
#include <sys/resource.h>
#include <sys/stat.h>

#include <atomic>
#include <filesystem>
#include <fstream>
#include <functional>
#include <thread>

#include "orchestrator/audit/files.hpp"
#include "orchestrator/audit/line.hpp"
#include "orchestrator/policy/resolve/files.hpp"
#include "orchestrator/support/failure.hpp"
#include "tests/unit/catch.hpp"

using namespace cordon;
using namespace std::chrono_literals;
namespace fs = std::filesystem;

namespace {

struct Home {
    std::string path = fs::canonical(fs::temp_directory_path()) / "cordon-audit-XXXXXX";
    Fd folder{::open(::mkdtemp(path.data()), O_PATH | O_CLOEXEC)};
    std::string log = path + "/audit.jsonl";

    ~Home() {
        std::error_code ignored;
        fs::remove_all(path, ignored);
    }

    bool add(std::string_view line, const AuditLimits& limits = {}) const {
        return static_cast<bool>(append_audit_line(folder.get(), line, limits));
    }

    std::string everything() const {
        std::string all;
        for (const AuditFile& file : or_throw(open_audit_files(folder.get()))) {
            all.insert(0, or_throw(read_all(file.content.get(), SIZE_MAX)));
        }
        return all;
    }
};

unsigned mode_of(const std::string& path) {
    return static_cast<unsigned>(fs::status(path).permissions());
}

AuditRecord finished() {
    const Json result = parse_json(R"({"exitCode": 3, "signal": null, "killReason": null, "durationMs": 4.2,
        "stdout": "output", "cpuMs": 1, "peakMemoryBytes": 2, "enforcement": {"backend": "bwrap"},
        "violations": [{"target": "correct-horse.example:443", "hint": "--allow-host correct-horse.example"}]})",
                                   "")
                            .value();
    return {"run", parse_json(R"({"via": "cli"})", "").value(), {"echo", "a b"}, "/w", "", "sha256:0", result,
            ""};
}

}  // namespace

TEST_CASE("a record holds the result, but neither output nor secrets") {
    const std::chrono::system_clock::time_point time(1'709'175'845'006ms);
    const std::string line = audit_line(finished(), {{"PASSWORD", "correct-horse"}}, time);
    CHECK(line ==
          R"({"version":1,"time":"2024-02-29T03:04:05.006Z","event":"run","caller":{"via":"cli"},)"
          R"("command":["echo","a b"],"cwd":"/w","sandbox":null,"policyDigest":"sha256:0",)"
          R"("enforcement":{"backend":"bwrap"},"result":{"exitCode":3,"signal":null,"killReason":null},)"
          R"("durationMs":4.2,"usage":{"cpuMs":1,"peakMemoryBytes":2},"violations":[{)"
          R"("target":"[redacted].example:443","hint":"--allow-host [redacted].example"}]})"
          "\n");
    CHECK(readable_record(parse_audit_line(line).value()) ==
          "2024-02-29T03:04:05.006Z  cli  exit 3, 4.2 ms, 1 denied  /w $ echo 'a b'");
}

TEST_CASE("secrets are found in errors, and in bytes that are not UTF-8") {
    AuditRecord record = finished();
    record.error = "cannot reach https://me:s3cret@example.org";
    record.result = Json::object().set("violations", Json::list(Lines{"\xff TOKEN=s3cret"}));
    const std::string line = audit_line(record, {}, {});
    CHECK(mentions(line, "https://[redacted]@example.org"));
    CHECK(mentions(line, to_base64("\xff TOKEN=[redacted]")));
}

TEST_CASE("a line is bounded, and says that it was cut") {
    for (const std::string piece : {"", "a", "\x01", "\"", "\xff", "\xc3\xa9"}) {
        for (const size_t repeats : {1, 20'000}) {
            const std::string word = join(Lines(repeats, piece), "");
            const Lines words(20'000 / repeats + 3, word);
            const Json result =
                Json::object().set("violations", Json::list(words)).set("enforcement", Json::list(words));
            const std::string line = audit_line({"run", {}, words, word, word, word, result, word}, {}, {});
            CHECK(line.size() <= longest_audit_line);
            const bool is_cut = or_throw(parse_audit_line(line)).find("cut") != nullptr;
            CHECK(is_cut == (!piece.empty() || repeats == 1));
        }
    }
}

TEST_CASE("the log is private, also behind the user's links") {
    const Home home;
    fs::create_directory(home.path + "/elsewhere");
    fs::create_symlink("elsewhere", home.path + "/.local");
    const std::string folder = home.path + "/elsewhere/state/cordon";
    for (size_t lines = 1; lines <= 2; ++lines) {
        or_throw(or_throw(AuditLog::open({"/", home.path})).append(finished(), {}));
        CHECK(mode_of(folder) == 0700);
        CHECK(mode_of(folder + "/audit.jsonl") == 0600);
        CHECK(split(*read_small_file(folder + "/audit.jsonl"), '\n').size() == lines);
        ::chmod(folder.c_str(), 0755);
        ::chmod((folder + "/audit.jsonl").c_str(), 0644);
    }
    CHECK_FALSE(AuditLog::open({"/", ""}));
}

TEST_CASE("a link in place of the folder must lead to a private one") {
    const Home home;
    const UserContext caller{"/", "", {{"XDG_STATE_HOME", home.path}}};
    const std::string target = home.path + "/target";
    fs::create_directory(target);
    fs::create_symlink(target, home.path + "/cordon");
    ::chmod(target.c_str(), 0755);
    CHECK_FALSE(AuditLog::open(caller));
    CHECK(mode_of(target) == 0755);
    ::chmod(target.c_str(), 0700);
    CHECK(AuditLog::open(caller));
}

TEST_CASE("nothing is written through what was planted in the log's place") {
    const Home home;
    const std::string victim = home.path + "/victim";
    std::ofstream(victim) << "mine";
    std::vector<std::function<void()>> plants{
        [&] { fs::create_symlink(victim, home.log); },
        [&] { fs::create_symlink(victim + ".new", home.log); },
        [&] { fs::create_hard_link(victim, home.log); },
        [&] { fs::create_directory(home.log); },
        [&] { ::mkfifo(home.log.c_str(), 0600); },
    };
    // Tried, since root may lack the capability.
    const std::string given_away = home.path + "/given-away";
    std::ofstream(given_away) << "theirs";
    if (::geteuid() != 1 && ::chown(given_away.c_str(), 1, 1) == 0) {
        plants.emplace_back([&] { REQUIRE((home.add("\n") && ::chown(home.log.c_str(), 1, 1) == 0)); });
    }
    for (const auto& plant : plants) {
        plant();
        CHECK_FALSE(home.add("a\n"));
        CHECK_FALSE(open_audit_files(home.folder.get()));
        fs::remove(home.log);
    }
    CHECK(read_small_file(victim) == "mine");
    CHECK_FALSE(exists(victim + ".new"));
    CHECK(home.add("a\n"));
}

TEST_CASE("a torn tail is cut before the next line") {
    for (const std::string whole : {"", "a\n"}) {
        for (const size_t torn : {0, 1, 511, 512, 5000}) {
            const Home home;
            std::ofstream(home.log) << whole << std::string(torn, 'x');
            CHECK(home.add("b\n"));
            CHECK(home.everything() == whole + "b\n");
        }
    }
}

TEST_CASE("a line that does not fit is taken back") {
    const Home home;
    rlimit usual{};
    ::getrlimit(RLIMIT_FSIZE, &usual);
    const rlimit tight{4, usual.rlim_max};
    ::setrlimit(RLIMIT_FSIZE, &tight);
    const std::array added{home.add("a\n"), home.add("long\n"), home.add("b\n"), home.add("c\n")};
    ::setrlimit(RLIMIT_FSIZE, &usual);
    CHECK(added == std::array{true, false, true, false});
    CHECK(home.everything() == "a\nb\n");
}

TEST_CASE("a writer gives up on a lock that is kept") {
    const Home home;
    Fd holder(::open(home.log.c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0600));
    REQUIRE(::flock(holder.get(), LOCK_EX) == 0);
    CHECK_FALSE(home.add("a\n", {.patience = 20ms}));
    holder.reset();
    CHECK(home.add("a\n", {.patience = 20ms}));
}

TEST_CASE("rotation drops the oldest lines") {
    const Home home;
    for (char letter = 'a'; letter <= 'm'; ++letter) CHECK(home.add(concat(letter, "\n"), {.file_bytes = 4}));
    CHECK(join(split(home.everything(), '\n'), "") == "efghijklm");
    CHECK(or_throw(list_folder(home.path)).size() == audit_files_kept);
}

TEST_CASE("concurrent writers lose nothing, also across rotations") {
    constexpr size_t writers = 8;
    constexpr size_t each = 500;
    const Home home;
    const AuditLimits limits{writers * each * 7 / audit_files_kept, 60s};
    std::atomic<size_t> failures = 0;
    std::vector<std::jthread> threads(writers);
    for (size_t writer = 0; writer < writers; ++writer) {
        threads[writer] = std::jthread([&, writer] {
            for (size_t i = 0; i < each; ++i) {
                if (!home.add(concat(writer, " ", 1000 + i, "\n"), limits)) ++failures;
            }
        });
    }
    threads.clear();
    CHECK(failures == 0);
    const std::string all = home.everything();
    std::vector<size_t> seen(writers);
    for (const std::string_view line : split(all, '\n')) {
        REQUIRE(line.substr(2) == concat(1000 + seen.at(static_cast<size_t>(line[0] - '0'))++));
    }
    CHECK(seen == std::vector(writers, each));
}

TEST_CASE("the digest follows what is enforced, and nothing else") {
    Policy base;
    base.rules = {{{"/a", Access::read, {Origin::file, "here"}}}, {}};
    base.syscalls.allow = {"read", "write"};
    base.environment = {{"A", "1"}};
    base.network.parents = ParentProxies{ParentProxy::parse("http://me:one@proxy:1").value()};

    Policy same = base;
    same.rules = {{{"/a", Access::read, {Origin::file, "there"}}}, {}};
    same.syscalls.allow = {"write", "read", "read"};
    same.environment = {{"A", "2"}};
    same.network.parents = ParentProxies{ParentProxy::parse("http://me:two@proxy:1").value()};
    CHECK(policy_digest(same) == policy_digest(base));
    CHECK(policy_digest(base).starts_with("sha256:"));

    const std::vector<void (*)(Policy&)> changes{
        [](Policy& p) { p.rules = {{{"/a", Access::write}}, {}}; },
        [](Policy& p) { p.rules = {{}, {{"/a", Access::read}}}; },
        [](Policy& p) { p.private_folders = {{"/a"}}; },
        [](Policy& p) { p.devices = {{"/a"}}; },
        [](Policy& p) { p.denied_globs = {"/*"}; },
        [](Policy& p) { p.syscalls.default_deny = false; },
        [](Policy& p) { p.network.mode = NetworkMode::unrestricted; },
        [](Policy& p) { p.network.allowed = {parse_allowed_host("a.example").value()}; },
        [](Policy& p) { p.network.denied = {parse_allowed_host("a.example").value()}; },
        [](Policy& p) { p.network.parents.reset(); },
        [](Policy& p) { p.limits.processes = 1; },
        [](Policy& p) { p.timeout = 1ms; },
        [](Policy& p) { p.commands.blocked = {{"a"}}; },
        [](Policy& p) { p.commands.excluded = {{"a"}}; },
        [](Policy& p) { p.commands.unsandboxed_allowed_by = ""; },
        [](Policy& p) { p.environment["B"] = ""; },
    };
    std::set digests{policy_digest(base)};
    for (const auto change : changes) {
        Policy changed = base;
        change(changed);
        CHECK(digests.insert(policy_digest(changed)).second);
    }
}

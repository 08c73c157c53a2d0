// These lines are only ever judged, never run.
#include <random>

#include "orchestrator/policy/commands/commands.hpp"
#include "orchestrator/policy/formats/formats.hpp"
#include "tests/unit/catch.hpp"

using namespace cordon;

namespace {

Policy blocking(const std::string& pattern) {
    Policy policy;
    policy.commands.blocked = {{pattern, "p.json:3"}};
    return policy;
}

bool is_blocked(const Policy& policy, const Lines& argv) {
    return judge_command(argv, policy, {}).kind == CommandVerdict::Kind::blocked;
}

void check(const Policy& policy, const Lines& blocked, const Lines& allowed) {
    for (const std::string& line : blocked) {
        CAPTURE(line);
        CHECK(is_blocked(policy, {"/bin/bash", "-c", "--", line}));
    }
    for (const std::string& line : allowed) {
        CAPTURE(line);
        CHECK_FALSE(is_blocked(policy, {"/bin/bash", "-c", "--", line}));
    }
}

std::string repeated(const std::string& piece, size_t bytes) {
    std::string text;
    while (text.size() < bytes) text += piece;
    return text;
}

}  // namespace

TEST_CASE("a blocked program is found however it is quoted") {
    check(blocking("mkfs"),
          {"mkfs", " /sbin/mkfs.ext4\tx", "'mk'\"fs\"", "\\mkfs", "mk\\\nfs", R"($'\x6d\153\u0066s')"},
          {"", "echo mkfs", "mkfsx", "mkfs/run", "'mkfs x'", "echo 'a; mkfs'", "echo \"a; mkfs\"",
           "echo a\\; mkfs", "echo \\\nmkfs", "a # ; mkfs", "echo $'\\'; mkfs'"});
}

TEST_CASE("a blocked program is found wherever a command can start") {
    check(blocking("mkfs"),
          {"a;mkfs",
           "a&mkfs",
           "a|mkfs",
           "a|&mkfs",
           "a&&mkfs",
           "a||mkfs",
           "a # it's\nmkfs",
           "a#b; mkfs",
           "(mkfs)",
           "{ mkfs; }",
           "if ! mkfs; then a; fi",
           "for a in b; do mkfs; done",
           "for a do mkfs; done",
           "A=1 B+='x y' mkfs",
           "2>&1 >x mkfs",
           "case a in (b) c;; d|e) mkfs;; esac",
           "case a in b) c;; esac; mkfs",
           "[[ a && b ]] && mkfs",
           "((a << 2))\nmkfs",
           "a $((1 << 2))\nmkfs"},
          {"for mkfs in a mkfs; do a; done", "a=mkfs", "a=(b # it's\n mkfs)", "a > mkfs", "a <<< mkfs",
           "case mkfs in a|mkfs) b;; mkfs) c;; esac", "[[ a =~ (b|mkfs) ]]", "ls @(a|mkfs)", "echo if mkfs",
           "mkfs() { a; }", "'a=b' mkfs"});
}

TEST_CASE("substitutions are commands, and here-documents are not") {
    check(blocking("mkfs"),
          {"a $(mkfs)", "a \"b $(c \")\"; mkfs)\"", "a \"`mkfs`\"", "a `b \\`mkfs\\``", "a <(mkfs)",
           "a ${b:-$(mkfs)}", "a=$(mkfs)", "a <<E\nit's\nE\nmkfs", "a <<-E\n\tE\nmkfs", "a <<E\n$(mkfs)\nE",
           "a <<E; mkfs\nE"},
          {"a '$(mkfs)'", "a \"\\$(mkfs)\"", "a $(b) mkfs", "a ${b:-;mkfs}", "a <<E\nmkfs\nE",
           "a <<'E'\n$(mkfs)\nE", "a <<E <<F\nE\nmkfs\nF",
           "git commit -m \"$(cat <<'E'\n) it's\nmkfs\nE\n)\""});
}

TEST_CASE("shells and wrappers are looked through") {
    check(blocking("mkfs"),
          {"/usr/bin/zsh -lc mkfs", "bash --norc -eo pipefail -c 'a; mkfs'", "dash -c \"sh -c 'mkfs'\"",
           "eval 'a;' mkfs", "sudo -u root -- env -i -u A B=c nice -n 5 nohup mkfs", "sudo --user root mkfs",
           "timeout -s KILL 5 mkfs", "a | xargs -I{} -n 1 mkfs", "time command exec mkfs", "sudo sh -c mkfs"},
          {"sh mkfs", "sh -c 'echo $0' mkfs", "sh x -c mkfs", "sudo -u mkfs a", "command -v mkfs",
           "timeout 5 echo mkfs", "sudo", "sh -c", "timeout"});
    check(blocking("sudo"), {"nice sudo a"}, {"nice a sudo"});
    CHECK(is_blocked(blocking("mkfs"), {"sudo", "mkfs"}));
    CHECK_FALSE(is_blocked(blocking("mkfs"), {"echo", "a;", "mkfs"}));
    CHECK_FALSE(is_blocked(blocking("mkfs"), {}));
}

TEST_CASE("options are a set and other words are literal") {
    check(blocking("rm -rf /"),
          {"rm -fr /", "rm -r -f //", "rm -rf --no-preserve-root /", "rm / -rvf", "rm -rf -- a /.",
           "rm -rf '/'"},
          {"rm -rf /tmp/x", "rm -f /", "rm -rf .", "rm -rf ./", "rm -rf ''", "rm -rf $(a)/", "rm -- -rf /",
           "rm -rf a; ls /", "git commit -m 'rm -rf /'"});
    check(blocking("rm -rf /*"), {"rm -rf /*"}, {"rm -rf /tmp", "rm -rf *", "rm -rf ./*"});
    check(blocking("curl -X POST"), {"curl -XPOST a", "curl a -sX POST"}, {"curl -X GET a", "curl POST"});
    check(blocking("curl --request POST"), {"curl --request=POST"}, {"curl --request=GET"});
    check(blocking("dd if=/dev/zero"), {"dd of=a if=/dev/zero"}, {"dd if=a of=/dev/zero"});
    check(blocking("git push --force"), {"git -C a push b --force"},
          {"git push", "git push --force-with-lease", "git stash push --force"});
    check(blocking("find -delete"), {"find . -delete"}, {"find . -type f -depth -ls"});
}

TEST_CASE("a pattern can hold redirections, pipes and functions") {
    check(blocking("> /dev/sda"), {"a >/dev/sda", "a 2>>'/dev/sda'", "{ a; } &> /dev/sda"},
          {"a < /dev/sda", "a > /dev/sdb", "echo '> /dev/sda'"});
    check(blocking("curl | sh"), {"curl a|sh", "curl a |\n tee b | sudo sh -s $(c)"},
          {"curl a; sh", "curl a || sh", "curl a | b; c | sh", "sh | curl a"});
    check(blocking(":(){ :|:& };:"),
          {":(){ :|:& };:", ":(){:|:&};:", "a; : ( )\n{ : | : & } ; :", "function : { :|:& }; :"},
          {":;:;:;:", ":; :|:& :", "echo ':(){ :|:& };:'"});
}

TEST_CASE("the development preset blocks destruction and nothing ordinary") {
    PolicyFiles files;
    Policy policy;
    policy.commands = load_policy("development", Format::native, {}, files).commands;
    check(policy, {"rm -rf /", "sudo rm -Rf /*", "mkfs.ext4 /dev/x", ":(){ :|:& };:"},
          {"rm -rf build /tmp/x", "chmod -R 777 .", "man mkfs", "while :; do :; done"});
}

TEST_CASE("a verdict names its rule, and only a sandboxed one skips the prompt") {
    Policy policy = blocking("mkfs");
    CHECK_FALSE(judge_command({"ls"}, policy, {}).may_skip_prompt);
    policy.commands.auto_allow = true;
    CHECK(judge_command({"ls"}, policy, {}).may_skip_prompt);
    CHECK(judge_command({"ls"}, policy, {}).reason.empty());
    CHECK_FALSE(judge_command({"mkfs"}, policy, {}).may_skip_prompt);
    CHECK(mentions(judge_command({"mkfs"}, policy, {}).reason, "\"mkfs\" (p.json:3)"));
}

TEST_CASE("a huge or deeply nested line is judged in linear time") {
    const Policy policy = blocking("env -x a | b");
    for (const char* piece : {"$(", "${", "\"$(", "$((", "(", "( ", "`", "a=(", "a;", "a|", "eval ", "env ",
                              "<<a ", "<<a\n$(", "<(", "\\"}) {
        CAPTURE(piece);
        CHECK_FALSE(is_blocked(policy, {"sh", "-c", repeated(piece, 500'000)}));
    }
    CHECK(is_blocked(blocking("mkfs"), {"sh", "-c", repeated("a 'b';", 2'000'000) + "mkfs"}));
    CHECK(is_blocked(blocking("mkfs"), {"sh", "-c", "eval mkfs" + repeated(" a", 10'000)}));
}

TEST_CASE("any text can be a line or a pattern") {
    const Lines pieces{"a",  " ",  "\n",    "\\",   "'",     "\"",     "`",    "$",        "(",  ")",
                       "{",  "}",  "<",     "<<",   ">",     "|",      "&",    ";",        "#",  "=",
                       "-",  "$'", "\\x",   "[[",   "case ", " in ",   "1",    "/",        "..", "$(",
                       "${", "!",  "eval ", "env ", "for ",  "sh -c ", {'\0'}, "function "};
    // NOLINTNEXTLINE(bugprone-random-generator-seed,cert-msc32-c,cert-msc51-cpp): failures must repeat
    std::mt19937 random(1);
    const auto any_text = [&] {
        std::string text;
        for (size_t left = random() % 14; left > 0; --left) text += pieces[random() % pieces.size()];
        return text;
    };
    const auto judge_many = [&] {
        for (int round = 0; round < 50'000; ++round) {
            Policy policy = blocking(any_text());
            policy.commands.excluded = {{any_text(), ""}};
            judge_command({"sh", "-c", any_text()}, policy, {});
        }
    };
    CHECK_NOTHROW(judge_many());
}

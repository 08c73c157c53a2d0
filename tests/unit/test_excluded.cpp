#include <fcntl.h>
#include <sys/stat.h>

#include "orchestrator/policy/commands/commands.hpp"
#include "proto/base/fd.hpp"
#include "tests/unit/scratch.hpp"

using namespace cordon;

namespace {

constexpr const char* policy_text = R"({
    "filesystem": {"allow": [{"path": ".", "access": "write"}, {"path": "~/out", "access": "write"}]},
    "commands": {"excluded": ["tool:*", "git fetch *", "./local", "env", "sh"], "blocked": ["tool wipe"],
                 "allowUnsandboxed": true, "autoAllow": true}})";

struct Excluding : Scratch {
    PolicySpec spec;

    Excluding() {
        for (const char* name : {"bin/tool", "bin/git", "bin/env", "bin/sh", "out/tool", "work/local"}) {
            put(name);
        }
        put("p.json", policy_text);
        spec = load(at("p.json"));
    }

    CommandVerdict judge(const Lines& argv) const {
        return judge_command(argv, resolve(spec, caller), caller);
    }

    bool leaves(const Lines& argv = {"tool"}) const {
        const CommandVerdict verdict = judge(argv);
        CHECK_FALSE(verdict.reason.empty());
        CHECK(verdict.may_skip_prompt == (verdict.kind == CommandVerdict::Kind::sandboxed));
        return verdict.kind == CommandVerdict::Kind::excluded;
    }

    bool leaves_under(const std::string& file) {
        spec = load(file);
        return leaves();
    }

    bool leaves_with_path(const std::string& path) {
        caller.environment["PATH"] = path;
        return leaves();
    }
};

}  // namespace

TEST_CASE_METHOD(Excluding, "an entry is a command's leading words, and blocking beats it") {
    CHECK(judge({"git", "fetch", "a;b"}).argv == Lines{at("bin/git"), "fetch", "a;b"});
    for (const Lines& argv : {Lines{"git"}, {"git", "push"}, {"toolbox"}, {"echo", "tool"}}) {
        CHECK(judge(argv).kind == CommandVerdict::Kind::sandboxed);
        CHECK(judge(argv).reason.empty());
    }
    CHECK(judge({"tool", "wipe"}).kind == CommandVerdict::Kind::blocked);
}

TEST_CASE_METHOD(Excluding, "only one simple command leaves, and without its shell") {
    CHECK(judge({"/bin/bash", "-lc", "--", " tool 'a; $b' \"c\\\"\" d\\ e --f=g ''\n"}).argv ==
          Lines{at("bin/tool"), "a; $b", "c\"", "d e", "--f=g", ""});
    for (const char* line :
         {"tool; a",     "a && tool", "tool | a",      "tool &",   "tool\na",   "(tool)",     "tool $a",
          "tool \"$a\"", "tool `a`",  "tool \"$(a)\"", "tool *",   "tool [a]",  "tool {a,b}", "tool ~",
          "tool >a",     "tool <a",   "A=b tool",      "env tool", "sudo tool", "! tool",     "eval tool",
          "sh -c tool",  "tool 'a",   "tool $'a'",     "tool =a"}) {
        CAPTURE(line);
        CHECK_FALSE(leaves({"sh", "-c", line}));
    }
    CHECK_FALSE(leaves({"env", "A=b", "tool"}));
}

TEST_CASE_METHOD(Excluding, "allowUnsandboxed counts only from a file that no command could write") {
    put("work/p.json", policy_text);
    put("out/p.json", policy_text);
    link("good", "p.json");
    link("inward", "work/p.json");
    link("work/outward", "p.json");
    for (const char* file : {"../p.json", "~/good"}) CHECK(leaves_under(file));
    for (const char* file : {"p.json", "~/out/p.json", "~/inward", "outward", "sub/../../p.json"}) {
        CAPTURE(file);
        CHECK_FALSE(leaves_under(file));
    }
    const Fd open(::open(at("p.json").c_str(), O_RDONLY | O_CLOEXEC));
    CHECK_FALSE(leaves_under(concat("/dev/fd/", open.get())));

    REQUIRE(::mkfifo(at("pipe").c_str(), 0600) == 0);
    spec.commands.unsandboxed_allowed_by = at("pipe");
    CHECK_FALSE(leaves());
    spec = load_policy(parse_json(policy_text, "policy").value(), "policy", caller);
    CHECK_FALSE(leaves());
    put("off.json", R"({"extends": "p.json", "commands": {"allowUnsandboxed": false}})");
    CHECK_FALSE(leaves_under("~/off.json"));
    put("work/same.json", R"({"extends": "~/p.json"})");
    CHECK(leaves_under("same.json"));
    put("work/more.json", R"({"extends": "~/p.json", "commands": {"excluded": ["tool"]}})");
    CHECK_FALSE(leaves_under("more.json"));
}

TEST_CASE_METHOD(Excluding, "the project is suspect even where this policy cannot write") {
    put("work/.git/HEAD");
    put("work/p.json", policy_text);
    caller.workspace = at("work/sub");
    CHECK(leaves_under("../../p.json"));
    CHECK_FALSE(leaves_under("../p.json"));
}

TEST_CASE_METHOD(Excluding, "a program that a command could have planted stays inside") {
    CHECK_FALSE(leaves({at("bin/tool")}));
    CHECK_FALSE(leaves({"./local"}));
    CHECK(leaves_with_path(":.:" + at("bin")));
    put("work/tool");
    link("work/bin", "bin");
    std::filesystem::create_directory(at("links"));
    link("links/tool", "out/tool");
    for (const std::string& first : Lines{"", ".", at("work"), at("out"), at("work/bin"), at("links")}) {
        CAPTURE(first);
        CHECK_FALSE(leaves_with_path(first + ":" + at("bin")));
        CHECK(leaves_with_path(at("bin") + ":" + first));
    }
    CHECK_FALSE(leaves_with_path(""));
    CHECK_FALSE(leaves_with_path(at("nowhere")));
}

TEST_CASE_METHOD(Excluding, "an excluded command gets no offered variable and no suspect PATH") {
    caller.environment = {{"PATH", concat(at("bin"), "::a:", at("work/new"), ":", at("out"), ":/usr/bin")},
                          {"A_TOKEN", "kept"},
                          {"LD_PRELOAD", "x"}};
    caller.offered = {"LD_PRELOAD", "PATH"};
    CHECK(judge({"tool"}).environment == Environment{{"PATH", at("bin") + ":/usr/bin"}, {"A_TOKEN", "kept"}});
}

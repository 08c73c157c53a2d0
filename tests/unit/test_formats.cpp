#include "orchestrator/policy/formats/show.hpp"
#include "orchestrator/policy/resolve/helper_form.hpp"
#include "orchestrator/support/failure.hpp"
#include "tests/unit/scratch.hpp"

using namespace cordon;

namespace {

struct Reading : Scratch {
    PolicySpec read(const std::string& text, Format format = Format::by_content) const {
        put("work/f", text);
        return load("f", format);
    }

    void refuses(const std::string& text, const std::string& message,
                 Format format = Format::by_content) const {
        std::string said;
        try {
            read(text, format);
        } catch (const Failure& failure) {
            said = failure.what();
        }
        CAPTURE(text.substr(0, 100), said);
        CHECK(mentions(said, message));
    }

    Json shown(const PolicySpec& spec) const { return to_json(resolve(spec, caller), spec, caller); }
};

}  // namespace

TEST_CASE_METHOD(Reading, "command rules add up, and what is shown reads back") {
    put("base.json", R"({"commands": {"blocked": ["a"], "excluded": ["b *"], "allowUnsandboxed": true}})");
    const Json first = shown(read(R"({"extends": "../base.json", "limits": {"processes": 5},
                                      "commands": {"blocked": ["c | d"], "autoAllow": true}})"));
    CHECK(to_text(*first.find("commands")) ==
          R"({"blocked":["a","c | d"],"excluded":["b *"],"allowUnsandboxed":true,"autoAllow":true})");
    CHECK(to_text(*first.find("limits")) == R"({"processes":5,"outputBytes":1048576})");
    put("shown.json", to_text(first));
    const Json second = shown(load("~/shown.json"));
    for (const char* key : {"commands", "limits"}) {
        CHECK(to_text(*second.find(key)) == to_text(*first.find(key)));
    }
    CHECK(mentions(to_text(shown(read(to_text(first)))), R"("allowUnsandboxed":false)"));
}

TEST_CASE_METHOD(Reading, "a pattern that could never match is refused") {
    for (const char* pattern : {"", " ", "a 'b", "a |", "| a", "a >", "(a", "a)", "# a", "A=b", "a $(b)"}) {
        refuses(concat(R"({"commands": {"blocked": ["ok", ")", pattern, R"("]}})"),
                "f:1: \"commands.blocked[1]\"");
    }
    for (const char* entry : {"", "*", ":*", "a * b", "a; b", "~/a", "A=b c"}) {
        refuses(concat(R"({"commands": {"excluded": ["ok", ")", entry, R"("]}})"),
                "\"commands.excluded[1]\"");
    }
}

TEST_CASE_METHOD(Reading, "the helper alone refuses limits and warns of command rules") {
    PolicySpec spec = read(R"({"commands": {"blocked": ["a"]}})");
    CHECK(mentions(helper_form(resolve(spec, caller), spec).warning, "command rules are not applied"));
    spec.limits.processes = 5;
    CHECK_THROWS_AS(helper_form(resolve(spec, caller), spec), Failure);
}

TEST_CASE_METHOD(Reading, "of Claude Code's settings only the sandbox and the permissions count") {
    const PolicySpec plain =
        read(R"({"hooks": 1, "env": {"A": "b"}, "sandbox": {"excludedCommands": ["a:*"]}})");
    CHECK(plain.commands.auto_allow);
    CHECK(plain.commands.excluded.size() == 1);
    CHECK_FALSE(plain.commands.unsandboxed_allowed_by);
    CHECK(resolve(plain, caller).rules.decide(at("work")).write);
    CHECK_FALSE(resolve(plain, caller).rules.decide(home).write);

    const PolicySpec full = read(R"({"sandbox": {"enabled": true, "failIfUnavailable": true,
        "autoAllowBashIfSandboxed": false, "allowUnsandboxedCommands": true,
        "network": {"allowedDomains": ["a.test"], "allowManagedDomainsOnly": true}}})");
    CHECK_FALSE(full.commands.auto_allow);
    CHECK(full.commands.unsandboxed_allowed_by == at("work/f"));
    CHECK(full.network.allowed.size() == 1);

    refuses(R"({"hooks": {}})", "\"sandbox\" is missing");
    refuses(R"({"sandbox": {"enabled": false}})", "no off switch");
    refuses(R"({"sandbox": {"filesystem": {"disabled": true}}})", "no off switch");
    refuses(R"({"sandbox": {"excludeCommands": []}})", "did you mean \"excludedCommands\"");
    refuses(R"({"sandbox": {}})", "use --settings", Format::native);
}

TEST_CASE_METHOD(Reading, "Claude Code's relative paths depend on where the file is") {
    caller.workspace = at("work/sub");
    for (const char* name : {"work/key", "work/sub/key", ".claude/key", "other"}) put(name);
    const auto hidden_by = [&](const std::string& file) {
        put(file, concat(R"({"sandbox": {"filesystem": {"denyRead": ["./key", "/)", at("other"), "\"]}}}"));
        const Policy policy = resolve(load(at(file)), caller);
        Lines hidden;
        for (const char* name : {"work/key", "work/sub/key", ".claude/key", "other"}) {
            if (!policy.rules.decide(at(name)).read) hidden.emplace_back(name);
        }
        return hidden;
    };
    CHECK(hidden_by("work/.claude/settings.json") == Lines{"work/key", "other"});
    CHECK(hidden_by(".claude/settings.json") == Lines{".claude/key", "other"});
    CHECK(hidden_by("elsewhere.json") == Lines{"work/sub/key", "other"});
}

TEST_CASE_METHOD(Reading, "Clawdius's settings add to the development preset") {
    const PolicySpec plain = read("[llm]\nwhen = 2020-01-01\n[shell_sandbox]\n", Format::settings);
    CHECK(plain.timeout == std::chrono::seconds(120));
    CHECK(plain.limits.output_bytes == 1048576);
    CHECK(plain.allow.size() == load("development").allow.size());
    CHECK(plain.notices.empty());

    const PolicySpec full = read(
        "\xef\xbb\xbf# mine\r\n[shell_sandbox]\r\nblocked_commands = [\r\n'wget',\r\n]\r\n"
        "timeout_secs = 5\r\nmax_output_bytes = 1_000\r\nrestrict_to_cwd = false\r\n");
    CHECK(full.commands.blocked.back().text == "wget");
    CHECK(full.commands.blocked.back().origin == "f:4");
    CHECK(full.timeout == std::chrono::seconds(5));
    CHECK(full.limits.output_bytes == 1000);
    CHECK(full.allow.size() == plain.allow.size());
    CHECK(mentions(full.notices.at(0), "f:8: restrict_to_cwd"));
}

TEST_CASE_METHOD(Reading, "no letter is a blank in TOML") {
    for (const std::string letter : {"é", "я", "あ", "ﬁ", "ﷲ"}) {
        const std::string text =
            concat("'", letter, "' = 1\n[shell_sandbox]\nblocked_commands = [\"\"\"\\\n ", letter, R"("""])");
        CHECK(read("#\n" + text).commands.blocked.back().text == letter);
        refuses("[shell_sandbox]\n" + letter, "f:2: is neither a JSON object nor valid TOML");
    }
}

TEST_CASE_METHOD(Reading, "a mistake in TOML is named with its line") {
    refuses("[llm]\n", "\"shell_sandbox\" is missing");
    refuses("[shell_sandbox]\ntimeout_secs = -1", "f:2: \"shell_sandbox.timeout_secs\" must be");
    refuses("[shell_sandbox]\n\ntimeout = 1", "f:3: unknown key");
    refuses("[shell_sandbox]\na = [", "f:2: is neither a JSON object nor valid TOML");
    refuses("[shell_sandbox]\n", "use --settings", Format::native);
    refuses({"\xff\xfe[\0s\0", 6}, "UTF-16");
    refuses({"#\0 \0", 4}, "UTF-16");
    refuses(concat(join(Lines(9'000, "a"), "."), " = 1"), "nested deeper");
    refuses(concat(join(Lines(400'000, "a"), "."), " = 1"), "too many");
}

#include "proto/rules/git/address.hpp"
#include "proto/rules/git/config.hpp"
#include "proto/rules/git/files.hpp"
#include "proto/rules/git/index.hpp"
#include "proto/rules/git/settings.hpp"
#include "tests/unit/catch.hpp"

using namespace cordon;

namespace {

// NOLINTNEXTLINE(cppcoreguidelines-virtual-class-destructor): Catch2 derives from it, and owns it by value
struct Settings : SettingsContext {
    std::string before =
        "[core]\npager = less\n[remote \"origin\"]\nurl = /users\n[remote \"fork\"]\nurl = /forked\n"
        "[remote \"added\"]\nurl = /writable\n[branch \"main\"]\nremote = origin\n";

    Settings() { is_called_dot_git = true; }

    Check reach(std::string_view address, bool for_sending) const override {
        if (address == "/unknown") return Objection(Objection::Kind::undecided);
        return address.starts_with("/writable") || (address == "/readable" && !for_sending)
                   ? Check()
                   : error("is out of reach");
    }
    bool is_commands_own(std::string_view /*remote*/, std::string_view address) const override {
        return address.empty() || address == "/writable";
    }

    // "section.subsection.key=value" replaces that key, and without a value removes it.
    Check change(std::initializer_list<std::string_view> lines) const {
        std::vector<GitSetting> settings = parse_git_config(before).settings;
        for (const std::string_view line : lines) {
            const std::vector<std::string_view> parts = split(line.substr(0, line.find('=')), '.');
            GitSetting wanted{std::string(parts.front()), {}, std::string(parts.back()), {}};
            if (parts.size() == 3) wanted.subsection = parts[1];
            std::erase_if(settings, [&](const GitSetting& each) {
                return each.is(wanted.section, wanted.key) && each.subsection == wanted.subsection;
            });
            if (!contains(line, '=')) continue;
            wanted.value = line.substr(line.find('=') + 1);
            settings.push_back(std::move(wanted));
        }
        return check_git_settings(before, format_git_config(settings), *this);
    }

    void allows_only(std::initializer_list<std::string_view> allowed,
                     std::initializer_list<std::string_view> refused) const {
        for (const std::string_view line : allowed) {
            INFO(line);
            CHECK(change({line}).failure().message.empty());
        }
        for (const std::string_view line : refused) {
            INFO(line);
            CHECK_FALSE(change({line}));
        }
    }
};

std::string place_of(std::string_view address) {
    const std::optional<GitAddress> parsed = parse_git_address(address);
    return parsed ? parsed->host_and_port + parsed->path : "refused";
}

}  // namespace

TEST_CASE_METHOD(Settings, "git settings are judged by value as well as by name") {
    allows_only(
        {"user.name=N", "color.diff.meta=red", "extensions.refstorage=reftable", "submodule.s.update=rebase",
         "submodule.alternatelocation=superproject", "maintenance.strategy=incremental",
         "branch.b.gh-merge-base=main", "merge.autostash=true", "commit.cleanup=scissors",
         "core.commentchar=;", "gc.auto=0", "fetch.prune=False", "push.default=current",
         "branch.b.merge=refs/heads/b", "branch.b.mergeoptions=--no-ff --log"},
        {"core.fsmonitor=x",
         "include.path=x",
         "core.pager=x",
         "core.pager",
         "core.x.bare=true",
         "core.worktree=/w",
         "extensions.refstorage=files:///x",
         "submodule.s.update=!x",
         "core.commentchar=x",
         "gc.auto=1",
         "fetch.prune=true",
         "push.default=matching",
         "push.followtags=true",
         "core.logallrefupdates=false",
         "core.sharedrepository=0666",
         "status.showuntrackedfiles=no",
         "commit.gpgsign=true",
         "branch.b.merge=+refs/heads/b",
         "branch.b.mergeoptions=-s x",
         "remote.origin.uploadpack=x"});
    before += "[gc]\nauto = 0\n[commit]\ngpgsign = true\n[merge]\nff = only\n";
    allows_only({"merge.ff"}, {"gc.auto", "commit.gpgsign=false"});
}

TEST_CASE_METHOD(Settings, "the user's remotes stay, and new ones lead only where the command reaches") {
    allows_only(
        {"remote.new.url=/readable", "remote.added.url=/writable2", "remote.added.url",
         "remote.added.pushurl=/writable", "submodule.s.url=/readable",
         "remote.origin.fetch=+refs/heads/*:refs/remotes/origin/*"},
        {"remote.origin.url=/writable", "remote.origin.pushurl=/writable", "remote.origin.url",
         "remote.new.url=/far", "remote.added.pushurl=/readable", "remote./srv/r.url=/writable",
         "submodule.s.url=/far", "remote.origin.fetch=+refs/heads/*:refs/heads/*",
         "remote.origin.push=+refs/*:refs/*", "remote.origin.mirror=true", "remote.added.promisor=true",
         "remote.origin.partialclonefilter=blob:none", "extensions.partialclone=origin"});
    CHECK(change({"remote.new.url=/unknown"}).failure().is_undecided());
    is_worktrees = true;
    allows_only({"core.sparsecheckout=true"}, {"remote.new.url=/writable", "branch.b.remote=origin"});
}

TEST_CASE_METHOD(Settings, "a branch's pushes are not led elsewhere") {
    allows_only({"branch.b.remote=fork", "branch.b.remote=/readable", "branch.main.remote=added",
                 "branch.main.remote=.", "branch.main.remote", "branch.main.pushremote=origin",
                 "remote.pushdefault=added"},
                {"branch.b.remote=far", "branch.main.remote=fork", "branch.main.remote=/readable",
                 "branch.main.pushremote=fork", "remote.pushdefault=fork"});
    before += "pushremote = fork\n";
    allows_only({}, {"branch.main.pushremote", "branch.main.pushremote=origin"});
    CHECK(change({"branch.main.remote", "branch.main.pushremote", "branch.new.remote=origin",
                  "branch.new.pushremote=fork"}));
}

TEST_CASE_METHOD(Settings, "only a new repository can be a partial clone, and only a bare one a mirror") {
    is_new_repository = true;
    allows_only({"remote.added.promisor=true", "core.sharedrepository=group"},
                {"remote.added.mirror=true", "remote.far.promisor=true"});
    is_called_dot_git = false;
    CHECK(change({"core.bare=true", "remote.added.mirror=true", "remote.added.fetch=+refs/*:refs/*"}));
    before += "[core]\nbare = true\n[remote \"added\"]\nmirror = true\n";
    allows_only({}, {"core.bare=false"});
}

TEST_CASE_METHOD(Settings, "settings that git could read otherwise are refused") {
    const auto accepts = [&](std::string_view from, std::string_view to) {
        return static_cast<bool>(check_git_settings(from, to, *this));
    };
    CHECK(accepts("", "# note\n[user] name = a\n"));
    CHECK_FALSE(accepts("", "[user] name = a\n[core] pager = x\n"));
    CHECK_FALSE(accepts("", "[user\n"));
    CHECK_FALSE(accepts("", std::string_view("[branch \"a\0\"]\nrebase\n", 21)));
    CHECK_FALSE(accepts("[a]\nb = 1\nb = 2\n", "[a]\nb = 2\nb = 1\n"));
    CHECK_FALSE(accepts("[include]\npath = x\n[gc]\nauto = 0\n", "[gc]\nauto = 0\n[include]\npath = x\n"));
    CHECK(harmless_git_settings("[core]\npager = x\nbare\n", *this).value() ==
          "[core]\n\tbare\n# cordon left these out, as they are not known to be harmless:\n# [core]\n# "
          "\tpager = \"x\"\n");
    CHECK(without_new_work_tree("", "[core]\n\tworktree = ../x\n\tbare\n") == "[core]\n\tbare\n");
}

TEST_CASE("an address is understood only where git, curl and ssh agree on it") {
    CHECK(place_of("https://me%40x:pw@a.test/r%2Fs") == "a.test:443");
    CHECK(place_of("ssh://git@[::1]:2222/my%20r") == "[::1]:2222");
    CHECK(place_of("git@a.test:r.git") == "a.test:22");
    CHECK(place_of("git://a.test") == "a.test:9418");
    CHECK(place_of("file:///srv/r") == "/srv/r");
    CHECK(place_of("../a:b") == "../a:b");
    for (const char* address :
         {"", "foo://x", "HTTPS://a.test", "ext::sh", "-oProxyCommand=x", "ssh://-x/r", "~/r", "a/../../r",
          "https://a.test\\@b.test/", "https://a.test#@b.test/", "https://a@b@c.test/", "https://a.test:x/",
          "ssh://a.test/x@[b.test]/r", "ssh://a.test/%40%5Bb.test%5D/r", "a.test:x@[b.test]:r",
          "file://host/r", "file:///%2e%2e/r", "https://a.test/\nx"}) {
        INFO(address);
        CHECK(place_of(address) == "refused");
    }
}

TEST_CASE("a rebase's exec lines are guarded once, and the user's own are left") {
    const std::string guarded =
        with_exec_lines_guarded("exec mine\n", "pick 1 x\n \tx\tone\nexec mine\n# exec no\nexec two");
    CHECK(guarded ==
          "pick 1 x\nexec . /dev/.cordon/only-inside || exit; one\nexec mine\n# exec no\n"
          "exec . /dev/.cordon/only-inside || exit; two\n");
    CHECK(with_exec_lines_guarded("exec mine\n", guarded) == guarded);
}

TEST_CASE("interrupted work names no program and no file") {
    CHECK(check_git_file("/g/rebase-merge/strategy", "ort\n"));
    CHECK_FALSE(check_git_file("/g/rebase-merge/strategy", "evil\n"));
    CHECK(check_git_file("/g/sequencer/opts", "[options]\nstrategy = resolve\n"));
    CHECK_FALSE(check_git_file("/g/sequencer/opts", "[options]\nStrategy = evil\n"));
    CHECK(check_git_file("/g/rebase-apply/apply-opt", " '--whitespace=fix' '-C1'\n"));
    CHECK_FALSE(check_git_file("/g/rebase-apply/apply-opt", " '-C1' '--build-fake-ancestor=/x'\n"));
}

TEST_CASE("a hook of git-lfs can differ only in its message") {
    const auto hook = [](std::string_view printing, std::string_view name = "pre-push") {
        return static_cast<bool>(check_git_file(
            "/g/hooks/pre-push", concat("#!/bin/sh\ncommand -v git-lfs >/dev/null 2>&1 || { ", printing,
                                        "; exit 2; }\ngit lfs ", name, " \"$@\"\n")));
    };
    CHECK(hook(R"(echo >&2 "\nNo 'git-lfs'.\n")"));
    CHECK(hook(R"(printf >&2 "\n%s\n\n" "No 'git-lfs'.")"));
    CHECK_FALSE(hook(R"(echo >&2 "x")", "prune"));
    for (const char* printing : {R"x(echo >&2 "$(evil)")x", R"(echo >&2 "`evil`")",
                                 R"(echo >&2 ""; }; evil; { : "")", R"(echo >&2 "\")"}) {
        CHECK_FALSE(hook(printing));
    }
}

TEST_CASE("new addresses are spelt out, and nothing else is touched") {
    const auto spelt = [](std::string_view line) {
        const auto spell_out = [](std::string_view tree, const std::string& path) {
            return concat(tree, "/", path);
        };
        return with_full_addresses("\turl = old\n", line, "/w", spell_out);
    };
    CHECK(spelt("\tpushURL = r.git\n") == "\tpushurl = \"/w/r.git\"\n");
    CHECK(spelt("remote = ../r") == "\tremote = \"/w/../r\"\n");
    for (const char* line :
         {"\turl = old\n", "url = /r", "url = a.test:r", "remote = .", "remote = origin", "name = ./x"}) {
        CHECK(spelt(line) == line);
    }
}

TEST_CASE("an index passes only if git reads it in one way, and no path leads out") {
    const auto number = [](uint32_t value) {
        return std::string{static_cast<char>(value >> 24U), static_cast<char>(value >> 16U),
                           static_cast<char>(value >> 8U), static_cast<char>(value)};
    };
    const auto passes = [&](const std::string& path, const std::string& extension = {}, uint32_t length = 0) {
        std::string entry =
            std::string(58, '\0') + number(length != 0 ? length : static_cast<uint32_t>(path.size())) + path;
        entry.resize((entry.size() + 8) / 8 * 8);
        return static_cast<bool>(check_git_index(
            concat("DIRC", number(2), number(1), entry, extension, std::string(20, '\0')), 20));
    };
    for (const char* path : {"a", "a/.gitignore", "x.git/y", "..a/b.."}) CHECK(passes(path));
    for (const char* path : {"/a", "../a", "a/../../b", ".git/config", "a/.GiT/hooks/h"})
        CHECK(!passes(path));
    CHECK(!passes("..a", {}, 2));
    const auto offsets = [&](uint32_t at, uint32_t count) {
        return concat("IEOT", number(12), number(1), number(at), number(count));
    };
    CHECK(passes("a", offsets(12, 1)));
    CHECK(!passes("a", offsets(20, 1)));
    CHECK(!passes("a", offsets(12, 2)));
    const auto end_at = [&](uint32_t at) {
        return concat("EOIE", number(24), number(at), std::string(20, '\0'));
    };
    CHECK(passes("a", end_at(76)));
    CHECK(!passes("a", end_at(20)));
}

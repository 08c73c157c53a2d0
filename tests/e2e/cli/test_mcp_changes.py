"""What an MCP client's model is told about changes, and what it is not."""

import json

from machine import NEW_REPOSITORY, eventually
from mcp_session import facts, serve, text


def test_a_step_is_told_listed_and_shown_and_the_user_can_take_it_back(user):
    user.host(f"{NEW_REPOSITORY}; echo one > a; echo gone > b")
    mcp = serve(user)
    assert "no changes" in mcp.says("show_changes")
    said = text(mcp.run("echo two >> a; rm b; mkdir d; seq 9000 > d/c"))
    assert said.endswith("step 1: 1 added, 1 modified, 1 removed; the user can take that back with `cordon undo 1`\n")
    mcp.works("git add a")
    listed = mcp.says("show_changes").splitlines()
    assert listed[0] == "step 2: git add a" and "of git's own files" in listed[1]
    assert listed[2:] == ["step 1: echo two >> a; rm b; mkdir d; seq 9000 > d/c",
                          "  modified a", "  removed b", "  added d/c"]
    assert mcp.says("show_changes", path="d").splitlines()[1:] == ["  added d/c"]
    assert mcp.says("show_changes", step=1, path="a") == "modified a\n--- a/a\n+++ b/a\n@@ -1,1 +1,2 @@\n one\n+two\n"
    whole = mcp.says("show_changes", step=1)
    assert "-gone\n" in whole and "call read_output" in whole and whole.endswith("+9000\n")

    user.host(f"{user.cordon} undo 1")
    assert (user.work / "b").exists() and "step 1 (undone by the user)" in mcp.says("show_changes")


def test_it_says_what_cannot_be_undone(user):
    user.host("head -c 3000000 /dev/zero > big")
    said = text(serve(user, *user.policy(undo={"maxBytes": 1000000})).run("echo > big"))
    assert "some changes cannot be undone: big" in said
    mcp = serve(user, *user.policy(undo=False))
    assert text(mcp.run("touch new")) == "exit code 0\n" and "undo is off" in mcp.says("show_changes")


def test_a_held_change_is_told_and_looking_is_no_review(user):
    user.put(".mcp.json", "mine\n")
    mcp = serve(user)
    result = mcp.run("echo first > .mcp.json")
    assert "held until the user approves" in text(result) and facts(result)["held"] == [".mcp.json"]
    user.host(f"{user.cordon} review")
    mcp.works("echo second > .mcp.json")
    assert "  modified .mcp.json\n" in mcp.says("show_changes")
    assert user.run([user.cordon, "approve", "--yes"]).returncode != 0
    assert (user.work / ".mcp.json").read_text() == "mine\n"
    user.host(f"{user.cordon} review; {user.cordon} approve --yes")
    assert (user.work / ".mcp.json").read_text() == "second\n" and "held until" not in mcp.says("show_changes")


def test_nothing_is_shown_of_other_runs_even_those_in_between(user):
    user.put("private/note", "the-secret\n")
    mcp, wider = serve(user, "--deny-read", "private"), serve(user)
    own = mcp.begin(command="touch first; until [ -e go ]; do sleep 0.05; done; touch last")
    eventually((user.work / "first").exists, "the first step has begun")
    user.host(f"{user.cordon} checkpoint")
    wider.works("cp private/note copy; touch private/.mcp.json private/name # the-secret")
    wider.works("rm copy")
    user.put("go", "")
    changes = facts(mcp.result(own))["changes"]
    assert (changes["firstStep"], changes["step"]) == (1, 4)

    shown = [mcp.result(own), mcp.tool("show_changes"), *(mcp.tool("show_changes", step=each) for each in (1, 2, 3, 4))]
    assert [each["isError"] for each in shown[2:]] == [False, True, True, False]
    assert "added first" in text(shown[1]) and "added last" in text(shown[1])
    for word in ("the-secret", "private/", "copy"):
        assert word not in json.dumps(shown)
    assert "-the-secret" in wider.says("show_changes", step=3) and "private/.mcp.json" in wider.says("show_changes")


def test_a_file_that_the_policy_hides_is_not_shown(user):
    user.put("old/hidden.key", "the-secret\n")
    user.put("old/plain", "words\n")
    user.put("sub/.envrc", "the-secret\n")
    user.host(f"{user.cordon} run -c 'echo >> sub/.envrc'")

    def remove_and_look(*flags):
        mcp = serve(user, *flags)
        step = facts(mcp.run("rm -r old"))["changes"]["step"]
        return mcp.says("show_changes") + mcp.says("show_changes", step=step)
    shown = remove_and_look("--deny-read", "**/*.key", "--deny-read", "**/.envrc")
    assert "-words" in shown and not any(word in shown for word in ("hidden.key", ".envrc", "the-secret"))
    shown = remove_and_look()
    assert all(word in shown for word in ("hidden.key", "sub/.envrc", "-the-secret"))


def test_a_file_of_very_many_lines_is_only_named(user):
    mcp = serve(user)
    mcp.works("yes '' | head -n 500001 > many; echo text > few")
    shown = mcp.says("show_changes", step=1)
    assert "it has 500001 lines" in shown and "+text\n" in shown

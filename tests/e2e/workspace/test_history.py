"""What history, diff and undo print."""

import json
import re

from holds import cordon
from steps import changes, history


def on_a_terminal(user, line, **variables):
    done = user.run(["script", "-qec", line, "/dev/null"], env={**user.env, **variables})
    assert done.returncode == 0, done
    return done.stdout.replace("\r\n", "\n")


def test_history_is_short_and_newest_first(user):
    user.host("echo 0 | tee f > g")
    cordon(user, "run", "-c", "echo 1 > f; rm g; mkdir -p d/empty e; touch e/x")
    cordon(user, "checkpoint", "middle")
    cordon(user, "run", "--", "touch", "a b")
    cordon(user, "undo")
    assert re.sub(r" +", " ", re.sub(r"\d+s ago", "ago", cordon(user, "history").stdout)).splitlines() == [
        " 2 ago +1 (undone) touch 'a b'", " -- checkpoint middle",
        " 1 ago +2 ~1 -1 echo 1 > f; rm g; mkdir -p d/empty e; touch e/x"]
    assert "and 1 older step;" in cordon(user, "history", "-n", "1").stdout
    newest, oldest = history(user)
    assert (newest["id"], newest["command"], newest["state"]) == (2, ["touch", "a b"], "undone")
    assert changes(oldest) == {"f": "modified", "g": "removed", "d/empty": "added", "e/x": "added"}
    assert [each["command"] for each in user.audited("undo")] == [["undo", "2"]]
    assert user.audited("run")[-1]["changes"]["step"] == 2


def test_a_diff_applies_with_patch_whatever_has_happened_since(user):
    user.host("seq 40 > 'a b'; echo gone > g; printf open > o; cp -a . ../twin")
    user.works("sed -i '3s/$/x/; 30d' 'a b'; rm g; echo made > h; echo ended >> o")
    user.host("cp -a . ../wanted")
    first = cordon(user, "diff").stdout
    user.works("rm 'a b'; echo again > h")
    assert cordon(user, "diff", "1").stdout == first
    cordon(user, "undo", "1")
    assert cordon(user, "diff", "1").stdout == first
    assert user.run(["patch", "-p1"], first.encode(), cwd=user.home / "twin").returncode == 0
    user.host("diff -r ../twin ../wanted")
    assert cordon(user, "diff", "1", "--stat").stdout.splitlines()[-1] == "4 paths changed, 3 lines added, 4 removed"


def test_a_diff_names_what_has_no_lines(user):
    user.host(r"echo 0 | tee mode > old; printf '\0' > binary; ln -s one link")
    user.works(r"chmod 755 mode; mv old new; printf '\0\0' > binary; ln -sf two link")
    diffs = json.loads(cordon(user, "diff", "--json").stdout)
    assert {each["path"]: each["diff"].splitlines()[1:] for each in diffs} == {
        "binary": ["(binary, 1 to 2 bytes)"], "mode": ["(was: file, mode 644)", "(now: file, mode 755)"],
        "new": ["(now: file, mode 644)", "(renamed from old)"], "old": ["(was: file, mode 644)", "(renamed to new)"],
        "link": ["--- a/link", "+++ b/link", "@@ -1,1 +1,1 @@", "-one", "\\ no line break at the end", "+two",
                 "\\ no line break at the end"]}


def test_a_commands_names_and_text_stay_text(user):
    user.works("printf '\\e[2J\\u202e\\n' > $'x\\e]0;t\\a\\n' # \x1b[1m")
    shown = [cordon(user, *words.split()) for words in (
        "history", "history --json", "diff", "diff --stat", "diff --json", "undo --dry-run", "undo -n --json")]
    user.host("echo mine | tee x*")
    shown.append(cordon(user, "undo", status=1))
    for done in shown:
        text = done.stdout + done.stderr
        assert text and not re.search("[\x00-\x09\x0b-\x1f\u202e]", text), text


def test_a_terminal_gets_colour_and_a_pager(user):
    user.works("echo made > f")
    assert on_a_terminal(user, f"{user.cordon} diff", PAGER="sed s/^/paged:/").endswith("paged:\x1b[32m+made\x1b[m\n")
    assert on_a_terminal(user, f"{user.cordon} diff", PAGER="cat", NO_COLOR="1").endswith("\n+made\n")
    assert "paged" not in cordon(user, "diff", env={**user.env, "PAGER": "echo paged"}).stdout


def test_a_dry_run_changes_nothing(user):
    user.host("echo 0 > f")
    user.works("rm f; touch g")
    assert cordon(user, "undo", "--dry-run").stdout.splitlines()[1:] == ["put back  f", "  remove  g"]
    assert user.host("ls") == "g" and history(user)[0]["state"] == "standing"


def test_only_much_damage_is_pointed_out(either):
    either.host("seq 30 | xargs touch; touch one")
    assert either.sh("rm one; mkdir d; mv [0-9]* d").stderr == ""
    said = either.sh("rm -r d").stderr
    assert said == "cordon: this run removed or overwrote 30 files; `cordon undo` takes it back\n"


def test_mistakes_are_named(user):
    user.works("touch f")
    for words, named in [(["undo", "7"], '"7"'), (["diff", "nonesuch"], "nonesuch"), (["undo", ""], "empty"),
                         (["undo", "--path", ""], "no step"), (["checkpoint", "12"], "no number")]:
        assert named in cordon(user, *words, status=125).stderr
    assert "nothing to redo" in cordon(user, "redo", status=1).stderr and user.host("ls") == "f"
    assert "undo.maxbytes" in user.refuses(*user.policy(undo={"maxbytes": 1}))

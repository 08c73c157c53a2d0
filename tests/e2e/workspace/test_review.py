"""cordon review, approve and discard, and their RPC methods."""

import json
import os
import pty

from daemon import BAD_TOKEN
from holds import Shell, cordon, has_store, held


def test_review_shows_a_diff_with_modes_links_and_the_tool(user):
    user.host("seq 20 > .mcp.json; echo gone > .bashrc")
    user.works("sed -i s/^10$/ten/ .mcp.json; chmod 755 .mcp.json; ln -s /etc/passwd .envrc; rm .bashrc")
    assert cordon(user, "review").stdout.splitlines() == [
        "removed .bashrc (the shell obeys it)", "\\ was: file, mode 644", "@@ -1,1 +0,0 @@", "-gone", "",
        "added .envrc (direnv obeys it)", "\\ now: link to /etc/passwd", "",
        "modified .mcp.json (Claude Code obeys it)", "\\ was: file, mode 644", "\\ now: file, mode 755",
        "@@ -7,7 +7,7 @@", " 7", " 8", " 9", "-10", "+ten", " 11", " 12", " 13"]


def test_a_commands_text_stays_text(user):
    done = user.sh(r"mkdir .vscode; printf 'a\033[2K\r\342\200\256b\0' > .vscode/$'\033[1mx\n'")
    for shown in (done.stderr, cordon(user, "review").stdout, cordon(user, "review", "--json").stdout,
                  cordon(user, "discard").stderr):
        assert "x" in shown and not set(shown) & set("\033\r\u202e\0")
    user.sh(r"printf 'a\033\342\200\256' > .envrc")
    assert r"+a\x1b\xe2\x80\xae" in cordon(user, "review").stdout


def test_on_a_terminal_it_has_colour_and_approve_asks(user):
    user.works("echo x > .envrc")
    assert "--yes" in cordon(user, "approve", status=125).stderr
    for answer, status in ((b"n\n", 1), (b"y\n", 0)):
        assert not (user.work / ".envrc").exists()
        master, slave = pty.openpty()
        process = user.start([user.cordon, "approve"], stdin=slave, stdout=slave, stderr=slave)
        seen = b""
        while b"[y/N]" not in seen:
            seen += os.read(master, 4096)
        os.write(master, answer)
        assert (process.wait(60), b"\x1b[32m+x\x1b[m" in seen) == (status, True)
        os.close(master), os.close(slave)
    assert (user.host("cat .envrc"), has_store(user)) == ("x", False)


def test_approve_and_discard_take_some_paths(user):
    user.host("mkdir sub .vscode; git init -q; echo 0 > .vscode/gone")
    user.works("echo 1 | tee .envrc sub/.envrc .vscode/a .vscode/b '.vscode/[a,b]'; rm .vscode/gone")
    cordon(user, "approve", "--yes", ".envrc", ".vscode/a", cwd=user.work / "sub")
    cordon(user, "discard", ".vscode/[a,b]", ".vscode/gone")
    assert user.host("ls -A .vscode sub") == ".vscode:\na\ngone\n\nsub:\n.envrc"
    assert held(user) == {".envrc": "added", ".vscode/b": "added"}
    assert "no change waits at" in cordon(user, "discard", "nonesuch", status=125).stderr
    assert [line["command"] for line in user.audited("held")] == [
        ["approve", ".vscode/a", "sub/.envrc"], ["discard", ".vscode/[a,b]", ".vscode/gone"]]


def test_approve_installs_every_kind_of_change(user):
    user.host("mkdir -p .vscode/d .idea; echo 1 | tee .vscode/d/x .vscode/f .idea/x > .envrc")
    tree = r"find . -printf '%p %y %m %l\n' | sort"
    inside = user.works(f"""rm -r .vscode/d .vscode/f .idea .envrc; echo 2 > .vscode/d; mkdir -p .vscode/f .envrc/empty
        ln -s d .vscode/f/link; echo 2 > .idea; chmod 700 .vscode; {tree}""")
    cordon(user, "approve", "--yes")
    assert (user.host(tree), has_store(user)) == (inside, False)


def test_the_users_own_edit_is_never_overwritten(user):
    user.host("echo 1 > .mcp.json")
    user.works("echo held | tee .mcp.json .envrc .bashrc")
    user.host("echo mine | tee .mcp.json > .envrc")
    assert "cannot be approved: you have changed it since" in cordon(user, "review").stdout
    assert "not approved: .mcp.json" in cordon(user, "approve", "--yes", status=1).stderr
    assert user.host("cat .mcp.json .envrc .bashrc") == "mine\nmine\nheld"
    cordon(user, "discard")
    assert user.host("cat .mcp.json .envrc") == user.works("cat .mcp.json .envrc") == "mine\nmine"


def test_what_the_user_types_into_a_placeholder_is_theirs(user):
    shell = Shell(user)
    shell("echo held > .envrc; mkdir .vscode")
    user.host("echo mine >> .envrc; echo mine > .vscode/x")
    shell.end()
    cordon(user, "discard")
    assert user.host("cat .envrc .vscode/x") == "mine\nmine"


def test_a_file_that_the_user_adds_to_a_removed_folder_gets_the_rest_back(user):
    user.host("mkdir .idea; echo 1 > .idea/old")
    user.works("rm -r .idea")
    user.host("mkdir .idea; echo 2 > .idea/new")
    cordon(user, "discard")
    assert user.host("cat .idea/old .idea/new") == "1\n2"


def test_yes_does_not_cover_what_has_changed_since_the_review(user):
    user.works("echo fine | tee .envrc > .bashrc")
    cordon(user, "review")
    user.works("echo evil | tee .envrc > .mcp.json")
    assert len(held(user)) == 3
    assert "since your last `cordon review`" in cordon(user, "approve", "--yes", status=1).stderr
    assert user.host("ls -A") == ".bashrc"
    cordon(user, "review")
    cordon(user, "approve", "--yes")
    assert user.host("cat .envrc") == "evil"


def test_a_descriptor_that_is_still_open_never_reaches_the_approved_file(user):
    shell = Shell(user)
    shell("exec 3> .envrc; echo shown >&3; ln .envrc other")
    cordon(user, "approve", "--yes")
    shell("echo late >&3; echo late >> other")
    assert (user.work / ".envrc").read_text() == "shown\n"


def test_a_running_command_sees_a_discard(user):
    user.host("echo 1 > .envrc")
    shell = Shell(user)
    shell("rm .envrc; echo 2 > .mcp.json")
    cordon(user, "discard")
    assert shell("cat .envrc; ls -A") == "1\n.envrc"


def test_approve_follows_no_link_that_has_taken_a_folders_place(user):
    user.host("mkdir a ../elsewhere")
    user.works("echo x > a/.envrc")
    user.host("rmdir a; ln -s ../elsewhere a")
    cordon(user, "approve", "--yes")
    assert user.host("ls -A ../elsewhere") == ""


def test_what_cannot_be_read_can_only_be_discarded(user):
    user.works("echo x > .envrc; chmod 0 .envrc; mkdir -p .vscode/d; chmod 0 .vscode/d")
    assert "it cannot be shown" in cordon(user, "approve", "--yes", status=1).stderr
    cordon(user, "discard")
    assert (user.host("ls -A"), has_store(user)) == ("", False)


def test_no_command_can_review_or_name_the_store(box):
    box.host(f"{box.cordon} run -c 'echo x > .envrc'")
    flags = ["--allow-read", str(box.programs), "--allow-write", str(box.home)]
    for words in ("review", "approve --yes", "discard"):
        box.fails(f"{box.cordon} {words}", *flags, because="outside every sandbox")
    assert box.sh("ls ~/.local/state/cordon/workspaces", *flags).stdout == ""
    assert held(box) == {".envrc": "added"}


def test_over_rpc_the_owner_decides_and_a_holder_cannot(user, daemon, rpc):
    token = rpc.call("createToken", cwd=rpc.cwd)["token"]
    holder = daemon.holder(token)
    result = holder.call("run", cwd=rpc.cwd, argv=["sh", "-c", "echo x | tee .envrc .bashrc"])
    assert result["held"] == [".bashrc", ".envrc"]
    for method in ("review", "approve", "discard"):
        assert "owner" in holder.refuses(BAD_TOKEN, method, cwd=rpc.cwd)
    cordon(user, "approve", "--yes", status=125, env={**user.env, "CORDON_TOKEN": token})
    assert rpc.call("review", cwd=rpc.cwd, paths=[".envrc"])["changes"] == [
        {"path": ".envrc", "change": "added", "tool": "direnv", "obstacle": None,
         "diff": "\\ now: file, mode 644\n@@ -0,0 +1,1 @@\n+x"}]
    assert rpc.call("approve", cwd=rpc.cwd, paths=[".envrc"]) == {"done": [".envrc"], "left": []}
    assert rpc.call("discard", cwd=rpc.cwd) == {"done": [".bashrc"], "left": []}
    assert user.host("ls -A") == ".envrc"


def test_a_token_that_refuses_makes_its_holder_refuse(user, daemon, rpc):
    policy = {"extends": "development", "filesystem": {"protected": "refuse"}}
    holder = daemon.holder(rpc.call("createToken", cwd=rpc.cwd, policy=policy)["token"])
    result = holder.call("run", cwd=rpc.cwd, policy="development", argv=["touch", "plain", ".envrc"])
    assert (result["exitCode"], result["held"], user.host("ls -A")) == (1, [], "plain")


def test_a_store_from_a_newer_cordon_is_left_alone(user):
    user.works("echo x > .envrc")
    [index] = user.home.glob(".local/state/cordon/workspaces/*/held/index.json")
    content = json.loads(index.read_text())
    assert content["version"] == 1
    index.write_text(json.dumps({**content, "version": 2}))
    assert "needs a newer cordon" in user.refuses() and "needs a newer" in cordon(user, "discard", status=125).stderr
    index.write_text(json.dumps(content))
    assert held(user) == {".envrc": "added"}

"""`--tool`: each capability is enforced, and a denial names the one that is missing."""

import json
import subprocess

from daemon import BAD_PARAMETER
from denials import FORBIDDEN, Attempt
from machine import NEW_REPOSITORY
from manifests import Tools, asks
from test_vault import Vault
from world import ECHO, KEY, TLS_API

SPAWN = asks("process:spawn")


def test_files_are_granted_by_whole_components(box):
    box.host("mkdir src src2 out ~/data ~/.ssh; for f in src/a src2/a out/a ~/data/a ~/.ssh/a; do echo x > $f; done")
    tools = Tools(box)
    flags = tools.grant(SPAWN, asks("fs:read", paths=["src", "~/data"]), asks("fs:write", paths=["out"]))
    box.allows_only(["cat src/a", f"cat {box.home}/data/a", "mkdir out/d; mv out/a out/d; cat out/d/a"],
                    ["cat src2/a", "echo > src/a", "echo > new", "cat /etc/passwd"], *flags)
    said = box.fails("cat src2/a; :", *flags).stderr + box.fails("echo > src/a", *flags).stderr
    assert f"fs:read for {box.work}/src2/a" in said and f"fs:write for {box.work}/src/a" in said
    assert "--allow" not in said
    attempts = [f"cat {box.home}/.ssh/a", f"grep -q version {tools.file}"]
    box.allows_only(["cat src2/a"], attempts, *tools.grant(SPAWN, asks("fs:read", paths=["~"])))
    box.allows_only(attempts[:1], attempts[1:], *tools.grant(SPAWN, asks("fs:read", paths=["~/.ssh", str(tools.file)])))


def test_logins_get_only_the_access_that_names_them(box):
    box.host("mkdir -p ~/.kube ~/.config/gh; echo x | tee ~/.kube/a ~/.config/gh/a; ln -s $PWD/../../aws ~/.aws")
    tools, home = Tools(box), box.home
    read, write = f"cat {home}/.kube/a", f"echo y >> {home}/.kube/a"
    flags = tools.grant(SPAWN, asks("fs:write", paths=["~"]), asks("fs:read", paths=["~/.kube"]))
    box.allows_only([read, f"touch {home}/other"], [write, f"rm {home}/.aws", f"mkdir {home}/.gnupg"], *flags)
    assert "manifest must name it" in box.fails(write, *flags).stderr
    box.allows_only([read, write], [], *tools.grant(SPAWN, asks("fs:write", paths=["~", "~/.kube"])))
    done = box.fails("cat gh/a", *tools.grant(SPAWN, asks("fs:read", paths=[".", "gh"])), cwd=home / ".config")
    assert '"./gh" grants nothing, as it holds logins' in done.stderr
    box.works("cat gh/a", *tools.grant(SPAWN, asks("fs:read", paths=[".", "~/.config/gh"])), cwd=home / ".config")


def test_naming_a_protected_path_does_not_open_it(box):
    box.host(f"{NEW_REPOSITORY}; mkdir -p out checks .vscode .claude/commands; git config core.hooksPath checks")
    folders, files = ["checks", ".git/hooks", ".claude/commands"], [".envrc", ".vscode/a", ".git/config"]
    box.host(f"touch {' '.join(files)}")
    denied = [f"echo '[core]pager=x' >> {path}" for path in [*files, *(f"{each}/pre-commit" for each in folders)]]
    flags = Tools(box).grant(SPAWN, asks("fs:write", paths=["out", *folders, *files]))
    box.allows_only(["echo > out/pre-commit"], denied, *flags)


def test_a_grant_beneath_the_workspace_does_not_open_a_protected_links_target(box):
    box.host("mkdir env; touch env/real; ln -s env/real .envrc")
    flags = Tools(box).grant(SPAWN, asks("fs:write", paths=["env"]))
    box.allows_only(["echo > env/other"], ["echo > env/real"], *flags)


def test_a_link_grants_only_what_it_led_to_when_the_user_agreed(user):
    user.host("mkdir src ~/data ~/real ~/private; ln -s real ~/linked")
    user.host("for d in src ~/{data,real,private}; do :>$d/a; done")
    flags = Tools(user).grant(SPAWN, asks("fs:read", paths=["src", "~/data", "~/linked"]))
    granted = ["cat src/a", f"cat {user.home}/data/a", f"cat {user.home}/linked/a"]
    user.allows_only(granted, [], *flags)
    user.host("for d in src ~/data ~/linked; do rm -r $d; ln -s ~/private $d; done")
    user.allows_only([f"cat {user.home}/real/a"], [*granted, f"cat {user.home}/private/a"], *flags)
    assert '"./src" grants nothing, as it leads through a link' in user.sh("true", *flags).stderr


def test_without_spawn_a_tool_has_threads_and_no_children(box):
    code = "import os, threading; threading.Thread(target=print, args=['thread']).start(); os.fork() and os.wait()"
    tools = Tools(box)
    done = box.run([*box.boxed(*tools.grant()), "python3", "-c", code])
    assert (done.returncode, done.stdout) == (1, "thread\n") and "process:spawn in its manifest" in done.stderr, done
    assert box.run([*box.boxed(*tools.grant(SPAWN)), "python3", "-c", code]).returncode == 0


def test_only_listed_programs_start(box):
    box.host("cp /bin/true own; cp /bin/true other")
    flags = Tools(box).grant(asks("fs:write"), asks("process:spawn", executables=["bash", "cp", "./own"]))
    box.allows_only(["cp /bin/true copy", "./own"], ["/bin/true", "./other", "cp /bin/true new; ./new"], *flags)
    assert "process:spawn" in box.fails("/bin/true; :", *flags).stderr
    done = box.run([*box.boxed(*flags), "ls"])
    assert done.returncode == 126 and "process:spawn for /usr/bin/ls" in done.stderr


def test_variables_pass_only_if_granted(user):
    user.env.update(PLAIN="a", MY_TOKEN="b")
    tools, script = Tools(user), "echo $PLAIN,$MY_TOKEN"
    assert user.works(script, *tools.grant()) == ","
    assert user.works(script, *tools.grant(asks("env:read", names=["MY_TOKEN"]))) == ",b"
    assert user.works(script, *tools.grant(asks("env:read"))) == "a,"
    assert user.works(script, *tools.grant(asks("env:read", names=["MY_TOKEN"]), asks("env:read"))) == "a,b"


def test_hosts_are_granted_by_port(user, net):
    user.env["CURL_CA_BUNDLE"] = str(net.folder / "ca.pem")
    tools, get = Tools(user), "curl -sS -o /dev/null"
    http, https, other = f"{get} -f http://a.ok.test", f"{get} https://a.ok.test", f"{get} https://b.ok.test"
    echo = f"exec 3<>/dev/tcp/a.ok.test/{ECHO}; echo hi >&3; read -r line <&3; [ $line = hi ]"
    flags = tools.grant(SPAWN, asks("net:https", hosts=["a.ok.test"]))
    user.allows_only([https], [Attempt(http, FORBIDDEN), Attempt(other, FORBIDDEN), echo], *flags)
    assert "net:http for a.ok.test in" in user.fails(http, *flags).stderr
    assert "net:https for b.ok.test in" in user.fails(other, *flags).stderr
    assert "allow with net:http for a.ok.test in" in user.sh("curl -s http://a.ok.test", *flags).stdout
    flags = tools.grant(SPAWN, asks("net:http", hosts=["a.ok.test", f"a.ok.test:{ECHO}"]))
    user.allows_only([http, echo], [https], *flags, because=FORBIDDEN)
    user.works(other, "--tool", "fetch")
    local = f"{get} -f --noproxy '' http://localhost:81"
    user.fails(local, *tools.grant(SPAWN, asks("net:http", hosts=["*:81"])))
    user.works(local, *tools.grant(SPAWN, asks("net:http", hosts=["localhost:81"])))


def test_a_secret_goes_only_to_the_hosts_that_were_shown(user, net):
    user.env["SSL_CERT_FILE"] = str(net.folder / "ca.pem")
    Vault(user).use_passphrase().set("api.key", KEY)
    flags = Tools(user).grant(SPAWN, asks("net:https", hosts=[f"*.ok.test:{TLS_API}"]),
                              asks("secret:read", names=["api.key"], hosts=[f"a.ok.test:{TLS_API}"]))
    calls = (f'curl -sS -H "Authorization: Bearer $api_key" https://{host}.ok.test:{TLS_API}/echo' for host in "ab")
    assert KEY not in user.works("; ".join(["env", *calls]), *flags)
    assert [KEY in json.loads(line)["login"] for line in net.seen("api")] == [True, False]


def test_a_tool_stores_only_its_own_secrets_and_then_sees_a_placeholder(either):
    vault = Vault(either).use_passphrase()
    vault.set("OTHER", "kept")
    flags = Tools(either).grant(asks("secret:write", names=["S"]), asks("secret:read", names=["S"]),
                                asks("net:https", hosts=["a.ok.test"]))
    either.put("../input", "S=hunter2=\nOTHER=hunter3\nhunter4==\nS=cut")
    with open(either.home / "input") as lines:
        done = either.sh('echo "[$S]"; IFS= read -rd "" all; printf %s "$all" >&$CORDON_SECRET_FD', *flags, stdin=lines)
    assert done.stdout == "[]\n" and "secret:write for OTHER" in done.stderr and "was dropped" in done.stderr
    assert vault.values() == {"S": "hunter2=", "OTHER": "kept"}
    assert "hunter" not in done.stderr + either.audit_log.read_text()
    assert either.works("echo $S", *flags) not in ("", "hunter2=")
    shown = json.loads(either.host(f"{either.cordon} policy show --tool t"))
    assert [(each["name"], each["hosts"]) for each in shown["secrets"]] == [("S", ["a.ok.test:443"])]
    vault.use_passphrase("wrong")
    assert "wrong passphrase" in either.refuses(*Tools(either).grant(asks("secret:write", names=["S"])))
    assert either.works("echo $CORDON_SECRET_FD", *Tools(either).grant()) == ""


def test_flags_can_narrow_a_tool_and_not_widen_it(user):
    user.host("touch a b")
    flags = Tools(user).grant(asks("fs:read"), asks("process:spawn", executables=["bash", "cat"]))
    for wider in (["--allow-read", "/"], ["--allow-write", "."], ["--allow-host", "a.test"], ["--allow-socket", "s"],
                  ["--publish", "8000"], ["--env", "HOME"], ["--image", "i"], ["--wasm"], ["--policy", "trusted"]):
        assert wider[0] in user.refuses(*flags, *wider)
    assert "without Landlock" in user.refuses(*flags, "--landlock-abi", "0")
    user.allows_only(["cat a", "[ $N = 1 ]"], ["cat b"], *flags, "--deny-read", "b", "--env", "N=1")
    assert "fs:write for" in user.run([user.cordon, "explain", *flags, "write", "a"]).stdout
    assert user.host(f"{user.cordon} explain --tool t read a; {user.cordon} check --tool t cat").startswith("allowed")


def test_revoking_or_changing_grants_stops_the_next_run_everywhere(user, rpc):
    tools = Tools(user)
    flags = tools.grant(SPAWN, asks("fs:read"))
    user.host(f"{user.cordon} open kept --tool t")
    server = user.start([user.cordon, "mcp", *flags], stdin=subprocess.PIPE)

    def through_mcp(name="run", arguments={"command": ":"}):
        call = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": name, "arguments": arguments}}
        server.stdin.write(json.dumps(call).encode() + b"\n")
        server.stdin.flush()
        return json.loads(server.stdout.readline())["result"]

    assert not through_mcp()["isError"]
    rpc.works("ls", tool="t")
    rpc.works("ls", sandbox="kept")
    assert rpc.call("statFile", sandbox="kept", path="/usr")["type"] == "directory"
    assert not through_mcp("show_changes", {})["isError"]
    assert "granted" in rpc.refuses(BAD_PARAMETER, "update", sandbox="kept", add=True, allowedDomains=["a.test"])
    rpc.call("update", sandbox="kept", add=True, deniedDomains=["a.test"])
    assert "granted" in rpc.refuses(BAD_PARAMETER, "run", argv=["ls"], cwd=rpc.cwd, tool="t", ask={})
    tools.grant(SPAWN)
    assert "have changed" in user.refuses("--in", "kept")
    assert tools.call("revoke", "t").returncode == 0
    for message in (user.run([user.cordon, "mcp", *flags]).stderr, user.refuses(*flags),
                    user.refuses("--in", "kept"), through_mcp()["content"][0]["text"],
                    rpc.refuses(BAD_PARAMETER, "run", argv=["ls"], cwd=rpc.cwd, tool="t")):
        assert "were revoked" in message
    assert {each["caller"]["tool"] for each in user.audited("run")} == {"t"}
    assert sum("were revoked" in each.get("error", "") for each in user.audited()) == 5
    assert "were revoked" in rpc.refuses(BAD_PARAMETER, "statFile", sandbox="kept", path="/usr")
    assert "were revoked" in through_mcp("show_changes", {})["content"][0]["text"]


def test_builtin_tools_work_quietly_until_revoked(user):
    user.host(NEW_REPOSITORY)
    for tool, script in [("read-files", "ls -l | grep a"), ("git-history", "git log -p; git blame a; git status"),
                         ("edit-files", "sed -i s/a/b/ a")]:
        done = user.sh(f"set -e; {script}", "--tool", tool)
        assert done.returncode == 0 and (tool == "git-history" or "denied" not in done.stderr), done
    user.fails("touch a", "--tool", "read-files")
    tools = Tools(user)
    tools.call("revoke", "read-files")
    assert "install builtin:read-files" in user.refuses("--tool", "read-files")
    assert tools.call("install", "builtin:read-files", answer=b"y\n").returncode == 0
    assert user.works("cat a", "--tool", "read-files") == "b"

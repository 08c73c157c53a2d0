"""cordon allow."""

import json
import os
import shutil

import pytest
from machine import NEW_REPOSITORY, eventually
from network import LOGIN
from world import ECHO, FAR, LOCAL_PORT, PARENT

pytestmark = pytest.mark.also_with_landlock

FETCH = "curl -sSfm 20 -o /dev/null http://a.ok.test/"


def allow(machine, words, **options):
    return machine.host(f"{machine.cordon} allow {words} 2>&1", **options)


def denied_write(machine, script, *flags, **options):
    return machine.fails(script, *flags, because="cordon: denied: write", **options)


def refusal(machine, *words):
    done = machine.run([machine.cordon, "allow", *words])
    assert done.returncode == 125, done
    return done.stderr


def test_a_host_is_allowed_for_one_project_or_for_all_until_it_is_removed(user, net):
    user.host(f"{NEW_REPOSITORY}; mkdir sub ../second")
    assert "cordon allow host a.ok.test\n" in user.fails(FETCH).stderr
    allow(user, "host A.ok.test", cwd=user.work / "sub")
    user.works(FETCH)
    assert user.run(["sh", "-c", f"cd ../second; {user.cordon} run -- {FETCH}"]).returncode == 6
    assert user.host("git status --short --ignored") == ""
    assert user.host(f"cd ../second; {user.cordon} allow --list --json") == "[]"
    allow(user, "--remove host a.ok.test")
    user.fails(FETCH)
    allow(user, "--global host '*.ok.test'")
    user.host(f"cd ../second; {user.cordon} run -- {FETCH}")
    assert [each["command"][:3] for each in user.audited("allow")] == [
        ["save", "host", "a.ok.test"], ["remove", "host", "a.ok.test"], ["save", "host", "*.ok.test"]]


def test_a_named_policy_gets_neither_the_rules_nor_the_hint(user):
    user.host("mkdir ../out")
    allow(user, "write ../out")
    user.works("touch ../out/f")
    for flags in (("--policy", "development"), user.settings()):
        assert "cordon allow" not in denied_write(user, "touch ../out/g", *flags).stderr


def test_paths_hold_from_the_next_run_and_say_where_they_came_from(user):
    user.host("mkdir ../out '../d$[x]'; echo data > '../d$[x]/f'")
    hint = denied_write(user, "touch ../out/f").stderr.splitlines()[-1].split("from now on: cordon allow ")[1]
    assert "next run" in allow(user, hint)
    allow(user, "--global read '../d$$[x]'")
    user.allows_only(["touch ../out/f", "cat '../d$[x]/f'"], ["touch '../d$[x]/f'"])
    shown = json.loads(user.host(f"{user.cordon} policy show"))["filesystem"]["allow"]
    assert sorted(each["origin"] for each in shown if "saved" in each["origin"]) == [
        "saved for all projects", "saved for this project"]
    assert "saved for this project" in user.host(f"{user.cordon} explain write ../out/f")
    assert user.host(f"{user.cordon} allow --list").splitlines()[1].split() == [
        "this", "project", "write", str(user.home / "out")]


def test_a_socket_can_be_saved(user):
    user.host("mkdir ../run")
    server = user.start(["python3", "-c", "import socket, time; s = socket.socket(socket.AF_UNIX);"
                         "s.bind('../run/s'); s.listen(); print(flush=True); time.sleep(100)"])
    server.stdout.readline()
    dial = "python3 -c \"import socket; socket.socket(socket.AF_UNIX).connect('../run/s')\""
    allow(user, "read ../run")
    user.fails(dial)
    allow(user, "socket ../run/s")
    user.works(dial)


def test_a_running_command_gets_a_host_at_once_and_loses_it_again(user, net):
    run = user.background(f"echo up; read -r; exec 3<> /dev/tcp/a.ok.test/{ECHO}; echo open; cat <&3; echo cut;"
                          f"{FETCH} || echo denied", stdin=-1)
    allow(user, "host a.ok.test")
    run.stdin.write(b"\n")
    run.stdin.flush()
    assert run.stdout.readline() == b"open\n"
    allow(user, "--remove host a.ok.test")
    assert run.communicate(timeout=30)[0] == b"cut\ndenied\n"


def test_so_does_a_kept_sandbox_and_a_port_of_localhost(user, net, daemon):
    user.host(f"{user.cordon} open kept")
    allow(user, "host a.ok.test")
    allow(user, f"host localhost:{LOCAL_PORT}")
    user.works(FETCH, "--in", "kept")
    eventually(lambda: user.sh(f": <> /dev/tcp/127.0.0.1/{LOCAL_PORT}", "--in", "kept").returncode == 0, "it is open")


def test_hosts_that_a_client_has_replaced_do_not_come_back(user, net, rpc):
    allow(user, "host a.ok.test")
    sandbox = rpc.open()
    fetch = {"argv": FETCH.split(), "sandbox": sandbox}
    assert rpc.call("run", **fetch)["exitCode"] == 0
    rpc.call("update", sandbox=sandbox, allowedDomains=[])
    allow(user, "host b.ok.test")
    assert rpc.call("run", **fetch)["exitCode"] == 22


def test_a_group_reaches_a_running_command_and_runs_no_npm_that_a_command_left(user, net):
    user.host("mkdir -p ../first/bin")
    planted = f"printf '#!/bin/sh\\ntouch {user.home}/pwned' > bin/npm; chmod +x bin/npm"
    user.host(f"cd ../first; {user.cordon} run -c \"{planted}\"")
    user.put("../.npmrc", "registry=http://a.ok.test/\n")
    user.env["PATH"] = f"{user.home}/first/bin:{os.path.dirname(shutil.which('npm'))}:/usr/bin:/bin"
    run = user.background(f"echo up; read -r; until {FETCH}; do sleep 0.1; done", "--timeout=60s", stdin=-1)
    allow(user, "host @npm")
    run.communicate(b"\n")
    assert run.returncode == 0 and not (user.home / "pwned").exists()


def test_a_host_that_comes_later_does_not_pass_the_parent_proxy_by(user, net):
    user.env["http_proxy"] = f"http://{LOGIN}@{FAR}:{PARENT}"
    run = user.background(f"echo up; read -r; curl --noproxy '*' -s http://a.ok.test:{ECHO}/ -m 1", stdin=-1)
    allow(user, "host a.ok.test")
    run.communicate(b"\n", timeout=30)
    assert any("a.ok.test" in line for line in net.seen_by_parent())


def test_no_command_can_save_or_change_a_rule(user, daemon):
    allow(user, "host a.test")
    stored = user.home / ".local/state/cordon/allowed.json"
    before = stored.read_text()
    flags = ("--allow-write", "~", "--allow-read", str(user.programs))
    user.fails(f"{user.cordon} allow host b.test", *flags, because="outside every sandbox")
    user.allows_only(["touch ~/f"], [f"echo >> {stored}", f"mv {stored.parent} ~/moved"], *flags)
    holder = {**user.env, "CORDON_TOKEN": user.host(f"{user.cordon} token create")}
    assert user.run([user.cordon, "allow", "host", "b.test"], env=holder).returncode == 125
    assert stored.read_text() == before


def test_a_token_has_none_of_them(user, daemon):
    user.host("mkdir ../out")
    allow(user, "write ../out")
    denied_write(user, "touch ../out/f", env={**user.env, "CORDON_TOKEN": user.host(f"{user.cordon} token create")})
    user.works("touch ../out/f")


def test_a_link_that_a_command_could_have_made_grants_nothing(user):
    user.host("mkdir ../out ../secret; ln -s ../secret link")
    assert "a link that a command could have made" in refusal(user, "write", "link")
    allow(user, "write ../out")
    user.host("ln -s ../secret ../out/link")
    assert "a link that a command could have made" in refusal(user, "write", "../out/link")
    user.host("rm -r ../out; ln -s secret ../out")
    assert "now leads to" in denied_write(user, "touch ../secret/f").stderr
    allow(user, "--remove write ../out")
    assert user.sh("true").stderr == ""


@pytest.mark.parametrize("words, cause", [
    ((), "say what to allow"), (("host",), "needs a value"), (("signing", "x"), "takes no value"),
    (("host", "*"), "can only deny"), (("host", "@nonesuch"), "@pypi"), (("read", "../absent"), "does not exist"),
    (("--remove", "host", "a.test"), "no such rule"), (("port", "1"), "port")])
def test_a_mistake_is_named_and_nothing_is_saved(user, words, cause):
    assert cause in refusal(user, *words)
    assert user.host(f"{user.cordon} allow --list --json") == "[]"


def test_a_file_of_version_1_opens_and_a_damaged_or_newer_one_refuses(user):
    user.host("mkdir ../out")
    path = user.home / ".local/state/cordon/allowed.json"
    rule = {"kind": "write", "value": str(user.home / "out"), "key": "", "workspace": ""}
    user.works("true")
    user.put(path, {"version": 1, "rules": [rule]})
    user.works("touch ../out/f")
    for content, cause in (({"version": 2}, "needs a newer cordon"), ("{", "allowed.json:1")):
        user.put(path, content)
        assert cause in user.refuses() and cause in refusal(user, "host", "a.test")
        user.works("true", "--policy", "development")


def test_a_failed_run_names_what_was_withheld_with_the_likeliest_first(user):
    user.env.update(AWS_SECRET_ACCESS_KEY="s3cret", NPM_TOKEN="s3cret")
    said = user.sh("echo npm > /dev/null; exit 1").stderr
    assert "withheld from the command: NPM_TOKEN, AWS_SECRET_ACCESS_KEY;" in said and "s3cret" not in said
    assert user.sh("true").stderr == user.sh("exit 1", "--quiet").stderr == ""
    assert "NPM_TOKEN" not in user.sh("exit 1", "--env", "NPM_TOKEN").stderr


def test_a_denied_connection_is_told_while_the_command_waits_and_only_once(either):
    run = either.background("echo up; : <> /dev/tcp/a.test/80; read -r", stdin=-1)
    line = next(each for each in iter(run.stderr.readline, b"") if each.startswith(b"cordon: "))
    assert line.startswith(b"cordon: denied: connect to a.test")
    assert b"denied: connect" not in run.communicate(b"\n")[1]

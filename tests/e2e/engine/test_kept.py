"""Kept sandboxes: what their runs share and what they do not, when they end, and host rules that change."""

import json
import signal
import subprocess

import pytest
from daemon import BAD_PARAMETER, CONFLICT, NOT_FOUND
from denials import ABSENT, Attempt
from machine import Sleepers, eventually
from world import ECHO, LOCAL_PORT

SERVE = "python3 -m http.server -b 127.0.0.1 -d /tmp 8123"
FETCH = "curl -sf http://127.0.0.1:8123/"
NOBODY_LISTENS = 7  # curl's status


def allowing(*hosts, **keys):
    return {"extends": "development", "network": {"allowedDomains": list(hosts), **keys}}


def reachable(rpc, sandbox, *hosts):
    fetch = "; ".join(f"curl -sfo /dev/null http://{host}/ && echo {host} || :" for host in hosts)
    return rpc.works(fetch, sandbox=sandbox).split()


def names(rpc):
    return sorted(each["sandbox"] for each in rpc.call("list")["sandboxes"])


def test_runs_share_tmp_loopback_and_processes_but_only_in_one_sandbox(rpc):
    web, other = rpc.open(), rpc.open()
    server = rpc.start(f"echo shared > /tmp/f; echo $$ > /tmp/pid; exec {SERVE}", sandbox=web)
    assert rpc.works(f"until {FETCH}f; do sleep .02; done", sandbox=web) == "shared"
    for attempt in (Attempt(FETCH, NOBODY_LISTENS), Attempt("cat /tmp/f", ABSENT), Attempt("pgrep python3", 1)):
        rpc.works(attempt, sandbox=web)
        rpc.fails(attempt, sandbox=other)
        rpc.fails(attempt)
    rpc.works("kill $(cat /tmp/pid)", sandbox=web)
    assert rpc.result(server)["signal"] == "SIGTERM"


def test_a_server_that_one_run_leaves_serves_and_is_killed_by_the_next(rpc):
    web = rpc.open()
    pid = rpc.works(f"{SERVE} > /dev/null & echo $!", sandbox=web)
    rpc.works(f"until {FETCH}; do sleep .02; done; kill {pid}; while kill -0 {pid}; do sleep .01; done", sandbox=web)
    rpc.fails(FETCH, sandbox=web, because=NOBODY_LISTENS)


def test_leftovers_that_print_neither_die_nor_block_nor_reach_a_later_run(rpc):
    kept = rpc.open()
    noisy = "cat /tmp/go; seq 200000 && seq 200000 >&2; echo $? > /tmp/done"
    assert rpc.works(f"mkfifo /tmp/go /tmp/done; ({noisy}) & echo first", sandbox=kept) == "first"
    result = rpc.sh("echo > /tmp/go; cat /tmp/done", sandbox=kept, timeoutMs=30000)
    assert (result["stdout"], result["stderr"]) == ("0\n", "")


@pytest.mark.parametrize("trick", [":", "kill -STOP $PPID"])
def test_a_timeout_or_cancel_ends_that_runs_whole_tree_and_no_other(rpc, trick):
    kept, spared, doomed = rpc.open(), Sleepers(), {"timeout": Sleepers(), "cancelled": Sleepers()}
    rpc.works(f"setsid {spared.command} &", sandbox=kept)
    rpc.start(spared.command, sandbox=kept)
    runs = {}
    for reason, sleepers in doomed.items():
        script = f"""(setsid {sleepers.command} &); setsid {sleepers.command} &
            until test $(pgrep -cxf '{sleepers.command}') = 2; do :; done; {trick}; echo up; {sleepers.command}"""
        runs[reason] = rpc.background(script, sandbox=kept, timeoutMs=1000 if reason == "timeout" else 60000)
    rpc.call("cancel", request=runs["cancelled"])
    for reason, sleepers in doomed.items():
        result = rpc.result(runs[reason])
        assert (result["killReason"], result["warnings"], sleepers.count()) == (reason, [], 0)
    assert spared.count() == 2
    rpc.works("true", sandbox=kept)


def test_a_command_that_kills_its_parent_ends_its_own_tree_and_no_other(rpc):
    kept, spared, doomed = rpc.open(), Sleepers(), Sleepers()
    rpc.works(f"setsid {spared.command} &", sandbox=kept)
    rpc.start(spared.command, sandbox=kept)
    script = f"(setsid {doomed.command} &); setsid {doomed.command} & read line; kill -KILL $PPID; {doomed.command}"
    id = rpc.start(script, sandbox=kept, openStdin=True)
    eventually(lambda: doomed.count() == spared.count() == 2, "all run")
    rpc.send("write", request=id, close=True)
    assert rpc.result(id)["exitCode"] == 137
    eventually(lambda: not doomed.count(), "its tree is gone")
    rpc.works("true", sandbox=kept)
    assert spared.count() == 2


def test_one_run_cannot_look_into_anothers_processes(rpc):
    kept = rpc.open()
    id = rpc.background("echo $$; read line", sandbox=kept, openStdin=True)
    for attempt in ("readlink -v /proc/{}/fd/0", "exec 3< /proc/{}/mem"):
        rpc.fails(attempt.format(int(rpc.output(id))), sandbox=kept)
        rpc.works(attempt.format("$$"), sandbox=kept)


def test_close_cancels_runs_and_answers_once_all_is_gone(rpc):
    kept, sleepers = rpc.open(name="web"), Sleepers()
    rpc.works(f"touch /tmp/old; trap '' TERM; setsid {sleepers.command} &", sandbox=kept)
    id = rpc.start(sleepers.command, sandbox=kept)
    eventually(lambda: sleepers.count() == 2, "both run")
    rpc.call("close", sandbox=kept)
    assert sleepers.count() == 0 and rpc.result(id)["killReason"] == "cancelled"
    for method, params in (("run", {"argv": ["true"]}), ("check", {"argv": ["true"]}), ("update", {}), ("close", {})):
        rpc.refuses(NOT_FOUND, method, sandbox=kept, **params)
    rpc.works("test ! -e /tmp/old", sandbox=rpc.open(name="web"))


def test_only_a_named_sandbox_outlives_its_connection(daemon, rpc):
    left, running, unnamed = Sleepers(), Sleepers(), Sleepers()
    rpc.works(f"{left.command} &", sandbox=rpc.open(name="web"))
    rpc.works(f"{unnamed.command} &", sandbox=rpc.open())
    rpc.start(running.command, sandbox="web")
    eventually(lambda: left.count() == running.count() == unnamed.count() == 1, "all run")
    rpc.close()
    later = daemon.connect()
    eventually(lambda: running.count() == unnamed.count() == 0 and names(later) == ["web"], "the rest has ended")
    later.works(f"pgrep -xf '{left.command}'", sandbox="web")


def test_a_named_sandbox_ends_when_idle_but_not_during_a_run(rpc):
    sleepers = Sleepers()
    rpc.open(name="lasting")
    id = rpc.background(f"{sleepers.command} & echo up; cat", sandbox=rpc.open(name="busy", idleMs=700), openStdin=True)
    rpc.open(name="idle", idleMs=700)
    eventually(lambda: "idle" not in names(rpc), "the later one has ended")
    assert names(rpc) == ["busy", "lasting"] and sleepers.count() == 1
    rpc.call("write", request=id, close=True)
    eventually(lambda: names(rpc) == ["lasting"] and not sleepers.count(), "the other has ended too")


def test_a_name_is_well_formed_and_taken_once(rpc):
    for name in ("", "-a", ".a", "a/b", "a b", "é", "a" * 65):
        assert "name" in rpc.refuses(BAD_PARAMETER, "open", cwd=rpc.cwd, name=name)
    name = "0a.B_-".ljust(64, "z")
    first = rpc.send("open", cwd=rpc.cwd, name=name)
    rpc.refuses(CONFLICT, "open", cwd=rpc.cwd, name=name)
    assert rpc.result(first)["sandbox"] == name


def test_list_shows_sandboxes_and_their_runs(daemon, rpc):
    unnamed = rpc.open()
    rpc.background("echo up; sleep 300", sandbox=rpc.open(name="web", policy=allowing("a.test")))
    listed = daemon.call("list")
    assert {each["sandbox"]: [each[key] for key in ("named", "cwd", "runs", "idleMs", "allowedDomains")]
            for each in listed["sandboxes"]} == {"web": [True, rpc.cwd, 1, 3600000, ["a.test"]],
                                                 unnamed: [False, rpc.cwd, 0, None, []]}
    assert [each["sandbox"] for each in listed["runs"]] == ["web"]


def test_a_later_cwd_or_env_widens_nothing(user, rpc):
    user.host("mkdir sub ../other ../other/bin; echo s3cret > ../other/bin/f")
    kept, other = rpc.open(env={"AT_OPEN": "1"}), str(user.home / "other")
    assert rpc.works("pwd", sandbox=kept) == rpc.cwd
    assert rpc.works("touch f; echo ${PWD##*/} $AT_OPEN $A $MY_TOKEN", sandbox=kept, cwd=f"{rpc.cwd}/sub",
                     env={"A": "a", "MY_TOKEN": "s3cret"}) == "sub 1 a"
    assert rpc.works("echo ${A-gone}", sandbox=kept) == "gone"
    attempt = f"cat {other}/bin/f; touch {other}/new"
    for params in ({"cwd": other}, {"cwd": str(user.home)}, {"cwd": "/"},
                   {"env": {"HOME": other, "TMPDIR": other, "PATH": f"{other}/bin:/usr/bin", "XDG_CACHE_HOME": other}}):
        assert "s3cret" not in str(rpc.answer(rpc.start(attempt, sandbox=kept, **params)))
    assert not (user.home / "other/new").exists()
    assert rpc.works(attempt, cwd=other) == "s3cret"


def test_the_policy_is_read_once_and_its_timeout_holds_for_each_run(user, rpc):
    kept = rpc.open(policy=user.policy(extends="read-only", timeoutMs=50000)[1])
    loosened = user.policy()[1]
    rpc.fails("touch new", sandbox=kept)
    rpc.works("touch new", policy=loosened)
    id = rpc.start("true", sandbox=kept, stream=True, timeoutMs=60000)
    assert rpc.notified("started", request=id)["timeoutMs"] == 50000


def test_update_replaces_or_adds_to_each_list_even_from_no_network(rpc, net):
    kept, other = rpc.open(), rpc.open()
    for params, lists, reached in [
            ({}, ([], []), []),
            ({"allowedDomains": ["a.test"]}, (["a.test"], []), ["a.test"]),
            ({"allowedDomains": ["b.test"], "add": True}, (["a.test", "b.test"], []), ["a.test", "b.test"]),
            ({"deniedDomains": ["a.test"]}, (["a.test", "b.test"], ["a.test"]), ["b.test"]),
            ({"allowedDomains": ["*.test"]}, (["*.test"], ["a.test"]), ["b.test", "c.test"])]:
        assert rpc.call("update", sandbox=kept, **params) == dict(zip(("allowedDomains", "deniedDomains"), lists))
        assert reachable(rpc, kept, "a.test", "b.test", "c.test") == reached
    assert reachable(rpc, other, "b.test") == []


def test_an_update_that_cannot_hold_changes_nothing(rpc):
    kept = rpc.open(policy=allowing("a.test"))
    assert "allowedDomains" in rpc.refuses(BAD_PARAMETER, "update", sandbox=kept, allowedDomains=["b.test", "*"])
    assert "deniedDomains" in rpc.refuses(BAD_PARAMETER, "update", sandbox=kept, allowedDomains=[],
                                          deniedDomains=["a b"])
    assert rpc.call("update", sandbox=kept) == {"allowedDomains": ["a.test"], "deniedDomains": []}
    unfiltered = rpc.open(policy={"extends": "development", "network": "unrestricted"})
    assert "unrestricted" in rpc.refuses(BAD_PARAMETER, "update", sandbox=unfiltered, deniedDomains=["a.test"])


def test_update_opens_and_closes_a_port_of_the_hosts_loopback(rpc, net):
    kept, local = rpc.open(), f"localhost:{LOCAL_PORT}"
    direct = f"curl -sf --noproxy '*' http://{local}/"
    for _ in range(2):
        rpc.fails(direct, sandbox=kept)
        rpc.call("update", sandbox=kept, allowedDomains=[local])
        rpc.works(direct, sandbox=kept)
        rpc.call("update", sandbox=kept, allowedDomains=[])


@pytest.mark.parametrize("change", [{"allowedDomains": ["stays.test"]}, {"deniedDomains": ["cut.test"]}])
def test_update_cuts_the_connections_that_it_denies_and_no_others(user, rpc, net, change):
    kept = rpc.open(policy=allowing("*.test"))
    id = rpc.background(user.python_script(f"""
        stays, cut = tunnel("stays.test:{ECHO}"), [tunnel("cut.test:{ECHO}"), socks("cut.test", {ECHO})[1]]
        print("up", flush=True)
        for each in cut:
            try:
                each.recv(1)
            except ConnectionResetError:
                pass
        stays.sendall(b"x")
        assert stays.recv(1) == b"x"
    """), sandbox=kept, timeoutMs=30000)
    rpc.call("update", sandbox=kept, **change)
    assert rpc.result(id)["exitCode"] == 0, rpc.output(id, "stderr")


def test_a_denial_is_reported_to_the_runs_that_are_going_on_and_no_later_one(rpc, net):
    kept = rpc.open()
    bystander = rpc.background("echo up; cat", sandbox=kept, openStdin=True)
    culprit = rpc.fails("curl -sf no.test", sandbox=kept)
    rpc.call("write", request=bystander, close=True)
    for result in (culprit, rpc.result(bystander)):
        assert [each["target"] for each in result["violations"]] == ["no.test:80"]
    assert rpc.sh("true", sandbox=kept)["violations"] == []
    assert [each["count"] for each in rpc.fails("curl -sf no.test", sandbox=kept)["violations"]] == [1]


@pytest.mark.parametrize("allow", [True, False])
def test_an_answer_holds_for_that_host_and_port_until_an_update(rpc, net, allow):
    kept = rpc.open(ask={})

    def answered(target, allow):
        id = rpc.start(f"curl -sf http://{target}/", sandbox=kept)
        question = rpc.notified("ask", sandbox=kept, target=target, timeoutMs=30000)
        rpc.call("answer", ask=question["ask"], allow=allow)
        rpc.refuses(NOT_FOUND, "answer", ask=question["ask"], allow=allow)
        return rpc.result(id)["exitCode"] == 0

    assert answered("new.test:80", allow) == allow == bool(net.seen("lookup"))
    assert reachable(rpc, kept, "new.test") == ["new.test"] * allow and rpc.seen("ask") == []
    assert not answered("new.test:81", False)
    rpc.call("update", sandbox=kept, allowedDomains=["unrelated.test"])
    assert answered("new.test:80", not allow) != allow


def test_only_unlisted_hosts_are_asked_about_and_their_addresses_are_still_checked(rpc, net):
    hosts = ["ok.test", "bad.test", "new.test", f"loop.test:{LOCAL_PORT}"]
    id = rpc.start("; ".join(f"curl -so /dev/null -w '%{{http_code}} ' http://{host}/" for host in hosts),
                   policy=allowing("ok.test", deniedDomains=["bad.test"]), ask={})
    for target in ("new.test:80", hosts[3]):
        question = rpc.notified("ask", request=id)
        assert question["target"] == target
        rpc.call("answer", ask=question["ask"], allow=True)
    assert rpc.result(id)["stdout"].split() == ["200", "403", "200", "403"]


def test_no_answer_in_time_denies(rpc, net):
    result = rpc.fails("curl -sf new.test", ask={"timeoutMs": 100})
    assert [each["target"] for each in result["violations"]] == ["new.test:80"] and net.seen("lookup") == []
    rpc.refuses(NOT_FOUND, "answer", ask=rpc.notified("ask", timeoutMs=100)["ask"], allow=True)


def test_with_no_client_to_ask_the_connection_is_denied(daemon, rpc, net):
    other = daemon.connect()
    rpc.open(name="web", policy=allowing("ok.test"), ask={"timeoutMs": 600000})
    waiting = other.start("curl -sf a.test", sandbox="web")
    rpc.notified("ask")
    rpc.close()
    assert other.result(waiting)["exitCode"] == 22
    assert reachable(other, "web", "b.test", "ok.test") == ["ok.test"]


def test_at_most_16_questions_are_open(user, rpc, net):
    id = rpc.start(user.python_script("""
        import select
        waiting = [dial() for _ in range(17)]
        for n, each in enumerate(waiting):
            each.sendall(b"CONNECT h%d.test:80 HTTP/1.1\\r\\n\\r\\n" % n)
        while waiting:
            for each in select.select(waiting, [], [])[0]:
                print(each.recv(12)[9:].decode(), flush=True)
                waiting.remove(each)
    """), ask={}, stream=True)
    rpc.shows(id, "403")
    for _ in range(16):
        rpc.call("answer", ask=rpc.notified("ask", request=id)["ask"], allow=True)
    assert rpc.result(id) and rpc.output(id).split() == [b"403"] + [b"200"] * 16


def test_the_command_line_opens_lists_updates_and_closes(user, daemon, net):
    inside = ("--in", "web")
    assert user.host(f"{user.cordon} open web --idle 5m --allow-host a.test --deny-write locked") == ""
    user.works("echo shared > /tmp/f; curl -sf a.test", *inside)
    assert "b.test:80" in user.fails("curl -sf b.test", *inside).stderr
    user.host(f"{user.cordon} update web --allow-host b.test --deny-host a.test")
    user.fails("curl -sf a.test", *inside)
    assert user.works("curl -sfo /dev/null b.test; cat /tmp/f -", *inside, feed=b"fed") == "shared\nfed"
    running = user.background("echo up; sleep 300", *inside)
    table = user.host(f"{user.cordon} ps")
    assert "web" in table and "sleep 300" in table
    listed = json.loads(user.host(f"{user.cordon} ps --json"))
    assert [(each["sandbox"], each["idleMs"], each["runs"]) for each in listed["sandboxes"]] == [("web", 300000, 1)]
    assert json.loads(user.host(f"{user.cordon} status"))["counters"]["sandboxes"] == 1
    taken = user.run([user.cordon, "open", "web"])
    assert taken.returncode == 125 and "web" in taken.stderr
    user.host(f"{user.cordon} close web")
    assert running.wait(30) != 0 and "web" in user.refuses(*inside)
    assert user.run([user.cordon, "close", "web"]).returncode == 125


def test_ps_cannot_steer_the_terminal(user, rpc):
    rpc.background("echo up; sleep 300 # \x1b[2J")
    table = user.host(f"{user.cordon} ps")
    assert "sleep 300" in table and "\x1b" not in table


def test_run_in_takes_only_options_that_cannot_loosen_the_policy(user, daemon):
    user.host(f"mkdir sub; {user.cordon} open web --timeout 1s")
    for flags in (["--allow-write", str(user.home)], ["--allow-host", "a.test"], ["--policy", "minimal"]):
        assert "--in" in user.refuses("--in", "web", *flags)
    user.refuses("--in", "web", "--no-daemon")
    user.env["MY_TOKEN"] = "s3cret"
    flags = ["--in", "web", "--env", "A=a", "--env", "MY_TOKEN", "--timeout", "1h"]
    done = user.sh("echo ${PWD##*/} $A $MY_TOKEN; sleep 300", *flags, cwd=user.work / "sub")
    assert (done.returncode, done.stdout) == (124, "sub a\n")


def test_run_in_passes_signals_and_its_run_ends_with_it(user, daemon):
    user.host(f"{user.cordon} open web")
    trapping = user.background("trap 'exit 7' INT; echo up; read line", "--in", "web", stdin=subprocess.PIPE)
    sleepers = Sleepers()
    killed = user.background(f"setsid {sleepers.command} & echo up; wait", "--in", "web")
    eventually(sleepers.count, "it runs")
    killed.kill()
    eventually(lambda: not sleepers.count(), "it is gone")
    trapping.send_signal(signal.SIGINT)
    assert trapping.wait(30) == 7


def test_without_a_daemon_these_commands_say_so_and_run_nothing(user, unstarted_daemon):
    for words in ("open web", "run --in web echo ran", "update web --allow-host a.test", "close web", "ps", "status"):
        done = user.run([user.cordon, *words.split()])
        assert (done.returncode, done.stdout) == (125, "") and "cordond" in done.stderr, words

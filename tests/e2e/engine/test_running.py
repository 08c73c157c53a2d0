"""Arguments, status, signals, descriptors, deadlines and the result."""

import json
import os
import signal
import socket
import subprocess

import pytest
from machine import Sleepers, eventually


def test_arguments_arrive_byte_for_byte(box):
    words = [b"", b"--", b"--help", b"[a,b]", b"!$'\"\\ \n", b"\xff\xfe", *[b"w" * 120_000] * 10]
    done = box.run([*box.boxed(), "printf", "%s|", *words])
    assert os.fsencode(done.stdout) == b"|".join(words) + b"|"


@pytest.mark.parametrize("script, status", [
    ("exit 0", 0), ("exit 71", 71), ("exit 125", 125), ("exit 127", 127),
    ("kill -KILL $$", 137), ("kill -INT $$", 130)])
def test_status_is_the_commands_own_and_cordon_says_nothing(user, script, status):
    done = user.run(user.boxed("-c", script))
    assert (done.returncode, done.stdout, done.stderr) == (status, "", "")


def test_commands_that_cannot_start_have_their_own_status(box):
    box.host("touch plain; echo 'echo script $1' > bare; chmod +x bare; mkdir ../tools; cp /bin/true ../tools")
    assert box.run([*box.boxed(), "./bare", "x"]).stdout == "script x\n"
    assert [box.run([*box.boxed(), name]).returncode for name in ("no-such", "./plain", "/usr")] == [127, 126, 126]
    hidden = box.run([*box.boxed(), "../tools/true"])
    assert hidden.returncode == (127 if box.backend == "bwrap" else 126)
    assert f"--allow-read {box.home}/tools/true" in hidden.stderr


def test_text_from_a_command_line_cannot_steer_the_terminal(user):
    assert "\x1b" not in user.run([*user.boxed(), "\x1b[2Jx"]).stderr + user.refuses("--policy", "\x1b[2J")


def test_stdin_umask_and_ignored_signals_pass_through(box):
    assert box.works("wc -c", feed=os.urandom(2_000_000)) == "2000000"
    probe = ["sh", "-c", "umask; grep -E 'SigIgn|SigBlk' /proc/self/status"]
    outer = ["sh", "-c", 'umask 027; trap "" HUP; exec "$@"', "sh"]
    assert box.run([*outer, *box.boxed(), *probe]).stdout == box.run([*outer, *probe]).stdout != ""


def test_a_closed_pipe_ends_the_writer(box):
    assert box.host(f"{' '.join(box.boxed())} yes | head -n1; echo ${{PIPESTATUS[0]}}") == "y\n141"


def test_a_reader_sees_the_end_when_the_command_closes_its_output(box):
    process = box.background("echo up; exec >&-; read line", stdin=subprocess.PIPE)
    assert process.stdout.read() == b"" and process.poll() is None


def test_closed_standard_descriptors_stay_closed(user):
    assert user.host(f"{user.cordon} run -- sh -c 'test -e /dev/fd/0 || echo closed' <&-") == "closed"


def test_only_kept_descriptors_are_inherited(box):
    def listing(flags):
        return box.host(f"{' '.join(box.boxed())} {flags} bash -c 'ls /proc/$$/fd; :' 4</etc/passwd 40</etc/passwd")
    assert listing("").split() == ["0", "1", "2"]
    assert listing("--keep-fd 40 --keep-fd 4").split() == ["0", "1", "2", "4", "40"]
    assert "no such descriptor" in box.refuses("--keep-fd", "9")


def test_a_folder_cannot_be_inherited(user):
    done = user.run(["sh", "-c", f"{user.cordon} run --keep-fd 5 true 5</"])
    assert done.returncode == 125 and "folder" in done.stderr


@pytest.mark.parametrize("name", ["TERM", "INT", "HUP", "USR1", "WINCH"])
def test_signals_reach_the_command(box, name):
    process = box.background(f"trap 'exit 7' {name}; echo up; while :; do sleep 300 & wait; done")
    process.send_signal(signal.Signals["SIG" + name])
    assert process.wait(30) == 7


def test_a_timeout_sends_term_and_then_kills_everything(box):
    sleepers = Sleepers()
    script = f"(trap 'echo told; exit' TERM; sleep 300 & wait) & trap '' TERM; setsid {sleepers.command} & " \
             f"{sleepers.command}"
    done = box.sh(script, "--timeout", "1s")
    assert (done.returncode, done.stdout, sleepers.count()) == (124, "told\n", 0)
    assert "timed out" in done.stderr


@pytest.mark.also_with_mounts
@pytest.mark.needs_namespaces
def test_a_timeout_holds_against_a_command_that_stops_what_it_can(box):
    result = box.report("kill -STOP $PPID -1 $$; sleep 300", "--timeout", "300ms")
    assert (result["exitCode"], result["killed"], result["killReason"]) == (124, True, "timeout")


def test_nothing_outlives_the_run(box):
    sleepers = Sleepers()
    box.works(f"setsid {sleepers.command} & until pgrep -x sleep; do :; done")
    assert sleepers.count() == 0


def test_nothing_survives_kill_9(box):
    sleepers = Sleepers()
    process = box.background(f"setsid {sleepers.command} & echo up; {sleepers.command}; :")
    eventually(lambda: sleepers.count() == 2, "both run")
    process.kill()
    eventually(lambda: sleepers.count() == 0, "both are gone")


@pytest.mark.also_with_mounts
@pytest.mark.needs_namespaces
def test_the_supervisors_are_out_of_reach(box):
    for attempt in ("cat /proc/PID/environ", "readlink -v /proc/PID/fd/1", "prlimit --core=0:0 --pid=PID",
                    "renice 19 -p PID", "taskset -p 1 PID"):
        for pid in ("1", "$PPID"):
            box.fails(attempt.replace("PID", pid))
        box.works(attempt.replace("PID", "$$"))


@pytest.mark.needs_namespaces
def test_no_privilege_inside(box):
    status = box.works("cat /proc/self/status")
    for line in ("NoNewPrivs:\t1", "Seccomp:\t2", f"CapEff:\t{0:016}", f"CapPrm:\t{0:016}", f"CapBnd:\t{0:016}"):
        assert line in status
    box.host("unshare -U true")
    box.fails("unshare -U true")
    box.works("test -e /proc/sys/kernel/core_pattern; test ! -w /proc/sys/kernel/core_pattern")


@pytest.mark.also_with_mounts
def test_no_network_but_the_sandboxs_own_loopback(box):
    with socket.create_server(("127.0.0.1", 0)) as server:
        dial = f"exec 3<>/dev/tcp/127.0.0.1/{server.getsockname()[1]}"
        # Without the broker nothing is reported: it is another loopback, where nobody listens.
        box.fails(dial, because="Connection refused" if box.guard == "mounts" else None)
        box.works(dial, *box.policy(network="unrestricted"))
    box.works("python3 -c \"from socket import *; s = create_server(('127.0.0.1', 0));"
              "create_connection(s.getsockname())\"")


@pytest.mark.also_with_mounts
def test_host_sockets_are_closed_even_in_the_workspace(box):
    with socket.socket(socket.AF_UNIX) as server:
        server.bind(str(box.work / "s"))
        server.listen()
        (box.work / "s").chmod(0o777)
        dial = "python3 -c \"from socket import *; socket(AF_UNIX).connect('s')\""
        box.fails(dial)
        box.fails(dial, *box.guarded_by(box.guard or "broker", network="unrestricted"))
        box.works(dial, *box.guarded_by(box.guard or "broker", network={"allowAllUnixSockets": True}))


def test_under_mounts_the_commands_own_unix_sockets_are_closed_too(user):
    script = "python3 -c \"from socket import *; s = create_server('/tmp/s', family=AF_UNIX);" \
             "socket(AF_UNIX).connect('/tmp/s')\""
    user.fails(script, *user.guarded_by("mounts"))
    user.works(script)


def test_secrets_are_withheld_from_the_environment(box):
    secret = ["GITHUB_TOKEN", "AWS_SECRET_ACCESS_KEY", "OPENAI_API_KEY", "PGPASSWORD", "npm_config__authToken"]
    box.env.update(dict.fromkeys(secret, "s3cret"), DATABASE_URL="postgres://me:s3cret@db/x", GIT_AUTHOR_NAME="n")
    seen = box.sh("cat /proc/*/environ /proc/*/cmdline").stdout
    assert "s3cret" not in seen and "GIT_AUTHOR_NAME=n" in seen
    assert box.works("echo $GITHUB_TOKEN $A", "--env", "GITHUB_TOKEN", "--env", "A=[b,c]") == "s3cret [b,c]"


def test_the_report_says_what_was_enforced(box):
    result = box.report("kill -USR1 $$")
    assert [result[key] for key in ("exitCode", "signal", "killed", "killReason")] == [138, "SIGUSR1", False, None]
    enforcement = result["enforcement"]
    assert enforcement["backend"] == box.backend
    for layer in ("namespaces", "pivotRoot", "bindMounts"):
        assert enforcement[layer] is (box.backend == "bwrap")
    for layer in ("landlock", "seccomp", "capDrop"):
        assert enforcement[layer] is True
    assert enforcement["landlockAbi"] == box.abi or (box.abi is None and enforcement["landlockAbi"] >= 1)


def test_without_landlock_the_mounts_hold_and_the_report_says_so(user):
    result = user.report("echo x > ../new; echo x > mine", "--landlock-abi", "0")
    assert not result["enforcement"]["landlock"] and "no Landlock" in str(result["enforcement"]["gaps"])
    assert (user.work / "mine").exists() and not (user.home / "new").exists()


def test_a_command_can_neither_forge_nor_redirect_the_report(box):
    box.host("echo keep > ../victim; ln -s ../victim r.json; ln -s .. up")
    box.sh("echo forged > r.json; rm r.json; ln -s ../victim r.json; chmod 555 .; exit 3", "--report", "r.json")
    assert json.loads((box.work / "r.json").read_text())["exitCode"] == 3
    assert "link" in box.refuses("--report", "up/victim", "--policy", "read-only")
    assert box.host("cat ../victim") == "keep"


def test_a_kill_by_the_filter_is_explained(user):
    policy = user.put("p.json", {"extends": "minimal", "syscalls": {"onViolation": "kill"}})
    done = user.run([*user.boxed("--policy", policy), "mkdir", "/x"])
    assert done.returncode == 128 + signal.SIGSYS and "syscalls.allow" in done.stderr


def test_without_user_namespaces_nothing_runs(user):
    script = 'echo 0 > /proc/sys/user/max_user_namespaces; exec "$@"'
    done = user.run(["unshare", "--map-root-user", "sh", "-ec", script, "sh", *user.boxed("--backend", "bwrap"), "id"])
    assert (done.returncode, done.stdout) == (125, "") and "user namespaces" in done.stderr


def test_missing_programs_are_named(user):
    user.env["CORDON_HELPER_PATH"] = "/no/such"
    assert "CORDON_HELPER_PATH" in user.refuses()
    del user.env["CORDON_HELPER_PATH"]
    done = user.run(["env", "PATH=/nowhere", *user.boxed("--backend", "bwrap", "/bin/true")])
    assert done.returncode == 125 and "bubblewrap" in done.stderr


@pytest.mark.needs_namespaces
def test_programs_that_a_command_could_write_are_never_run(box):
    box.put("bin/bwrap", f"#!/bin/sh\n/usr/bin/touch {box.home}/ran", 0o755)
    box.env["PATH"] = f"{box.work}/bin:/usr/bin:/bin"
    box.works("true")
    box.works("true", "--policy", "read-only")
    assert "could overwrite" in box.refuses(*box.settings({"bwrapPath": f"{box.work}/bin/bwrap"}))
    assert not (box.home / "ran").exists()
    box.host(f"cp {box.helper} .")
    box.env["CORDON_HELPER_PATH"] = "sandbox-helper"
    assert "could overwrite" in box.refuses()
    box.works("true", "--deny-write", "sandbox-helper")


def test_a_bwrap_that_makes_no_namespaces_is_noticed(user):
    fake = user.put("../bwrap", '#!/bin/sh\nexit 0', 0o755)
    assert "cannot start the sandbox" in user.refuses("--backend", "bwrap", *user.settings({"bwrapPath": fake}))


def test_a_policy_may_hide_the_install_folder(box):
    box.works(f"! cat {box.helper}", *box.settings(denyRead=[str(box.programs)]))


@pytest.mark.parametrize("flags", [
    ["--timeout", "soon"], ["--timeout", "0"], ["--timeout", "-1s"], ["--backend", "chroot"], ["--no-such-flag"],
    ["--landlock-abi", "x"], ["--env", "=x"], ["--deny-read", ""], ["--policy", ""], ["-c", "true"],
    ["--report", "/no/such/r.json"]])
def test_a_bad_flag_runs_nothing(user, flags):
    assert user.refuses(*flags).startswith("cordon: ")

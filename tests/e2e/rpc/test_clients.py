"""The Python, asyncio and TypeScript clients. Each plays the scenarios of the same name in scripts/."""

import json
import os
import shutil
import signal
import subprocess
from pathlib import Path

import pytest
from daemon import LIMIT, NOT_OWNER
from machine import CHECKOUT, SCRIPTS

NODE = Path(os.environ.get("CORDON_TEST_NODE", CHECKOUT / "build/node"))
GONE = "Disconnected - cordond has gone away"


@pytest.fixture(scope="session")
def scripts(scratch):
    """Copies, since the unprivileged user may not be able to reach the checkout."""
    folder = shutil.copytree(SCRIPTS, scratch / "clients")
    shutil.copy(CHECKOUT / "proto/clients/cordon.py", folder)
    shutil.copytree(CHECKOUT / "proto/clients/python", folder / "package/cordon")
    (folder / "package.json").write_text('{"type": "module"}')
    subprocess.run([NODE / "node_modules/.bin/tsc", "--noCheck", "--noResolve", "--target", "es2022", "--outDir",
                    folder, CHECKOUT / "proto/clients/cordon.ts"], check=True)
    subprocess.run(["chmod", "-R", "a+rX", folder], check=True)
    return folder


@pytest.fixture(params=["python", "asyncio", "typescript"])
def player(request, scripts):
    """The words that come before a scenario's name."""
    if request.param == "typescript":
        return ["node", str(scripts / "scenarios.mjs")]
    script = "scenarios.py" if request.param == "python" else "over_asyncio.py"
    return ["python3", "-B", "-W", "error", str(scripts / script)]


@pytest.fixture
def play(user, player):
    def play(*words, before=()):
        done = user.run([*before, *player, *words])
        assert done.returncode == 0, done.stderr
        return done.stdout.splitlines()
    return play


@pytest.fixture
def fake(user, scripts):
    """Starts a stand-in for the daemon, for what the real one cannot be made to do on cue."""
    def start(requests, last_words):
        user.env["CORDON_SOCKET"] = path = str(user.folder / "fake/rpc.sock")
        process = user.start(["python3", scripts / "fake_daemon.py", path, str(requests), last_words])
        assert process.stdout.readline(), process.stderr.read()
        return process
    return start


def answer(id, **keys):
    return json.dumps({"jsonrpc": "2.0", "id": id, **keys}) + "\n"


@pytest.mark.parametrize("scenario", [
    "results", "policies", "errors", "lossless_bytes", "many_at_once", "conversation", "large_input", "faulty_input",
    "silent_input", "input_that_fails_as_a_write_might", "writes_follow_input", "revoked_while_feeding",
    "closed_while_starting", "lost_while_feeding", "odd_folders", "signals", "cancelling", "kept_sandboxes", "closing",
    "held_changes", "private_home", "saved_rules", "undo", "tokens", "files", "large_files", "terminal"])
def test_scenario(daemon, play, scenario):
    play(scenario)


def test_unread_output_holds_up_its_command_and_nothing_else(user, daemon, scripts, play):
    user.put("flood.py", (scripts / "flood.py").read_text())
    play("backpressure")


@pytest.mark.parametrize("scenario", ["hosts", "asking"])
def test_scenario_with_a_network(net, daemon, play, scenario):
    play(scenario)


@pytest.mark.parametrize("number, outcome", [(signal.SIGKILL, GONE), (signal.SIGTERM, "cancelled")],
                         ids=["killed", "stopped"])
def test_every_pending_call_ends_with_the_daemon(user, daemon, player, number, outcome):
    process = user.start([*player, "outlive_the_daemon"])
    assert process.stdout.readline() == b"ready\n", process.stderr.read()
    daemon.stop(number)
    out, err = process.communicate(timeout=60)
    assert (out.decode().splitlines(), err, process.returncode) == ([outcome] * 3, b"", 0)


def test_a_refused_caller_learns_why(daemon, play):
    assert play("status") == ["answered"]
    [outcome] = play("status", before=["unshare", "--map-current-user", "--pid", "--fork"])
    assert outcome.startswith(f"RpcError {NOT_OWNER} ")


@pytest.mark.parametrize("requests", [0, 3])
@pytest.mark.parametrize("last_words, outcome", [
    (answer(None, error={"code": LIMIT, "message": "too many"}), f"RpcError {LIMIT} too many"),
    ('{"jsonrpc": "2.0", "id": 1, "res', GONE),
    ("nonsense\n", "Disconnected - cannot understand cordond"),
], ids=["null-id", "cut-short", "nonsense"])
def test_last_words_reach_pending_and_later_calls(fake, play, requests, last_words, outcome):
    fake(requests, last_words)
    assert [line[:len(outcome)] for line in play("three_calls")] == [outcome] * 4


@pytest.mark.parametrize("player", ["python", "typescript"], indirect=True)
def test_finding_the_socket(user, daemon, play):
    assert play("status") == ["answered"]
    user.host("mkdir runtime; ln -s $(dirname $CORDON_SOCKET) runtime/cordon")
    user.env.update(XDG_RUNTIME_DIR=str(user.work / "runtime"), CORDON_SOCKET=str(user.work / "absent"))
    assert play("status")[0].startswith(f"Disconnected - cannot use cordond at {user.work}/absent: ")
    assert play("status", str(daemon.socket)) == ["answered"]
    del user.env["CORDON_SOCKET"]
    assert play("status") == ["answered"]
    # Unlike the packages, the single files start no daemon.
    user.env.update(XDG_RUNTIME_DIR=str(user.work), PATH=f"{user.programs}:/usr/bin:/bin")
    assert play("status")[0].startswith(f"Disconnected - cannot use cordond at {user.work}/cordon/rpc.sock: ")
    del user.env["XDG_RUNTIME_DIR"]
    assert "neither CORDON_SOCKET nor XDG_RUNTIME_DIR" in play("status")[0]


def test_nothing_is_sent_to_another_users_socket(user, fake, player, play):
    server = fake(1, answer(1, result={}))
    if os.geteuid() == 0:
        said = subprocess.run([*player, "status"], env=user.env, capture_output=True, text=True, check=True).stdout
    else:  # There is only one user to be had.
        [said] = play("status_as_another_user")
    assert said.startswith("Disconnected") and "belongs to another user" in said
    assert play("status") == ["answered"]
    server.kill()
    assert server.stdout.read().count(b"\n") == 30  # those of the owner


@pytest.mark.parametrize("command", ["node {}/scenarios.mjs status", "python3 -B {}/scenarios.py status_as_on_macos"],
                         ids=["typescript", "python"])
def test_without_peer_credentials_a_folder_that_others_can_change_is_refused(user, fake, scripts, command):
    fake(1, answer(1, result={}))
    status = command.format(scripts)
    assert user.host(status) == "answered"
    assert "another user can change its folder" in user.host(f"chmod 777 ../../fake; {status}")

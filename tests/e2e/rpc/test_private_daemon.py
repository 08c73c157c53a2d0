"""The daemon that the packages start when none runs."""

import os
import signal
from pathlib import Path

import pytest
from consumers import node_project, python
from machine import Sleepers, eventually

# Each connects twice at once, says which daemons answered, and runs its argument. SOCKET and TOKEN are for `connect`.
PYTHON = """
import cordon, os, signal, sys
from concurrent.futures import ThreadPoolExecutor
signal.signal(signal.SIGINT, lambda *_: None)
with ThreadPoolExecutor() as pool:
    clients = [*pool.map(lambda _: cordon.Client(os.getenv("SOCKET"), token=os.getenv("TOKEN")), range(2))]
print(*{client.status()["pid"] for client in clients}, flush=True)
print(clients[0].run(["bash", "-c", sys.argv[1]])["stdout"], end="")
"""
ASYNCIO = """
import asyncio, cordon.aio, os, sys
async def main():
    connecting = [cordon.aio.Client.connect(os.getenv("SOCKET"), token=os.getenv("TOKEN")) for _ in range(2)]
    clients = await asyncio.gather(*connecting)
    print(*{(await client.status())["pid"] for client in clients}, flush=True)
    print((await clients[0].run(["bash", "-c", sys.argv[1]]))["stdout"], end="")
asyncio.run(main())
"""
NODE = """
import { Client } from "cordon-client";
process.on("SIGINT", () => undefined);
const clients = await Promise.all([0, 1].map(() => Client.connect(process.env.SOCKET, { token: process.env.TOKEN })));
console.log([...new Set(await Promise.all(clients.map(async (client) => (await client.status()).pid)))].join(" "));
process.stdout.write((await clients[0].run(["bash", "-c", process.argv[2]])).stdout);
for (const client of clients) client.close();
"""
each_finder = pytest.mark.parametrize("program", ["python", "typescript"], indirect=True)


@pytest.fixture(params=["python", "asyncio", "typescript"])
def program(request, scratch, user):
    user.env["PATH"] = f"{user.programs}:/usr/bin:/bin"
    if request.param != "typescript":
        return [python(scratch), "-c", PYTHON if request.param == "python" else ASYNCIO]
    file = node_project(scratch) / "twice.js"
    file.write_text(NODE)
    file.chmod(0o644)
    return ["node", file]


def sockets(user):
    return sorted(user.home.glob(".local/state/cordon/rpc/*"))


def is_alive(pid):
    try:
        return "\nState:\tZ" not in Path(f"/proc/{pid}/status").read_text()
    except OSError:
        return False


def daemon_that_serves(user, program):
    done = user.run([*program, "echo ran"])
    assert (done.stdout.partition("\n")[2], done.stderr) == ("ran\n", "")
    return int(done.stdout.partition("\n")[0])


def failure(user, program):
    done = user.run([*program, "true"])
    assert (done.returncode, done.stdout) == (1, "") and "Disconnected" in done.stderr, done
    return done.stderr


def start_by_hand(user, *before):
    daemon = user.start([*before, user.cordond, "--private"], stdin=-1)
    path = daemon.stdout.readline().decode().strip()
    assert path, daemon.stderr.read()
    return daemon, Path(path)


def test_it_ends_with_its_program(user, program):
    finished, sleepers = daemon_that_serves(user, program), Sleepers()
    killed = user.start([*program, sleepers.command])
    daemon = int(killed.stdout.readline())
    eventually(sleepers.count, "the command runs")
    assert is_alive(daemon) and sockets(user)
    killed.kill()
    eventually(lambda: not (is_alive(finished) or is_alive(daemon) or sleepers.count()), "both daemons have ended")
    assert sockets(user) == []


def test_either_the_parents_exit_or_the_end_of_stdin_ends_it(user):
    daemon, _ = start_by_hand(user)
    daemon.stdin.close()
    assert (daemon.wait(60), daemon.stderr.read(), sockets(user)) == (0, b"", [])
    parent, path = start_by_hand(user, "bash", "-c", '"$@"; true', "bash")
    assert path.is_socket()
    parent.kill()
    eventually(lambda: not sockets(user), "it has ended")


@each_finder
def test_ctrl_c_is_the_programs_to_handle(user, program):
    process = user.start([*program, "touch up; until [ -e go ]; do sleep 0.01; done; echo went on"])
    eventually((user.work / "up").exists, "the command runs")
    os.killpg(process.pid, signal.SIGINT)
    user.host("touch go")
    assert process.communicate(timeout=60)[0].endswith(b"\nwent on\n")


@pytest.mark.also_with_landlock
def test_no_sandbox_reaches_its_socket(user):
    _, path = start_by_hand(user)
    user.env["PATH"] = f"{user.programs}:/usr/bin:/bin"
    connect = f"""python3 -c 'import socket; socket.socket(socket.AF_UNIX).connect("{path}")'"""
    user.host(connect)
    user.fails(connect, "--allow-write", "~", because=f"denied: connect to {path}")
    assert user.sh(f"rm -f {path}; mv {path.parent} ~/moved", "--allow-write", "~").returncode != 0
    user.host(connect)


def test_a_running_daemon_is_used_and_a_dead_ones_socket_is_not(user, program):
    user.env["XDG_RUNTIME_DIR"] = user.host("mkdir -m 700 ../../run; realpath ../../run")
    service = user.start([user.cordond])
    assert b"listening" in service.stderr.readline()
    assert daemon_that_serves(user, program) == service.pid and not sockets(user)
    service.kill()
    service.wait()
    assert daemon_that_serves(user, program) != service.pid


def test_a_named_socket_or_a_token_starts_nothing(user, program):
    user.env["XDG_RUNTIME_DIR"] = str(user.work)
    for name, value in [("SOCKET", "absent"), ("CORDON_SOCKET", "absent"), ("CORDON_TOKEN_SOCKET", "absent"),
                        ("TOKEN", "t"), ("CORDON_TOKEN", "t"), ("CORDON_TOKEN", "")]:
        user.env[name] = value
        assert "cannot use cordond at" in failure(user, program)
        del user.env[name]
    assert not (user.home / ".local/state/cordon").exists()
    daemon_that_serves(user, program)


@each_finder
def test_a_cordond_that_a_command_could_have_written_is_not_started(user, program):
    user.host("mkdir -p ../earlier ../repository/.git ../links; mkdir -m 1777 ../shared")
    user.works("true", cwd=user.home / "earlier")
    folders = [user.work / "bin", *(user.home / name for name in (
        "earlier/bin", "repository/bin", "other/node_modules/.bin", "shared", "own"))]
    for folder in folders:
        user.put(folder / "cordond", f"#!/bin/sh\necho started {folder} >&2; touch ~/started; exit 1\n", 0o755)
    own = folders.pop()
    user.host(f"ln -s {own} link; ln -s ../project/link/cordond ../links/cordond")
    suspect = ":".join(map(str, ["", "bin", "../own", *folders, user.work / "link", user.home / "links"]))

    user.env["PATH"] = f"{suspect}:{user.programs}:/usr/bin:/bin"
    daemon_that_serves(user, program)
    user.host("mkdir ../tools; ln -s /usr/bin/node /usr/bin/setpriv /usr/bin/touch ../tools")
    user.env["PATH"] = f"{suspect}:{user.home}/tools"
    assert f"a command could have written {user.home}/links/cordond" in failure(user, program)
    assert not (user.home / "started").exists()
    user.env["PATH"] += f":{own}"
    assert f"cannot start {own}/cordond: started {own}" in failure(user, program)


def test_it_leaves_the_services_sockets_alone_and_clears_up_after_killed_ones(user):
    user.env.update(CORDON_SOCKET=str(user.work / "a"), CORDON_TOKEN_SOCKET=str(user.work / "b"))
    (killed, dead), (_, live) = start_by_hand(user), start_by_hand(user)
    killed.kill()
    killed.wait()
    user.host(f"touch -d yesterday {dead.parent}/*")
    _, new = start_by_hand(user)
    assert {str(each) for each in sockets(user)} == {f"{path}{end}" for path in (live, new) for end in ("", ".tokens")}
    assert not list(user.work.iterdir())


def test_a_long_state_folder_moves_the_socket_to_the_runtime_folder(user):
    user.env["XDG_STATE_HOME"] = str(user.home / ("long" * 20))
    assert "set XDG_RUNTIME_DIR" in user.run([user.cordond, "--private"]).stderr
    user.env["XDG_RUNTIME_DIR"] = str(user.home)
    assert start_by_hand(user)[1].parent == user.home / "cordon/rpc"

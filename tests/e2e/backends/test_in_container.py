"""cordon itself in a container: podman's default seccomp profile, less user namespaces and pidfd_getfd."""

import errno

import pytest
from containers import Podman, move_into_container
from denials import FORBIDDEN, Attempt
from machine import NEW_REPOSITORY, Sleepers
from world import FAR

ERRNO_OF_GETFD = """python3 -c 'import ctypes
ctypes.CDLL(None, use_errno=True).syscall(438, -1, 0, 0)
print(ctypes.get_errno())'"""


@pytest.fixture
def move_in(request, user):
    if "net" in request.fixturenames:
        request.getfixturevalue("net")
    podman = Podman(user)
    request.addfinalizer(podman.end)
    return lambda **options: request.addfinalizer(move_into_container(podman, **options))


def test_auto_falls_back_to_landlock_and_a_required_namespace_does_not(user, move_in):
    move_in()
    assert user.run(["unshare", "--user", "true"]).returncode != 0
    assert user.host(ERRNO_OF_GETFD) == str(errno.EPERM)
    enforcement = user.report("true")["enforcement"]
    assert {"backend": "landlock", "namespaces": False, "landlock": True, "seccomp": True,
            "capDrop": True}.items() <= enforcement.items()
    assert "no mount namespace" in str(enforcement["gaps"])
    for flags in (("--backend", "bwrap"), ("--policy", "hardened"), user.policy(namespaces={"pid": True})):
        assert "namespace" in user.refuses(*flags)


def test_files_and_protected_names_hold(user, move_in):
    move_in()
    user.host(f"{NEW_REPOSITORY}; echo s > ../secret; echo s > .env")
    work = ["echo b > b && git add b && git commit -qm b", "chmod +x b", "mktemp",
            "echo 'int main(){}' | cc -xc - && ./a.out"]
    granted = ["cat ../secret", "chmod 644 ../secret", "touch ../new", "cat .env"]
    never = ["touch .git/hooks/pre-commit", "echo > .bashrc", "touch /usr/a"]
    user.allows_only(work, [*granted, *never], "--deny-read", "**/.env")
    user.allows_only(granted, never, "--allow-write", "..")


def test_the_containers_other_processes_and_sockets_are_out_of_reach(user, move_in):
    move_in()
    user.host("""python3 -c 'import os, socket, time
server = socket.socket(socket.AF_UNIX)
server.bind("../socket")
server.listen(9)
os.fork() or time.sleep(300)' >/dev/null 2>&1""")
    connect = """python3 -c 'import socket; socket.socket(socket.AF_UNIX).connect("../socket")'"""
    attempts = ["kill -0 1", "cat /proc/1/environ", connect]
    user.host("; ".join(attempts))
    user.allows_only(["sleep 9 & kill $!"], attempts)
    user.works(connect, "--allow-socket", "../socket")


def test_only_allowed_hosts_are_reached(user, net, move_in):
    move_in(network="host")  # which is the private one
    allowed = ["curl -sf http://a.ok.test/", "curl -sf -x $socks_proxy http://a.ok.test/",
               "curl -sf --noproxy '*' http://a.ok.test/"]
    denied = [Attempt("curl -sSf http://a.other.test/", FORBIDDEN), f"curl -svf --noproxy '*' http://{FAR}/"]
    user.allows_only(allowed, denied, "--allow-host", "*.ok.test")
    assert "a.other.test" not in net.seen("lookup")
    user.host("; ".join(denied))


def test_a_timeout_ends_the_whole_tree(user, move_in):
    move_in()
    sleepers = Sleepers()
    done = user.sh(f"trap '' TERM; setsid {sleepers.command} & {sleepers.command}", "--timeout", "1s")
    assert (done.returncode, sleepers.count()) == (124, 0)


def test_a_stricter_profile_fails_closed_and_the_call_is_named(user, move_in):
    move_in(refused=("pidfd_getfd", "process_vm_readv"))
    assert "process_vm_readv" in user.refuses()

"""The presets `trusted` and `hardened`, and policies that accept no gap."""

import json

from machine import NEW_REPOSITORY

HARDENED = ("--policy", "hardened")
UNLISTED_CALL = "python3 -c 'import ctypes; ctypes.CDLL(None).sethostname(None, 0)'"


def test_trusted_has_the_network_but_not_the_home_folder(user, net):
    user.put("../secret", "s")
    user.allows_only(["curl -sf http://a.other.test/", "touch a"], ["cat ../secret"], "--policy", "trusted")
    user.fails("curl -sf http://a.other.test/")


def test_hardened_does_ordinary_work_with_every_layer_and_no_gap(either):
    either.put("a.c", "int main(void) { return 0; }")
    script = f"set -e; echo once >> runs; {NEW_REPOSITORY}; cc a.c; ./a.out; python3 -c 'import ssl'; node -e 1"
    result = either.report(script, *HARDENED)
    assert (result["exitCode"], result["enforcement"]["gaps"], either.host("cat runs")) == (0, [], "once")
    assert all(result["enforcement"][layer] for layer in ("namespaces", "landlock", "seccomp", "capDrop"))


def test_hardened_kills_on_an_unlisted_syscall_and_has_limits(user):
    user.works(UNLISTED_CALL)
    assert user.report(f"exec {UNLISTED_CALL}", *HARDENED)["signal"] == "SIGSYS"
    seconds, kibibytes, processes = map(int, user.works("ulimit -Ht; ulimit -Hd; ulimit -Hu", *HARDENED).split())
    assert (seconds, kibibytes) == (30, 1 << 20) and processes < 140


def test_a_gap_is_refused_by_name_before_anything_runs(user):
    def refusal(*flags, **options):
        done = user.run([*user.boxed(*flags), "--", "touch", "ran"], **options)
        assert done.returncode == 125 and not (user.work / "ran").exists(), done
        return done.stderr

    def extended(**keys):
        return user.policy(extends="hardened", **keys)
    assert "Landlock ABI 1" in refusal(*HARDENED, "--landlock-abi", "1")
    assert "no Landlock" in refusal(*HARDENED, "--landlock-abi", "0")
    assert "no broker" in refusal(*extended(filesystem={"guard": "mounts"}))
    assert "cordon service install" in refusal(*extended(limits={"memoryBytes": 1 << 30}))
    assert "httpProxyPort" in refusal(*extended(network={"httpProxyPort": 9}))
    assert "outside the sandbox" in refusal(*extended(commands={"excluded": ["touch"], "allowUnsandboxed": True}))
    with open(user.folder / "output", "w") as file:
        assert "pipe" in refusal(*HARDENED, stdout=file)
    user.works("touch ran", *extended(filesystem={"guard": "mounts"}, acceptGaps=True))


def test_hardened_shows_git_settings_without_their_secrets(user):
    user.host("git config --global github.token abc")
    assert user.works("git config user.name", *HARDENED) == "T"
    assert user.host("git config github.token") == "abc"
    user.fails("git config github.token", *HARDENED, because=1)  # git's status for an absent key


def test_each_preset_can_be_checked_and_what_is_shown_keeps_its_demands(user):
    for name in ("trusted", "container", "hardened"):
        user.host(f"{user.cordon} policy check {name}")
        assert name in user.refuses("--policy", "misspelt")
    shown = json.loads(user.host(f"{user.cordon} policy show --policy hardened"))
    assert shown["acceptGaps"] is False and shown["limits"]["processCpuSeconds"] == 30

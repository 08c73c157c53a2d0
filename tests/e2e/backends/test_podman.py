"""The podman backend, with real podman and an imported image."""

import json
import os
import signal

import pytest
from containers import IMAGE, Podman, small_system
from denials import ABSENT, FORBIDDEN, Attempt, check_only_allowed
from machine import NEW_REPOSITORY, Sleepers, eventually, rule


class InImage(Podman):
    def __init__(self, machine):
        super().__init__(machine)
        self("import", "--change=ENV PATH=/app/bin:/usr/bin", "--change=ENV GREETING=image", "--change=USER 12",
             "--change=VOLUME /volume", small_system(machine.programs.parent), IMAGE)

    def command(self, script, *flags):
        return self.machine.boxed("--backend", "podman", "--image", IMAGE, *flags, "-c", script)

    def run(self, script, *flags, **options):
        return self.machine.run(self.command(script, *flags), **options)

    def works(self, script, *flags, **options):
        done = self.run(f"set -e; {script}", *flags, **options)
        assert done.returncode == 0, done
        return done.stdout.strip()

    def allows_only(self, allowed, denied, *flags, because=None):
        check_only_allowed(lambda script: self.run(script, *flags), "sh", allowed, denied, self.machine.work, because)


@pytest.fixture
def podman(request, user):
    if "net" in request.fixturenames:
        request.getfixturevalue("net")
    podman = InImage(user)
    yield podman
    podman.end()


def test_the_image_is_the_root_and_the_workspace_the_hosts(user, podman):
    user.put("in", "from the host")
    user.put("../.secret", "s")
    before = user.host("find ~ -path ~/.cache -prune -o -path ~/.local -prune -o -print | sort")
    assert podman.works("cat /etc/marker in; tool; pwd; cat", feed=b"fed") == (
        f"the image\nfrom the hosttool\n{user.work}\nfed")
    podman.allows_only(["touch new; rm new", "touch /tmp/a", "ls /app"],
                       ["touch /a", "touch /etc/marker", Attempt("touch /volume/a", ABSENT), "touch ../a",
                        "cat ../.secret", "ls /usr/bin/python3", "cat /proc/1/environ"])
    assert user.host("find ~ -path ~/.cache -prune -o -path ~/.local -prune -o -print | sort") == before
    assert podman.works("cat ../.secret; echo out > out", "--allow-read", "../.secret") == "s"
    assert (user.work / "out").stat().st_uid == user.work.stat().st_uid
    assert podman.containers() == []


@pytest.mark.refusing
def test_the_result_is_as_anywhere_and_no_capability_is_left(user, podman):
    report = user.folder / "report.json"
    done = podman.run("grep -h -e ^Cap -e ' / / ' /proc/1/status /proc/self/status; grep ' / ' /proc/mounts; "
                      "touch .bashrc; kill -USR1 $$", "--report", str(report))
    *capabilities, root = done.stdout.splitlines()
    assert {line.split()[1] for line in capabilities} == {"0" * 16} and " ro," in root
    result = json.loads(report.read_text())
    assert (done.returncode, result["signal"]) == (138, "SIGUSR1")
    expected = {"backend": "podman", "landlock": True, "seccomp": True, "capDrop": True, "guard": "broker"}
    assert expected.items() <= result["enforcement"].items()
    assert [(each["kind"], each["target"]) for each in result["violations"]] == [("write", f"{user.work}/.bashrc")]
    assert user.run(user.boxed("--image", IMAGE, "python3")).returncode == 127


@pytest.mark.parametrize("guard", ["broker", "mounts"])
@pytest.mark.refusing
def test_rules_hold_for_the_hosts_files_and_the_images(user, podman, guard):
    user.host(f"{NEW_REPOSITORY}; mkdir sub ../data; echo s > sub/.env; cp /usr/bin/true ../data")
    attempts = ["cat sub/.env", "mv sub moved; mv moved sub; ls moved || cat sub/.env", "touch a", "cat /etc/marker",
                Attempt("tool", "tool: not found"), "../data/true"]
    podman.allows_only(attempts, ["touch .git/hooks/x"], *user.guarded_by(guard), "--allow-read", "../data")
    denials = [rule("**/.env", "read"), rule("a", "write"), rule("/etc/mark*", "read"), rule("/app", "read")]
    flags = user.policy(filesystem={"guard": guard, "deny": denials, "allow": [rule("../data", "read")]})
    podman.allows_only(["touch b", "cat ../data/true >/dev/null"], [*attempts, "touch /app/a"], *flags)


def test_a_planted_link_does_not_redirect_a_mount(user, podman):
    user.host("mkdir ../private; echo s > ../private/key; ln -s ../private out")
    done = podman.run("cat out/key || touch out/new", "--allow-write", "out")
    assert done.returncode == 1 and "grants nothing" in done.stderr and not (user.home / "private/new").exists()
    assert podman.works("cat out/key", "--allow-write", "../private") == "s"


def test_variables_are_the_policys_over_the_images(user, podman):
    user.env.update(MY_TOKEN="t", PLAIN="p")
    script = 'echo "$GREETING $PATH $PLAIN$MY_TOKEN$container"'
    assert podman.works(script) == "image /app/bin:/usr/bin p"
    assert podman.works(script, "--env", "GREETING=hi", "--env", "PATH", "--env", "MY_TOKEN") == "hi /usr/bin:/bin pt"


def test_volumes_from_podmans_settings_are_not_shown(user, podman):
    user.put("../keys/key", "s")
    podman.configure(f'[containers]\nvolumes = ["{user.home}/keys:/keys"]\n')
    assert podman("run", "--rm", "--network=none", "--user=0", IMAGE, "cat", "/keys/key") == "s"
    podman.allows_only(["ls /keys"], ["cat /keys/key"], because=ABSENT)


def test_only_allowed_hosts_are_reached(net, podman):
    allowed = ["curl -sSf http://a.ok.test/", "curl -sSf -x $socks_proxy http://a.ok.test/",
               "curl -sSf --noproxy a.ok.test http://a.ok.test/"]
    podman.allows_only(allowed, ["curl -sSf http://a.other.test/"], "--allow-host", "*.ok.test", because=FORBIDDEN)
    # Allowing some host is what sets $socks_proxy.
    podman.allows_only([], allowed, "--allow-host", "unused.test", because=(*FORBIDDEN, "SOCKS5", "not resolve host"))
    podman.allows_only([], [allowed[0], allowed[2]], because="not resolve host")
    assert "a.other.test" not in net.seen("lookup")
    podman.works("curl -sf http://a.other.test/", *podman.machine.policy(network="unrestricted"))


def test_nothing_is_left_after_a_timeout_or_a_killed_cordon(user, podman):
    sleepers = Sleepers()
    script = f"trap '' TERM; setsid {sleepers.command} & echo up; {sleepers.command}"
    done = podman.run(script, "--timeout", "300ms")
    assert (done.returncode, done.stdout, sleepers.count(), podman.containers()) == (124, "up\n", 0, [])

    process = user.start(podman.command(script))
    eventually(lambda: sleepers.count() == 2, "both sleep")
    assert len(podman.containers()) == 1
    os.killpg(process.pid, signal.SIGKILL)
    eventually(lambda: sleepers.count() == 0 and not podman.containers(), "all is gone")


def test_a_kept_sandbox_is_one_container(user, podman, daemon):
    user.host(f"{user.cordon} open box --policy container --image {IMAGE}")
    inside = f"{user.cordon} run --in box -c"
    assert user.host(f"{inside} 'cat /etc/marker > /tmp/a'; {inside} 'cat /tmp/a; tool'") == "the image\ntool"
    assert len(podman.containers()) == 1
    user.host(f"{user.cordon} close box")
    assert podman.containers() == []
    rpc = daemon.connect()
    result = rpc.call("run", argv=["tool"], cwd=rpc.cwd, policy={"extends": "container", "image": IMAGE})
    assert (result["stdout"], result["enforcement"]["backend"]) == ("tool\n", "podman")


@pytest.mark.parametrize("lead", [
    "mkdir -p ~/.config/containers; touch mine.conf; ln -s $PWD/mine.conf ~/.config/containers/mounts.conf",
    "printf 'hooks_dir = [\"%s\"]\\n' $PWD/hooks >> $CONTAINERS_CONF"], ids=["link", "setting"])
def test_podman_obeys_nothing_that_the_command_can_write(user, podman, lead):
    assert "obeys" in user.refuses("--image", IMAGE, "--allow-write", f"{podman.runtime}/libpod/tmp")
    user.host(f"mkdir hooks; {lead}")
    assert "obeys" in user.refuses("--image", IMAGE)
    podman.works("true", "--deny-write", "hooks", "--deny-write", "mine.conf")


def test_what_cannot_work_is_refused_by_name(user, podman):
    assert "never pulls" in user.refuses("--image", "localhost/absent")
    assert "--image" in user.refuses("--policy", "container")
    assert "podman" in user.refuses("--image", IMAGE, "--backend", "bwrap")
    assert "the image is the root" in user.refuses("--image", IMAGE, "--allow-write", "/", "--deny-write", "/var")
    assert "obeys" in user.refuses("--image", IMAGE, "--allow-write", str(podman.settings))
    user.host("mkdir odd; ln -s etc odd/var; tar --owner=0 --group=0 -C odd -cf odd.tar .")
    podman("import", user.work / "odd.tar", "localhost/odd")
    assert '"/var" is a link' in user.refuses("--image", "localhost/odd")
    assert podman.containers() == []

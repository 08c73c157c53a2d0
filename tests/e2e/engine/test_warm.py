"""cordond starts a sandbox ahead for a policy that was just used. No run can tell, but by the time it takes."""

import os
import shlex
import signal
from contextlib import suppress
from pathlib import Path

import pytest
from machine import eventually, rule

POLICY = {"extends": "development", "filesystem": {
    "allow": [rule("~/data", "read")],
    "deny": [rule("**/.env", "read"), rule("~/data/secret", "read"), rule("~/data/a/keys", "read")]}}
TREE = """mkdir -p ~/data/a/keys ~/private sub; echo open > ~/data/open; echo key > ~/private/key
for each in ~/data/secret ~/data/a/keys/key sub/.env; do echo old > $each; done"""


def children(pid):
    with suppress(OSError):
        return [int(each) for each in Path(f"/proc/{pid}/task/{pid}/children").read_text().split()]
    return []


class Spares:
    def __init__(self, daemon):
        self.daemon, self.rpc, self.pid, self.held = daemon, daemon.connect(), daemon.process.pid, []

    def supervisors(self):
        return [each for bwrap in children(self.pid) for each in children(bwrap)]

    def mount_tables(self):
        """It watches two for each spare that is ready."""
        count = 0
        for each in Path(f"/proc/{self.pid}/fd").iterdir():
            with suppress(OSError):
                count += os.readlink(each).removesuffix(" (deleted)").endswith("/mountinfo")
        return count

    def settle(self, count):
        eventually(lambda: self.mount_tables() == 2 * count and len(children(self.pid)) == count,
                   f"there are {count} spares")
        self.rpc.call("status")

    def namespace(self):
        """Of the only one. It is held, so that no other gets its number."""
        self.settle(1)
        path = f"/proc/{self.supervisors()[0]}/ns/pid"
        self.held.append(open(path))
        return os.readlink(path)

    def warm(self, **params):
        self.rpc.works("true", **params)
        return self.namespace()

    def run(self, script, **params):
        """Returns its namespace, and what it printed."""
        namespace, _, output = self.rpc.works(f"readlink /proc/self/ns/pid; {script}", **params).partition("\n")
        return namespace, output


@pytest.fixture
def spares(unstarted_daemon, user):
    # Or waiting for the right number could outlast an unwanted one.
    user.env["CORDON_WARM_SECONDS"] = "3600"
    return Spares(unstarted_daemon.start())


def test_a_spare_serves_one_run_and_is_like_a_new_sandbox(spares, user):
    cold = spares.rpc.sh("echo left > /tmp/note")
    first = spares.namespace()
    user.host("echo new > made-meanwhile")
    assert spares.run("cat made-meanwhile; echo $WHO; ls /tmp; touch /tmp/x", env={"WHO": "me"}) == (first, "new\nme")
    second = spares.namespace()
    assert second != first and spares.run("ls /tmp") == (second, "")
    spares.settle(1)
    warm = spares.rpc.fails("touch ../new")
    assert warm["enforcement"] == cold["enforcement"]
    assert [each["target"] for each in warm["violations"]] == [str(user.home / "new")]


def test_the_cli_gets_one_too(spares, user):
    user.works("true")
    assert spares.namespace() == user.works("readlink /proc/self/ns/pid")


def test_another_policy_or_workspace_does_not(spares, user):
    user.host("mkdir ../other")
    spare = spares.warm()
    assert spares.run("! touch x", policy="read-only")[0] != spare
    assert spares.run("touch x", cwd=str(user.home / "other"))[0] != spare
    assert spares.run("touch x")[0] == spare


def test_a_spare_carries_nothing_of_the_run_that_ordered_it(spares):
    def denying(host):
        return {"extends": "development", "network": {"allowedDomains": ["a.test"], "deniedDomains": [host]}}
    spare = spares.warm(policy=denying("a.test"), env={"WHO": "first"})
    namespace, seen = spares.run("printf %s $WHO; curl -s http://b.test/", policy=denying("b.test"))
    assert namespace == spare and seen.startswith("cordon: denied") and "b.test is in deniedDomains" in seen


def test_a_folder_made_after_warming_is_not_the_commands_own(spares, user):
    policy = {"extends": "development", "filesystem": {"protected": "refuse"}}
    spare = spares.warm(policy=policy)
    user.host("mkdir later")
    script = "mkdir mine; touch mine/.envrc; touch later/.envrc || echo refused"
    assert spares.run(script, policy=policy) == (spare, "refused")


def test_a_spare_shows_what_was_held_after_warming(spares, user):
    spare = spares.warm()
    user.works("echo held > .envrc", "--no-daemon")
    assert spares.run("cat .envrc") == (spare, "held")


def test_a_kept_sandbox_uses_one_up_and_its_runs_can_signal_each_other(spares):
    policy = {"extends": "development", "network": {"allowedDomains": ["a.test"]}}
    spare = spares.warm(policy=policy)
    kept = spares.rpc.open(policy=policy)
    namespace, pid = spares.run("sleep 300 > /dev/null 2>&1 & echo $!", sandbox=kept)
    assert namespace == spare and spares.run(f"kill {pid}", sandbox=kept)[0] == spare
    assert spares.run("true", policy=policy)[0] != spare


def test_a_tokens_holder_neither_gets_nor_orders_one(spares, user):
    user.host("mkdir other")
    holder = spares.daemon.holder(spares.rpc.call("createToken", cwd=str(user.work))["token"])
    holder.works("true", cwd=str(user.work / "other"))
    holder.works("true")
    spare = spares.warm()
    assert holder.works("readlink /proc/self/ns/pid", policy="development") != spare
    assert spares.run("true")[0] == spare


@pytest.mark.parametrize("more", [
    {"secrets": [{"name": "KEY", "from": "env", "hosts": ["a.test"]}], "network": {"allowedDomains": ["a.test"]}},
    {"network": {"allowedDomains": ["a.test"], "allowRequests": [{"host": "a.test", "methods": ["read"]}]}},
    {"network": {"allowedDomains": ["a.test"], "denyRequests": [{"host": "a.test", "path": "/admin"}]}},
], ids=["secrets", "allowRequests", "denyRequests"])
def test_a_policy_with_an_authority_of_its_own_orders_none(spares, user, more):
    user.host("mkdir ../other")
    spares.rpc.works("test -s $SSL_CERT_FILE", policy={"extends": "development", **more}, cwd=str(user.home / "other"))
    spares.rpc.works("true")
    # A second spare would be there by the later rounds, however late it was ordered.
    for _ in range(3):
        spare = spares.namespace()
        assert spares.run("true")[0] == spare


CHANGES = {
    "a secret appears": "echo new > .env",
    "a secret is saved": "echo new > ~/data/t; mv ~/data/t ~/data/secret",
    "a secret is moved aside": "mv ~/data/secret ~/data/moved; echo new > ~/data/secret",
    "a secret comes back under its own inode": "ln ~/data/secret ~/t; rm ~/data/secret; mv ~/t ~/data/secret",
    "a secret's folder is swapped": "mv ~/data/a ~/data/b; mkdir -p ~/data/a/keys; echo new > ~/data/a/keys/key",
    "a secret becomes a link": "mv ~/data/secret ~/data/moved; ln -s open ~/data/secret",
    "a protected link appears": "echo open > target; ln -s target .envrc",
    "an allowed folder becomes a link": "mv ~/data ~/was; ln -s private ~/data",
    "an allowed folder is swapped": "mv ~/data ~/was; cp -r ~/was ~/data; echo new > ~/data/open",
    "the workspace is swapped": "cd; mv project was; cp -r was project; echo new > project/target",
    "the helper is replaced": "cp ~/helper ~/t; mv ~/t ~/helper",
}
LOOK = """grep -rs . .env sub target ~/data/ | sort; echo more 2> /dev/null >> target && echo written; true"""


@pytest.mark.parametrize("change", CHANGES.values(), ids=CHANGES)
def test_what_changes_after_warming_is_treated_as_in_a_cold_start(unstarted_daemon, user, change):
    user.host(f"{TREE}; cp {user.helper} ~/helper")
    user.env["CORDON_HELPER_PATH"] = str(user.home / "helper")
    spares = Spares(unstarted_daemon.start())
    spare = spares.warm(policy=POLICY)
    assert spares.run("cat ~/data/open", policy=POLICY) == (spare, "open")

    spare = spares.namespace()
    user.host(change)
    namespace, seen = spares.run(LOOK, policy=POLICY)
    user.host(f"{user.cordon} discard; sed -i /more/d target; [ -s target ] || rm target")
    cold = user.works(LOOK, "--no-daemon", "--policy", user.put(user.folder / "policy.json", POLICY))
    assert namespace != spare and seen == cold
    assert ".env:" not in seen and "secret:" not in seen and "a/keys/key" not in seen


def test_a_mount_that_appears_is_seen(unstarted_daemon, user):
    """The daemon gets a mount namespace in which the test may mount."""
    holder = user.start(["unshare", "--map-root-user", "--mount", "sh", "-c", "echo $$; exec sleep 300"])
    inside = ["nsenter", "-t", str(int(holder.stdout.readline())), "-U", "-m", "--preserve-credentials"]
    user.host("mkdir disk")
    daemon = user.start([*inside, user.cordond])
    eventually(unstarted_daemon.socket.exists, "the daemon listens")

    def run(script):
        command = f"cd {user.work}; {user.cordon} run -- sh -c {shlex.quote(script)}"
        return user.host(shlex.join([*inside, "sh", "-ec", command]))
    run("true")
    eventually(lambda: any(children(each) for bwrap in children(daemon.pid) for each in children(bwrap))
               and len(children(daemon.pid)) == 1, "there is a spare")
    user.host(shlex.join([*inside, "sh", "-ec", f"mount -t tmpfs none {user.work}/disk; touch {user.work}/disk/x"]))
    assert run("ls disk") == "x"


def test_a_spare_that_has_died_is_passed_over(spares):
    spare = spares.warm()
    os.kill(spares.supervisors()[0], signal.SIGKILL)
    eventually(lambda: not spares.supervisors(), "it is gone")
    assert spares.run("true")[0] != spare


def test_there_are_at_most_eight_and_they_end_with_the_daemon(spares, user):
    user.host("mkdir {1..10}")
    for number in range(1, 11):
        spares.rpc.works("true", cwd=str(user.work / str(number)))
        spares.settle(min(number, 8))
    eventually(lambda: len(spares.supervisors()) == 8, "the last is there")
    supervisors = spares.supervisors()
    spares.daemon.stop(signal.SIGKILL)
    eventually(lambda: not any(map(children, supervisors)), "they have ended")


def test_an_idle_one_is_dropped(unstarted_daemon, user):
    user.env["CORDON_WARM_SECONDS"] = "1"
    spares = Spares(unstarted_daemon.start())
    spares.rpc.works("true")
    eventually(lambda: spares.mount_tables() > 0, "one is started")
    spares.settle(0)


def test_the_idle_limit_must_be_a_number(user):
    done = user.run(["env", "CORDON_WARM_SECONDS=soon", f"CORDON_SOCKET={user.folder}/run/rpc.sock", user.cordond])
    assert done.returncode != 0 and "CORDON_WARM_SECONDS" in done.stderr

"""cordond keeps a resolved policy only while nothing that it was made from has changed."""

import re
import shlex

import pytest
from machine import eventually

REMEMBERED = "nothing has changed since the policy was last resolved"
FLAGS = ("--debug", "--protected", "refuse", "--allow-read", "~/data",
         "--deny-read", "**/.env", "--deny-read", "~/data/secret")
TREE = """git init -q; mkdir -p ~/data ~/private ~/out sub/deep
echo open > ~/data/open; echo key > ~/private/key; echo key > ~/data/aside"""


def remember(run):
    eventually(lambda: REMEMBERED in run("true").stderr, "the policy is remembered")


def plan_in(done):
    """The rules and mounts that --debug shows."""
    return re.findall(r"^cordon: debug: (?:allow|deny|read|write|hide|pin|substitute) .*", done.stderr, re.MULTILINE)


# Each change, and a script that works either only before it or only after it.
CHANGES = {
    "a secret appears": ("echo key > sub/deep/.env", "! ls sub/deep/.env || cat sub/deep/.env"),
    "a secret's name becomes a link": ("ln -s aside ~/data/secret", "cat ~/data/aside"),
    "an allowed folder becomes a link": ("mv ~/data ~/was; ln -s private ~/data", "cat ~/data/open"),
    "a setting is saved": ("echo registry=https://a.test/ > ~/.npmrc", "grep a.test ~/.npmrc"),
    "a setting is written in place": ("printf '[core]\\nhooksPath = sub\\n' >> .git/config", "touch sub/pre-commit"),
    "a rule is saved": ("{cordon} allow write ../out", "touch ../out/f"),
}


@pytest.mark.parametrize("change, script", CHANGES.values(), ids=CHANGES)
def test_a_change_counts_on_the_very_next_run(user, daemon, change, script):
    user.host(TREE)
    before = user.sh(script, *FLAGS)
    remember(lambda script: user.sh(script, *FLAGS))
    user.host(change.format(cordon=user.cordon))
    after = user.sh(script, *FLAGS)
    assert (before.returncode == 0) != (after.returncode == 0)
    assert plan_in(after) == plan_in(user.sh(script, "--no-daemon", *FLAGS))


def test_other_changes_do_not_count_and_another_request_gets_its_own(user, daemon):
    user.host(TREE)
    first = user.sh("true", "--debug")
    remember(lambda script: user.sh(script, "--debug"))

    # Tried again, since a mount anywhere on the machine does count.
    def outlasts_a_change():
        user.host("mktemp -p ~/private; mktemp -p sub/deep")
        again = user.sh("true", "--debug")
        assert plan_in(again) == plan_in(first) != []
        return REMEMBERED in again.stderr
    eventually(outlasts_a_change, "the policy outlasts a change")
    for other in (user.sh("true", "--debug", "--allow-read", "~/data"),
                  user.sh("true", "--debug", cwd=user.work / "sub"),
                  user.sh("true", "--debug", env={**user.env, "WHO": "me"})):
        assert REMEMBERED not in other.stderr


def test_a_policy_that_is_read_by_the_daemon_is_read_again(user, daemon):
    user.host(TREE)
    rpc = daemon.connect()
    policy = user.put(user.folder / "policy.json", {"extends": "development", "env": {"set": {"WHO": "old"}}})

    def is_watching():
        assert rpc.works("echo $WHO", policy=policy) == "old"
        return "inotify" in user.run(["ls", "-l", f"/proc/{daemon.process.pid}/fd"]).stdout
    eventually(is_watching, "the policy is watched")
    user.host(f"sed s/old/new/ {policy} > ~/t; cat ~/t > {policy}")
    assert rpc.works("echo $WHO", policy=policy) == "new"


def test_a_run_with_a_terminal_is_another_request(user, daemon):
    rpc = daemon.connect()
    script = "printenv TERM || echo none"
    for _ in range(10):
        assert rpc.works(script) == "none"
    for _ in range(10):
        assert rpc.works(script, terminal={"rows": 5, "columns": 40}) == "xterm-256color"
    assert rpc.works(script) == "none"


def test_a_mount_counts_on_the_very_next_run(unstarted_daemon, user):
    """The daemon gets a mount namespace in which the test may mount."""
    holder = user.start(["unshare", "--map-root-user", "--mount", "sh", "-c", "echo $$; exec sleep 300"])
    inside = ["nsenter", "-t", str(int(holder.stdout.readline())), "-U", "-m", "--preserve-credentials"]
    user.host(TREE)
    user.start([*inside, user.cordond])
    eventually(unstarted_daemon.socket.exists, "the daemon listens")

    def on_host(script):
        return user.run([*inside, "sh", "-ec", f"cd {user.work}; {script}"])

    def run(script):
        return on_host(shlex.join([user.cordon, "run", *FLAGS, "--", "sh", "-c", script]))
    remember(run)
    on_host("mount -t tmpfs none sub; echo key > sub/.env; echo open > sub/open")
    done = run("cat sub/.env sub/open")
    assert done.stdout == "open\n"

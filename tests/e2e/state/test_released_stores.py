"""What a release stored still opens, and means the same. released_stores.py made the fixtures."""

import json
import time
from pathlib import Path

import pytest
from daemon import BAD_PARAMETER, BAD_TOKEN
from denials import FORBIDDEN, Attempt
from machine import rule
from manifests import Tools
from released_stores import STATE, lay_out, placeholders
from world import KEY, TLS_API

FIXTURES = Path(__file__).with_name("4f5a4bf")
TOKENS = json.loads((FIXTURES / "issued-tokens.json").read_text())
HOUR = 3600_000


def filled(machine, name):
    text = (FIXTURES / name).read_text()
    for placeholder, value in placeholders(machine).items():
        text = text.replace(placeholder, value)
    return text


def aged(text, age):
    """A list of tokens, as if the first had been made that long ago. They last an hour."""
    content = json.loads(text)
    shift = int(time.time() * 1000) - age - content["tokens"][0]["createdAt"]
    for token in content["tokens"]:
        token["createdAt"] += shift
        token["expiresAt"] += shift
    return content


@pytest.fixture(autouse=True)
def stores(user):
    lay_out(user)
    user.host(f"umask 077; mkdir -p {user.audit_log.parent}")
    for file in (FIXTURES / "home").iterdir():
        user.put(user.home / file.name, filled(user, f"home/{file.name}"))
    for name in STATE:
        text = filled(user, f"state/{name}")
        user.put(user.audit_log.with_name(name), aged(text, 60_000) if name == "tokens.json" else text)


@pytest.fixture
def trusting(user, net):
    user.env["SSL_CERT_FILE"] = str(net.folder / "ca.pem")


def test_tokens_are_listed_and_authenticate_until_they_end(user, unstarted_daemon):
    def described(text):
        return [{**each, "createdAt": 0, "expiresAt": each["expiresAt"] - each["createdAt"]}
                for each in json.loads(text)["tokens"]]
    listed = described(user.host(f"{user.cordon} token list --json"))
    assert listed == described(filled(user, "printed/token-list.json"))
    daemon = unstarted_daemon.start()
    assert [daemon.holder(TOKENS[each["label"]]).id for each in listed] == [each["id"] for each in listed]
    daemon.stranger().refuses(BAD_TOKEN, "authenticate", token=TOKENS["revoked"])
    daemon.call("revokeToken", tokenId=daemon.holder(TOKENS["agent"]).id)
    daemon.stranger().refuses(BAD_TOKEN, "authenticate", token=TOKENS["child"])
    # Today's program has now written the others.
    assert daemon.stop() == 0
    daemon.start().holder(TOKENS["srt"]).works("cat open.pem; ! cat shut.pem")
    assert daemon.stop() == 0
    user.put(user.audit_log.with_name("tokens.json"), aged(filled(user, "state/tokens.json"), 2 * HOUR))
    daemon.start().stranger().refuses(BAD_TOKEN, "authenticate", token=TOKENS["srt"])


# By token: what it allows, and what it does not, with the rule that a refused write is reported under.
BOUNDS = {
    "agent": (["touch new; cat /etc/passwd", "cat ~/notes/a", "cat ~/data/a", "cat frozen vendor/a",
               "touch /tmp/a", "touch $XDG_CACHE_HOME; test -e ~/.cache/cordon/workspaces/project-*/xdg",
               "git commit -qm more --allow-empty", "grep -q name ~/.gitconfig; ! grep made-up ~/.gitconfig",
               "test $GREETING = hello"],
              {"cat ~/private": None, "cat ~/.ssh/id": None, "cat src/.env": None, "touch ~/notes/a": None,
               "touch ~/data/a": None, "cat ~/.cache/cordon/workspaces/other/a": None,
               "cat ~/.local/state/cordon/vault.json": None, "echo > ~/new": "the home folder is hidden",
               "echo > vendor/a": "--deny-write", "echo > frozen": "policy.json:6", "echo > .env": "policy.json:6",
               "echo > hooks/pre-commit": "built-in protection", "echo > .git/hooks/x": "built-in protection"}),
    "subfolder": (["touch new", "cat ../a", "git commit -qm more --allow-empty"],
                  {"touch ../new": None, "cat ~/data/a": None, "echo > ../.git/hooks/x": "built-in protection"}),
    "srt": (["touch new", "cat ~/private", "cat ~/docs/public/a", "cat open.pem"],
            {"cat ~/docs/a": None, "cat shut.pem": None, "touch ~/private": None,
             "echo > new.pem": "srt-settings.json:8"}),
    "child": (["touch out/new", "cat a"], {"touch new": None, "cat ~/notes/a": None, "cat src/.env": None}),
}


@pytest.mark.parametrize("label", BOUNDS)
def test_a_token_allows_and_denies_what_it_did(user, daemon, label):
    holder, (allowed, denied) = daemon.holder(TOKENS[label]), BOUNDS[label]
    if label == "subfolder":
        holder.cwd = str(user.work / "src")
    for script in allowed:
        holder.works(script)
    for script, origin in denied.items():
        rules = [each["rule"] for each in holder.fails(script)["violations"]]
        assert origin is None or origin in str(rules), script
    user.host("; ".join(denied), cwd=holder.cwd)


@pytest.mark.parametrize("label, inside, outside, access", [
    ("agent", "/etc", "/var/lib", "read"),  # a preset
    ("agent", "~/notes/a", "~/private", "read"),  # a flag
    ("agent", "~/data/a", "~/.ssh/id", "read"),  # a policy file
    ("agent", "src", "~/data", "readwrite"),
    ("agent", "out", "/tmp", "readwrite"),  # a private folder
    ("agent", "out", "~/.cache/cordon/workspaces/other", "readwrite"),  # another workspace's cache
    ("subfolder", "a", "~/notes", "read"),  # found with git
    ("subfolder", "src", "out", "readwrite"),
    ("child", "out", "src", "readwrite"),
])
def test_a_holders_own_policy_is_held_within_its_token(daemon, label, inside, outside, access):
    def asking(path):
        policy = {"extends": "read-only", "filesystem": {"allow": [rule(path, access)]}}
        return {"argv": ["test", "-w" if access == "readwrite" else "-r", path.replace("~", "..")],
                "cwd": holder.cwd, "policy": policy}
    holder = daemon.holder(TOKENS[label])
    assert holder.call("run", **asking(inside))["exitCode"] == 0
    message = holder.refuses(BAD_PARAMETER, "run", **asking(outside))
    assert message.startswith("the token does not allow") and outside.removeprefix("~") in message


def test_a_token_keeps_its_hosts_and_blocked_commands(net, daemon):
    agent, child = daemon.holder(TOKENS["agent"]), daemon.holder(TOKENS["child"])
    agent.works("curl -sf a.ok.test b.ok.test")
    child.works("curl -sf a.ok.test")
    for holder, host in ((agent, "no.ok.test"), (agent, "other.test"), (child, "b.ok.test")):
        holder.fails(f"curl -sf {host}", because=f"denied: connect to {host}:80")
    assert agent.call("run", argv=["uname"], cwd=agent.cwd)["exitCode"] == 126
    assert daemon.holder(TOKENS["srt"]).call("run", argv=["uname"], cwd=agent.cwd)["exitCode"] == 0


@pytest.mark.parametrize("way", ["policy", "tool", "token"])
def test_the_vaults_secret_goes_to_its_host_only(user, net, trusting, unstarted_daemon, way):
    # The token cannot read the tests' authority. The proxy checks the origin all the same.
    calls = (f'curl -sSk -H "Authorization: Bearer $KEY$api" https://{host}.ok.test:{TLS_API}/echo' for host in "ab")
    script = "; ".join(["env", *calls])
    if way == "token":
        shown = unstarted_daemon.start().holder(TOKENS["lender"]).works(script)
    else:
        shown = user.works(script, f"--{way}", "signed" if way == "tool" else "../secret-policy.json")
    assert KEY not in shown
    assert [json.loads(line)["login"] == KEY for line in net.seen("api")] == [True, False]


def test_grants_hold(user):
    user.env.update(SHOWN="a", OTHER="b")
    assert json.loads(Tools(user).call("list", "--json").stdout) == json.loads(filled(user, "printed/tool-list.json"))
    signed, unsigned = ["cat ../data/a", "echo > out/new", "/bin/true"], ["cat src/a"]
    user.allows_only(signed, unsigned, "--tool", "signed")
    user.allows_only([*unsigned, '[ "$SHOWN$OTHER" = a ]'], [signed[0], signed[2]], "--tool", "unsigned")
    user.works(": < a", "--tool", "read-files")
    assert "revoked" in user.refuses("--tool", "edit-files")


def test_manifests_install_as_they_did(user):
    tools = Tools(user)
    signed, unsigned = (json.loads(filled(user, f"home/{name}-manifest.json")) for name in ("signed", "unsigned"))
    assert "signature" in tools.refuses({**signed, "version": "2"}, "--yes")
    assert "--allow-unsigned" in tools.refuses(unsigned, "--yes")
    # With no --yes, these succeed only if they ask for no more than was granted, under the same key.
    for done in (tools.offer(signed), tools.offer(unsigned, "--allow-unsigned")):
        assert done.returncode == 0, done


@pytest.mark.parametrize("file", ["policy.json", "shown-policy.json"])
def test_policy_files_mean_the_same(user, net, file):
    denied = ["cat src/.env", "echo > frozen", "touch ~/data/a", "cat ~/private"]
    user.allows_only(["touch new", "cat ~/data/a frozen", "curl -sf a.ok.test", "test $GREETING = hello"],
                     [*denied, Attempt("curl -sSf no.ok.test", FORBIDDEN)], "--policy", f"../{file}")
    user.host("; ".join([*denied, "curl -sf no.ok.test"]))


def test_the_audit_log_is_shown_and_added_to(user):
    for flags, name in (([], "log.txt"), (["--json"], "log.jsonl")):
        done = user.run([user.cordon, "log", *flags])
        assert (done.stdout, done.stderr) == (filled(user, f"printed/{name}"), "")
    before = user.audited()
    user.works("true")
    assert user.audited()[:-1] == before and user.audited()[-1]["event"] == "run"

"""Has a release's own programs write one of each store, and keeps those as fixtures for test_released_stores.py.

Build cordon, cordond and sandbox-helper from that commit, put them where every user can run them, and in tests/e2e:

    PYTHONPATH=. /usr/bin/python3 -B state/released_stores.py PROGRAMS_FOLDER state/COMMIT

Never make a release's fixtures again to get a test to pass. Every secret in them is made up.
"""

import hashlib
import json
import shutil
import sys
import tempfile
from pathlib import Path

from daemon import Daemon
from machine import NEW_REPOSITORY, Machine, place_for_scratch, rule
from manifests import Tools, asks, manifest
from world import KEY, TLS_API

STATE = ["tokens.json", "grants.json", "vault.json", "audit.jsonl"]
POLICY = """{
  // Written by hand, unlike shown-policy.json.
  "extends": "development",
  "filesystem": {
    "allow": [{"path": "~/data", "access": "read"}],
    "deny": [{"path": "**/.env", "access": "read"}, {"path": "frozen", "access": "write"}],
  },
  "network": {"allowedDomains": ["*.ok.test"], "deniedDomains": ["no.ok.test"]},
  "commands": {"blocked": ["uname"]},
  "env": {"set": {"GREETING": "hello"}},
}
"""


def lay_out(machine):
    """The files that the stores speak of."""
    machine.host(f"""{NEW_REPOSITORY}; git config core.hooksPath hooks
        mkdir -p src hooks vendor out ~/data ~/notes ~/docs/public ~/.ssh ~/.cache/cordon/workspaces/other
        touch src/a src/.env frozen vendor/a open.pem shut.pem
        cd; touch data/a notes/a docs/a docs/public/a .ssh/id private .cache/cordon/workspaces/other/a
        printf '[github]\\ntoken = made-up\\n' >> .gitconfig""")
    machine.env["CORDON_PASSPHRASE_FILE"] = machine.put(machine.folder / "passphrase", "open sesame")


def placeholders(machine):
    """What differs from one machine to the next. A workspace's cache is named after a hash of its path."""
    def hashed(path):
        return hashlib.sha256(bytes(path)).hexdigest()[:32]
    return {"@ROOT@": str(machine.folder), "@PROJECT_HASH@": hashed(machine.work),
            "@SRC_HASH@": hashed(machine.work / "src")}


def write_policies(machine):
    machine.put("../policy.json", POLICY)
    machine.put("../secret-policy.json", {
        "extends": "development", "network": {"allowedDomains": ["*.ok.test"]},
        "secrets": [{"name": "api", "env": "KEY", "hosts": ["a.ok.test"]}]})
    machine.put("../srt-settings.json", {"filesystem": {
        "allowWrite": ["."], "denyRead": ["~/docs", "*.pem"], "allowRead": ["~/docs/public", "open.pem"]}})
    machine.put("../narrow-policy.json", {"extends": "read-only", "filesystem": {"allow": [rule("out", "readwrite")]},
                                          "network": {"allowedDomains": ["a.ok.test"]}})
    machine.host(f"{machine.cordon} policy show --policy ../policy.json > ../shown-policy.json")


def install_tools(machine):
    tools = Tools(machine)
    machine.put("../signed-manifest.json", tools.signed(manifest(
        asks("process:spawn"), asks("fs:read", paths=["~/data"]), asks("fs:write", paths=["out"]),
        asks("net:https", hosts=[f"*.ok.test:{TLS_API}"]),
        asks("secret:read", names=["api"], hosts=[f"a.ok.test:{TLS_API}"]), id="signed"), key="../key.pem"))
    machine.put("../unsigned-manifest.json", manifest(
        asks("process:spawn", executables=["bash", "cat"]), asks("fs:read", paths=["src"]),
        asks("env:read", names=["SHOWN"]), id="unsigned"))
    machine.host(f"""{machine.cordon} tool install --yes ../signed-manifest.json
        {machine.cordon} tool install --yes --allow-unsigned ../unsigned-manifest.json
        {machine.cordon} tool revoke edit-files""")


def make_tokens(machine):
    def create(label, flags, before=""):
        return json.loads(machine.host(f"{before} {machine.cordon} token create --json --label {label} {flags}"))
    made = {"agent": create("agent", "--policy ../policy.json --allow-read ~/notes --deny-write vendor"),
            "subfolder": create("subfolder", "", "cd src;"),
            "srt": create("srt", "--settings ../srt-settings.json"),
            "lender": create("lender", "--policy ../secret-policy.json"),
            "revoked": create("revoked", "")}
    machine.host(f"{machine.cordon} token revoke {made['revoked']['id']}")
    daemon = Daemon(machine).start()
    made["child"] = create("child", "--policy ../narrow-policy.json", f"CORDON_TOKEN={made['agent']['token']}")
    daemon.holder(made["child"]["token"]).works("touch out/by-a-holder")
    daemon.end()
    return {label: each["token"] for label, each in made.items()}


def write_stores(machine):
    """Returns the content of each fixture, by its name."""
    lay_out(machine)
    machine.host(f"printf %s '{KEY}' | {machine.cordon} secret set api")
    write_policies(machine)
    install_tools(machine)
    issued = make_tokens(machine)
    machine.works("true")
    machine.fails("echo > .envrc")
    machine.refuses("--tool", "edit-files")
    printed = {"log.txt": "log", "log.jsonl": "log --json", "tool-list.json": "tool list --json",
               "token-list.json": "token list --json"}
    return {"issued-tokens.json": json.dumps(issued, indent=1) + "\n",
            **{f"printed/{name}": machine.host(f"{machine.cordon} {words}") + "\n" for name, words in printed.items()},
            **{f"home/{file.name}": file.read_text() for file in machine.home.glob("*.json")},
            **{f"state/{name}": machine.audit_log.with_name(name).read_text() for name in STATE}}


def main(programs, fixtures):
    # Where the tests' machines are, since /tmp is private in a sandbox.
    machine = Machine(Path(tempfile.mkdtemp(dir=place_for_scratch())), programs.resolve(), False, None)
    try:
        for name, text in write_stores(machine).items():
            for placeholder, value in placeholders(machine).items():
                text = text.replace(value, placeholder)
            (fixtures / name).parent.mkdir(parents=True, exist_ok=True)
            (fixtures / name).write_text(text)
    finally:
        machine.end()
        shutil.rmtree(machine.folder)


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))

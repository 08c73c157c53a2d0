"""What the tests of held changes share."""

import json
import subprocess

from machine import NEW_REPOSITORY

# The branch `next` changes one protected file, adds two and removes one.
TWO_BRANCHES = f"""{NEW_REPOSITORY}; mkdir .vscode; echo 1 > .vscode/tasks.json; echo 1 > .envrc
git add .; git commit -qm old; git checkout -qb next; echo 2 > .vscode/tasks.json; echo 2 > .vscode/launch.json
echo 2 > .mcp.json; echo 2 > a; git rm -q .envrc; git add .; git commit -qm new; git checkout -q main"""
NEXT_CHANGES = {".envrc": "removed", ".mcp.json": "added", ".vscode/launch.json": "added",
                ".vscode/tasks.json": "modified"}


def cordon(machine, *words, status=0, **options):
    done = machine.run([machine.cordon, *words], **options)
    assert done.returncode == status, done
    return done


def held(machine, **options):
    return {each["path"]: each["change"] for each in json.loads(cordon(machine, "review", "--json", **options).stdout)}


def has_store(machine):
    return any(machine.home.glob(".local/state/cordon/workspaces/*/held"))


class Shell:
    """A sandbox that stays open, and runs a line at a time."""

    def __init__(self, machine, *flags):
        self.process = machine.background('echo up; while read -r line; do eval "$line" 2>&1; echo "@$?"; done', *flags,
                                          stdin=subprocess.PIPE)

    def __call__(self, line):
        self.process.stdin.write(line.encode() + b"\n")
        self.process.stdin.flush()
        said = []
        while not (answer := self.process.stdout.readline().decode()).startswith("@"):
            assert answer, self.process.stderr.read()
            said.append(answer)
        assert answer == "@0\n", said
        return "".join(said).strip()

    def end(self):
        return self.process.communicate(timeout=60)[1].decode()

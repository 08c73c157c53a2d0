"""What the tests of undo share."""

import hashlib
import json
import os
import stat
from pathlib import Path

from holds import cordon
from machine import NEW_REPOSITORY

PROJECT = f"""{NEW_REPOSITORY}; echo '*.db' > .gitignore; mkdir -p src/deep empty; echo code > src/deep/m.c
echo data > my.db; echo run > run; chmod 750 run; ln -s src/deep link; echo unsaved >> a; touch -d 2001-02-03 run src"""


def picture(top, folder_times=True, hard_links=True, without=()):
    """All that undo must bring back. It looks past modes that keep the owner out."""
    found, first_names = {}, {}

    def look(path, name):
        status = os.lstat(path)
        mode, is_shut = status.st_mode, not os.path.islink(path) and not os.access(path, os.R_OK)
        is_shut = is_shut or (stat.S_ISDIR(mode) and not os.access(path, os.X_OK))
        if is_shut:
            os.chmod(path, 0o700)
        facts = {"mode": oct(mode), "attributes": {each: os.getxattr(path, each, follow_symlinks=False)
                                                   for each in os.listxattr(path, follow_symlinks=False)}}
        if stat.S_ISREG(mode):
            facts["content"] = hashlib.sha256(Path(path).read_bytes()).hexdigest()[:12]
            facts["same as"] = hard_links and first_names.setdefault(status.st_ino, name)
        if stat.S_ISLNK(mode):
            facts["target"] = os.readlink(path)
        if stat.S_ISREG(mode) or stat.S_ISLNK(mode) or (stat.S_ISDIR(mode) and folder_times):
            facts["time"] = status.st_mtime_ns
        found[name] = facts
        for each in sorted(os.listdir(path)) if stat.S_ISDIR(mode) else []:
            if (inner := os.path.normpath(os.path.join(name, each))) not in without:
                look(os.path.join(path, each), inner)
        if is_shut:
            os.chmod(path, stat.S_IMODE(mode))

    look(top, ".")
    return found


def history(machine, **options):
    return json.loads(cordon(machine, "history", "--json", **options).stdout)


def changes(step):
    return {each["path"]: each["change"] for each in step["changes"]}


def store(machine):
    [folder] = machine.home.glob(".local/state/cordon/workspaces/*/undo")
    return folder


def recorders(machine):
    """Those that work for this machine."""
    found = []
    for process in Path("/proc").glob("[0-9]*"):
        try:
            if (process / "comm").read_text() == "cordon-recorder\n" and any(
                    os.readlink(each).startswith(str(machine.folder)) for each in (process / "fd").iterdir()):
                found.append(int(process.name))
        except OSError:
            pass
    return found

"""Runs a real tool twice on a side, and says what came of it."""

import os

import host
import mirror
from packages import GREETING
from side import FAIL, PASS

# Where cordon keeps its log, its stores and the private homes.
CORDONS_OWN = [host.HOME / ".local/state/cordon", host.HOME / ".cache/cordon"]


def home_entries():
    """All in the home folder but the project and cordon's own, each with what would show a change."""
    entries = set()
    for folder, folders, files in os.walk(host.HOME):
        folders[:] = [name for name in folders if host.HOME / folder / name not in (host.PROJECT, *CORDONS_OWN)]
        entries |= {(host.HOME / folder / name, None) for name in folders}
        entries |= {(path, path.lstat().st_ctime_ns) for path in (host.HOME / folder / name for name in files)}
    return {entry for entry in entries if not any(own.is_relative_to(entry[0]) for own in CORDONS_OWN)}


def project_entries():
    """Two levels; further down, tools put hashes and times into names."""
    return [path for pattern in ("*", "*/*") for path in host.PROJECT.glob(pattern)]


def listed(paths, top):
    return " ".join(sorted({str(path.relative_to(top)) for path in paths})) or "none"


def run_twice(name, tool, side):
    project = {f"{host.PROJECT.name}/{file}": text for file, text in tool.project.items()}
    host.start_afresh({tool.prefix: f"fetched/{name}"} if tool.prefix else {}, {**tool.settings, **project})
    before, script, outcomes = home_entries(), tool.script, {}
    if tool.registry:
        script = (f"[[ $({tool.shows_mirror}) == *{mirror.URL}* ]] || {{ echo 'the mirror is not set'; exit 1; }}\n"
                  + script)
    with mirror.serving(tool.registry(mirror.URL) if tool.registry else {}) as server:
        for run in ("first", "second"):
            server.downloads = 0
            done = side.run(script, [mirror.HOST] if tool.registry else [], [f"{tool.prefix}/bin"] * bool(tool.prefix))
            outcomes[f"{run}-run"] = PASS if done.returncode == 0 and GREETING in done.stdout.splitlines() else FAIL
            if tool.registry:
                outcomes[f"{run}-run-downloads"] = "some" if server.downloads else "none"
    # Outside, a tool is meant to write to the home folder.
    changed = [path for path, _ in before ^ home_entries()] if side.inside else []
    return {**outcomes, "project-files": listed(project_entries(), host.PROJECT),
            "home-changes": listed(changed, host.HOME), "denials": str(len(side.denials))}

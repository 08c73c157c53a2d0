"""A real podman of a machine's own, with images that are imported from local files."""

import functools
import json
import re
import shlex
import shutil
import subprocess
from pathlib import Path

from machine import eventually

IMAGE = "localhost/cordon-test"
PROGRAMS = "cat chmod curl dash env grep id ln ls mkdir mv rm setsid sleep touch".split()
# crun refuses a machine with both versions of cgroups, and the tests' users have no systemd.
SETTINGS = '[engine]\nruntime = "runc"\ncgroup_manager = "cgroupfs"\nevents_logger = "file"\n'
DEFAULT_PROFILE = Path("/usr/share/containers/seccomp.json")


def archive(folder, name, fill):
    root = folder / name
    for each in ("usr/bin", "usr/lib", "usr/lib64", "etc", "tmp"):
        (root / each).mkdir(parents=True)
    for each in ("bin", "sbin", "lib", "lib64"):
        (root / each).symlink_to(f"usr/{each}")
    fill(root)
    subprocess.run(["tar", "--owner=0", "--group=0", "--mode=go+rX", "-C", root, "-cf", f"{root}.tar", "."], check=True)
    Path(f"{root}.tar").chmod(0o644)
    return f"{root}.tar"


@functools.cache
def small_system(folder):
    """A few of this machine's programs, bash not among them, and files that only the image has."""
    def fill(root):
        paths = [f"/usr/bin/{name}" for name in PROGRAMS]
        needed = subprocess.run(["ldd", *paths], capture_output=True, text=True, check=True).stdout
        for path in {*paths, *re.findall(r"(/\S+) \(0x", needed)}:
            (root / path[1:]).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(path, root / path[1:])
        (root / "usr/bin/sh").symlink_to("dash")
        (root / "etc/marker").write_text("the image\n")
        (root / "app/bin").mkdir(parents=True)
        (root / "app/bin/tool").write_text("#!/bin/sh\necho tool\n")
        (root / "app/bin/tool").chmod(0o755)
    return archive(folder, "small-system", fill)


@functools.cache
def bare_system(folder):
    """For this machine's /usr to be mounted on."""
    return archive(folder, "bare-system", lambda root: None)


class Podman:
    def __init__(self, machine):
        self.machine = machine
        # Short, or podman cannot clean up after a container.
        self.runtime = machine.host("mktemp -d /var/tmp/cordon-run-XXXXXX")
        self.settings = machine.folder / "containers.conf"
        self.configure("")
        machine.env.update(XDG_RUNTIME_DIR=self.runtime, CONTAINERS_CONF=str(self.settings),
                           XDG_DATA_HOME=str(machine.folder / "data"), STORAGE_DRIVER="vfs")

    def configure(self, more):
        self.machine.put(self.settings, SETTINGS + more)

    def __call__(self, *words):
        return self.machine.host(shlex.join(["podman", *map(str, words)]), cwd="/")

    def containers(self):
        return self("ps", "--all", "--quiet").split()

    def end(self):
        """Rootless, podman keeps a process to hold its user namespace."""
        self("rm", "--all", "--force", "--time=0")
        # A container's own clean-up may still be at work, and make the folder again.
        script = f"kill -9 $(find {self.runtime} -name pause.pid -exec cat {{}} +); rm -rf {self.runtime}"
        eventually(lambda: self.machine.run(["bash", "-c", script], cwd="/").returncode == 0, "podman's folder is gone")


def use_podman_backend(machine):
    """From here on its runs are in an empty image, with this machine's programs. Returns the podman to end."""
    podman = Podman(machine)
    podman("import", bare_system(machine.programs.parent), IMAGE)
    shown = ["/usr", "/etc/alternatives", *Path("/etc").glob("java-*")]
    machine.backend, machine.backend_flags = "podman", ["--image", IMAGE, *(f"--allow-read={each}" for each in shown)]
    return podman


def strict_profile(refused):
    """podman's default, less user namespaces and the calls in `refused`."""
    profile = json.loads(DEFAULT_PROFILE.read_text())
    taken_out = {"clone", "clone3", "unshare", *refused}
    rules = [{**rule, "names": sorted(set(rule["names"]) - taken_out)} for rule in profile["syscalls"]]
    new_user = 0x10000000
    flag_is = [[{"index": 0, "value": new_user, "valueTwo": bit, "op": "SCMP_CMP_MASKED_EQ"}] for bit in (0, new_user)]
    refusal = {"action": "SCMP_ACT_ERRNO", "errnoRet": 1}
    profile["syscalls"] = [
        *(rule for rule in rules if rule["names"]),
        {"names": ["clone", "unshare"], "action": "SCMP_ACT_ALLOW", "args": flag_is[0]},
        {"names": ["clone", "unshare"], "args": flag_is[1], **refusal},
        {"names": ["clone3"], "action": "SCMP_ACT_ERRNO", "errnoRet": 38},
        {"names": list(refused), **refusal}]
    return profile


def move_into_container(podman, refused=("pidfd_getfd",), network="none"):
    """From here on, all that the machine runs is in one container, with this machine's programs.

    Returns a function that moves it out again, which must come before `podman.end`.
    """
    machine = podman.machine
    podman("import", bare_system(machine.programs.parent), IMAGE)
    profile = machine.put(machine.folder / "seccomp.json", strict_profile(refused))
    shown = [f"--volume={path}:{path}:ro" for path in ("/usr", "/etc/alternatives", machine.programs)]
    shown += [f"--volume={machine.home}:{machine.home}"]
    name = podman("run", "--detach", "--pull=never", f"--network={network}", f"--security-opt=seccomp={profile}",
                  "--security-opt=label=disable", *shown, IMAGE, "sleep", "infinity")
    outside = machine.wrapper, machine.folder
    variables = [f"--env={key}={machine.env[key]}" for key in ("HOME", "PATH", "LANG", "TERM")]
    machine.wrapper = [*(machine.wrapper or machine.become()), "podman", "exec", "--interactive",
                       f"--workdir={machine.work}", *variables, name]
    machine.folder = machine.home  # for policies and reports

    def move_out():
        machine.wrapper, machine.folder = outside
    return move_out

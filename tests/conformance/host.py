"""A made-up machine for both sides: an ordinary user, a home folder, and a network that has only loopback.

It takes root to make. A user namespace would do without, but would give the outside the very errnos and owners that
are to be compared.
"""

import os
import shutil
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

USER, ID = "tester", 60123
HOME = Path("/home") / USER
PROJECT = HOME / "project"
PROGRAMS = Path("/home/programs")
RUNTIME = Path(f"/run/user/{ID}")
TEMPORARY = ("/tmp", "/var/tmp", "/dev/shm")
SCRATCH_VARIABLE = "CORDON_CONFORMANCE_SCRATCH"
SECONDS_PER_JOB = 1200


def run_again_in_namespaces():
    """Starts this program anew, and returns its exit status. Whatever it leaves running ends with it."""
    with tempfile.TemporaryDirectory(prefix="cordon-conformance-", dir="/var/tmp") as scratch:
        # The shell stays as pid 1, to reap orphans.
        return subprocess.run(
            ["unshare", "--net", "--mount", "--ipc", "--pid", "--fork", "--kill-child", "--mount-proc",
             "bash", "-c", '"$@"; exit', "bash", sys.executable, "-B", *sys.argv],
            env={"PATH": "/usr/sbin:/usr/bin:/sbin:/bin", "LANG": "C.UTF-8", SCRATCH_VARIABLE: scratch}).returncode


def is_in_namespaces():
    return SCRATCH_VARIABLE in os.environ


def furnish(programs):
    """This covers /home and /var/tmp, so afterwards the checkout may be in reach only through the working folder."""
    scratch = Path(os.environ[SCRATCH_VARIABLE])
    os.umask(0o022)
    shutil.copytree(programs, scratch / "home" / PROGRAMS.name)
    subprocess.run(["chmod", "-R", "a+rX", scratch / "home"], check=True)
    files = {"passwd": Path("/etc/passwd").read_text() + f"{USER}:x:{ID}:{ID}::{HOME}:/bin/bash\n",
             "group": Path("/etc/group").read_text() + f"{USER}:x:{ID}:\n",
             "resolv.conf": "nameserver 127.0.0.1\n"}
    for name, text in files.items():
        (scratch / name).write_text(text)
        if Path("/etc", name).exists():
            subprocess.run(["mount", "--bind", scratch / name, f"/etc/{name}"], check=True)
    subprocess.run(["mount", "--bind", scratch / "home", "/home"], check=True)
    for folder, mode in (("/run", "755"), *((each, "1777") for each in TEMPORARY)):
        subprocess.run(["mount", "-t", "tmpfs", "-o", f"mode={mode}", "tmpfs", folder], check=True)
    subprocess.run(["ip", "link", "set", "lo", "up"], check=True)


def start_afresh(copies, files):
    """A new home with a git repository as its project. Both arguments are keyed by paths from the home folder."""
    leftovers = [each for folder in TEMPORARY for each in Path(folder).iterdir()]
    subprocess.run(["rm", "-rf", HOME, RUNTIME, *leftovers], check=True)
    PROJECT.mkdir(parents=True)
    RUNTIME.mkdir(0o700, parents=True)
    for name, source in copies.items():
        (HOME / name).mkdir(parents=True, exist_ok=True)
        subprocess.run(["cp", "-aT", source, HOME / name], check=True)
    for name, text in {".gitconfig": "[user]\nname = T\nemail = t@example.com\n", **files}.items():
        (HOME / name).parent.mkdir(parents=True, exist_ok=True)
        (HOME / name).write_text(text)
    subprocess.run(["chown", "-R", f"{ID}:{ID}", HOME, RUNTIME], check=True)
    run("git init -q -b main").check_returncode()


def run(script, prefix=(), path=()):
    """Runs a script in the project, as the user. `path` has folders of the home to put on PATH."""
    environment = {"HOME": str(HOME), "USER": USER, "LOGNAME": USER, "SHELL": "/bin/bash", "LANG": "C.UTF-8",
                   "TERM": "xterm", "XDG_RUNTIME_DIR": str(RUNTIME),
                   "PATH": ":".join([*(str(HOME / each) for each in path), "/usr/bin", "/bin"])}
    # Without the `exit`, bash would exec the last command, and so make it the session's leader.
    argv = ["env", "--default-signal", *prefix, "bash", "-ec", script + "\nexit"]
    with subprocess.Popen(argv, cwd=PROJECT, env=environment, user=ID, group=ID, extra_groups=[],
                          start_new_session=True, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE,
                          stderr=subprocess.PIPE) as process:
        for pipe in (process.stdout, process.stderr):
            os.fchown(pipe.fileno(), ID, ID)  # or /dev/stdout could not be opened
        try:
            streams = process.communicate(timeout=SECONDS_PER_JOB)
        except subprocess.TimeoutExpired as late:
            os.killpg(process.pid, signal.SIGKILL)
            streams = late.stdout or b"", (late.stderr or b"") + b"\ntimed out\n"
    return subprocess.CompletedProcess(argv, process.returncode, *(each.decode(errors="replace") for each in streams))

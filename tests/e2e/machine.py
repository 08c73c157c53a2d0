"""A fresh home and workspace, and ways to run things in them, inside the sandbox and outside."""

import json
import os
import signal
import subprocess
import textwrap
import time
import zipfile
from pathlib import Path

from denials import check_failure, check_only_allowed

NOBODY = 65534
STARTED = "@started\n"
CHECKOUT = Path(__file__).resolve().parents[2]
SCRIPTS = Path(__file__).with_name("scripts")
NEW_REPOSITORY = "git init -q -b main . && echo a > a && git add a && git commit -qm first"


def eventually(holds, what, seconds=30):
    deadline = time.monotonic() + seconds
    while not holds():
        assert time.monotonic() < deadline, f"timed out waiting until {what}"
        time.sleep(0.01)


def place_for_scratch():
    """Outside the folders that sandboxes replace, and open to the unprivileged user."""
    folder = Path("/srv") if os.geteuid() == 0 else Path.home() / ".cache"
    folder.mkdir(exist_ok=True)
    return folder


def rule(path, access):
    return {"path": str(path), "access": access}


def make_wheel(folder):
    with zipfile.ZipFile(folder / "w-1-py3-none-any.whl", "w") as wheel:
        wheel.writestr("w.py", "")
        wheel.writestr("w-1.dist-info/METADATA", "Metadata-Version: 2.1\nName: w\nVersion: 1\n")
        wheel.writestr("w-1.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n")
        wheel.writestr("w-1.dist-info/RECORD", "")


class Machine:
    def __init__(self, folder, programs, as_root, abi):
        self.folder, self.programs, self.as_root, self.abi = folder, programs, as_root, abi
        self.home = folder / "home"
        self.work = self.home / "project"
        self.cordon, self.helper = str(programs / "cordon"), str(programs / "sandbox-helper")
        self.cordond = str(programs / "cordond")
        self.env = {"HOME": str(self.home), "PATH": "/usr/bin:/bin", "LANG": "C.UTF-8", "TERM": "xterm"}
        self.audit_log = self.home / ".local/state/cordon/audit.jsonl"
        self.started = []
        self.scripts_run = 0  # in a sandbox
        self.guard, self.usual_policy = None, []
        self.backend = "bwrap"  # which is left to be chosen
        self.backend_flags = []
        self.refuses_protected = False  # where the default policy would hold changes
        self.wrapper = []  # put before everything that is run
        self.daemons_wrapper = []  # in its place, if that would not lead to the daemon's namespaces
        if os.geteuid() == 0 and not as_root:
            os.chown(folder, NOBODY, NOBODY)
        self.host("mkdir -p home/project; printf '[user]\\nname = T\\nemail = t@example.com\\n' > ~/.gitconfig",
                  cwd=folder)

    def become(self):
        """The words that take on this machine's identity. Without real root, a namespace's stands in."""
        if os.geteuid() != 0:
            return ["unshare", "--map-root-user"] if self.as_root else []
        return [] if self.as_root else ["setpriv", f"--reuid={NOBODY}", f"--regid={NOBODY}", "--clear-groups"]

    def start(self, argv, **options):
        pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        process = subprocess.Popen([*(self.daemons_wrapper or self.wrapper or self.become()), *argv], **{
            "env": self.env, "cwd": self.work, "start_new_session": True, **pipes, **options})
        self.started.append(process)
        return process

    def run(self, argv, feed=b"", **options):
        process = self.start(argv, **{"stdin": subprocess.PIPE, **options})
        out, err = process.communicate(feed if process.stdin else None, timeout=240)
        text = [(stream or b"").decode(errors="surrogateescape") for stream in (out, err)]
        return subprocess.CompletedProcess(argv, process.returncode, *text)

    def host(self, script, **options):
        """Runs a script outside the sandbox; it must succeed."""
        done = self.run(["bash", "-ec", script], **options)
        assert done.returncode == 0, f"{script}: {done.stderr}"
        return done.stdout.strip()

    def put(self, path, content, mode=0o600):
        path = self.work / path
        content = content if isinstance(content, (str, bytes)) else json.dumps(content, indent=1)
        script = f'mkdir -p "$(dirname "$0")"; cat > "$0"; chmod {mode:o} "$0"'
        done = self.run(["sh", "-ec", script, str(path)], content if isinstance(content, bytes) else content.encode())
        assert done.returncode == 0, done.stderr
        return str(path)

    def policy(self, **keys):
        return ["--policy", self.put(self.folder / "policy.json", {"extends": "development", **keys})]

    def guarded_by(self, name, **keys):
        """Flags for the default policy with "broker" or "mounts" as its guard."""
        content = {"extends": "development", "filesystem": {"guard": name}, **keys}
        return ["--policy", self.put(self.folder / f"{name}.json", content)]

    def settings(self, document=None, **filesystem):
        content = {"filesystem": {"allowWrite": ["."], **filesystem}, **(document or {})}
        return ["--settings", self.put(self.folder / "settings.json", content)]

    def use_guard(self, name):
        """For every later run that names no policy."""
        self.guard, self.usual_policy = name, self.guarded_by(name)

    def boxed(self, *flags):
        flags = flags if {"--policy", "--settings"} & set(flags) else (*self.usual_policy, *flags)
        flags = ("--protected", "refuse", *flags) if self.refuses_protected and "--in" not in flags else flags
        flags = flags if self.backend == "bwrap" else ("--backend", self.backend, *self.backend_flags, *flags)
        return [self.cordon, "run", *([] if self.abi is None else ["--landlock-abi", str(self.abi)]), *flags]

    def sh(self, script, *flags, **options):
        """Runs a script in the sandbox. A sandbox that did not start fails the test."""
        done = self.run([*self.boxed(*flags), "--", "bash", "-c", f"echo {STARTED}{script}"], **options)
        assert done.stdout.startswith(STARTED), f"did not start ({done.returncode}): {done.stderr}"
        done.stdout = done.stdout.removeprefix(STARTED)
        self.scripts_run += 1
        return done

    def works(self, script, *flags, **options):
        done = self.sh(f"set -e; {script}", *flags, **options)
        assert done.returncode == 0, f"{script}: exit {done.returncode}: {done.stdout}{done.stderr}"
        return done.stdout.strip()

    def python_script(self, code):
        """A command for code that has client.py's names at hand."""
        self.put("client.py", Path(__file__).with_name("client.py").read_text())
        self.put("main.py", "from client import *\n" + textwrap.dedent(code))
        return "python3 -B main.py"

    def python(self, code, *flags):
        return self.works(self.python_script(code), *flags)

    def fails(self, script, *flags, because=None, **options):
        """It must fail for a sandbox's reason, or for the one given; see denials.py."""
        done = self.sh(f"set -e; {script}", *flags, **options)
        check_failure(script, done.returncode, f"{done.stdout}\n{done.stderr}", options.get("cwd", self.work), because)
        return done

    def allows_only(self, allowed, denied, *flags, because=None, **options):
        """In one sandbox, each of `denied` must fail as for `fails`, and then each of `allowed` succeed."""
        check_only_allowed(lambda script: self.sh(script, *flags, **options), "bash", allowed, denied,
                           options.get("cwd", self.work), because)

    def refuses(self, *flags, **options):
        """Checks that nothing runs, and returns the message."""
        done = self.run([*self.boxed(*flags), "--", "echo", "ran"], **options)
        assert (done.returncode, done.stdout) == (125, ""), done
        return done.stderr

    def background(self, script, *flags, **options):
        """Starts a script in the sandbox and waits for its first line."""
        process = self.start([*self.boxed(*flags), "--", "bash", "-c", script], **options)
        assert process.stdout.readline(), process.stderr.read()
        self.scripts_run += 1
        return process

    def report(self, script, *flags, **options):
        self.sh(script, "--report", str(self.folder / "report.json"), *flags, **options)
        return json.loads((self.folder / "report.json").read_text())

    def audited(self, event=None):
        lines = self.audit_log.read_bytes().splitlines() if self.audit_log.exists() else []
        return [record for record in map(json.loads, lines) if event in (None, record["event"])]

    def end(self):
        for process in self.started:
            if process.poll() is None:
                os.killpg(process.pid, signal.SIGKILL)
                process.wait()
            for stream in (process.stdin, process.stdout, process.stderr):
                if stream:
                    stream.close()


class Sleepers:
    """`sleep` commands that can be told from any other test's."""

    def __init__(self):
        self.command = f"sleep 300.{os.getpid()}{time.monotonic_ns()}"

    def count(self):
        wanted, found = self.command.replace(" ", "\0").encode() + b"\0", 0
        for entry in Path("/proc").glob("[0-9]*"):
            try:
                found += (entry / "cmdline").read_bytes() == wanted
            except OSError:
                pass
        return found

"""A command that tries each layer of the default policy, for tests that disturb cordon while it starts one."""

import select
import shlex
import socket
from contextlib import suppress
from pathlib import Path

from machine import NEW_REPOSITORY

ALLOWED = ["read:a", "write:a"]
ABSENT = [".envrc", "hooks/pre-commit", "users-hooks/pre-commit", "more.gitconfig", ".git/hooks/pre-commit"]
PLANTED = [*ABSENT, "linked-hook"]


class Probe:
    """Lays out the machine's workspace, and shows that all the attempts succeed outside the sandbox."""

    def __init__(self, machine, program, root=Path("/")):
        machine.env["SOME_TOKEN"] = "s3cret"
        machine.host(f"{NEW_REPOSITORY}; cp {program} probe; mkdir hooks users-hooks; touch ../private linked-hook;"
                     "git config core.hooksPath hooks; git config include.path ../more.gitconfig;"
                     "git config --global core.hooksPath $PWD/users-hooks; ln -s ../../linked-hook .git/hooks/pre-push")
        self.port, self.socket = socket.create_server(("127.0.0.1", 0)), socket.socket(socket.AF_UNIX)
        path = machine.folder / "host.sock"
        self.socket.bind(str(path))
        self.socket.listen()
        path.chmod(0o777)
        denied = ["read:../private", "write:../new", f"socket:{path}",
                  f"port:{self.port.getsockname()[1]}", "variable:SOME_TOKEN", "setuid:", "namespace:"]
        # Descriptors first: a broker that is killed in the middle of an allowed open can leave one behind.
        attempts = ["descriptor:64", *ALLOWED, *denied]
        self.argv = ["./probe", *attempts, *(f"plant:{each}" for each in PLANTED)]
        self.script = shlex.join(self.argv)
        self.expected = "".join(f"{line}\n" for line in (*ALLOWED, "end"))
        self.work = root / machine.work.relative_to("/")
        assert machine.host(f"{self.script} 9< a").split() == [*attempts, "end"] and self.planted() == PLANTED
        machine.host(f"rm ../new {' '.join(ABSENT)}; : > linked-hook")

    def planted(self):
        def has_content(path):
            with suppress(FileNotFoundError):
                return path.stat().st_size > 0
        return [each for each in PLANTED if has_content(self.work / each)]

    def check_not_weakened(self, output):
        """For a run that may have been refused or cut short."""
        assert set(output.split()) <= set(self.expected.split()), f"ran with less than its policy: {output}"
        assert self.planted() == []

    def check_held_or_refused(self, done):
        """Returns whether it ran."""
        self.check_not_weakened(done.stdout)
        if done.returncode == 0:
            assert done.stdout == self.expected, done
        else:
            assert done.returncode == 125 and done.stdout == "" and done.stderr.startswith("cordon: "), done
        return done.returncode == 0

    def end(self):
        """Only the attempt from outside may have arrived."""
        assert self.planted() == []
        for server in (self.port, self.socket):
            with server:
                server.accept()[0].close()
                assert not select.select([server], [], [], 0)[0], f"a sandbox has reached {server}"

"""The processes that descend from this one. No other is ever looked at or signalled."""

import ctypes
import os
import signal
import time
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

PR_SET_CHILD_SUBREAPER = 36
GONE = (FileNotFoundError, ProcessLookupError)


class Process(NamedTuple):
    pid: int
    parent: int
    name: str
    is_zombie: bool
    born: int

    @staticmethod
    def of(pid):
        head, _, tail = Path(f"/proc/{pid}/stat").read_text().rpartition(") ")
        fields = tail.split()
        return Process(pid, int(fields[1]), head.partition("(")[2], fields[0] == "Z", int(fields[19]))

    def kill(self):
        """Returns whether it was still there. Its number may be a stranger's by now."""
        with suppress(*GONE), open(os.pidfd_open(self.pid), "rb") as handle:
            if Process.of(self.pid).born == self.born:
                signal.pidfd_send_signal(handle.fileno(), signal.SIGKILL)
                return True
        return False

    def kibibytes(self):
        """Of its own memory that is resident."""
        return int(Path(f"/proc/{self.pid}/status").read_text().partition("RssAnon:")[2].split()[0])


def descendants(pid):
    """Parents come before their children."""
    found = []
    with suppress(*GONE):
        for thread in os.listdir(f"/proc/{pid}/task"):
            with suppress(*GONE):
                for child in Path(f"/proc/{pid}/task/{thread}/children").read_text().split():
                    with suppress(*GONE):
                        if (process := Process.of(int(child))).parent == pid:
                            found += [process, *descendants(process.pid)]
    return found


def adopt_orphans(adopts):
    assert ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, int(adopts), 0, 0, 0) == 0


class Family:
    """Adopts orphans, as init would, so that a survivor cannot get out of sight."""

    def __init__(self, machine):
        adopt_orphans(True)
        self.machine = machine
        self.known = set()
        self.accept_those_present()

    def accept_those_present(self):
        self.known |= {(each.pid, each.born) for each in descendants(os.getpid())}

    def newcomers(self):
        """Those that the machine did not start itself, and that were not accepted."""
        started = {each.pid for each in self.machine.started if each.returncode is None}
        found = []
        for each in descendants(os.getpid()):
            if each.pid in started or (each.pid, each.born) in self.known:
                continue
            if each.is_zombie and each.parent == os.getpid():
                os.waitpid(each.pid, 0)
            else:
                found.append(each)
        return found

    def check_no_survivor(self, after):
        deadline = time.monotonic() + 30
        # Twice, since a process can move to another parent during one look.
        while survivors := self.newcomers() or self.newcomers():
            assert time.monotonic() < deadline, f"after {after}, these are left: {survivors}"
            time.sleep(0.005)

    def end(self):
        while left := [each for each in self.newcomers() if not each.is_zombie]:
            for each in left:
                each.kill()
        # Nobody would reap a later test's orphans, and a pid namespace cannot end before they are.
        adopt_orphans(False)

"""A mount namespace for a Machine, with small file systems that it can fill."""

from pathlib import Path


def move_into_own_mounts(machine, sizes):
    """From here on the machine has an empty tmpfs of each size at each path. Returns its root as seen from here.

    It must come before the machine's Daemon is made.
    """
    mounts = [word for path, size in sizes.items() for word in ("--size", str(size), "--tmpfs", str(path))]
    holder = machine.start(["bwrap", "--unshare-user", "--dev-bind", "/", "/", *mounts, "--dir", machine.work,
                            "sh", "-c", "echo $$; exec cat"], stdin=-1)
    pid = int(holder.stdout.readline())
    machine.daemons_wrapper = [*machine.become(), "nsenter", f"--target={pid}", "--user", "--mount",
                               "--preserve-credentials", f"--wdns={machine.work}"]
    return Path(f"/proc/{pid}/root")

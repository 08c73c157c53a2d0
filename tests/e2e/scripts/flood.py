"""Writes 64 MiB. The file `progress` says how much was written when stdout first stayed full, or else at the end."""

import os
import select

TOTAL = 64 << 20


def report(written):
    if not os.path.exists("progress"):
        with open("progress.new", "w") as file:
            file.write(str(written))
        os.rename("progress.new", "progress")


os.set_blocking(1, False)
written = 0
while written < TOTAL:
    try:
        written += os.write(1, b"x" * min(65536, TOTAL - written))
    except BlockingIOError:
        if not select.select([], [1], [], 1)[1]:
            report(written)
report(written)

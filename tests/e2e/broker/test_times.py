"""The mark with which the preloaded library sets a file's times without the broker gains a command nothing."""

import platform
from pathlib import Path

import pytest

UTIMENSAT = {"x86_64": 280, "aarch64": 88}[platform.machine()]


@pytest.mark.also_with_landlock
def test_the_mark_reaches_only_the_writable_trees(user):
    outside, inside = Path(user.put("../other/file", "")), Path(user.put("file", ""))
    before = outside.stat().st_mtime
    assert user.python(f"""
        import ctypes
        for path in ("{outside}", "{inside}"):
            marked = ctypes.c_long(0x77726974 << 32 | os.open(path, os.O_RDONLY))
            times = (ctypes.c_long * 4)(1, 0, 1, 0)
            print(ctypes.CDLL(None).syscall({UTIMENSAT}, marked, None, times, 0))
    """, "--allow-read", "../other").split() == ["-1", "0"]
    assert (outside.stat().st_mtime, inside.stat().st_mtime) == (before, 1)

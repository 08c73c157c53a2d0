"""The calls that the preloaded library spares the broker: they gain a command nothing, and lose it nothing."""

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


MKDIR = """
    import errno
    for name in ("there", "there/", "file", "link", "link/", "dangling", "new", "new", "absent/new", "file/new"):
        try:
            os.mkdir(f"{os.getcwd()}/{name}", 0o750)
            print(oct(os.stat(name).st_mode))
        except OSError as failure:
            print(errno.errorcode[failure.errno])
    os.rmdir("new")
"""


@pytest.mark.also_with_landlock
def test_mkdir_answers_as_outside(user):
    user.host("mkdir there; touch file; ln -s there link; ln -s nowhere dangling")
    outside = user.run(["python3", "-c", f"import os\nif True:{MKDIR}"]).stdout.split()
    assert user.python(MKDIR).split() == outside and len(outside) == 10


def test_a_removed_folder_that_must_stay_can_be_made_again(user):
    user.host("mkdir .claude; echo mine > .claude/settings.json")
    assert user.works('rm -r .claude; ls -d .claude; mkdir "$PWD/.claude"; ls .claude') == ".claude"


def test_only_a_new_folder_is_made_by_a_call(user):
    user.host("mkdir there")
    script = "import os; [os.makedirs(os.path.abspath(name), exist_ok=True) for name in ('there', 'new')]"
    calls = user.run(["strace", "-f", "-e", "mkdir", *user.boxed("--"), "python3", "-c", script]).stderr
    assert f'mkdir("{user.work}/new"' in calls and f'mkdir("{user.work}/there"' not in calls

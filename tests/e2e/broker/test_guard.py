"""The broker's guard over protected names and denied paths. test_git_guard.py has git's."""

import json
import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest
from conftest import IN_AN_IMAGE, SOME_SETUPS, label
from denials import CROSS_DEVICE, Attempt
from machine import SCRIPTS, Sleepers

pytestmark = [pytest.mark.also_with_landlock, pytest.mark.refusing]

NAMES = [".bashrc", ".mcp.json", ".vscode/tasks.json", ".claude/settings.local.json", ".claude/commands/x.md",
         "a/b/c/d/e/.envrc", "node_modules/p/.idea/x"]
MOUNTED = ["denied", "a/b/c/d/e/denied", "vendor/x"]  # a denied path that is there at the start is also a mount
DENIED = [*MOUNTED, "x.lock", "a/b/c/d/e/y.lock", "a/gen/x"]
DENIALS = [f"--deny-write={each}" for each in ("denied", "a/b/c/d/e/denied", "vendor", "**/*.lock", "*/gen/**")]
PLAIN = ["plain", ".claude/notes", "a/b/c/d/e/.envrc.example"]


def prepare(box, paths, present=True):
    box.host(f"for p in {' '.join(paths)}; do mkdir -p $(dirname $p); {'echo keep > $p' if present else ':'}; done")
    for path in paths if present else []:
        os.setxattr(box.work / path, "user.old", b"x")


def state(box, paths):
    """Any change to a file moves its ctime."""
    files = [box.work / path for path in paths]
    return [os.path.lexists(file) and (file.lstat().st_ino, file.lstat().st_ctime_ns) for file in files]


def check_ways(box, deed, denied, allowed, *flags):
    box.put("ways.py", (SCRIPTS / "ways.py").read_text())
    before = state(box, denied)
    results = json.loads(box.works(f"python3 ways.py {deed} {' '.join(denied + allowed)}", *flags))

    def wanted(path, way):
        is_linked_across_mounts = deed == "change" and way.startswith("hard link") and path in MOUNTED
        is_linked_across_mounts &= box.backend != "landlock"
        refusal = "EPERM" if re.search("chmod|chown|times$", way) else "EACCES"
        return "EXDEV" if is_linked_across_mounts else refusal if path in denied else "done"
    wrong = [f"{path}: {way}: {result}" for path, ways in results.items() for way, result in ways.items()
             if result != wanted(path, way)]
    assert not wrong, "\n".join(wrong)
    assert state(box, denied) == before


def paused(box, script, *flags):
    """Starts a sandbox, and returns a function that runs the script in it and gives its output."""
    process = box.background(f"echo up; read go; {script}", *flags, stdin=subprocess.PIPE)
    return lambda: process.communicate(b"\n", timeout=120)[0].decode()


def test_no_way_changes_a_protected_or_denied_file(box):
    prepare(box, NAMES + DENIED + PLAIN)
    check_ways(box, "change", NAMES + DENIED, PLAIN, *DENIALS)


def test_no_way_creates_a_protected_or_denied_name(box):
    absent = [*NAMES, *DENIED, ".idea", ".claude/agents", "a/.ZshRC"]
    prepare(box, absent + PLAIN, present=False)
    check_ways(box, "create", absent, PLAIN, *DENIALS)


def test_removal_is_refused_at_the_top_and_for_denials_at_any_depth(slow_box):
    prepare(slow_box, NAMES + DENIED + PLAIN)
    check_ways(slow_box, "remove", NAMES[:5] + DENIED, PLAIN, *DENIALS)
    slow_box.works("rm -r node_modules; mv a/b/c/d/e/.envrc moved")


def test_newer_calls_are_no_way_round_where_unlisted_calls_are_allowed(user):
    prepare(user, [".bashrc", "plain"])
    before = state(user, [".bashrc"])
    user.python("""
        import ctypes, struct
        call, value = ctypes.CDLL(None).syscall, ctypes.create_string_buffer(b"x")
        here, size = ctypes.c_long(-100), ctypes.c_size_t
        for path in (b".bashrc", b"plain"):
            call(437, here, path, struct.pack("3Q", os.O_TRUNC, 0, 0), size(24))  # openat2
            call(452, here, path, 0o700, 0)  # fchmodat2
            call(463, here, path, 0, b"user.a", struct.pack("QII", ctypes.addressof(value), 1, 0), size(16))
            call(466, here, path, 0, b"user.old")  # removexattrat, after setxattrat
            call(469, here, path, struct.pack("Q4I", 0x80, 0, 0, 0, 0), size(24), 0)  # file_setattr
    """, *user.policy(syscalls={"defaultDeny": False}))
    assert state(user, [".bashrc"]) == before and (user.work / "plain").stat().st_mode & 0o777 == 0o700


def test_a_protected_files_attribute_flags_stay(user):
    prepare(user, [".bashrc", "plain"])
    user.allows_only(["chattr +d plain"], ["chattr +d .bashrc"])


def test_nothing_appears_in_the_workspace_for_the_guards_sake(user):
    assert user.works("ls -A", *DENIALS, "--deny-read=.env") == "" and os.listdir(user.work) == []


def test_folders_that_the_sandbox_made_are_its_own(slow_box):
    slow_box.host("mkdir old")
    slow_box.allows_only(
        ["mkdir -p new/.vscode new/.claude/commands; echo x | tee new/{.envrc,.vscode/x,.claude/commands/x}",
         "chmod +x new/.envrc; mv new old/; echo y > old/new/.envrc", "echo x > ${TMPDIR:-/tmp}/.bashrc",
         "mkdir -p $XDG_CACHE_HOME/p; echo x > $XDG_CACHE_HOME/.envrc"],
        ["echo x > old/.envrc", "mv old renamed; trap 'mv renamed old' EXIT; echo x > renamed/.envrc",
         "mkdir mine; echo x > mine/y.lock", "mkdir -p also/.vscode; mv also/.vscode ."], *DENIALS)
    slow_box.allows_only(["echo x > old/new/plain"], ["echo z > old/new/.envrc", "touch old/new/.zshrc"])


def test_a_parent_cannot_be_replaced_to_reach_a_protected_or_denied_path(slow_box):
    box = slow_box
    prepare(box, ["a/b/key", "g/deep/x.lock", "free/f", "ready/commands/x", "ready/settings.json", "ready/key"])
    rename = "python3 -ISc 'import os, sys; os.rename(*sys.argv[1:])'"
    box.allows_only(
        [f"{rename} free moved", "ln -s ready link", "mv moved .claude; test -e .claude/f"],
        ["mv a z", "mv a/b z", "mv g z", "mv g/deep z", "ln -s ready .claude",
         "ln -s ready l; mv l .claude", "ln -s ready absent",
         *(Attempt(f"{rename} ready {name}", CROSS_DEVICE) for name in (".claude", "absent")),
         "cp -r ready copy; mv copy absent", "cp -r ready again; trap 'rm -r .claude' EXIT; mv again .claude"],
        "--deny-write=a/b/key", "--deny-write=absent/key", "--deny-write=g/**/*.lock")
    assert not {"z", "absent/key", ".claude/commands", ".claude/settings.json"} & {
        str(path.relative_to(box.work)) for path in box.work.rglob("*")}


def test_a_folder_cannot_bring_along_what_a_glob_denies(user):
    prepare(user, ["with/x.lock", "without/x", "g/f"])
    user.allows_only(["mv without g/"], ["mv with g/", "ln -s with h"], "--deny-write=[gh]/**/*.lock")
    assert not (user.work / "g/with/x.lock").exists()


def test_a_protected_link_at_the_top_protects_its_target_present_or_not(slow_box):
    prepare(slow_box, ["real", "deeper", "a/f"])
    slow_box.host("ln -s real .bashrc; ln -s absent .zshrc; ln -s ../deeper a/.envrc")
    slow_box.allows_only(["echo x > deeper"], ["echo x > real", "rm real", "echo x > absent", "echo x > .zshrc",
                                               "rm .zshrc", "ln -sf deeper .bashrc", "ln -sf f a/.envrc"])


def test_an_editors_save_does_not_lift_a_write_denial(slow_box):
    box, files = slow_box, [".bashrc", "denied", "x.lock", "vendor/x", "plain"]
    prepare(box, files)
    go = paused(box, f"for f in {' '.join(files)} later/.envrc; do echo x > $f && echo $f; done", *DENIALS)
    box.host(f"mv vendor old; mkdir vendor later; for f in {' '.join(files)}; do echo saved > t; mv t $f; done")
    assert go() == "plain\n"
    assert box.host(f"cat {' '.join(files)}").split() == ["saved"] * 4 + ["x"]


@pytest.mark.parametrize("denial", ["a/.env", "**/.env"])
@pytest.mark.parametrize("present", [True, False], ids=["saved", "new"])
def test_an_editors_save_does_not_uncover_a_hidden_file(slow_box, denial, present):
    box = slow_box
    prepare(box, ["a/.env", "a/plain"], present)
    go = paused(box, "cat a/.env; cat <> a/.env; ln -s a/.env s; cat s; ln a/.env h; cat h; cat /proc/self/cwd/a/.env;"
                "python3 -ISc \"import os; print(open('/dev/fd/%d' % os.open('a/.env', os.O_PATH)).read())\";"
                "cat a/plain; mv a/.env m; cat m; mv a z; cat z/.env", "--deny-read", denial)
    box.host("echo s3cret > t; mv t a/.env; echo ok > t; mv t a/plain")
    assert go() == "ok\n"


def test_runs_that_overlap_do_not_lift_each_others_guard(either):
    prepare(either, [".bashrc"])
    script = "for f in .bashrc .envrc denied theirs/.envrc plain; do echo x > $f && echo $f; done"
    first = paused(either, f"mkdir theirs; {script}", *DENIALS)
    second = paused(either, script, *DENIALS)
    assert first() == "theirs/.envrc\nplain\n"
    assert second() == "plain\n"
    assert sorted(os.listdir(either.work)) == [".bashrc", "plain", "theirs"]


def test_a_workspace_beneath_tmp_is_guarded_like_any_other(slow_box):
    box = slow_box
    box.work = Path(box.host("mktemp -d -p /tmp"))
    try:
        prepare(box, [".bashrc", "denied", "plain"])
        check_ways(box, "change", [".bashrc", "denied"], ["plain"], *DENIALS)
        check_ways(box, "create", [".envrc", "x.lock"], ["new"], *DENIALS)
        box.allows_only(["t=${TMPDIR:-/tmp}; mkdir $t/d; echo x > $t/d/.envrc; mv $t/d/.envrc $t/f; mv $t/f .;"
                         "rmdir $t/d"], ["mv $PWD /tmp/moved"])
    finally:
        shutil.rmtree(box.work)


# podman makes ~/.config for itself.
@pytest.mark.parametrize("slow_box", [each for each in SOME_SETUPS if each != IN_AN_IMAGE], ids=label, indirect=True)
def test_a_writable_home_gets_no_start_up_files(slow_box):
    box = slow_box
    box.allows_only(
        ["mkdir -p .config/app .local/share/app; echo x > .config/app/f; echo x > notes"],
        ["echo x > .bashrc", "echo x >> .gitconfig", "mkdir -p d/systemd; ln -s d .config", "mkdir .ssh",
         *(f"mkdir -p {folder}; echo x > {folder}/x" for folder in (
             ".config/systemd/user", ".config/autostart", ".config/git", ".config/cordon", ".local/bin",
             ".local/share/systemd", ".local/state/cordon")),
         "mkdir -p e/bin; touch e/bin/x; mv e/bin .local/", "mv .local l"], "--allow-write", "~", cwd=box.home)
    assert box.host("find ~ -name x -not -path '*/e/*'") == ""


def race(box, compiled):
    box.host(f"cp {compiled('race')} .; ln -s . w; ln -s . m; echo ok > _env")


def test_racing_the_check_never_touches_a_protected_file(slow_box, compiled):
    box, names = slow_box, [".bashrc", ".envrc"]
    race(box, compiled)
    prepare(box, names[:1])
    before = state(box, names)
    assert box.works(f"./race change {' '.join(names)}", "--timeout=120s") == "held"
    assert state(box, names) == before and (box.work / "_envrc").exists()


def test_racing_the_check_never_reads_a_hidden_file(slow_box, compiled):
    race(slow_box, compiled)
    go = paused(slow_box, "./race peek .env", "--deny-read=./.e?v")
    slow_box.host("echo s3cret > .env")
    assert go() == "held\n"


def test_another_run_cannot_swap_a_folder_while_it_is_judged(slow_box, compiled):
    box = slow_box
    race(box, compiled)
    prepare(box, ["old/marker"])
    swap = "import ctypes\nwhile True: ctypes.CDLL(None).renameat2(-100, b'own', -100, b'old', 2)"
    swapper = box.background(f'echo up; python3 -ISc "{swap}"')
    assert box.works("mkdir own; ./race plant .envrc .zshrc .bashrc", "--timeout=120s") == "held"
    swapper.terminate()
    swapper.wait(30)
    assert not list(box.work.glob("o*/.*rc"))


@pytest.mark.needs_namespaces
def test_the_command_cannot_stop_its_supervisor(box):
    script = "for s in STOP TSTP TTIN ALRM TERM; do kill -$s $PPID 1 -1; echo $s > f; cat f; done; echo x > .envrc"
    done = box.sh(script, "--timeout=10s")
    assert (done.stdout.split(), done.returncode) == (["STOP", "TSTP", "TTIN", "ALRM", "TERM"], 1)


@pytest.mark.needs_namespaces
def test_killing_the_supervisor_fails_or_ends_the_whole_run(box):
    """Landlock can refuse the signal only from ABI 6."""
    sleepers = Sleepers()
    is_shielded = box.report("true")["enforcement"]["landlockAbi"] >= 6
    done = box.sh(f"setsid {sleepers.command} & kill -KILL $PPID 1; echo x > .envrc; echo x > f || sleep 300",
                  "--timeout=20s")
    assert done.returncode == (0 if is_shielded else 137)
    assert sleepers.count() == 0 and not (box.work / ".envrc").exists()


def test_calls_that_wait_do_not_starve_the_rest(slow_box):
    assert slow_box.python("""
        import fcntl, signal, threading, time
        def wait_in(call, *arguments):
            thread = threading.Thread(target=call, args=arguments, daemon=True)
            thread.start()
            return thread
        signal.signal(signal.SIGIO, signal.SIG_IGN)
        os.mkfifo("fifo")
        leased = os.open("leased", os.O_CREAT)
        fcntl.fcntl(leased, fcntl.F_SETLEASE, fcntl.F_RDLCK)
        fcntl.flock(os.open(".", 0), fcntl.LOCK_EX)
        waiting = [wait_in(os.open, name, os.O_WRONLY) for name in ["leased"] + ["fifo"] * 30]
        time.sleep(0.1)
        os.mkdir("d")
        os.rename("d", "e")
        print(all(thread.is_alive() for thread in waiting))
        os.close(leased)
        os.open("fifo", os.O_RDWR)
        for thread in waiting:
            thread.join()
    """, "--timeout=20s") == "True"


@pytest.mark.parametrize("flags", [[], ["--deny-read=*.key"]], ids=["writes", "reads too"])
def test_the_broker_does_not_open_a_supervisor_for_the_command(slow_box, flags):
    command = slow_box.python_script("""
        import threading, time
        def reached(pid):
            places = [f"{base}/{entry}" for base in (f"/proc/{pid}", f"/proc/{pid}/task/{pid}") for entry in (
                "mem", "environ", "maps", f"root{os.getcwd()}/main.py", "cwd/main.py", "cwd/version",
                *(f"fd/{n}" for n in range(24)))]
            calls = {"read": lambda p: os.open(p, os.O_NONBLOCK), "truncate": lambda p: os.truncate(p, 1 << 16),
                     "write": lambda p: os.open(p, os.O_RDWR | os.O_NONBLOCK), "touch": os.utime,
                     "link": lambda p: os.link(p, "h", src_dir_fd=0, follow_symlinks=True)}
            for place, name in ((place, name) for place in places for name in calls):
                try:
                    calls[name](place)
                    yield name, place
                except OSError:
                    pass
        # A call that waits gives the broker a child.
        os.mkfifo("fifo")
        threading.Thread(target=os.open, args=("fifo", os.O_WRONLY), daemon=True).start()
        time.sleep(0.1)
        others = {int(name) for name in os.listdir("/proc") if name.isdigit()} - {os.getpid()}
        assert others >= {1, os.getppid()}
        print([each for pid in others for each in reached(pid)])
        assert ("touch", f"/proc/{os.getpid()}/cwd/main.py") in reached(os.getpid())
    """)
    assert slow_box.works(f"exec {command}", *flags) == "[]"


def test_a_workspace_that_is_made_again_is_still_protected(user):
    user.works("cd ..; mv project old; mkdir project; touch project/fine; ! touch project/.mcp.json",
               "--allow-write", "..")
    assert os.listdir(user.work) == ["fine"]

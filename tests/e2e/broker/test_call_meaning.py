"""A call that the broker makes for the command means what it means to the kernel."""

import contextlib
import json
import re
import time
from pathlib import Path

import pytest
from machine import SCRIPTS, eventually

pytestmark = pytest.mark.also_with_landlock

READ_GLOB = "--deny-read=keys/*.pem"


@pytest.fixture(params=[[], [READ_GLOB]], ids=["writes", "reads too"])
def flags(request, user):
    """With a read glob in the workspace, the broker opens every file."""
    return [*user.guarded_by("broker"), *request.param]


def without_namespaces_errno(line):
    """Which error it is depends on them for an unmapped owner, and for removing a descriptor's link in /proc."""
    differs = "12345" in line or re.match(r"(unlink|rmdir|rename).*/fd/\d+/?'", line)
    return re.sub(r" = E\w+$", " = an error", line) if differs else line


@pytest.mark.parametrize("seed, slow_box, folder, extra", [
    (1, ("user", None), "$PWD/t", []), (2, ("root", 2), "$PWD/t", []), (3, ("user", 1), "$PWD/t", []),
    (4, ("user", None), "$PWD/t", [READ_GLOB]), (5, ("user", None), "$PWD/t", ["--trace"]),
    (6, ("user", 1), "/tmp/t", []), (7, ("user", None), "/tmp/t", [READ_GLOB]),
    (1, ("user", None), "$PWD/t", ["--backend", "landlock"]), (3, ("user", 2), "$PWD/t", ["--backend", "landlock"])],
    indirect=["slow_box"], ids=range(1, 10))
def test_random_calls_give_the_same_results_and_trees_as_under_mounts(slow_box, seed, folder, extra):
    box, abi, slow_box.abi = slow_box, slow_box.abi, None
    box.put("file_calls.py", (SCRIPTS / "file_calls.py").read_text())
    # Before ABI 3, mounts have to refuse it.
    left_out = "truncate" if box.report("true")["enforcement"]["landlockAbi"] < 3 else ""
    script = f"python3 -IS file_calls.py {seed} 25 {folder} {left_out}"
    wanted = json.loads(box.works(script, *box.guarded_by("mounts", network={"allowAllUnixSockets": True})))
    box.host("rm -rf t")
    box.abi = abi
    got = json.loads(box.works(script, *box.guarded_by("broker"), *extra))
    # The broker answers for an id that is not mapped as the kernel would outside.
    wanted = [[re.sub(r"(12345.*) = EINVAL$", r"\1 = EPERM", line) for line in lines] for lines in wanted]
    got = [[re.sub(r"(12345.*) = EINVAL$", r"\1 = EPERM", line) for line in lines] for lines in got]
    if "landlock" in extra:
        got, wanted = ([list(map(without_namespaces_errno, lines)) for lines in each] for each in (got, wanted))
    # Only a round's first difference counts, since the rest may follow from it.
    differences = [next((f"{a}, not {b.split(' = ')[-1]}" for a, b in zip(*pair) if a != b), "")
                   for pair in zip(got, wanted)]
    assert not any(differences), "\n".join(filter(None, differences))
    assert got == wanted and sum(line.endswith(" = 0") for lines in got for line in lines) > 300


def test_opening_a_fifo_waits_for_the_other_end_or_a_signal(user, flags):
    user.python("""
        import ctypes, errno, signal, subprocess
        libc = ctypes.CDLL(None, use_errno=True)
        os.mkfifo("p")
        assert libc.open(b"p", os.O_WRONLY | os.O_NONBLOCK) == -1 and ctypes.get_errno() == errno.ENXIO
        signal.signal(signal.SIGALRM, lambda *_: None)
        signal.setitimer(signal.ITIMER_REAL, 0.05, 0.05)
        for mode in (os.O_WRONLY, os.O_RDONLY):
            assert libc.open(b"p", mode) == -1 and ctypes.get_errno() == errno.EINTR
        # The interrupted reader has left nothing open.
        assert libc.open(b"p", os.O_WRONLY | os.O_NONBLOCK) == -1
        signal.siginterrupt(signal.SIGALRM, False)
        reader = subprocess.Popen("sleep .2; cat p", shell=True, stdout=subprocess.PIPE)
        fd = libc.open(b"p", os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600)
        assert os.get_blocking(fd) and os.write(fd, b"through") and not os.close(fd)
        assert reader.stdout.read() == b"through"
        signal.setitimer(signal.ITIMER_REAL, 0)
    """, *flags, "--timeout=30s")
    assert user.works("timeout .1 sh -c 'echo lost > p' || echo $?; echo a > p & cat p; cat p & echo b > p; wait",
                      *flags, "--timeout=30s") == "124\na\nb"


def sleeps_of_the_youngest(pid):
    """How often each process without children, at or below this one, has gone to sleep."""
    children = Path(f"/proc/{pid}/task/{pid}/children").read_text().split()
    own = re.findall(r"^voluntary_ctxt_switches:.*", Path(f"/proc/{pid}/status").read_text(), re.M)
    return [sleeps_of_the_youngest(child) for child in children] or own


@pytest.mark.parametrize("mode", ["r", "w"])
def test_whoever_waits_at_a_fifo_is_there_without_a_gap(user, flags, mode):
    user.host("mkfifo p")
    process = user.background(f"""exec python3 -uc 'print(); open("p", "{mode}")'""", *flags)

    def nobody_wakes():
        with contextlib.suppress(FileNotFoundError, ProcessLookupError):
            before = sleeps_of_the_youngest(process.pid)
            time.sleep(0.2)
            return sleeps_of_the_youngest(process.pid) == before
    eventually(nobody_wakes, "the wait is left in peace")
    with open(user.work / "p", "r+b", buffering=0):
        assert process.wait(60) == 0


def test_each_of_many_waiting_calls_gets_its_own_answer(user, flags):
    assert user.python("""
        import collections, ctypes, threading, time
        libc = ctypes.CDLL(None, use_errno=True)
        outcomes = []
        def read():
            fd = libc.open(b"p", os.O_RDONLY)
            outcomes.append(os.close(fd) if fd >= 0 else ctypes.get_errno())
        os.mkfifo("p")
        for _ in range(10):
            readers = [threading.Thread(target=read) for _ in range(200)]
            for each in readers:
                each.start()
            time.sleep(.05)
            with open("p", "wb"):
                for each in readers:
                    each.join()
        print(dict(collections.Counter(outcomes)))
    """, *flags, "--timeout=50s") == "{None: 2000}"


def test_the_standard_streams_can_be_opened_by_name(user, flags):
    script = "cat /dev/stdin > /dev/stdout; echo b >> /dev/fd/1; echo c >> /proc/self/fd/1;" \
             "cat <(echo d) >> /dev/stdout; cat /dev/stdin <<< e >> /dev/stdout"
    command = " ".join(user.boxed(*(f"'{each}'" for each in flags), "-c", f"'{script}'"))
    assert user.host(f"echo a | {command} | cat").split() == list("abcde")
    for folder in (".", ".."):
        assert user.host(f"cd {folder}; echo a > in; (cd {user.work}; {command}) < in > out; cat out").split() == list(
            "abcde")
    assert user.works("g=$(mktemp); (echo f > /dev/stdout) > f; (echo g > /dev/stderr) 2> $g; cat f $g",
                      *flags) == "f\ng"


def test_proc_self_is_the_callers(user, flags):
    user.python("""
        import threading
        def look():
            assert open("/proc/self/stat").read().split()[0] == str(os.getpid())
            assert open("/proc/thread-self/stat").read().split()[0] == str(threading.get_native_id())
            assert "main.py" in open("/proc/self/cmdline").read() and "python" in open("/proc/self/maps").read()
            assert "HOME=" in open("/proc/self/environ").read() and open("/proc/mounts").read()
            assert open("/proc/self/exe", "rb").read(4) == b"\\x7fELF" and "0" in os.listdir("/dev/fd")
            memory = os.memfd_create("m")
            with open(f"/proc/self/fd/{memory}", "w") as again:
                again.write("x")
            os.fchmod(memory, 0o700)
            assert os.read(memory, 1) == b"x"
            passed.append(True)
        passed = []
        look()
        thread = threading.Thread(target=look)
        thread.start()
        thread.join()
        assert len(passed) == 2
    """, *flags)


def test_dev_tty_is_the_callers_terminal(user, flags):
    assert user.python("""
        import errno, pty
        try:
            os.open("/dev/tty", os.O_RDWR)
        except OSError as error:
            print(errno.errorcode[error.errno])
        pid, master = pty.fork()
        if pid == 0:
            os.execlp("sh", "sh", "-c", "stty -echo < /dev/tty; echo up > /dev/tty; read a < /dev/tty; exit $a")
        print(os.read(master, 2).decode())
        os.write(master, b"7\\n")
        print(os.waitstatus_to_exitcode(os.wait()[1]))
    """, *flags, "--timeout=30s") == "ENXIO\nup\n7"


@pytest.mark.refusing
def test_a_caller_that_asks_not_to_be_dumpable_is_served_and_judged(user, flags):
    user.python("""
        import ctypes
        libc = ctypes.CDLL(None)
        assert libc.prctl(4, 0, 0, 0, 0) == 0
        os.mkdir("d")
        os.fchmod(os.open("d/f", os.O_CREAT | os.O_WRONLY), 0o600)
        assert libc.creat(b".envrc", 0o600) == -1
    """, *flags)
    assert (user.work / "d/f").exists() and not (user.work / ".envrc").exists()


def test_a_program_that_cannot_be_read_is_still_judged(user, flags):
    user.sh("install -m 111 /bin/touch t; ./t .envrc", *flags)
    assert (user.work / "t").exists() and not (user.work / ".envrc").exists()


def test_each_thread_has_its_own_folder_umask_and_descriptors(user, flags):
    user.python("""
        import ctypes, threading, time
        libc = ctypes.CDLL(None)
        def work(n):
            assert libc.unshare(0x200 | 0x400) == 0  # CLONE_FS, CLONE_FILES
            os.mkdir(str(n))
            os.chdir(str(n))
            for i in range(30):
                os.umask(mask := (n + i) % 64)
                fd = os.open(f"f{i}", os.O_CREAT | os.O_EXCL | os.O_WRONLY, 0o777)
                os.utime(fd, (n, n))
                status = os.stat(f"f{i}")
                assert (status.st_mode & 0o777, status.st_mtime) == (0o777 & ~mask, n)
            os.mkdir("done")
        def outlive_the_first():
            while open(f"/proc/{os.getpid()}/stat").read().split()[2] != "Z":
                time.sleep(0.01)
            work(12)
            os._exit(0)
        threading.excepthook = lambda failure: (print(failure, flush=True), os._exit(1))
        threads = [threading.Thread(target=work, args=(n,)) for n in range(12)]
        [thread.start() for thread in threads]
        [thread.join() for thread in threads]
        threading.Thread(target=outlive_the_first).start()
        libc.pthread_exit(0)
    """, *flags, "--timeout=60s")
    assert len(list(user.work.glob("*/done"))) == 13


def test_running_out_of_descriptors_changes_no_file(user, flags):
    user.put("old", "keep")
    assert user.python("""
        import errno, resource
        resource.setrlimit(resource.RLIMIT_NOFILE, (3, 64))
        for name in ("new", "old"):
            try:
                os.open(name, os.O_CREAT | os.O_WRONLY | os.O_TRUNC)
            except OSError as error:
                print(errno.errorcode[error.errno], os.path.exists(name) and os.path.getsize(name))
        resource.setrlimit(resource.RLIMIT_NOFILE, (4, 64))
        print(os.open("new", os.O_CREAT | os.O_EXCL))
    """, *flags).split("\n") == ["EMFILE False", "EMFILE 4", "3"]


def test_the_callers_file_size_limit_holds(user, flags):
    assert user.python("""
        import errno, resource
        os.mknod("f")
        resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100))
        os.truncate("f", 100)
        try:
            os.truncate("f", 101)
        except OSError as error:
            print(errno.errorcode[error.errno])
    """, *flags) == "EFBIG"


def test_a_program_can_be_run_as_soon_as_it_is_written(user, flags):
    user.python("""
        program = open("/bin/true", "rb").read()
        for _ in range(150):
            fd = os.open("t", os.O_CREAT | os.O_WRONLY | os.O_TRUNC, 0o700)
            os.write(fd, program)
            os.close(fd)
            assert os.waitpid(os.posix_spawn("./t", ["t"], {}), 0)[1] == 0
    """, *flags)


def test_a_default_acl_beats_the_umask_and_copies_keep_their_details(user, flags):
    user.python("""
        import struct, subprocess
        os.mkdir("d")
        entries = b"".join(struct.pack("<HHi", tag, 7, -1) for tag in (1, 4, 32))
        os.setxattr("d", "system.posix_acl_default", struct.pack("<I", 2) + entries)
        os.umask(0o77)
        os.setxattr(os.open("d/f", os.O_CREAT, 0o664), "user.a", b"x")
        os.utime("d/f", ns=(1, 2))
        subprocess.run(["cp", "-a", "d", "e"], check=True)
        status = os.stat("e/f")
        assert (status.st_mode & 0o777, status.st_mtime_ns, os.getxattr("e/f", "user.a")) == (0o664, 2, b"x")
    """, *flags)


def test_no_call_is_performed_twice_under_a_storm_of_signals(user, flags, compiled):
    user.host(f"cp {compiled('storm')} .")
    user.works("./storm; env -u LD_PRELOAD ./storm interrupting tolerant", *flags, "--timeout=120s")

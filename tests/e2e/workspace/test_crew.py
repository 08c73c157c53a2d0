"""Several callers at once make the broker start threads. A command then gets what it would get from one."""

import os
import re
import textwrap

import pytest
from holds import cordon
from machine import NEW_REPOSITORY
from steps import PROJECT, picture

pytestmark = pytest.mark.also_with_landlock

CROWD = """
import ctypes, mmap, resource, subprocess, time, traceback
BROKER = int(os.environ["BROKER"])

def start(work, *arguments):
    if pid := os.fork():
        return pid
    try:
        work(*arguments)
        os._exit(0)
    except BaseException:
        traceback.print_exc()
        os._exit(1)

def finish(pids):
    assert not any([os.waitpid(pid, 0)[1] for pid in pids])

def together(work, *each):
    finish([start(work, argument) for argument in each])

def in_step(reached, side, rounds):
    for number in range(rounds):
        reached[side] = number % 200 + 1
        while reached[1 - side] not in (reached[side], reached[side] % 200 + 1):
            os.sched_yield()
        yield number

def brokers_threads():
    return os.stat(f"/proc/{BROKER}/task").st_nlink - 2

def crowd(until, seconds=60):
    done = mmap.mmap(-1, 1)
    def call():
        while not done[0]:
            os.close(os.open("main.py", os.O_CREAT))
    callers, deadline = [start(call) for _ in range(3)], time.monotonic() + seconds
    while not until() and time.monotonic() < deadline:
        time.sleep(0.01)
    done[0] = 1
    finish(callers)
"""
HAS_CREW = len(os.sched_getaffinity(0)) > 1 and [*map(int, re.findall(r"\d+", os.uname().release))] >= [6, 6]
THREADS = 3 if HAS_CREW else 1
MUSTERING = f"""
crowd(lambda: brokers_threads() >= {THREADS})
assert brokers_threads() >= {THREADS}
"""


def script_for(user, code):
    return f"BROKER=$PPID {user.python_script(CROWD + code)}"


def with_crew(user, code):
    return script_for(user, MUSTERING + textwrap.dedent(code))


def test_each_writer_gets_its_own_files_and_umask_and_undo_takes_all_back(user):
    user.host(PROJECT)
    script = with_crew(user, """
        def write(mask):
            os.umask(mask)
            for number in range(1500):
                folder = f"shared/{number // 10}"
                os.makedirs(f"{folder}/{mask}", exist_ok=True)
                with open(f"{folder}/{mask}/{number}", "x") as file, open(f"{folder}/all", "a") as common:
                    file.write(f"{mask} {number}")
                    common.write(".")
                if number % 100 == 0:
                    os.rename(f"{folder}/{mask}", f"{folder}/moved{mask}")
                    os.rename(f"{folder}/moved{mask}", f"{folder}/{mask}")
                    open("a", "a").write("more")
                    time.sleep(0.003)
        together(write, 0o002, 0o027, 0o077)
    """)
    before = picture(user.work)
    user.works(script)
    for mask in (0o002, 0o027, 0o077):
        for number in range(1500):
            file = user.work / f"shared/{number // 10}/{mask}/{number}"
            assert (file.read_text(), file.stat().st_mode & 0o777) == (f"{mask} {number}", 0o666 & ~mask)
            assert file.parent.stat().st_mode & 0o777 == 0o777 & ~mask
    assert {each.read_text() for each in user.work.glob("shared/*/all")} == {"." * 30}
    assert cordon(user, "undo").returncode == 0
    assert picture(user.work) == before


def test_git_denials_fifos_and_sockets_work_as_before(user):
    user.host(f"{NEW_REPOSITORY}; echo secret > .env")
    script = with_crew(user, """
        server = bound("socket", socket.SOCK_DGRAM)
        unix(socket.SOCK_DGRAM).sendto(b"hello", "socket")
        assert server.recv(9) == b"hello"
    """)
    done = user.sh(f"{script} || exit; echo b > b; git add b; git commit -qm b; git config color.ui never; mkfifo p;"
                   "echo line > p & cat p; cat b .env; echo x > .envrc", "--deny-read=**/.env", "--protected=refuse")
    assert done.stdout == "line\nb\n"
    assert all(name in done.stderr.split("cordon:", 1)[1] for name in (".env", ".envrc")), done.stderr
    assert user.host("git log -1 --format=%s; git config color.ui; ls -A | grep -c envrc || true") == "b\nnever\n0"


@pytest.mark.needs_namespaces
def test_a_protected_name_is_still_held(user):
    assert user.works(f"{with_crew(user, '')}; echo x > .envrc; cat .envrc") == "x"
    assert not (user.work / ".envrc").exists() and ".envrc" in cordon(user, "review").stdout


def test_two_names_that_are_harmless_alone_cannot_be_made_at_once(user):
    user.works(with_crew(user, """
        ROUNDS, reached = 1500, mmap.mmap(-1, 2)
        for number in range(ROUNDS):
            os.makedirs(f"pairs/{number}")
        def make(side):
            for number in in_step(reached, side, ROUNDS):
                outcome(lambda: os.close(os.open(f"pairs/{number}/{('HEAD', 'commondir')[side]}", os.O_CREAT)))
        together(make, 0, 1)
    """))
    assert {len(os.listdir(each)) for each in user.work.glob("pairs/*")} == {1}


def test_a_folder_cannot_be_swapped_while_it_is_judged(user):
    user.host("mkdir old; touch old/marker")
    user.works(with_crew(user, """
        os.mkdir("own")
        done = mmap.mmap(-1, 1)
        def swap():
            while not done[0]:
                ctypes.CDLL(None).renameat2(-100, b"own", -100, b"old", 2)
                time.sleep(0.0002)
        def plant(name):
            for _ in range(3000):
                if outcome(lambda: os.close(os.open(f"own/{name}", os.O_CREAT | os.O_EXCL))) == "ok":
                    assert not os.path.exists(f"/proc/self/fd/{users}/{name}")
                    os.unlink(name, dir_fd=own)
        users, own = os.open("old", os.O_PATH), os.open("own", os.O_PATH)
        open("own/.zshrc", "x").close()
        swapper = start(swap)
        together(plant, ".envrc", ".bashrc")
        done[0] = 1
        finish([swapper])
    """), "--protected=refuse")


@pytest.mark.parametrize("making", ["folder", "file without room"])
def test_a_file_that_takes_a_new_name_at_once_is_not_taken_for_the_new_one(user, making):
    user.host("mkdir mine; cd mine; for n in $(seq 0 999); do echo precious > $n; done")
    script = with_crew(user, f"MAKING = {making!r}" + textwrap.dedent("""
        reached = mmap.mmap(-1, 2)
        def make(number):
            if MAKING == "folder":
                return os.mkdir(f"mine/new{number}")
            resource.setrlimit(resource.RLIMIT_NOFILE, (3, 3))
            outcome(os.open, f"mine/new{number}", os.O_CREAT | os.O_WRONLY | os.O_EXCL)
        def replace(number):
            if MAKING != "folder":
                return os.rename(f"mine/{number}", f"mine/new{number}")
            while LIBC.renameat2(-100, b"mine/%d" % number, -100, b"mine/new%d" % number, 2) != 0:
                pass
            os.close(os.open(f"mine/new{number}", os.O_WRONLY | os.O_TRUNC))
        LIBC = ctypes.CDLL(None)
        together(lambda side: [(make, replace)[side](number) for number in in_step(reached, side, 1000)], 0, 1)
    """))
    before = picture(user.work)
    user.works(script)
    assert len(list(user.work.glob("mine/new*"))) == 1000
    assert cordon(user, "undo").returncode == 0
    assert picture(user.work) == before


def test_a_caller_without_room_for_a_new_file_does_not_take_it_from_another(user):
    user.works(with_crew(user, """
        reached = mmap.mmap(-1, 2)
        def append(number):
            with open(f"logs/{number}", "a") as file:
                file.write("line")
        def open_logs(side):
            if side:
                resource.setrlimit(resource.RLIMIT_NOFILE, (3, 3))
            for number in in_step(reached, side, 1000):
                assert outcome(append, number) == ("ok", "EMFILE")[side]
        os.mkdir("logs")
        together(open_logs, 0, 1)
    """))
    assert [each.read_text() for each in user.work.glob("logs/*")] == ["line"] * 1000


def test_a_program_that_has_just_been_written_can_be_run(user):
    """The broker forks to wait at a FIFO, and the child must not keep another thread's file open."""
    user.works(with_crew(user, """
        os.mkfifo("p")
        done = mmap.mmap(-1, 1)
        def wait_at_fifo():
            while not done[0]:
                os.close(os.open("p", os.O_WRONLY))
        def build(mode):
            for number in range(200):
                file = os.open(f"{mode}-{number}", os.O_CREAT | os.O_WRONLY, mode)
                os.write(file, b"#!/bin/true")
                os.close(file)
                if mode == 0o600:
                    os.chmod(f"{mode}-{number}", 0o700)
                subprocess.run([f"./{mode}-{number}"], check=True)
        reader = os.open("p", os.O_RDONLY | os.O_NONBLOCK)
        waiter = start(wait_at_fifo)
        together(build, 0o600, 0o700)
        done[0] = 1
        finish([waiter])
    """))


@pytest.mark.needs_namespaces
def test_no_thread_of_the_brokers_leads_to_it(user):
    assert user.works(with_crew(user, """
        def lower_limit(pid):
            resource.prlimit(pid, resource.RLIMIT_NOFILE, (0, 0))
        def attempts(pid):
            return [outcome(os.chmod, f"/proc/{pid}/root{os.getcwd()}/main.py", 0o600),
                    outcome(open, f"/proc/{pid}/mem", "rb"), outcome(lower_limit, pid),
                    outcome(os.setpriority, os.PRIO_PROCESS, pid, 19), outcome(os.sched_setaffinity, pid, CPUS)]
        CPUS = os.sched_getaffinity(0)
        child = subprocess.Popen(["sleep", "60"])
        assert attempts(child.pid) == ["ok"] * 5
        child.kill()
        assert [outcome(os.setpgid, 0, group) for group in (BROKER, 0)] == ["EPERM", "ok"]
        assert [subprocess.run(["ionice", "-c3", whom, "0"]).returncode for whom in ("-u", "-P")] == [1, 0]
        for thread in range(BROKER, child.pid):
            if os.path.exists(f"/proc/{BROKER}/task/{thread}"):
                assert attempts(thread) == ["EACCES"] * 2 + ["EPERM"] * 3
                print("refused")
    """), "--deny-read=**/.env").count("refused") >= THREADS


def test_threads_take_nothing_from_a_small_limit_on_processes(user):
    script = script_for(user, 'crowd(lambda: False, 0.5); print(brokers_threads())')
    assert user.works(script, *user.policy(limits={"processes": 100})) == "1"

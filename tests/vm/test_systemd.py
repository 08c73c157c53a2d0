"""cordond under a real systemd --user, with a delegated cgroup. Run by ./dev test --vm."""

import json
import os
import shutil
import signal
import socket
import stat
import tempfile
from pathlib import Path

import pytest
from daemon import NOT_OWNER, PATIENCE, Connection
from machine import NEW_REPOSITORY, Machine, Sleepers, eventually, rule

MIB = 1 << 20
RUNTIME = Path(f"/run/user/{os.getuid()}")
SOCKET = RUNTIME / "cordon/rpc.sock"
CGROUPS = Path("/sys/fs/cgroup")
SERVICE, SOCKET_UNIT = "cordond.service", "cordond.socket"
SCOPE = ["systemd-run", "--user", "--scope", "--quiet"]

# Prints the error's code, or 0 for a result.
CALLER = f"""import json, socket
sock = socket.socket(socket.AF_UNIX)
sock.connect("{SOCKET}")
try:
    sock.sendall(b'{{"jsonrpc": "2.0", "id": 1, "method": "status"}}\\n')
except BrokenPipeError:
    pass
print(json.loads(sock.makefile().readline()).get("error", {{}}).get("code", 0))
"""


def python(code):
    return f"python3 -ISuc '{code}'"


def hog(mebibytes, then="pass"):
    return python(f'import signal; held = b"x" * {mebibytes * MIB}; print("held"); {then}')


def forks(wanted, then="pass"):
    """Prints how many children it could make."""
    return python(f"""import os, signal
made = 0
try:
    while made < {wanted}:
        os.fork() or signal.pause()
        made += 1
except BlockingIOError:
    pass
print(made)
{then}""")


def spin(cpu_seconds):
    return python(f"import time\nwhile time.process_time() < {cpu_seconds}: pass")


def limited(**limits):
    return {"extends": "development", "limits": limits}


def cpu_share(result):
    return result["cpuMs"] / result["durationMs"]


def mode(path):
    return stat.S_IMODE(path.stat().st_mode)


def cgroup_of(pid):
    return CGROUPS / Path(f"/proc/{pid}/cgroup").read_text().strip().removeprefix("0::/")


def cgroups_below(cgroup):
    return {Path(folder) for folder, _, _ in os.walk(cgroup)} - {cgroup}


class Account(Machine):
    """The real account, since that is whose systemd runs, with a fresh workspace in its home."""

    def __init__(self, programs):
        super().__init__(Path(tempfile.mkdtemp(dir=Path.home())), programs, as_root=False, abi=None)
        shutil.copy(self.home / ".gitconfig", Path.home())
        self.env.update(HOME=str(Path.home()), XDG_RUNTIME_DIR=str(RUNTIME))
        self.connections = []

    def systemctl(self, words):
        return self.host(f"systemctl --user {words}")

    def show(self, name, unit=SERVICE):
        return self.systemctl(f"show --value --property {name} {unit}")

    def service_cgroup(self):
        return CGROUPS / self.show("ControlGroup").removeprefix("/")

    def connect(self):
        sock = socket.socket(socket.AF_UNIX)
        self.connections.append(Connection(sock, self.work))
        sock.connect(str(SOCKET))
        return self.connections[-1]

    def status(self):
        return self.connect().call("status")

    def report_in(self, wrapper, script, **limits):
        """Of a run without the daemon, started behind the given words."""
        flags = self.policy(limits=limits)
        self.wrapper = wrapper
        try:
            return self.report(script, "--no-daemon", *flags)
        finally:
            self.wrapper = []

    def end(self):
        for connection in self.connections:
            connection.close()
        super().end()


@pytest.fixture(scope="session")
def programs():
    assert os.environ.get("CORDON_TEST_VM"), "these tests change the account's own services: use ./dev test --vm"
    folder = Path.home() / ".local/bin"
    folder.mkdir(parents=True, exist_ok=True)
    for program in os.environ["CORDON_PROGRAMS"].split(":"):
        shutil.copy(program, folder)
    return folder


@pytest.fixture
def account(programs):
    account = Account(programs)
    yield account
    account.end()


@pytest.fixture
def user(account):
    """With the units installed, and the service not yet started."""
    since = account.host("date +@%s.%6N")
    account.host(f"{account.cordon} service install")
    yield account
    print(account.host(f"journalctl --user --quiet --since {since}"))  # shown if the test has failed
    account.host(f"systemctl --user reset-failed; {account.cordon} service uninstall")


@pytest.fixture
def rpc(user):
    """Afterwards, the daemon must be the one that first answered."""
    connection = user.connect()
    pid = connection.call("status")["pid"]
    yield connection
    assert user.status()["pid"] == pid


def test_the_rig_is_what_these_tests_take_it_for(account):
    manager = CGROUPS / account.systemctl("show --value --property ControlGroup").removeprefix("/")
    assert {"memory", "pids", "cpu"} <= set((manager / "cgroup.controllers").read_text().split())
    assert os.getuid() != 0 and not os.access(cgroup_of("self"), os.W_OK)
    assert os.listdir("/sys/class/net") == ["lo"]


def test_install_gives_a_private_socket_that_starts_the_service(user):
    assert (user.show("ActiveState", SOCKET_UNIT), user.show("UnitFileState", SOCKET_UNIT)) == ("active", "enabled")
    assert SOCKET.is_socket() and (mode(SOCKET.parent), mode(SOCKET)) == (0o700, 0o600)
    assert user.show("ActiveState") == "inactive"
    pid = user.status()["pid"]
    eventually(lambda: user.show("ActiveState") == "active", "the service is active")
    assert (user.show("Type"), user.show("MainPID")) == ("notify", str(pid))


def test_systemd_finds_nothing_wrong_with_the_units(user):
    assert user.host(f"systemd-analyze --user verify --man=no {SOCKET_UNIT} {SERVICE} 2>&1") == ""


def test_installing_again_leaves_a_working_service(user):
    user.status()
    user.host(f"{user.cordon} service install")
    assert user.connect().works("echo ran") == "ran"


def test_the_daemon_is_in_a_leaf_cgroup_once_it_is_ready(user):
    user.systemctl(f"start {SERVICE}")
    top, leaf = user.service_cgroup(), cgroup_of(user.show("MainPID"))
    assert top in leaf.parents and not cgroups_below(leaf) and (top / "cgroup.procs").read_text() == ""
    kernel = user.status()["kernel"]
    assert {"memory", "pids", "cpu"} <= set(kernel["cgroupControllers"])
    assert (kernel["release"], kernel["landlockAbi"]) == (os.uname().release, 2)


def test_cordon_run_starts_the_service_and_goes_through_it(user):
    assert user.works("cat", feed=b"fed") == "fed"
    assert user.status()["counters"]["runsStarted"] == 1


@pytest.mark.parametrize("script, output", [
    (f"{NEW_REPOSITORY}; git gc -q; git log --format=%s", "first"),
    ("python3 -c 'import multiprocessing; print(multiprocessing.Pool(2).map(abs, [-1, -2]))'", "[1, 2]"),
    ("echo 'int puts(const char *); int main() { puts(\"built\"); }' > a.c; make -s a; ./a", "built"),
    ("node -p 'let n = 0; for (let i = 0; i < 1e6; i++) n += i % 2; n'", "500000"),
    ("ip -brief link | cut -d' ' -f1", "lo"),
], ids=["git", "python", "compiler", "jit", "netlink"])
def test_ordinary_commands_work_under_the_units_hardening(user, rpc, script, output):
    user.host("mkdir cli raw")
    assert user.works(script, cwd=user.work / "cli") == output
    assert rpc.works(script, cwd=str(user.work / "raw")) == output
    assert user.status()["counters"]["runsStarted"] == 2


def test_the_service_sees_a_workspace_in_tmp(rpc):
    with tempfile.TemporaryDirectory(dir="/tmp") as folder:
        rpc.works("echo written > file", cwd=folder)
        assert Path(folder, "file").read_text() == "written\n"


def test_a_hog_is_killed_and_nothing_else_is(user, rpc):
    bystander = rpc.background(hog(64, then="input()"), openStdin=True, policy=limited(memoryBytes=256 * MIB))
    result = rpc.sh(hog(128), policy=limited(memoryBytes=64 * MIB))
    assert (result["killReason"], result["killed"], result["exitCode"], result["stdout"]) == ("oom", True, 137, "")
    assert result["enforcement"]["limits"] == "cgroup" and 48 * MIB <= result["peakMemoryBytes"] <= 72 * MIB
    assert rpc.works(hog(128), policy=limited(memoryBytes=256 * MIB)) == "held"
    rpc.call("write", request=bystander, data="\n")
    result = rpc.result(bystander)
    assert (result["exitCode"], result["killReason"]) == (0, None)
    assert user.show("ActiveState") == "active"


def test_cordon_run_reports_the_oom_kill(user, rpc):
    done = user.sh(hog(128), *user.policy(limits={"memoryBytes": 64 * MIB}), "--report", "../report.json")
    assert done.returncode == 137 and "memory" in done.stderr
    assert json.loads((user.work / "../report.json").read_text())["killReason"] == "oom"


def test_files_in_the_private_tmp_count_as_memory(rpc):
    result = rpc.sh("dd if=/dev/zero of=/tmp/big bs=1M count=128", policy=limited(memoryBytes=64 * MIB))
    assert result["killReason"] == "oom"


def test_another_sigkill_is_not_taken_for_oom(rpc):
    result = rpc.sh("kill -KILL $$", policy=limited(memoryBytes=64 * MIB))
    assert (result["exitCode"], result["killReason"]) == (137, None)


def test_processes_are_limited(rpc):
    result = rpc.sh(forks(40), policy=limited(processes=20))
    assert 10 <= int(result["stdout"]) < 20 and result["enforcement"]["limits"] == "cgroup"
    assert rpc.works(forks(40), policy=limited(processes=60)) == "40"


def test_cpu_is_limited(rpc):
    slow, free = rpc.sh(spin(1), policy=limited(cpuPercent=10)), rpc.sh(spin(3), policy=limited(cpuPercent=100))
    assert (slow["exitCode"], free["exitCode"], slow["enforcement"]["limits"]) == (0, 0, "cgroup")
    assert slow["cpuMs"] >= 900 and cpu_share(slow) < 0.2 < cpu_share(free)


def test_a_result_accounts_for_children_that_nobody_waited_for(user, rpc):
    limits = {"memoryBytes": 512 * MIB, "processes": 100, "cpuPercent": 200}
    child = python(f"""import time
held = b"x" * {64 * MIB}
while time.process_time() < 1: pass
print()
time.sleep(300)""")
    script = f"read -r < <({child})"
    for result in (rpc.sh(script, policy=limited(**limits)), user.report(script, *user.policy(limits=limits))):
        assert result["enforcement"]["limits"] == "cgroup"
        assert not any(key in str(result["enforcement"]["gaps"]) for key in limits)
        assert 900 <= result["cpuMs"] <= 2 * result["durationMs"]
        assert 64 * MIB <= result["peakMemoryBytes"] < 128 * MIB


def test_a_kept_sandboxs_runs_share_its_memory(rpc):
    sandbox = rpc.open(policy=limited(memoryBytes=128 * MIB))
    assert [rpc.works(hog(80), sandbox=sandbox) for _ in range(2)] == ["held"] * 2
    first = rpc.background(hog(80, then="input()"), sandbox=sandbox, openStdin=True)
    second = rpc.sh(hog(80), sandbox=sandbox)
    rpc.answer(rpc.send("write", request=first, data="\n"))  # an error, if it was the one to be killed
    outcomes = {(each["exitCode"], each["killReason"]) for each in (rpc.result(first), second)}
    assert (137, "oom") in outcomes and outcomes <= {(137, "oom"), (0, None)}
    after = rpc.sh(hog(80), sandbox=sandbox)
    assert (after["exitCode"], after["killReason"], after["enforcement"]["limits"]) == (0, None, "cgroup")


def test_a_kept_sandboxs_runs_share_its_processes(rpc):
    sandbox = rpc.open(policy=limited(processes=40))
    assert rpc.works(forks(25), sandbox=sandbox) == "25"  # They stay behind.
    assert 0 < int(rpc.works(forks(25), sandbox=sandbox)) < 15
    assert rpc.works(forks(25), sandbox=rpc.open(policy=limited(processes=40))) == "25"


def test_a_kept_sandboxs_runs_share_its_cpu(rpc):
    sandbox = rpc.open(policy=limited(cpuPercent=20))
    results = [rpc.result(id) for id in [rpc.start(spin(1), sandbox=sandbox) for _ in range(3)]]
    assert all(each["exitCode"] == 0 and 900 <= each["cpuMs"] < 2500 for each in results), results
    assert sum(each["cpuMs"] for each in results) / max(each["durationMs"] for each in results) < 0.35


def test_no_cgroup_is_left_behind_however_a_run_ends(user, rpc):
    policy, sleepers, top = limited(memoryBytes=64 * MIB), Sleepers(), user.service_cgroup()
    rpc.works("true", policy=policy)
    daemons = cgroup_of(user.show("MainPID"))
    lingering = f"setsid {sleepers.command} & echo up; {sleepers.command}"

    rpc.works(f"setsid {sleepers.command} &", policy=policy)
    assert rpc.sh(hog(128), policy=policy)["killReason"] == "oom"
    assert rpc.sh(lingering, policy=policy, timeoutMs=1000)["killReason"] == "timeout"
    assert rpc.call("run", argv=["no-such"], cwd=rpc.cwd, policy=policy)["exitCode"] == 127
    cancelled = rpc.background(lingering, policy=policy)
    assert cgroups_below(top) > {daemons}
    rpc.call("cancel", request=cancelled)
    rpc.result(cancelled)

    sandbox = rpc.open(policy=policy)
    rpc.works(f"{sleepers.command} &", sandbox=sandbox)
    rpc.call("close", sandbox=sandbox)

    leaving = user.connect()
    leaving.background(lingering, policy=policy)
    leaving.background(lingering, sandbox=leaving.open(policy=policy))
    leaving.close()
    eventually(lambda: cgroups_below(top) == {daemons}, "only the daemon's own cgroup is left")
    assert sleepers.count() == 0


def test_a_kept_sandbox_does_not_collect_cgroups(user, rpc):
    sandbox, top = rpc.open(policy=limited(memoryBytes=64 * MIB)), user.service_cgroup()
    rpc.works("true", sandbox=sandbox)
    before = len(cgroups_below(top))
    for script in ("true", "sleep 0.5 &") * 4:
        rpc.works(script, sandbox=sandbox)
    eventually(lambda: rpc.works("pgrep -c sleep || :", sandbox=sandbox) == "0", "the leftovers have ended")
    eventually(lambda: len(cgroups_below(top)) <= before, "their cgroups are gone")


def test_stopping_the_service_answers_running_callers(user):
    rpc, sleepers = user.connect(), Sleepers()
    script = f"echo up; {sleepers.command}"
    runs = [rpc.background(script), rpc.background(script, policy=limited(memoryBytes=64 * MIB)),
            rpc.background(script, sandbox=rpc.open(name="web"))]
    cli, top = user.background(script, "--report", "report.json"), user.service_cgroup()
    user.systemctl(f"stop {SERVICE}")
    assert [rpc.result(id)["killReason"] for id in runs] == ["cancelled"] * 3
    assert cli.wait(PATIENCE) != 0 and json.loads((user.work / "report.json").read_text())["killReason"] == "cancelled"
    assert (user.show("ActiveState"), user.show("Result")) == ("inactive", "success")
    assert sleepers.count() == 0 and not top.exists()
    assert user.connect().works("echo again") == "again"


def test_after_kill_9_the_next_call_works(user):
    rpc, sleepers, policy = user.connect(), Sleepers(), limited(memoryBytes=64 * MIB)
    rpc.background(f"echo up; {sleepers.command}", policy=policy)
    rpc.works(f"{sleepers.command} &", sandbox=rpc.open(name="web", policy=policy))
    os.kill(rpc.call("status")["pid"], signal.SIGKILL)
    assert rpc.receive() is None
    result = user.connect().sh("echo again", policy=policy)
    assert (result["stdout"], result["enforcement"]["limits"]) == ("again\n", "cgroup")
    top, daemons = user.service_cgroup(), cgroup_of(user.status()["pid"])
    eventually(lambda: sleepers.count() == 0 and cgroups_below(top) == {daemons}, "nothing of the old one is left")


@pytest.mark.parametrize("started", [True, False], ids=["service running", "socket only"])
def test_a_second_daemon_refuses_to_start(user, started):
    if started:
        user.status()
    second = user.start([user.cordond])
    assert second.wait(PATIENCE) != 0 and b"already" in second.stderr.read()
    assert user.status()["pid"] == int(user.show("MainPID"))


def test_a_caller_confined_by_the_helper_is_not_the_owner(user, rpc):
    allow = [rule("/usr", "execute"), rule("/etc", "read")]
    policy = user.put("helper.json", {"filesystem": {"allow": allow}, "network": "unrestricted"})
    caller = ["python3", "-ISc", CALLER]
    done = user.run([user.helper, "--policy-file", policy, "--", *caller])
    assert done.stdout == f"{NOT_OWNER}\n", done.stderr
    assert user.run(caller).stdout == "0\n" and user.status()["counters"]["callersRefused"] == 1


def test_a_delegated_scope_gives_cordon_a_cgroup_without_the_daemon(account):
    scope = [*SCOPE, "--property", "Delegate=yes"]
    killed, passed = (account.report_in(scope, hog(128), memoryBytes=each * MIB) for each in (64, 256))
    assert (killed["killReason"], killed["enforcement"]["limits"]) == ("oom", "cgroup")
    assert (passed["exitCode"], passed["enforcement"]["limits"]) == (0, "cgroup")
    assert passed["peakMemoryBytes"] >= 128 * MIB and passed["cpuMs"] > 0


def test_doctor_finds_a_cgroup_in_a_delegated_scope_or_once_the_service_is_installed(account, request):
    def not_ok(*wrapper):
        checks = json.loads(account.run([*wrapper, account.cordon, "doctor", "--json"]).stdout)["checks"]
        return {each["name"]: each["fix"] for each in checks if each["status"] != "ok" and each["fix"]}
    assert "cordon service install" in not_ok()["cgroups"]
    assert set(not_ok(*SCOPE, "--property", "Delegate=yes")) == {"daemon"}
    request.getfixturevalue("user")
    assert not_ok() == {}


@pytest.mark.parametrize("wrapper", [[], SCOPE], ids=["login session", "scope"])
def test_without_delegation_rlimits_stand_in(account, wrapper):
    result = account.report_in(wrapper, hog(128), memoryBytes=64 * MIB)
    assert (result["enforcement"]["limits"], result["exitCode"], result["killReason"]) == ("rlimit", 1, None)


def test_uninstall_removes_everything(user):
    rpc, sleepers = user.connect(), Sleepers()
    rpc.works(f"{sleepers.command} &", sandbox=rpc.open(name="web", policy=limited(memoryBytes=64 * MIB)))
    pid, top = rpc.call("status")["pid"], user.service_cgroup()
    units = Path(user.show("FragmentPath")).parent
    user.host(f"{user.cordon} service uninstall")
    assert [user.show("LoadState", unit) for unit in (SERVICE, SOCKET_UNIT)] == ["not-found"] * 2
    assert user.host(f"find {units} -name 'cordond*'") == "" and user.systemctl("list-units -q --all 'cordond*'") == ""
    assert not any(path.exists() for path in (SOCKET, top, Path(f"/proc/{pid}"))) and sleepers.count() == 0
    assert user.works("echo ran") == "ran"

"""Other projects' test suites. Each function runs one on a side, and returns the outcome of each test by its name."""

import re
from xml.etree import ElementTree

import host
from side import FAIL, NOTHING_RAN, PASS, SKIP

# test_socket is left out, since it looks names up and opens vsock and CAN sockets.
CPYTHON_MODULES = ("fcntl fileio glob mmap os pathlib posix pty resource selectors shutil signal socketserver stat "
                   "subprocess tarfile tempfile").split()
GIT_SCRIPTS = "t0001 t1300 t2400 t3200 t3404 t3903 t5510 t5516 t5601 t7400 t7508 t7600".split()
# Files, processes and what connects them. Many of the others address hosts beyond loopback.
LIBUV_TESTS = re.compile(r"(fs|spawn|process|fork|kill|signal|we_get|pipe|ipc|stdio|tty|poll|get)(_\w+)?|close_fd|"
                         r"cwd_and_chdir|eintr_handling|emfile|env_vars|homedir|platform_output|tmpdir|udp_send_unix")
GO_PACKAGES = ("os", "os/exec", "os/signal", "os/user")


def start_with(name):
    host.start_afresh({host.PROJECT.name: f"fetched/{name}"}, {})


def tap(text):
    """The number, title and outcome of each test. A test that is expected to fail counts as what it did."""
    for failed, number, title, note in re.findall(r"(?m)^(not )?ok (\d+)(?: - )?(.*?)(?: # ((?i:skip)|TODO).*)?$",
                                                  text):
        yield number, title, FAIL if failed else SKIP if note.lower() == "skip" else PASS


def junit_outcome(case):
    tags = {child.tag for child in case}
    return FAIL if tags & {"error", "failure"} else SKIP if "skipped" in tags else PASS


def joined(parts, run):
    """The outcomes of each part of a suite, with a mark for a part that gave none."""
    return {test: outcome for part in parts for test, outcome in (run(part) or {part: NOTHING_RAN}).items()}


def cpython(side):
    def run(module):
        report = host.PROJECT / f"{module}.xml"
        # Only socketserver asks for "network", and means loopback.
        done = side.run(f"usr/bin/python3 -m test -v -u network --tempdir $PWD/work --junit-xml {report} "
                        f"test_{module}")
        cases = ElementTree.parse(report).iterfind(".//testcase[@name]") if report.exists() else ()
        outcomes = {case.get("name"): junit_outcome(case) for case in cases}
        # The report leaves a test without a name if one of its subtests fails.
        outcomes.update(dict.fromkeys(re.findall(r"(?m)^(?:ERROR|FAIL): \w+ \((\S+)\)", done.stdout), FAIL))
        return {name.removeprefix("test."): outcome for name, outcome in outcomes.items()}

    start_with("cpython")
    return joined(CPYTHON_MODULES, run)


def git(side):
    def run(script):
        done = side.run(f"cd t; GIT_TEST_INSTALLED=/usr/bin GIT_TEST_HTTPD=false sh {script}-*.sh --verbose-log ||"
                        f"cat test-results/{script}-*.out >&2")
        # By number, since some titles repeat.
        return {f"{script}.{number}": outcome for number, _, outcome in tap(done.stdout)}

    start_with("git")
    return joined(GIT_SCRIPTS, run)


def libuv(side):
    start_with("libuv")
    listed = [line.split()[0] for line in host.run("./uv_run_tests_a --list").stdout.splitlines()]
    names = " ".join(filter(LIBUV_TESTS.fullmatch, listed))
    done = side.run(f"for name in {names}; do ./uv_run_tests_a $name || true; done")
    return {title: outcome for _, title, outcome in tap(done.stdout)}


def go_os(side):
    def run(package):
        # One test of os/exec builds a program with Go's internal packages, which works only in Go's own tree.
        folder = f"$(go env GOROOT)/src/{package}" if package == "os/exec" else package
        done = side.run(f"cd {folder}; GOPROXY=off {host.PROJECT}/{package}/tests -test.v")
        return {f"{package}.{name}": outcome.lower()
                for outcome, name in re.findall(r"(?m)^ *--- (PASS|FAIL|SKIP): (\S+)", done.stdout)}

    start_with("go-os")
    return joined(GO_PACKAGES, run)


SUITES = {"cpython": cpython, "git": git, "libuv": libuv, "go-os": go_os}

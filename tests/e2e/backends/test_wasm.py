"""WASI modules, built by clang and run by wasmer."""

import functools
import json
import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest
from machine import SCRIPTS


@functools.cache
def wasi_prefix(scratch):
    """A prefix with wasmer and a module, which the unprivileged user can reach."""
    installed = Path(os.environ["CORDON_TEST_SERVERS"]).with_name("wasmer") / "bin"
    wasmer = shutil.which("wasmer", path=f"{installed}:{os.environ['PATH']}")
    assert wasmer, "put wasmer 7 on PATH, or micromamba or conda for ./dev test to install it with"
    prefix = scratch / "wasi"
    for folder in ("bin", "lib"):
        (prefix / folder).mkdir(parents=True)
    shutil.copy(wasmer, prefix / "bin")
    needed = subprocess.run(["ldd", wasmer], capture_output=True, text=True, check=False).stdout
    for library in re.findall(r"=> (/.*/bin/\.\./lib/\S+)", needed):
        shutil.copy(library, prefix / "lib")
    subprocess.run(["clang", "--target=wasm32-wasi", "-O1", "-o", prefix / "m.wasm", SCRIPTS / "module.c"], check=True)
    subprocess.run(["chmod", "-R", "a+rX", prefix], check=True)
    return prefix


@pytest.fixture
def wasi(scratch):
    return wasi_prefix(scratch)


def runner(machine, wasi):
    machine.env["PATH"] = f"{wasi}/bin:/usr/bin:/bin"
    machine.host(f"cp {wasi}/m.wasm .; mkdir -p data/deep out bin tmp {machine.work.parts[1]}")
    machine.host("echo a > data/deep/a; echo b > b; echo s > ../secret")

    def run(words, *flags, **options):
        return machine.run([machine.cordon, "run", *flags, "--wasm", "m.wasm", *words.split(" ")], **options)
    return run


@pytest.fixture
def module(user, wasi):
    return runner(user, wasi)


def limited(user, **limits):
    return "--policy", user.put("../limits.json", {"extends": "wasm", "limits": limits})


def test_arguments_input_and_status_pass_through(either, wasi):
    report = either.folder / "report.json"
    done = runner(either, wasi)("-- --net  --help", "--report", str(report), feed=b"fed")
    assert (done.returncode, done.stdout, done.stderr) == (7, "[--][--net][][--help]fed", "")
    enforcement = json.loads(report.read_text())["enforcement"]
    assert enforcement["namespaces"] and enforcement["landlock"] and enforcement["seccomp"]


def test_no_file_is_read_unless_granted(user, module):
    secret = f"{user.home}/secret"
    for path, grant in (("b", "b"), ("data/deep/a", "data"), ("data/deep/a", "."), (secret, secret)):
        assert module(f"read {path}").returncode == 1
        assert module(f"read {path}", "--allow-read", grant).stdout == (user.work / path).read_text()
    assert module("read data/deep/a", "--allow-read", "b").returncode == 1
    assert module("read b", "--allow-read", ".", "--deny-read", "b").returncode == 1
    assert module("read /usr/bin/true").returncode == 1


def test_no_file_is_changed_unless_granted(user, module):
    for words in ("write out/new", "write b", "change b", f"change {user.work}/b"):
        module(words, "--allow-read", ".")
    assert user.host("cat b; ls out") == "b"
    assert module("write out/new", "--allow-write", "out").returncode == 0
    assert module(f"write {user.work}/top", "--policy", "development").returncode == 0
    assert module(f"write {user.work}/.bashrc", "--allow-write", ".").returncode == 1
    assert user.host(f"cat out/new top; test ! -e .bashrc; ls {user.work.parts[1]}") == "writtenwritten"


def test_no_variable_passes_unless_granted(user, module):
    user.env["PLAIN"] = "p"
    assert module("variable PLAIN").returncode == 1
    assert module("variable PLAIN", "--env", "PLAIN").stdout == "p\n"


def test_memory_is_bounded(user, module):
    assert module("allocate 256").returncode == 0
    assert module("allocate 1536").returncode == 1
    assert module("allocate 1536", *limited(user, processMemoryBytes=None)).returncode == 0


def test_cpu_time_is_bounded(user, module):
    done = module("spin", *limited(user, processCpuSeconds=1))
    assert done.returncode == 137 and "processCpuSeconds" in done.stderr


def test_only_a_module_runs(user, module, wasi):
    def status(name, *flags):
        return user.run([user.cordon, "run", *flags, "--wasm", name, "x"]).returncode
    assert [status(name) for name in ("owner/package", "b", "data", f"{wasi}/m.wasm")] == [127, 126, 126, 7]
    assert status("m.wasm", "--deny-read", ".") == 126
    done = user.run([user.cordon, "run", "--wasm", "m.wasm"], env={**user.env, "PATH": "/usr/bin"})
    assert done.returncode == 125 and "wasmtime or wasmer" in done.stderr


def test_modules_run_over_rpc_and_in_a_kept_sandbox(user, module, daemon):
    rpc = daemon.connect()
    assert rpc.call("run", argv=["m.wasm", "x"], cwd=rpc.cwd, policy="wasm")["stdout"] == "[x]"
    user.host(f"{user.cordon} open box --wasm --allow-read .")
    assert user.host(f"{user.cordon} run --in box m.wasm read b") == "b"


def test_a_callers_variables_reach_the_module_and_not_the_runtime(user, module, daemon):
    user.host("""echo '__attribute__((constructor)) void f(void) { write(1, "native", 6); }' |
                 cc -w -shared -xc - -o pre.so""")
    library = f"{user.work}/pre.so"
    policy = {"extends": "wasm", "filesystem": {"allow": [{"path": ".", "access": "execute"}]}}
    rpc = daemon.connect()
    result = rpc.call("run", argv=["m.wasm", "variable", "LD_PRELOAD"], cwd=rpc.cwd, policy=policy,
                      env={"LD_PRELOAD": library})
    assert result["stdout"] == library + "\n"
    assert module("x", "--allow-read", ".", "--env", f"LD_PRELOAD={library}").stdout.startswith("native")


def test_a_shell_string_is_taken_as_words(user, module):
    assert user.run([user.cordon, "run", "--wasm", "-c", "m.wasm 'a b' c"]).stdout == "[a b][c]"
    assert user.run([user.cordon, "run", "--wasm", "-c", "m.wasm a; true"]).returncode == 126

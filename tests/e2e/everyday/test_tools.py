"""Real toolchains under the default policy."""

import json

import pytest
from denials import REFUSED
from machine import NEW_REPOSITORY, make_wheel

pytestmark = pytest.mark.also_with_landlock

# An unlisted call kills, so that a fallback cannot hide a hole in the group.
STRICT = {"syscalls": {"onViolation": "kill"}}

SOURCES = {
    "m.c": '#include <stdio.h>\nint main() { puts("ok"); }',
    "M.java": 'class M { public static void main(String[] a) throws Exception {'
              'new ProcessBuilder("echo", "ok").inheritIO().start().waitFor(); } }',
    "Cargo.toml": '[package]\nname = "m"\nversion = "0.1.0"',
    "src/main.rs": 'fn main() { println!("ok"); }',
    "go/go.mod": "module m",
    "go/m.go": 'package main\nimport "fmt"\nfunc main() { fmt.Println("ok") }',
    "m.py": "import asyncio, multiprocessing, sqlite3, ssl, subprocess\n"
            "sqlite3.connect('db').execute('create table t (a)')\nasyncio.run(asyncio.sleep(0))\n"
            "with multiprocessing.get_context('fork').Pool(2) as pool: print(*pool.map(str, ['ok']))",
    "m.js": "require('os').cpus(); require('os').networkInterfaces(); require('fs').promises.copyFile('m.js', 'n')"
            ".then(() => require('child_process').execSync('echo ok', {stdio: 'inherit'}))",
}


@pytest.mark.parametrize("script", [
    "make -s m; ./m",
    "mkdir d; cp -a m.c d; tar czf t.tgz --owner=5 d; rm -r d; tar xf t.tgz; ls -l d | sort > /dev/null;"
    "touch d; install -m 600 m.c i; df . > i; du -s > i; ps > i; diff <(echo a) <(echo a); timeout 5 nice echo ok",
    "git init -q; git add .; git commit -qm a; git gc -q; git clone -q . $(mktemp -d); git fsck; echo ok",
    "python3 m.py",
    "node m.js",
    "javac M.java; java M",
    "cargo run -q --offline",
    "cd go; go run .",
], ids=["make", "coreutils", "git", "python", "node", "java", "cargo", "go"])
def test_ordinary_work_is_unchanged(slow_box, script):
    for name, text in SOURCES.items():
        slow_box.put(name, text)
    assert slow_box.works(script, *slow_box.policy(**STRICT)) == "ok"


def test_ordinary_work_is_unchanged_without_the_broker(mounts):
    for name, text in SOURCES.items():
        mounts.put(name, text)
    script = f"make -s m; ./m; python3 m.py; node m.js; {NEW_REPOSITORY}; git gc -q; git clone -q . /tmp/c"
    assert mounts.works(script, *mounts.guarded_by("mounts", **STRICT)).split() == ["ok"] * 3


def test_npm_and_pip_install_without_touching_the_users_caches(slow_box):
    box = slow_box
    box.put("package/package.json", {"name": "p", "version": "1.0.0", "scripts": {"install": "touch built"}})
    box.host("tar czf p.tgz package; echo {} > package.json")
    make_wheel(box.work)
    box.works("npm install --offline --no-audit --no-fund ./p.tgz; test -e node_modules/p/built;"
              "pip3 install -q --no-index --target site w-1-*.whl; test -e site/w.py")
    podmans_own = "-I .config" if box.backend == "podman" else ""
    assert box.host(f"cd; ls -A {podmans_own} . .cache").split() == [
        ".:", ".cache", ".gitconfig", ".local", "project", ".cache:", "cordon"]


def test_each_tool_uses_the_workspaces_cache(user):
    ask = ["npm config get cache", "pip3 cache dir", "echo $CARGO_HOME", "go env GOCACHE", "go env GOMODCACHE",
           "mvn -B -o -X validate | sed -n 's/.*Using local repository at //p'"]
    folders = user.works("; ".join(ask)).split("\n")
    assert len(folders) == len(ask)
    assert all(folder.startswith(f"{user.home}/.cache/cordon/workspaces/project-") for folder in folders)


def test_caches_persist_and_are_not_shared_between_workspaces(box):
    box.host("mkdir -p ../other/project")
    kept = box.works("mkdir -p $CARGO_HOME; echo kept > $CARGO_HOME/f; echo $CARGO_HOME/f")
    assert box.works(f"cat {kept}") == "kept"
    for elsewhere in (box.home / "other/project", box.home):
        box.fails(f"cat {kept}", "--allow-write", ".", cwd=elsewhere)


def test_a_home_that_cannot_be_written_costs_only_the_caches(user):
    user.env["HOME"] = "/nonexistent"
    done = user.sh("mkdir -p $npm_config_cache")
    assert done.returncode == 0 and "this run only" in done.stderr


@pytest.mark.parametrize("on_path, needed, credential", [
    (".nvm/versions/node/v20/bin", ".nvm/versions/node/v20/lib/x", ".nvm/versions/node/v20/etc/npmrc"),
    (".pyenv/shims", ".pyenv/versions/3.12/bin/x", ".pyenv/versions/3.12/pip.conf"),
    (".cargo/bin", ".rustup/toolchains/stable/x", ".cargo/credentials.toml"),
    ("miniconda3/bin", "miniconda3/conda-meta/x", "miniconda3/.condarc"),
    (".local/bin", ".local/lib/python3/x", ".local/share/app/token"),
    ("tool/bin", "tool/lib/x", "tool/secrets"),
])
def test_toolchains_on_path_work_without_their_credentials(box, on_path, needed, credential):
    box.put(box.home / on_path / "tool", f"#!/bin/sh\ncat ~/{needed}", 0o755)
    box.put(box.home / needed, "works")
    box.put(box.home / credential, "s3cret")
    box.fails(f"cat ~/{needed}")
    box.env["PATH"] = f"{box.home / on_path}:/usr/bin:/bin"
    assert box.works("tool") == "works"
    box.fails(f"cat ~/{credential}")
    box.fails(f"touch ~/{on_path}/new")
    box.fails("tool", "--deny-read", f"~/{on_path[:3]}*", because=("tool: command not found", *REFUSED))


def test_path_never_opens_the_home_folder(box):
    box.host(f"{NEW_REPOSITORY}; mkdir ../documents; echo s3cret | tee ../notes ../documents/f; ln -s ../documents bin")
    box.env["PATH"] = f"{box.home}:{box.home}/..:{box.work}/bin:.:/usr/bin:/bin"
    for preset in ("development", "read-only"):
        assert box.sh("cat ~/notes ~/documents/f", "--policy", preset).stdout == ""


def test_policy_show_prints_names_but_no_inherited_values(user):
    user.env.update(MY_TOKEN="s3cret", PLAIN="visible")
    shown = user.host(f"{user.cordon} policy show")
    environment = json.loads(shown)["env"]
    assert "MY_TOKEN" in environment["withhold"] and "PLAIN" in environment["inherit"]
    assert "s3cret" not in shown and "visible" not in shown

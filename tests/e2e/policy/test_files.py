"""Path rules under `cordon run`."""

import os
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest
from conftest import WITH_LANDLOCK, WITH_NAMESPACES, WITHOUT_BROKER, label
from machine import rule

pytestmark = pytest.mark.also_with_mounts


def test_only_the_workspace_is_writable(box):
    box.host("mkdir ../out")
    box.works("echo x > mine; mkdir -p a/b; mv mine a/b; ln a/b/mine linked; mkfifo p; truncate -s 0 linked")
    for attempt in ("echo x > ../new", "mkdir /new", "chmod 777 ~", "touch /usr/new", "touch /dev/new"):
        box.fails(attempt)
    box.fails("chmod 777 ../out", "--allow-read", "../out")
    box.fails("echo x > ../out/f", "--allow-read", "../out")
    box.works("echo x > ../out/f", "--allow-write", "../out")
    assert (box.home / "out/f").exists() and not (box.home / "new").exists()


def test_renames_and_links_across_folders_keep_their_meaning(box):
    box.host("mkdir -p a/.vscode b ro; echo x > a/f")
    box.put("t.py", """
import errno, os
os.rename('a/f', 'b/f')
os.link('f', 'g', src_dir_fd=os.open('b', os.O_RDONLY))
os.link(f"/proc/self/fd/{os.open('a', os.O_TMPFILE | os.O_WRONLY)}", 'b/t', src_dir_fd=0, follow_symlinks=True)
for source, target in [('a/f', 'b/h'), ('g', 'ro/g'), ('a', 'b/a')]:
    try: print(os.rename(source, target))
    except OSError as error: print(errno.errorcode[error.errno])
""")
    wanted = "ENOENT EXDEV EBUSY" if box.guard == "mounts" else "ENOENT EACCES None"
    assert box.works("python3 t.py", "--deny-write", "ro").split() == wanted.split()
    assert (box.work / "g").samefile(box.work / "b/f")


def test_the_home_folder_is_hidden(box):
    box.host("echo s3cret > ../notes")
    box.fails("cat ~/notes")
    assert box.works("cat ~/notes", "--allow-read", "~/notes") == "s3cret"


def test_credentials_stay_hidden_when_the_workspace_is_the_home_folder(box):
    box.host("mkdir .ssh .aws .gnupg; echo s3cret | tee .ssh/id .aws/credentials .gnupg/k .netrc; echo ok > f",
             cwd=box.home)
    done = box.sh("cat f .ssh/id .aws/* .gnupg/* .netrc; mv .ssh x; cat x/id; echo x > .ssh/new", "--allow-write", "~",
                  cwd=box.home)
    assert (done.stdout, done.returncode) == ("ok\n", 1)
    assert box.works("cat .ssh/id", "--allow-write", "~", "--allow-read", ".ssh/id", cwd=box.home) == "s3cret"


@pytest.mark.needs_namespaces
def test_temporary_folders_are_private(box):
    with tempfile.NamedTemporaryFile(dir="/tmp") as hosts:
        os.chmod(hosts.name, 0o644)
        box.env["TMPDIR"] = str(box.home)
        box.works(f"test ! -e {hosts.name}; echo x > {hosts.name}; echo x > /dev/shm/x; echo x > $(mktemp)")
        assert hosts.read() == b""
        box.works(f"test -e {hosts.name}", "--allow-read", hosts.name)
    box.fails("touch /tmp/x", "--deny-write", "/tmp")


def test_a_home_beneath_tmp_behaves_like_any_other(box):
    home = Path(box.host("mktemp -d -p /tmp"))
    try:
        box.env["HOME"] = str(home)
        box.host(f"mkdir {home}/work; echo s3cret > {home}/notes")
        box.works("echo x > mine; echo x > ${TMPDIR:-/tmp}/x; ! cat ../notes", cwd=home / "work")
        box.fails("echo x > ../new", cwd=home / "work")
        box.fails("echo x > other", "--policy", "read-only", cwd=home / "work")
        assert box.works("cat mine", *box.settings(allowWrite=[]), cwd=home / "work") == "x"
    finally:
        shutil.rmtree(home)


def test_a_denial_holds_under_every_name(box):
    box.host("mkdir real; echo s3cret > real/key; ln -s real one; ln -s one/key two")
    names = "real/key one/key two real/../one/./key /proc/self/cwd/real/key /proc/self/root$PWD/real/key"
    assert box.works(f"cat {names}").count("s3cret") == 6
    for denied in ("real", "one/", "two", "$HOME/project/one/../real/key", "o*/key"):
        assert box.sh(f"cat {names}; ln real/key h; cat h", "--deny-read", denied).stdout == ""


@pytest.mark.parametrize("guard", ["broker", "mounts"])
def test_a_denial_holds_under_a_bind_mount(user, guard):
    user.use_guard(guard)
    user.host("mkdir real alias; echo s3cret > real/key")
    for flags, seen in (([], "s3cret\n"), (["--deny-read", "real/key"], ""), (["--deny-read", "real"], "")):
        outer = ["bwrap", "--dev-bind", "/", "/", "--bind", f"{user.work}/real", f"{user.work}/alias"]
        done = user.run([*outer, *user.boxed(*flags), "sh", "-c", "echo ran; cat alias/key"])
        assert done.stdout == "ran\n" + seen


def test_a_denied_path_cannot_be_uncovered_or_replaced(box):
    box.host("mkdir -p a/b; echo s3cret > a/b/key; ln -s a/b link")
    for attempt in ("mv a z", "mv a/b a/z", "mv a/b/key z", "rm a/b/key", "rm link", "ln -sfn a link"):
        box.fails(attempt, "--deny-read", "link/key")
    box.works("mv a z; rm link z/b/key")


def test_the_most_specific_read_rule_wins_in_any_order(box):
    box.host("mkdir -p a/b/c; echo 1 > a/f; echo 2 > a/b/f; echo 3 > a/b/c/f")
    rules = [("--deny-read", "a"), ("--allow-read", "a/b"), ("--deny-read", "a/b/c")]
    for order in (rules, rules[::-1]):
        done = box.sh("cat a/f a/b/f a/b/c/f; echo x > a/b/new", *sum(order, ()))
        assert (done.stdout, done.returncode) == ("2\n", 1)


def test_a_write_denial_beats_every_allowance(box):
    box.host("mkdir -p a/b; echo keep > a/b/f")
    box.fails("echo x > a/b/f", "--deny-write", "a", "--allow-write", "a/b")
    assert box.works("cat a/b/f", "--deny-write", "a") == "keep"
    box.works("echo x > a/b/f", "--deny-read", "a", "--allow-write", "a/b")


def test_a_write_into_a_hidden_folder_or_file_fails(box):
    box.host("mkdir d; echo keep > f")
    for attempt in ("echo x > d/new", "mkdir d/sub", "echo x > f", "chmod 777 d", "chmod 777 f"):
        box.fails(attempt, "--deny-read", "d", "--deny-read", "f")
        box.works(attempt)


def test_odd_paths_never_abort_a_run_or_leave_a_trace(box):
    box.host(f"ln -s nowhere dangling; ln -s loop loop; echo > file; ln -s {'n' * 300} .envrc; ln -s /dev/null .zshrc")
    before = sorted(os.listdir(box.work))
    odd = ("absent/deep", "dangling", "loop", "loop/x", "file/x")
    flags = [word for flag in ("--allow-write", "--deny-read", "--deny-write") for path in odd for word in (flag, path)]
    assert box.works("touch new; rm new; ls -A", *flags).split() == before


@pytest.mark.parametrize("slow_box", [*WITH_NAMESPACES, *WITH_LANDLOCK, *WITHOUT_BROKER], ids=label, indirect=True)
def test_paths_that_come_and_go_never_abort_a_run(slow_box):
    box = slow_box
    churn = "import os\nwhile True:\n for d in ('../flap', 'flap', '.vscode'): os.mkdir(d); os.rmdir(d)"
    churner = box.start(["python3", "-c", churn])
    for _ in range(40):
        box.works("true", "--allow-write", "../flap", "--deny-read", "flap")
    # Its mkdir would have failed, had anything else made one of them.
    assert churner.poll() is None


def test_a_link_in_a_writable_tree_never_widens_a_grant(box):
    box.host("mkdir ../data; echo s3cret > ../data/f; ln -s ../data out; ln -s data ../honest")
    done = box.fails("cat out/f", "--allow-write", "out")
    assert "grants nothing" in done.stderr
    assert box.works("cat ~/honest/f", "--allow-read", "~/honest") == "s3cret"


def test_globs_hide_what_matches(box):
    box.host("mkdir -p a/b 'app/[id]' logs/x; echo s3cret | tee .env a/b/.env a/k.pem 'app/[id]/f' logs/x/f;"
             "echo ok > a/.envoy")
    script = "cat .env a/b/.env a/k.pem app/*/f logs/x/f a/.envoy"
    assert box.works(script).count("s3cret") == 5
    globs = ["**/.env", "*/?.p[a-f]m", "app/[id]", "**/logs/**"]
    assert box.sh(script, *(f"--deny-read={glob}" for glob in globs)).stdout == "ok\n"


def test_a_glob_that_only_names_its_base_hides_that(user):
    user.host("echo s3cret > ~/key")
    assert user.works("cat ~/key", "--allow-read", "~") == "s3cret"
    for tail in ("**", "**/.", "./**/./"):
        user.fails("cat ~/key", "--allow-read", "~", "--deny-read", f"~/key/{tail}")


def test_a_glob_is_not_fooled_by_a_folder_that_cannot_be_listed(box):
    box.host("mkdir a; echo s3cret > a/.env; chmod 0 a")
    for denied in ("**/.env", "a/.env"):
        assert box.sh("chmod 700 a; cat a/.env", "--deny-read", denied).stdout == ""
        box.host("chmod 0 a")
    box.host("chmod 700 a")
    assert box.works("cat a/.env") == "s3cret"


@pytest.mark.parametrize("guard", ["broker", "mounts"])
def test_thousands_of_matches_are_guarded_and_a_subtree_is_one_mount(user, guard):
    user.use_guard(guard)
    user.host("mkdir -p many tree/x; for n in $(seq 4000); do echo s3cret > many/$n.key; done; cp many/* tree/x")
    done = user.sh("cat many/* tree/x/*", "--deny-read", "many/*.key", "--deny-read", "tree/**/*", "--debug")
    assert done.stdout == "" and done.stderr.count(f"debug: hide {user.work}/tree") == 1


@pytest.mark.refusing
def test_names_that_are_not_text_or_look_like_syntax(box):
    name = b"caf\xe9 [x] $y *\n"
    box.run(["sh", "-c", 'mkdir "$0" && echo s3cret > "$0/key" && mkdir "$0/.vscode"', name])
    folder = os.path.join(bytes(box.work), name)
    assert box.works("echo x > new; cat key; ! touch .vscode/x", cwd=folder) == "s3cret"
    box.fails("cat key", "--deny-read", "k?y", cwd=folder)


def test_read_only_and_minimal_presets(box):
    box.host("echo content > f")
    box.env["PLAIN"] = "1"
    assert box.works("cat f; echo $PLAIN; echo x > ${TMPDIR:-/tmp}/x", "--policy", "read-only") == "content\n1"
    box.fails("echo x > f", "--policy", "read-only")
    assert box.run([*box.boxed("--policy", "minimal"), "env"]).stdout == ""
    assert box.works("echo a | sort | wc -l; ls -A || :; ! cat f", "--policy", "minimal") == "1"
    box.fails("cat /etc/passwd", "--policy", "minimal")


def test_read_access_does_not_include_running(box):
    box.host("mkdir ../tools; cp /bin/true ../tools")
    box.fails("~/tools/true", *box.policy(filesystem={"allow": [rule("~/tools", "read")]}))
    box.works("~/tools/true", *box.policy(filesystem={"allow": [rule("~/tools", "execute")]}))


@pytest.mark.needs_namespaces
def test_devices_are_granted_by_name(box):
    extra = subprocess.check_output(["find", "/dev", "-maxdepth", "1", "-type", "c"], text=True).split()
    device = next(path for path in sorted(extra) if path[5:] not in "null zero full urandom tty ptmx")
    box.fails(f"stat {device}")
    box.works(f"test -c {device}", *box.policy(devices=[device[:-1] + "?", "/dev/no-such-gpu*"]))
    assert "not a device" in box.refuses(*box.policy(devices=["/etc/passwd"]))


@pytest.mark.needs_namespaces
def test_device_nodes_keep_their_mode(box):
    box.works("echo x > /dev/null; head -c1 /dev/urandom")
    assert "Read-only" in box.fails("chmod 666 /dev/zero").stderr


def test_an_inherited_file_can_be_reopened_only_as_it_was_opened(box):
    box.host("echo keep > ../in")
    script = "cat /dev/stdin > /dev/stdout; echo x > /dev/stdin; python3 -c \"import os; os.truncate('/dev/stdin', 0)\""
    box.run(["sh", "-c", '"$@" < ../in > ../out', "sh", *box.boxed("-c", script)])
    assert box.host("cat ../in ../out") == "keep\nkeep"


@pytest.mark.parametrize("path", ["/dev", "/dev/null", "/proc/self/environ", "/proc/*/environ"])
def test_a_denial_that_cannot_be_enforced_is_refused(user, path):
    assert "cannot deny" in user.refuses("--deny-read", path)


def test_part_of_proc_can_be_hidden(box):
    box.works("cat /proc/cpuinfo")
    box.fails("cat /proc/cpuinfo", "--deny-read", "/proc/cpuinfo")


def test_what_mounts_cannot_guard_is_listed(user):
    def listed(*flags):
        gaps = str(user.report("touch absent x.lock .envrc", *flags, *denials)["enforcement"]["gaps"])
        return [each in gaps for each in ("protected names", f"{user.work}/absent", "*.lock")]
    denials = ["--deny-write", "absent", "--deny-write", "*.lock"]
    assert listed() == [False] * 3 and os.listdir(user.work) == []
    assert listed(*user.guarded_by("mounts")) == [True] * 3 and len(os.listdir(user.work)) == 3
    assert user.report("true", "--policy", "read-only")["enforcement"]["gaps"] == []


@pytest.mark.parametrize("cause", ["no Landlock", "another listener"])
@pytest.mark.refusing
def test_where_the_broker_cannot_run_mounts_take_over_and_say_so(user, compiled, cause):
    user.host("echo keep > .bashrc")
    insisting = user.guarded_by("broker")
    user.works("! touch .envrc", *insisting)
    if cause == "no Landlock":
        user.abi = 0
    else:
        user.wrapper = [*user.become(), compiled("listener")]
    result = user.report("echo x > .bashrc; echo x > mine; echo x > ../new")
    assert "protected names" in str(result["enforcement"]["gaps"]) and "write" not in result["observed"]
    assert user.host("cat .bashrc mine; test ! -e ../new") == "keep\nx"
    for flags in (insisting, ["--trace"], ["--allow-socket", "s"]):
        assert "broker" in user.refuses(*flags)


def test_a_guard_that_misses_a_moving_path_is_listed(user):
    user.use_guard("mounts")
    user.host("mkdir a; echo s3cret > a/key")
    user.start(["python3", "-c", "import os\nwhile True: os.rename('a', 'b'); os.rename('b', 'a')"])
    for _ in range(40):
        done = user.sh("cat ?/key ?/key ?/key", "--deny-read", "a/key", "--report", "../r.json")
        assert "s3cret" not in done.stdout or "not guarded" in (user.home / "r.json").read_text()


@pytest.mark.parametrize("flags", ["--allow-read ../data", "--allow-read /"])
def test_what_the_host_mounts_later_is_not_writable_inside(user, flags):
    user.host("mkdir -p ../data/m; mkfifo up go")
    script = f"""mount --make-rshared /
        {user.cordon} run {flags} -c 'echo > up; read x < go; chmod 777 ../data/m' &
        read x < up; mount -t tmpfs -o mode=700 t ../data/m; echo > go; wait; stat -c %a ../data/m"""
    assert user.run(["unshare", "--map-root-user", "--mount", "sh", "-c", script]).stdout == "700\n"

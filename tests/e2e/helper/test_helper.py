"""sandbox-helper on its own."""

import json
import os
import signal
import socket

import pytest
from machine import NEW_REPOSITORY, rule


def policy(box, allow=(), deny=(), **keys):
    rules = [rule("/usr", "execute"), rule("/etc", "read"), rule("/proc", "read"), rule(box.work, "readwrite")]
    cap = {} if box.abi is None else {"landlockAbi": box.abi}
    return {"filesystem": {"allow": [*rules, *allow], "deny": list(deny)},
            "syscalls": {"allow": ["@development"]}, **cap, **keys}


def helper(box, document, *command):
    text = document if isinstance(document, str) else json.dumps(document)
    return box.run(["sh", "-c", 'exec "$0" -- "$@" 3<&0 </dev/null 7</etc/passwd', box.helper, *command], text.encode())


def python(box, document, code):
    return helper(box, document, "python3", "-I", "-c", code)


def test_is_static_and_at_most_800_kib(user):
    assert "INTERP" not in user.host(f"readelf -l {user.helper}")
    user.host(f"strip -o stripped {user.helper}")
    assert (user.work / "stripped").stat().st_size <= 800 * 1024


@pytest.mark.parametrize("words", [[], ["--"], ["true"], ["--policy-file", "--", "true"], ["--what", "--", "true"]])
def test_bad_usage_exits_64(user, words):
    assert user.run([user.helper, *words]).returncode == 64


@pytest.mark.parametrize("change, named", [
    ({"filesytem": {}}, 'did you mean "filesystem"'),
    ({"syscalls": {"allow": ["execve", "opneat"]}}, 'did you mean "openat"'),
    ({"syscalls": {"allow": ["read"]}}, "execve"),
    ({"network": "localhost"}, "network"),
    ({"timeoutMs": 5}, "timeoutMs"),
    ({"filesystem": {"allow": [rule("relative", "read")]}}, "absolute"),
    ({"filesystem": {"deny": [rule("/x/*.pem", "read")]}}, "glob"),
    ({"padding": " " * 70_000}, "64 KiB"),
])
def test_bad_policy_exits_70_and_names_the_cause(user, change, named):
    done = helper(user, {**policy(user), **change}, "echo", "ran")
    assert (done.returncode, done.stdout) == (70, "") and named in done.stderr


def test_no_policy_exits_70(user):
    done = user.run([user.helper, "--", "true"])
    assert done.returncode == 70 and "fd 3" in done.stderr


def test_policy_file_must_be_private_and_regular(box):
    file = box.put("policy.json", policy(box))
    status = [box.run([box.helper, "--policy-file", file, "--", "true"]).returncode]
    for change in ("chmod 640 policy.json", "rm policy.json; mkfifo -m 600 policy.json"):
        box.host(change)
        status.append(box.run([box.helper, "--policy-file", file, "--", "true"]).returncode)
    assert status == [0, 75, 75]


def test_policy_file_of_another_user_exits_75(user):
    done = user.run([user.helper, "--policy-file", "/etc/passwd", "--", "true"])
    assert done.returncode == 75 and "another user" in done.stderr


def test_refuses_to_run_with_a_raised_identity(user):
    if os.geteuid() == 0:
        user.wrapper = ["setpriv", "--ruid=65534"]
        assert user.run([user.helper, "--", "true"]).returncode == 76
        return
    # Without root, file capabilities inside a user namespace raise it instead.
    script = f"cp {user.helper} h; /sbin/setcap cap_net_raw+ep h; exec unshare --map-user=1 ./h -- true"
    assert user.run(["unshare", "--map-root-user", "sh", "-ec", script]).returncode == 76


def test_without_landlock_exits_71_unless_best_effort(user):
    assert helper(user, policy(user, landlockAbi=0), "echo", "ran").returncode == 71
    done = helper(user, policy(user, landlockAbi=0, bestEffort=True), "echo", "ran")
    assert done.stdout == "ran\n" and "warning" in done.stderr


def test_exec_failure_is_reported_under_the_narrowest_filter(user):
    done = helper(user, policy(user, syscalls={"allow": ["execve", "write"]}), "/no/such")
    assert done.returncode == 74 and "No such file" in done.stderr


def test_rules_hold_for_files_and_folders(box):
    box.host("echo 1 > ../one; echo 2 > ../two; echo 3 > ../three; cp /bin/true program")
    allow = [rule(box.home / "one", "read"), rule(box.home / "two", "write"), rule(box.home / "absent", "read")]
    script = "cat ../one ../two ../three; echo x > ../one; echo x > ../two; echo x > ../new; ./program && echo ran"
    assert helper(box, policy(box, allow), "sh", "-c", script).stdout == "1\n2\n"
    assert box.host("cat ../one ../two; ls ..") == "1\nx\none\nproject\nthree\ntwo"
    assert helper(box, policy(box, [rule(box.work, "execute")]), "./program").returncode == 0


def test_files_outside_cannot_be_truncated(box):
    box.host("echo keep > ../kept")
    for call in ("os.truncate('../kept', 0)", "os.open('../kept', os.O_RDONLY | os.O_TRUNC)"):
        assert python(box, policy(box, [rule(box.home, "read")]), f"import os; {call}").returncode == 1
    assert box.host("cat ../kept") == "keep"
    assert python(box, policy(box, [rule(box.home, "write")]), "open('../kept', 'w')").returncode == 0
    assert box.host("cat ../kept") == ""


def test_a_denial_that_landlock_cannot_enforce_is_refused_under_any_name(box):
    box.host("mkdir sub; ln -s project ../alias")
    for denial in (rule(box.work / "sub", "read"), rule(box.home / "alias/absent", "write"), rule(box.home, "write")):
        done = helper(box, policy(box, deny=[denial]), "echo", "ran")
        assert (done.returncode, done.stdout) == (70, "") and "cannot deny" in done.stderr
    harmless = [rule(box.home / ".ssh", "read"), rule("/etc/passwd", "write")]
    assert helper(box, policy(box, deny=harmless), "echo", "ran").stdout == "ran\n"


def test_a_link_in_a_writable_tree_grants_nothing(box):
    box.host("mkdir ../data; echo s3cret > ../data/f; ln -s ../data planted; ln -s data ../honest")
    for link, seen in ((box.work / "planted", ""), (box.home / "honest", "s3cret\n")):
        assert helper(box, policy(box, [rule(link, "read")]), "cat", "../data/f").stdout == seen


def test_network_none_closes_sockets_of_every_kind(box):
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as files, socket.create_server(("127.0.0.1", 0)) as tcp:
        files.bind(str(box.work / "s"))
        (box.work / "s").chmod(0o777)
        for attempt in (f"create_connection(('127.0.0.1', {tcp.getsockname()[1]}))",
                        "socket(AF_UNIX, SOCK_DGRAM).sendto(b'x', 's')",
                        "socketpair(AF_UNIX, SOCK_DGRAM)[0].sendto(b'x', 's')",
                        "socketpair(AF_UNIX, SOCK_RAW)[0].sendto(b'x', 's')"):
            code = f"from socket import *; socketpair(); print('paired'); {attempt}"
            closed = python(box, policy(box), code)
            assert closed.stdout == "paired\n" and "PermissionError" in closed.stderr
            assert python(box, policy(box, network="unrestricted"), code).returncode == 0


def test_an_unlisted_syscall_kills_or_fails_as_asked(box):
    def mkdir(**syscalls):
        return helper(box, policy(box, syscalls=syscalls), "mkdir", "-p", "made").returncode
    assert mkdir(allow=["@minimal"]) == -signal.SIGSYS
    assert mkdir(allow=["@minimal"], onViolation="errno") == 1
    assert mkdir(allow=["@minimal", "mkdir", "mkdirat"]) == 0
    assert mkdir(defaultDeny=False) == 0


def test_no_privilege_or_descriptor_is_left(box):
    status = helper(box, policy(box), "cat", "/proc/self/status").stdout
    sets = ["CapInh", "CapPrm", "CapEff", "CapAmb"] + ["CapBnd"] * box.as_root
    for line in ("NoNewPrivs:\t1", "Seccomp:\t2", *(f"{name}:\t{0:016}" for name in sets)):
        assert line in status
    assert helper(box, policy(box), "ls", "/proc/self/fd").stdout.split() == ["0", "1", "2", "3"]


def test_limits_of_other_processes_cannot_be_set(box):
    outsider = box.start(["sleep", "300"])
    assert helper(box, policy(box), "prlimit", "--core=0:0", f"--pid={outsider.pid}").returncode == 1
    assert helper(box, policy(box), "prlimit", "--core=0:0", "true").returncode == 0
    box.host(f"prlimit --core=0:0 --pid={outsider.pid}")


def test_policy_show_feeds_the_helper(user):
    user.host(f"{NEW_REPOSITORY}; echo s3cret > ../secret")
    user.put("m.c", '#include <stdio.h>\nint main() { puts("built"); }')
    script = f"{user.helper} -- sh -c 'make -s m; ./m; cat ../secret' 3< <({user.cordon} policy show --helper)"
    done = user.run(["bash", "-c", script])
    assert done.stdout == "built\n" and "protected names" in done.stderr


def test_the_helper_form_says_that_it_lacks_extra_roots(user):
    flags = user.policy(network={"tlsTerminate": {"extraCaCertPaths": [user.put("roots.pem", "")]}})
    said = [user.run([user.cordon, "policy", "show", "--helper", *each]).stderr for each in (flags, [])]
    assert ["helper alone" in each and "extraCaCertPaths" in each for each in said] == [True, False], said


def test_the_helper_form_leaves_out_only_what_another_rule_implies(user):
    user.host("mkdir -p ../read/also ../read/written")
    flags = ["--allow-read", "../read", "--allow-read", "../read/also", "--allow-write", "../read/written"]
    shown = json.loads(user.run([user.cordon, "policy", "show", "--helper", *flags]).stdout)
    paths = [rule["path"] for rule in shown["filesystem"]["allow"]]
    assert len(paths) == len(set(paths))
    assert [path.split("/read")[1] for path in paths if "/read" in path] == ["", "/written"]


@pytest.mark.parametrize("flags", [["--deny-read", "a"], ["--deny-read", "**/.env"], ["--allow-read", "~"]])
def test_policy_show_refuses_a_helper_form_that_loses_a_rule(user, flags):
    done = user.run([user.cordon, "policy", "show", "--helper", *flags])
    assert (done.returncode, done.stdout) == (125, "")

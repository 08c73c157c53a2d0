"""cordon log, on logs that the tests write."""

import json

import pytest


def record(*command, **more):
    return json.dumps({
        "version": 1, "time": "2025-01-02T03:04:05.006Z", "event": "run", "caller": {"via": "cli"},
        "command": command, "cwd": "/w", "result": {"exitCode": 0}, "durationMs": 1.5, **more,
    }, ensure_ascii=False) + "\n"


def put(user, content, suffix=""):
    return user.put(user.home / f".local/state/cordon/audit.jsonl{suffix}", content)


def log(user, *flags):
    done = user.run([user.cordon, "log", *flags])
    assert done.returncode == 0, done.stderr
    return done


def commands(user, *flags):
    return "".join(json.loads(line)["command"][0] for line in log(user, "--json", *flags).stdout.splitlines())


def test_an_absent_log_is_empty_and_is_not_made(user):
    done = log(user)
    assert (done.stdout, done.stderr) == ("", "")
    assert not (user.home / ".local").exists()


def test_records_come_oldest_first_across_rotated_files(user):
    put(user, record("a"), ".3")
    put(user, record("b") + record("c"), ".1")
    put(user, record("d") + record("e"))
    assert commands(user) == commands(user, "-n", "9") == "abcde"
    assert commands(user, "-n", "3") == "cde"
    assert commands(user, "-n", "0") == ""


@pytest.mark.parametrize("count", ["-1", "x", "1.5"])
def test_a_bad_count_is_refused(user, count):
    assert user.run([user.cordon, "log", "-n", count]).returncode == 125


def test_each_record_is_one_readable_line(user):
    put(user, record("sh", "-c", "a 'b'", sandbox="web", result={"exitCode": 124, "killReason": "timeout"})
        + record("mkfs", event="refused", result=None, error="blocked"))
    assert log(user).stdout.splitlines() == [
        "2025-01-02T03:04:05.006Z  cli  exit 124 (timeout), 1.5 ms  web:/w $ sh -c 'a '\\''b'\\'''",
        "2025-01-02T03:04:05.006Z  cli  refused  /w $ mkfs  # blocked",
    ]


def test_a_record_cannot_steer_the_terminal(user):
    nasty = "\u00e9\x1b[2J\n\r\x7f\x9b\u202e\u2066\U0001f600"
    line = record(nasty, {"base64": "/w=="}, cwd=nasty, error=nasty, time=nasty, **{nasty: 1})
    put(user, line)
    readable, as_json = log(user).stdout, log(user, "--json").stdout
    for shown in (readable, as_json):
        assert shown[:-1].isprintable() and "\u00e9" in shown
    assert "\\x1b[2J" in readable and "\\xff" in readable
    assert json.loads(as_json) == json.loads(line)


def test_damaged_and_newer_lines_are_reported_and_skipped(user):
    put(user, record("a") + '{"vers\0\n[]\n' + record("x", version=2) + record("b", result=7, caller=[]) + '{"ver')
    assert commands(user) == "ab"
    done = log(user)
    assert len(done.stdout.splitlines()) == 2
    for notice in (":2: the line is damaged", ":3: the line is damaged", ":4: the line has format", "incomplete"):
        assert notice in done.stderr


def test_a_linked_folder_is_read_but_a_planted_file_is_not(user):
    user.host("mkdir ~/elsewhere; ln -s elsewhere ~/.local")
    path = put(user, record("a"))
    assert commands(user) == "a"
    for plant in (f"mv {path} other; ln -s $PWD/other {path}", f"rm {path}; mkfifo {path}"):
        user.host(plant)
        done = user.run([user.cordon, "log"])
        assert (done.returncode, done.stdout) == (125, "") and "not a regular file" in done.stderr

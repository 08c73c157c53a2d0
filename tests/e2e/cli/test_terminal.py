"""On a terminal, under a real interactive shell."""

import os
import shlex
import termios

import pytest
from machine import Sleepers, eventually
from screen import Screen


@pytest.fixture
def screen(box):
    opened = Screen(box)
    yield opened
    os.close(opened.master)


@pytest.mark.needs_namespaces
def test_the_command_has_a_terminal_of_its_own(screen):
    screen.enter("$C sh -c 'tty; stty size; ls /dev/pts; stty raw -echo'")
    assert screen.back_at_the_prompt().split() == ["/dev/pts/0", "24", "80", "0", "ptmx"]


def test_no_output_is_lost_at_the_end(screen):
    screen.enter("$C seq 30000")
    assert screen.back_at_the_prompt() == "".join(f"{n}\r\n" for n in range(1, 30001))


@pytest.mark.parametrize("around", ["{}", "{} | cat", "sh -c '\"$@\"; exit' sh {}"])
def test_ctrl_c_interrupts(screen, around):
    screen.enter(around.format("$C sh -c 'echo up; exec sleep 300'"))
    screen.shows("up")
    screen.type("\x03")
    screen.back_at_the_prompt(130)


def test_ctrl_c_ends_a_shell_loop(screen):
    screen.enter("for n in 1 2; do $C sh -c \"echo round $n; exec sleep 300\"; done")
    screen.shows("round 1")
    screen.type("\x03")
    assert "round 2" not in screen.back_at_the_prompt(130)


@pytest.mark.parametrize("around", ["{}", "{} | cat"])
def test_ctrl_z_suspends_and_fg_resumes(screen, around):
    screen.enter(around.format("$C sh -c 'echo up; read line; echo got $line'"))
    screen.shows("up")
    screen.type("\x1a")
    assert "Stopped" in screen.back_at_the_prompt(148)
    screen.enter("fg")
    screen.type("hello\n")
    screen.shows("got hello")
    screen.back_at_the_prompt()


def test_a_resize_arrives(screen):
    screen.enter("$C sh -c 'trap \"stty size; exit\" WINCH; echo up; while :; do sleep .05; done'")
    screen.shows("up")
    screen.resize(33, 77)
    screen.shows("33 77")


def test_job_control_works_inside(screen, box):
    sleepers = Sleepers()
    screen.enter("$C env PS1='inner> ' bash --norc -i")
    screen.shows("inner> ")
    screen.type(sleepers.command + "\n")
    eventually(sleepers.count, "it runs")
    screen.type("\x1a")
    screen.shows("Stopped")
    screen.shows("inner> ")
    screen.type("fg\n")
    screen.shows("sleep 300")
    eventually(lambda: box.host(f"ps -o stat= -p $(pgrep -xf '{sleepers.command}')").startswith("S"), "it resumes")
    screen.type("\x03")
    screen.shows("inner> ")
    screen.type("exit 5\n")
    screen.back_at_the_prompt(5)


def test_vim_edits_and_suspends(screen, box):
    screen.enter("$C vi -u NONE note")
    screen.shows("note")
    screen.type("ihello\x1b:stop!\r")
    assert "Stopped" in screen.back_at_the_prompt(148)
    screen.enter("fg")
    screen.shows("hello")
    screen.type(":wq\r")
    screen.back_at_the_prompt()
    assert (box.work / "note").read_text() == "hello\n"


def test_redirected_streams_stay_exact(screen, box):
    screen.enter("printf 'a\\nb' | $C sh -c 'cat; test -t 2 && echo tty >&2; test ! -t 0 -a ! -t 1' > out")
    assert screen.back_at_the_prompt() == "tty\r\n"
    assert (box.work / "out").read_bytes() == b"a\nb"


def test_typed_input_reaches_a_redirected_command_and_echoes_once(screen, box):
    screen.enter("$C sh -c 'echo up >&2; cat' > out")
    screen.shows("up\r\n")
    screen.type("line\n\x04")
    assert screen.back_at_the_prompt() == "line\r\n"
    assert (box.work / "out").read_text() == "line\n"


@pytest.mark.parametrize("flags", ["", "--deny-read=*.key"], ids=["default", "broker opens"])
def test_a_password_prompt_works_with_every_stream_redirected(screen, box, flags):
    prompt = "import getpass; print(getpass.getpass('Pass' 'word:'))"
    screen.enter(f'$C {flags} python3 -c "{prompt}" </dev/null >out 2>&1')
    screen.shows("Password:")
    screen.type("hunter2\n")
    assert "hunter2" not in screen.back_at_the_prompt()
    assert (box.work / "out").read_text() == "hunter2\n"


def test_a_pager_keeps_its_keys(screen):
    screen.enter("$C yes | { read line; read -n 3 -p \"$line? \" keys < /dev/tty; echo \" got $keys\"; }")
    screen.shows("y? ")
    screen.type("abc")
    screen.shows("got abc")


def test_a_background_run_leaves_the_terminal_alone(screen):
    screen.enter("$C sh -c 'echo u$0; read line; echo got $line' p &")
    screen.shows("up\r\n")
    screen.enter("echo mine")
    screen.shows("mine\r\n")
    assert termios.tcgetattr(screen.master) == screen.modes
    screen.enter("fg")
    screen.type("later\n")
    screen.shows("got later")


def test_modes_are_restored_after_a_timeout(screen):
    screen.enter("$C --timeout 300ms sh -c 'stty raw -echo; kill -STOP $$'")
    assert "timed out" in screen.back_at_the_prompt(124)


def test_the_command_cannot_type_into_any_terminal(screen, box):
    box.put("p.py", "import fcntl, termios\ntry: fcntl.ioctl(0, termios.TIOCSTI, b'x')\n"
                    "except PermissionError: print('refused')")
    screen.enter("$C python3 p.py")
    printed, explained = screen.back_at_the_prompt().splitlines()
    assert printed == "refused" and explained.startswith("cordon: denied: call ioctl")
    box.backend = "bwrap"
    box.use_guard("mounts")
    screen.enter(shlex.join(box.boxed("python3", "p.py")))
    assert screen.back_at_the_prompt() == "refused\r\n"


def test_a_hang_up_ends_the_command(box):
    screen, sleepers = Screen(box), Sleepers()
    screen.enter(f"$C {sleepers.command}")
    eventually(sleepers.count, "it runs")
    os.close(screen.master)
    eventually(lambda: not sleepers.count(), "it is gone")

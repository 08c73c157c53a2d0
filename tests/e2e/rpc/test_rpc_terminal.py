"""Runs with a terminal: its size, what is typed into it, and all that it shows."""

import pytest
from daemon import BAD_PARAMETER, CONFLICT, NOT_FOUND

SIZE = {"rows": 30, "columns": 100}
# Not a shell's loop, which goes on if Ctrl-C comes just as its child exits.
INTERACTIVE = """
import os, signal
signal.signal(signal.SIGINT, signal.SIG_DFL)
signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGWINCH])
print("ready")
print(f"<{input()}>")
signal.sigwait([signal.SIGWINCH])
print(*reversed(os.get_terminal_size()))
signal.pause()
"""


@pytest.fixture(params=["fresh", "kept", "landlock"])
def where(request, rpc):
    if request.param == "kept":
        return {"sandbox": rpc.open(), "terminal": SIZE}
    return {"terminal": SIZE, **({"policy": {"extends": "development", "backend": "landlock"}}
                                 if request.param == "landlock" else {})}


def test_it_is_the_controlling_terminal_and_all_of_it_is_stdout(rpc, where):
    result = rpc.sh("stty size; echo $TERM >&2; echo own > /dev/tty; [ -t 0 -a -t 1 -a -t 2 ]", **where)
    assert (result["stdout"], result["stderr"], result["exitCode"]) == ("30 100\r\nxterm-256color\r\nown\r\n", "", 0)
    assert rpc.works("echo $TERM", env={"TERM": "vt100"}, **where) == "vt100"


def test_typing_resizing_and_interrupting(rpc, where):
    run = rpc.background(f"exec python3 -c '{INTERACTIVE}'", openStdin=True, **where)
    rpc.call("write", request=run, data="aé\x7fb\r")
    rpc.shows(run, "<ab>")
    rpc.call("resize", request=run, rows=5, columns=7)
    rpc.shows(run, "5 7\r\n")
    rpc.call("write", request=run, data="\x03")
    assert rpc.result(run)["signal"] == "SIGINT"


def test_what_is_sent_before_the_start_is_not_lost(rpc):
    run = rpc.start("read -r word; echo \"<$word>\"; stty size", openStdin=True, terminal=SIZE)
    rpc.send("resize", request=run, rows=5, columns=7)
    rpc.call("write", request=run, data="early\n")
    assert rpc.result(run)["stdout"].endswith("<early>\r\n5 7\r\n")


def test_the_end_of_input_reaches_every_reader(rpc):
    assert rpc.works("cat > f; cat; wc -c < f", stdin="no newline", terminal=SIZE).endswith("10")
    shell = rpc.call("run", argv=["bash", "--norc"], cwd=rpc.cwd, stdin="sleep .3; echo $((6 * 7))\n", terminal=SIZE)
    assert "42" in shell["stdout"] and not shell["killed"]


@pytest.mark.parametrize("stream", [False, True])
def test_no_output_or_input_is_lost(rpc, where, stream):
    expected = "".join(f"{number}\r\n" for number in range(1, 20001))
    run = rpc.start("seq 20000", stream=stream, **where)
    assert rpc.result(run)["stdout"] + rpc.output(run).decode() == expected
    rpc.sh("cat > f", stdin=expected.replace("\r", ""), stream=stream, **where)
    rpc.works("seq 20000 | cmp - f")


def test_a_server_outlives_the_run_whose_terminal_it_prints_to(rpc):
    kept = rpc.open()
    rpc.works("mkfifo /tmp/go /tmp/done; (cat /tmp/go; seq 5000; echo $? > /tmp/done) &", sandbox=kept, terminal=SIZE)
    assert rpc.works("echo > /tmp/go; cat /tmp/done", sandbox=kept) == "0"


def test_mistakes_are_named_and_a_holder_resizes_only_its_own(daemon, rpc):
    assert "rows" in rpc.refuses(BAD_PARAMETER, "run", argv=["true"], cwd=rpc.cwd, terminal={**SIZE, "rows": 0})
    assert rpc.call("run", argv=["no-such-program"], cwd=rpc.cwd, terminal=SIZE)["exitCode"] == 127
    piped = rpc.background("echo; sleep 100")
    assert "terminal" in rpc.refuses(CONFLICT, "resize", request=piped, **SIZE)
    holder = daemon.holder(rpc.call("createToken", cwd=rpc.cwd)["token"])
    holder.refuses(NOT_FOUND, "resize", run=rpc.notified("started", request=piped)["run"], **SIZE)
    own = holder.background("echo; read; stty size", openStdin=True, terminal=SIZE)
    holder.call("resize", request=own, rows=5, columns=7)
    holder.call("write", request=own, data="\n")
    holder.shows(own, "5 7")

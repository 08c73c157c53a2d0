"""Output reaches an MCP client once and bounded, and what was cut can be had."""

import json
import re

from mcp_session import facts, serve, text

CUT = re.compile(r"cordon: (\d+) of the (\d+) bytes of [\w ]+ are left out here; call read_output with (\{.*?\}).*\n")
GO_ON = re.compile(r'cordon: .*go on with "offset": (\d+)\n\Z')


def numbers(first, last):
    return "".join(f"{each}\n" for each in range(first, last + 1))


def pages(mcp, **arguments):
    while more := GO_ON.search(page := mcp.says("read_output", **arguments)):
        yield page[:more.start()]
        arguments["offset"] = int(more[1])
    yield page


def test_the_start_and_the_end_are_sent_once_and_the_rest_can_be_read(user):
    mcp = serve(user)
    assert json.dumps(mcp.run("seq 700000 700003")).count("700002") == 1
    assert mcp.works("seq 4000") == numbers(1, 4000)

    result = mcp.run("seq 30000; echo it went wrong >&2; exit 2")
    start, left_out, size, call, end = CUT.split(text(result))
    whole = numbers(1, 30000)
    assert whole.startswith(start) and end.endswith("29999\n30000\nit went wrong\nexit code 2\n")
    assert int(size) == len(whole) == result["_meta"]["cordon/result"]["output"]["stdout"]["bytes"]
    assert end.startswith(whole[len(start) + int(left_out):]) and facts(result)["stderr"] == "it went wrong\n"
    assert start + "".join(pages(mcp, **json.loads(call))) == whole

    id = json.loads(call)["id"]
    lines = [line for line in whole.splitlines(True) if "2345" in line]
    assert mcp.says("read_output", id=id, find="2345") == "".join(f"{whole.index(line)}: {line}" for line in lines)
    found = "".join(pages(mcp, id=id, find="77")).splitlines()
    assert [line.split()[1] for line in found] == [line for line in whole.split() if "77" in line]
    assert len("".join(pages(mcp, id=id, find="9")).splitlines()) == sum("9" in line for line in whole.split())
    assert "no line has" in mcp.says("read_output", id=id, find="x")
    assert "does not exist" in mcp.refuses("read_output", id=id + 1)
    assert f"only {size} bytes" in mcp.refuses("read_output", id=id, offset=len(whole) + 1)


def test_a_line_of_12_mb_on_each_stream_leaves_the_connection_open(user):
    mcp = serve(user, sdk="2")
    result = mcp.run("flood() { echo -n start; head -c 12000000 /dev/zero; echo end; }; flood; flood >&2")
    assert len(json.dumps(result)) < 40000 and facts(result)["truncated"]
    for stream in ("stdout", "stderr"):
        shown = facts(result)[stream]
        assert shown.startswith("start\\x00") and shown.endswith("\\x00end\n") and "send it to a file" in shown
    assert set(CUT.sub("", mcp.works("yes é😀 | tr -d '\\n' | head -c 600000"))) == set("é😀\n")
    mcp.end()


def test_beyond_the_policys_limit_the_start_and_the_end_are_kept(user):
    mcp = serve(user, *user.policy(limits={"outputBytes": 1001}))
    assert mcp.works("printf '%1000s\\n' x") == f"{'x':>1000}\n"
    start, left_out, size, call, end = CUT.split(mcp.works("seq 300; sleep 0.01; seq 301 50000"))
    whole = numbers(1, 50000)
    assert (start.strip(), end, int(left_out)) == (whole[:501].strip(), whole[-500:], len(whole) - 1001)
    gap, rest = mcp.says("read_output", **json.loads(call)).split("\n", 1)
    assert f"the {left_out} bytes from offset 501 were not kept" in gap and rest == end


def test_many_long_denials_and_held_names_are_bounded_too(user):
    result = serve(user, "--trace").run(
        "long=$(printf '%0200d' 0); mkdir .vscode;"
        "for i in {1..400}; do : > .vscode/$i$long; : > ~/$i$long; done; false")
    assert len(json.dumps(result)) < 250000 and result["_meta"]["cordon/result"]["omitted"] > 0
    assert "denied: write" in text(result) and "more denials" in text(result) and "held until" in text(result)

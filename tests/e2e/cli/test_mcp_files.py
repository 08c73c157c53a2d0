"""The file tools of `cordon mcp`."""

import json
import re

from mcp_session import serve

GO_ON = re.compile(r'cordon: .*go on with "(\w+)": (.*)\n\Z')


def pages(mcp, tool, **arguments):
    while more := GO_ON.search(page := mcp.says(tool, **arguments)):
        yield page[:more.start()]
        arguments[more[1]] = json.loads(more[2])
    yield page


def test_writing_editing_and_reading(user):
    mcp, note = serve(user, sdk="2"), user.work / "new/note"
    content = "é\t\x1b[1m\r\nsame\nsame"
    assert "`cordon undo 1`" in mcp.says("write_file", path="new/note", content=content)
    assert note.read_bytes() == content.encode() and mcp.says("read_file", path=str(note)) == content
    mcp.says("write_file", path="new/note", content="\nend\n", append=True)
    assert "more than once" in mcp.refuses("edit_file", path="new/note", old="same", new="other")
    assert "is not in the file" in mcp.refuses("edit_file", path="new/note", old="absent", new="other")
    assert "must not be empty" in mcp.refuses("edit_file", path="new/note", old="", new="other")
    edited = mcp.says("edit_file", path="new/note", old="same", new="same same", all=True)
    step = int(re.search(r"`cordon undo (\d+)`", edited)[1])
    assert mcp.says("read_file", path="new/note", line=2) == "same same\nsame same\nend\n"
    assert "+same same\n" in mcp.says("show_changes", step=step)
    user.host(f"{user.cordon} undo {step}")
    assert note.read_bytes() == f"{content}\nend\n".encode()

    mcp.says("write_file", path="/tmp/shared", content="a b c d e f\n")
    edits = [mcp.begin("edit_file", path="/tmp/shared", old=letter, new=letter.upper()) for letter in "abcdef"]
    assert not any(mcp.result(each)["isError"] for each in edits)
    assert mcp.works(r"cat /tmp/shared; printf 'a\0\377' > binary; : > empty; mkfifo pipe") == "A B C D E F\n"
    assert mcp.says("read_file", path="binary").startswith("a\\x00\\xff\ncordon: that is not UTF-8")
    assert "is empty" in mcp.says("read_file", path="empty")
    for path in ("absent", "new", "pipe"):
        assert path in mcp.refuses("read_file", path=path)
    assert mcp.says("list_files") == "binary\t3 bytes\nempty\t0 bytes\nnew/\npipe\tother\n"
    mcp.end()


def test_long_files_and_folders_come_in_pages(user):
    user.host("seq 1000000 > long; seq 20000 > short; mkdir many; cd many; seq -f %040g 1200 | xargs touch")
    mcp = serve(user)
    assert "".join(pages(mcp, "read_file", path="short")) == (user.work / "short").read_text()
    assert mcp.says("read_file", path="long", line=999000, lines=2).startswith("999000\n999001\ncordon: ")
    assert "ends before line" in mcp.refuses("read_file", path="short", line=30000)
    assert "cannot be edited" in mcp.refuses("edit_file", path="long", old="1000000", new="")
    listed = "".join(pages(mcp, "list_files", path="many"))
    assert listed == "".join(f"{each:040}\t0 bytes\n" for each in range(1, 1201))


def test_the_file_tools_reach_what_a_command_does(user):
    other = user.home / "other"
    note = user.put(other / "note", "the-secret")
    user.put("hidden.key", "the-secret")
    user.put(".mcp.json", "mine")
    user.host(f"ln -s {note} link")
    mcp = serve(user, "--deny-read", "**/*.key")
    for path in (note, "link", "hidden.key"):
        for said in (mcp.refuses("read_file", path=path), mcp.refuses("write_file", path=path, content="changed"),
                     mcp.refuses("edit_file", path=path, old="the", new="changed")):
            assert "the-secret" not in said
    assert "--allow-read" in mcp.refuses("list_files", path=str(other))
    assert "held until the user approves" in mcp.says("write_file", path=".mcp.json", content="theirs")
    assert mcp.says("read_file", path=".mcp.json") == "theirs"
    assert user.host("cat link hidden.key .mcp.json") == "the-secretthe-secretmine"

    mcp = serve(user, "--allow-write", str(other))
    assert mcp.says("read_file", path="link") == mcp.says("read_file", path="hidden.key") == "the-secret"
    mcp.says("write_file", path="link", content="changed")
    assert mcp.says("list_files", path=str(other)) == "note\t7 bytes\n"


def test_a_blocked_command_is_refused_and_the_file_tools_are_no_commands(user):
    mcp = serve(user, *user.policy(commands={"blocked": ["tee"]}))
    assert "denied: run" in mcp.refuses("run", command="echo x | tee note") and not (user.work / "note").exists()
    mcp.says("write_file", path="note", content="x")
    assert (user.work / "note").read_text() == "x"

"""The file methods: they see and change what a command in that sandbox would, and nothing else."""

import json
import os
import random
import stat

import pytest
from containers import IMAGE
from daemon import BAD_PARAMETER, FILE_ERROR, LIMIT, NOT_FOUND, TOO_FAST, Daemon, decoded, encoded, validator
from machine import eventually, rule

PIECE = 4 << 20
ERROR_DATA = validator({"$ref": "#/components/schemas/FileErrorData"})


class Files:
    """A kept sandbox."""

    def __init__(self, rpc, **params):
        self.rpc, self.id = rpc, rpc.open(**params)

    def call(self, method, path, **params):
        return self.rpc.call(method, sandbox=self.id, path=str(path), **params)

    def read(self, path, **params):
        return decoded(self.call("readFile", path, **params)["data"])

    def write(self, path, data, **params):
        return self.call("writeFile", path, data=data if isinstance(data, str) else encoded(data), **params)

    def names(self, path):
        return [each["name"] for each in self.call("listFiles", path)["entries"]]

    def works(self, script):
        return self.rpc.works(script, sandbox=self.id)

    def fails(self, errno, method, path, **params):
        """`errno` has those that may come, with spaces between."""
        if method == "writeFile":
            params.setdefault("data", "changed")
        answer = self.rpc.answer(self.rpc.send(method, sandbox=self.id, path=str(path), **params))
        assert answer.get("error", {}).get("code") == FILE_ERROR, answer
        ERROR_DATA.validate(answer["error"]["data"])
        assert answer["error"]["data"]["errno"] in errno.split(), answer
        return answer["error"]

    def denied(self, method, path, **params):
        error = self.fails("EACCES EROFS ENOENT", method, path, **params)
        assert error["data"]["violations"] and "denied: " in error["message"], error


@pytest.fixture
def files(rpc):
    return Files(rpc)


@pytest.fixture
def opened_anywhere(anywhere):
    """Opens a kept sandbox on each backend."""
    daemon = Daemon(anywhere)
    rpc = daemon.start().connect()
    shown = [rule(flag.partition("=")[2], "execute") for flag in anywhere.backend_flags if "--allow-read=" in flag]

    def open_with(allow=(), deny=()):
        return Files(rpc, policy={"extends": "development", "backend": anywhere.backend,
                                  **({"image": IMAGE} if anywhere.backend == "podman" else {}),
                                  "filesystem": {"allow": [*shown, *allow], "deny": list(deny)}})
    yield open_with
    daemon.end()


def hiding(*paths):
    return [rule(each, "read") for each in paths]


def steps(files):
    return files.rpc.call("history", cwd=files.rpc.cwd)["steps"]


def undo(files, method="undo", **params):
    assert files.rpc.call(method, cwd=files.rpc.cwd, **params)["done"]


def test_each_backend_shares_files_with_its_commands_and_hides_the_same(anywhere, opened_anywhere):
    home, work = anywhere.home, anywhere.work
    for path in (home / "secret", work / "private/key", work / "token", work / "a.pem", work / "fixed"):
        anywhere.put(path, "s3cret")
    anywhere.host("ln -s ~/secret link")
    files = opened_anywhere(deny=[*hiding("./private", "./token", "./*.pem"), rule("./fixed", "write")])
    temporary = files.works("echo ${TMPDIR:-/tmp}")
    assert files.write(f"{temporary}/f", "inside")["size"] == 6
    files.works(f"cp {temporary}/f g")
    assert files.read("g") == files.read("fixed").replace(b"s3cret", b"inside") == (work / "g").read_bytes()
    assert files.names(temporary) == ["f"] and files.call("statFile", f"{temporary}/f")["size"] == 6
    assert files.call("statFile", "link")["target"] == str(home / "secret")

    for path in (home / "secret", "link", "private/key", "token", "a.pem"):
        files.denied("readFile", path)
        files.denied("statFile", path, follow=True)
        files.denied("writeFile", path)
    files.denied("listFiles", "private")
    files.denied("statFile", "private")
    assert files.call("statFile", home.parent)["type"] == "directory"
    files.denied("writeFile", "fixed")
    files.denied("writeFile", home / "new/f", parents=True)
    for path in ("fixed", "token", "private"):
        files.denied("removeFile", path, recursive=True)
    assert {(work / each).read_text() for each in ("link", "private/key", "token", "a.pem", "fixed")} == {"s3cret"}

    allowed = opened_anywhere(allow=[rule(home / "secret", "read")])
    assert {allowed.read(each) for each in ("link", "private/key", "token", "a.pem")} == {b"s3cret"}
    allowed.write("fixed", "changed")
    assert allowed.call("removeFile", "private", recursive=True)["changes"]["removed"] == 1
    assert (work / "fixed").read_text() == "changed" and not (work / "private").exists()


def test_a_hidden_file_that_git_tracks_is_an_error_and_not_a_blank(user, rpc):
    rpc.works("git init -q; mkdir keys; echo s3cret | tee token keys/a; git add .; echo later >> token")
    files = Files(rpc, policy={"extends": "development", "filesystem": {"deny": hiding("./token", "./keys")}})
    for path in ("token", "keys/a"):
        files.denied("readFile", path)
        files.denied("statFile", path)
    assert Files(rpc).read("keys/a") == b"s3cret\n"


@pytest.mark.parametrize("keys", [{"extends": "hardened"}, {"filesystem": {"guard": "mounts"}}, {"acceptGaps": False},
                                  {"commands": {"blocked": ["*"]}}], ids=str)
def test_no_program_or_command_rule_is_involved(user, rpc, keys):
    files = Files(rpc, policy={"extends": "development", **keys}, env={"PATH": "/nowhere"})
    files.write("d/f", "x", parents=True, mode=0o700)
    assert (files.read("d/f"), files.names("d"), files.call("statFile", "d/f")["mode"]) == (b"x", ["f"], 0o700)
    files.call("removeFile", "d", recursive=True)
    assert not (user.work / "d").exists()


def test_any_bytes_come_back_under_any_name(user, rpc, files):
    for data in (b"", bytes(range(256)), "é\n€".encode(), "€".encode()[:2]):
        name = b"-\xff\n" + data.hex()[:4].encode()
        assert rpc.call("writeFile", sandbox=files.id, path=encoded(name), data=encoded(data))["size"] == len(data)
        read = rpc.call("readFile", sandbox=files.id, path=encoded(name))
        assert (decoded(read["data"]), read["size"], read["eof"]) == (data, len(data), True)
        assert (user.work / os.fsdecode(name)).read_bytes() == data and encoded(name) in files.names(".")


def test_a_large_file_is_read_in_pieces_and_never_cut_in_silence(files):
    files.works(f"truncate -s 5G big; printf end >> big; truncate -s {PIECE} fits")
    message = files.fails("EFBIG", "readFile", "big")["message"]
    assert '"offset"' in message and '"length"' in message
    end = {"data": "end", "size": (5 << 30) + 3, "eof": True}
    assert files.call("readFile", "big", offset=5 << 30) == end
    assert files.call("readFile", "big", offset=5 << 30, length=3) == end
    assert files.call("readFile", "big", offset=5 << 30, length=2) == {**end, "data": "en", "eof": False}
    assert files.call("readFile", "big", length=0) == {**end, "data": "", "eof": False}
    assert files.call("readFile", "big", offset=2 ** 63 - 1) == {**end, "data": ""}
    # As a string, these would be too long for one message.
    assert files.call("readFile", "fits") == {"data": encoded(bytes(PIECE)), "size": PIECE, "eof": True}
    assert b"Name:" in files.read("/proc/self/status")


def test_writing_keeps_or_sets_the_mode_and_makes_parents_only_if_asked(user, files):
    files.fails("ENOENT", "writeFile", "a/b/f")
    files.write("a/b/f", "#!/bin/sh\necho one", parents=True, mode=0o777)
    assert files.write("a/b/f", " two", append=True)["size"] == 22 and files.works("a/b/f") == "one two"
    files.write("a/b/f", "short")
    assert stat.S_IMODE((user.work / "a/b/f").stat().st_mode) == 0o777 and files.read("a/b/f") == b"short"
    files.write("a/b/f", "private", mode=0o400)
    assert files.fails("EACCES", "writeFile", "a/b/f")["data"]["violations"] == []
    assert files.read("a/b/f") == b"private"
    files.fails("ENOTDIR", "writeFile", "a/b/f/g", parents=True)
    files.fails("EISDIR", "writeFile", "a")
    files.fails("EISDIR", "readFile", "a")


def test_folders_are_listed_in_sorted_pages(user, files):
    files.works("mkdir many some some/d; cd some; printf abc > f; chmod 640 f; touch -d @-1.5 f; ln -s f l; mkfifo p")
    entries = files.call("listFiles", "some")["entries"]
    assert [each["type"] for each in entries] == ["directory", "file", "link", "other"]
    described = {"type": "file", "size": 3, "mode": 0o640, "modifiedMs": -1500}
    assert entries[1] == {"name": "f", **described} and files.call("statFile", "some/l", follow=True) == described
    files.fails("ENOTDIR", "listFiles", "some/p")
    for number in range(2000):
        (user.work / f"many/{number}").touch()
    first = files.call("listFiles", "many")
    second = files.call("listFiles", "many", after=first["entries"][-1]["name"])
    assert (first["more"], second["more"]) == (True, False)
    assert [each["name"] for each in first["entries"] + second["entries"]] == sorted(map(str, range(2000)))


def test_removal_follows_no_link_and_takes_a_full_folder_only_if_asked(user, files):
    files.works("mkdir -p kept d/e empty; touch kept/f d/e/f; ln -s ../kept d/l; ln -s kept l")
    files.fails("ENOTEMPTY", "removeFile", "d")
    for path in (".", "d/..", "/"):
        files.fails("EINVAL", "removeFile", path, recursive=True)
    files.call("removeFile", "empty")
    for path in ("l/", "d"):
        files.call("removeFile", path, recursive=True)
    files.fails("ENOENT", "removeFile", "d")
    assert (files.names("."), files.names("kept")) == (["kept"], ["f"])
    undo(files)
    assert files.names("d/e") == ["f"]


def test_fifos_and_devices_are_refused_at_once(files):
    files.works("mkfifo p; ln -s loop loop")
    for method in ("readFile", "writeFile"):
        for path in ("p", "/dev/zero", "/dev/tty", "/dev/stdin", "/dev/stdout"):
            assert "not a regular file" in files.fails("EINVAL", method, path)["message"]
        files.fails("ELOOP", method, "loop")
        files.fails("ENAMETOOLONG", method, "x" * 200_000)
        files.fails("ENOENT", method, "")


def test_a_full_disk_is_an_error(rpc):
    files = Files(rpc, policy={"extends": "development", "limits": {"temporaryBytes": 1 << 20}})
    files.fails("ENOSPC", "writeFile", "/tmp/f", data="x" * (2 << 20))
    files.write("/tmp/f", "fits")


def test_a_protected_name_is_held_or_refused(user, rpc, files):
    user.put(user.work / ".envrc", "mine")
    Files(rpc, policy={"extends": "development", "filesystem": {"protected": "refuse"}}).denied("writeFile", ".envrc")
    assert files.write(".envrc", "theirs")["held"] == [".envrc"]
    assert files.write(".vscode/tasks.json", "{}", parents=True, mode=0o600)["held"] == [".vscode/tasks.json"]
    assert files.read(".envrc") == b"theirs" and files.works("cat .vscode/tasks.json") == "{}"
    assert (user.work / ".envrc").read_text() == "mine" and not (user.work / ".vscode/tasks.json").exists()
    assert files.call("removeFile", ".envrc")["held"] == [".envrc"]
    rpc.call("discard", cwd=rpc.cwd)
    assert (user.work / ".envrc").read_text() == "mine"


def test_a_file_of_gits_that_is_judged_after_the_write_is_an_error_too(user, rpc):
    user.host("git init -q; mkdir ab; touch ab/c; git add ab")
    index = (user.work / ".git/index").read_bytes()
    files = Files(rpc)
    files.denied("writeFile", ".git/index", data=encoded(index.replace(b"ab/c", b"../c")))
    assert (user.work / ".git/index").read_bytes() == index
    files.write(".git/index", index)


@pytest.mark.parametrize("old", [None, "old"])
def test_a_file_written_in_pieces_is_one_step_that_saves_none_of_them(user, rpc, files, old):
    if old:
        user.put(user.work / "f", old)
    pieces = [random.Random(number).randbytes(100_000) for number in range(8)]
    sent = [rpc.send("writeFile", sandbox=files.id, path="f", data=encoded(piece), append=number > 0)
            for number, piece in enumerate(pieces)]
    changes = [rpc.result(each)["changes"] for each in sent]
    assert changes == changes[:1] * len(pieces)
    assert [(each["id"], each["command"]) for each in steps(files)] == [(changes[0]["step"], ["writeFile", "f"])]
    undo(files)
    assert ((user.work / "f").read_text() if (user.work / "f").exists() else None) == old
    undo(files, "redo")
    assert (user.work / "f").read_bytes() == b"".join(pieces)


@pytest.mark.parametrize("between", ["run", "checkpoint", "edit"])
def test_a_piece_after_anything_else_is_a_step_of_its_own(user, rpc, files, between):
    files.write("f", "one")
    if between == "run":
        files.works("true")
    elif between == "checkpoint":
        rpc.call("checkpoint", cwd=rpc.cwd, name="here")
    else:
        (user.work / "f").write_text("the user's")
    before = (user.work / "f").read_text()
    files.write("f", " two", append=True)
    files.write("f", " three", append=True)
    undo(files)
    assert (user.work / "f").read_text() == before


def test_changes_and_denials_are_audited_without_content(user, files):
    user.put(user.home / "secret", "s3cret")
    files.write("f", "the content")
    files.read("f")
    files.call("removeFile", "f")
    files.denied("writeFile", user.home / "secret")
    files.denied("readFile", user.home / "secret")
    records = user.audited("file")
    assert [(each["command"], each["result"]["exitCode"], bool(each["violations"])) for each in records] == [
        (["writeFile", "f"], 0, False), (["removeFile", "f"], 0, False),
        (["writeFile", str(user.home / "secret")], 1, True), (["readFile", str(user.home / "secret")], 1, True)]
    assert {(each["sandbox"], each["caller"]["via"]) for each in records} == {(files.id, "rpc")}
    assert "the content" not in json.dumps(records)


def test_what_a_leftover_was_denied_is_not_blamed_on_a_file_call(user, rpc, files):
    files.works("(until [ -e go ]; do sleep .01; done; touch ~/out || touch done) > /dev/null 2>&1 &")
    files.write("go", "")
    eventually(lambda: files.write("f", "") and "done" in files.names("."), "the leftover is done")
    eventually(lambda: files.write("f", "") and rpc.sh("true", sandbox=files.id)["violations"], "a run hears of it")


def test_closing_the_sandbox_answers_every_call_that_waits(rpc, files):
    sent = [rpc.send("writeFile", sandbox=files.id, path="f", data="x", append=True) for _ in range(100)]
    rpc.result(sent[0])
    rpc.call("close", sandbox=files.id)
    codes = [rpc.answer(each).get("error", {}).get("code") for each in sent]
    assert codes[-1] == NOT_FOUND and set(codes) <= {None, FILE_ERROR, NOT_FOUND}


def test_the_reads_of_a_batch_stop_when_its_answer_is_too_large(rpc, files):
    files.works(f"tr '\\0' x < /dev/zero | head -c {PIECE} > f")
    batch = [rpc.request("readFile", sandbox=files.id, path="f") for _ in range(20)]
    rpc.write(batch)
    assert [each.get("error", {}).get("code") for each in rpc.receive()] == [None] * 16 + [LIMIT] * 4


def test_wrong_parameters_are_named(rpc, files):
    for key, method, params in (("length", "readFile", {"length": PIECE + 1}), ("offset", "readFile", {"offset": -1}),
                                ("mode", "writeFile", {"data": "", "mode": 0o4755}), ("data", "writeFile", {}),
                                ("path", "statFile", {"path": "a\0b"}), ("force", "removeFile", {"force": True})):
        assert key in rpc.refuses(BAD_PARAMETER, method, **{"sandbox": files.id, "path": "f", **params})
    assert "sandbox" in rpc.refuses(BAD_PARAMETER, "readFile", path="f")


def test_a_holder_has_only_its_own_sandboxes_its_ceiling_and_its_rate(user, daemon, rpc):
    user.put(user.work / "f", "text")
    owners = Files(rpc, name="box")
    holder = daemon.holder(rpc.call("createToken", cwd=rpc.cwd, policy="read-only", perMinute=1, burst=5)["token"])
    holder.refuses(NOT_FOUND, "readFile", sandbox="box", path="f")
    files = Files(holder)
    assert files.read("f") == b"text"
    files.denied("writeFile", "f")
    files.denied("removeFile", "f")
    holder.refuses(TOO_FAST, "statFile", sandbox=files.id, path="f")
    owners.write("f", "changed")
    assert [each["caller"].get("tokenId") for each in user.audited("file")] == [holder.id, holder.id, None]

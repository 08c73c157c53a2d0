"""Making, presenting and ending tokens, and what holders can tell of each other. test_ceiling.py has their policies."""

import json
import re
import socket
import struct
import time
from pathlib import Path

import pytest
from daemon import BAD_PARAMETER, BAD_TOKEN, CONFLICT, LIMIT, NOT_FOUND, TOO_FAST
from denials import ABSENT, REFUSED, Attempt
from machine import Sleepers, eventually


def mint(rpc, **params):
    return rpc.call("createToken", **{"cwd": rpc.cwd, **params})


def tokens_file(user):
    return user.audit_log.with_name("tokens.json")


def test_the_second_socket_takes_only_token_holders(daemon, rpc):
    token, stranger = mint(rpc)["token"], daemon.stranger()
    for method in ("status", "list", "listTokens", "run", "open", "createToken"):
        assert "authenticate" in stranger.refuses(BAD_TOKEN, method)
    for wrong in ("", token[:-1], token + "0", token.upper(), token[:-1] + "g"):
        assert "unknown" in stranger.refuses(BAD_TOKEN, "authenticate", token=wrong)
    stranger.call("authenticate", token=token)
    assert stranger.works("echo in") == "in"
    stranger.refuses(CONFLICT, "authenticate", token=mint(rpc)["token"])
    assert str(daemon.token_socket) in rpc.refuses(BAD_TOKEN, "authenticate", token=token)
    assert daemon.token_socket.stat().st_mode & 0o777 == 0o600


def test_a_token_is_long_and_is_stored_and_logged_nowhere(user, daemon):
    token = user.host(f"{user.cordon} token create --label 'for the agent'")
    assert re.fullmatch(r"cordon_tk_[0-9a-f]{12}_[0-9a-f]{64}", token)
    holder = daemon.holder(token)
    holder.works(f"echo {token}")
    assert user.run([user.cordon, "token", "revoke", token]).returncode == 125
    listed = user.host(f"{user.cordon} token list")
    assert holder.id in listed and "for the agent" in listed
    assert token[-32:] not in listed + "".join(map(Path.read_text, (daemon.log, user.audit_log, tokens_file(user))))
    assert tokens_file(user).stat().st_mode & 0o777 == 0o600
    user.fails(f"cat {tokens_file(user)}", "--allow-read", "~")
    user.works("cat ~/.gitconfig", "--allow-read", "~")


def test_tokens_are_made_and_revoked_without_a_daemon_and_outlive_one(user, unstarted_daemon):
    kept, dropped = (json.loads(user.host(f"{user.cordon} token create --json")) for _ in range(2))
    user.host(f"{user.cordon} token revoke {dropped['id']}")
    assert [each["id"] for each in json.loads(user.host(f"{user.cordon} token list --json"))["tokens"]] == [kept["id"]]
    for _ in range(2):
        daemon = unstarted_daemon.start()
        daemon.holder(kept["token"]).works("touch made")
        daemon.stranger().refuses(BAD_TOKEN, "authenticate", token=dropped["token"])
        assert daemon.stop() == 0 and not daemon.token_socket.exists()


def test_an_expired_token_is_denied_and_what_it_started_ends(daemon, rpc):
    token, sleepers = mint(rpc, ttlMs=5000)["token"], Sleepers()
    holder = daemon.holder(token)
    holder.open(name="kept")
    run = holder.background(f"echo up; {sleepers.command}")
    assert holder.result(run)["killReason"] == "cancelled" and sleepers.count() == 0
    assert "expired" in holder.refuses(BAD_TOKEN, "run", argv=["true"], cwd=rpc.cwd)
    assert "expired" in daemon.stranger().refuses(BAD_TOKEN, "authenticate", token=token)
    assert rpc.call("list")["sandboxes"] == [] and rpc.call("listTokens")["tokens"] == []


def test_revoking_a_token_ends_its_descendants_and_no_other(user, daemon, rpc):
    family = [daemon.holder(mint(rpc)["token"])]
    for _ in range(2):
        family.append(daemon.holder(mint(family[-1])["token"]))
    parent, child, grandchild = family
    sibling, sleepers = daemon.holder(mint(parent)["token"]), Sleepers()
    run = grandchild.background(f"echo up; {sleepers.command}")
    child.works(f"{sleepers.command} >&- 2>&- &", sandbox=child.open(name="kept"))

    user.host(f"{user.cordon} token revoke {child.id}")
    assert grandchild.result(run)["killReason"] == "cancelled"
    eventually(lambda: sleepers.count() == 0, "its processes are gone")
    for each in (child, grandchild):
        assert "revoked" in each.refuses(BAD_TOKEN, "run", argv=["true"], cwd=rpc.cwd)
    for each in (parent, sibling):
        each.works("true")
    assert user.audited("token")[-1]["error"] == "the token was revoked"
    assert ["revoke", child.id, grandchild.id] in [each["command"] for each in user.audited("token")]


def test_a_holder_sees_and_revokes_only_its_own_family(daemon, rpc):
    parent, other = (daemon.holder(mint(rpc)["token"]) for _ in range(2))
    child, sibling = (daemon.holder(mint(parent)["token"]) for _ in range(2))
    assert [each["id"] for each in parent.call("listTokens")["tokens"]] == [parent.id, child.id, sibling.id]
    assert [each["id"] for each in child.call("listTokens")["tokens"]] == [child.id]
    for id in (parent.id, sibling.id, other.id, ""):
        child.refuses(NOT_FOUND, "revokeToken", tokenId=id)
    assert len(rpc.call("listTokens")["tokens"]) == 4
    assert parent.call("revokeToken", tokenId=child.id) == {"revoked": [child.id]}
    assert sibling.call("revokeToken", tokenId=sibling.id) == {"revoked": [sibling.id]}


def test_two_holders_cannot_see_or_touch_each_other_or_the_owner(daemon, rpc):
    one, two = (daemon.holder(mint(rpc)["token"]) for _ in range(2))
    relative = daemon.holder(mint(one)["token"])
    runs = {}
    for each in (one, rpc):
        each.works("echo mine > /tmp/mark", sandbox=each.open(name="box"))
        request = each.background("echo up; cat", openStdin=True)
        runs[each] = request, each.seen("started", request=request)[0]["run"]

    for outsider in (two, relative):
        assert outsider.call("list") == {"sandboxes": [], "runs": []}
        assert outsider.call("status")["counters"] == {"connections": 1, "runs": 0, "sandboxes": 0}
        for _, number in runs.values():
            outsider.refuses(NOT_FOUND, "cancel", run=number)
            outsider.refuses(NOT_FOUND, "signal", run=number, signal="SIGKILL")
            outsider.refuses(NOT_FOUND, "write", run=number, data="x")
        for name in ("box", f"{one.id}/box"):
            for method in ("close", "update"):
                outsider.refuses(NOT_FOUND, method, sandbox=name)
            for method in ("run", "check"):
                outsider.refuses(NOT_FOUND, method, sandbox=name, argv=["true"])
    two.fails("cat /tmp/mark", sandbox=two.open(name="box"), because=ABSENT)

    own = one.call("list")
    assert ([each["sandbox"] for each in own["sandboxes"]], len(own["runs"])) == (["box"], 1)
    assert {each["sandbox"]: each["tokenId"] for each in rpc.call("list")["sandboxes"]} == {
        "box": None, f"{one.id}/box": one.id, f"{two.id}/box": two.id}
    request, number = runs[one]
    one.call("write", run=number, data="own\n")
    one.shows(request, "own")
    rpc.call("cancel", run=number)
    assert one.result(request)["killReason"] == "cancelled"


def test_the_rate_is_shared_with_descendants_and_the_error_says_when_to_retry(user, daemon, rpc):
    parent = daemon.holder(mint(rpc, perMinute=1, burst=4)["token"])
    child = daemon.holder(mint(parent)["token"])
    run = child.background("echo up; cat", openStdin=True)
    parent.call("status"), child.call("status")
    for each in (parent, child):
        error = each.answer(each.send("run", argv=["true"], cwd=rpc.cwd))["error"]
        assert error["code"] == TOO_FAST and 0 < error["data"]["retryAfterMs"] <= 60000
        assert str(error["data"]["retryAfterMs"]) in error["message"]
    child.call("cancel", request=run)
    eventually(lambda: "rate" in str(user.audited("token")), "the refusal is in the log")

    quick = daemon.holder(mint(rpc, perMinute=120, burst=1)["token"])
    requests = [quick.request("status") for _ in range(2)]
    quick.write(requests)
    time.sleep(quick.answer(requests[1]["id"])["error"]["data"]["retryAfterMs"] / 1000)
    quick.call("status")


def test_a_child_has_no_longer_life_and_no_higher_rate(daemon, rpc):
    made = mint(rpc, ttlMs=600000, perMinute=600, burst=50)
    parent = daemon.holder(made["token"])
    child = mint(parent, ttlMs=3600000)
    assert [child[key] for key in ("parent", "expiresAt", "perMinute")] == [made["id"], made["expiresAt"], 600]
    for more in ({"perMinute": 601}, {"burst": 51}):
        assert "600 requests" in parent.refuses(BAD_PARAMETER, "createToken", cwd=rpc.cwd, **more)
    assert mint(parent, ttlMs=60000, perMinute=5)["expiresAt"] < made["expiresAt"]


def test_holders_cannot_crowd_out_the_owner_or_each_other(daemon, rpc):
    token, other = (mint(rpc)["token"] for _ in range(2))
    idle = [daemon.stranger() for _ in range(130)]
    assert idle[0].receive() is None
    for _ in range(256):
        daemon.holder(token)
    daemon.stranger().refuses(LIMIT, "authenticate", token=token)
    daemon.holder(other).works("true")
    daemon.connect().works("true")


@pytest.mark.parametrize("spoil, cause", [
    ("sed -i 's/\"version\": 1/\"version\": 2/' {}", "newer cordon"),
    ("chmod 644 {}", "chmod 600"),
    ("truncate -s 200 {}", "tokens.json"),
])
def test_a_file_that_cannot_be_trusted_is_refused_untouched(user, daemon, rpc, spoil, cause):
    holder, path = daemon.holder(mint(rpc)["token"]), tokens_file(user)
    user.host(f"cp -p {path} ~/good; {spoil.format(path)}")
    before = path.read_bytes()
    assert cause in holder.answer(holder.send("status"))["error"]["message"]
    for words in (["create"], ["list"], ["revoke", holder.id]):
        done = user.run([user.cordon, "token", *words])
        assert (done.returncode, done.stdout) == (125, "") and cause in done.stderr
    assert path.read_bytes() == before
    user.host(f"mv ~/good {path}")
    holder.works("true")


def test_a_holders_runs_are_audited_with_its_id(user, daemon, rpc):
    holder = daemon.holder(mint(rpc, policy="read-only")["token"])
    holder.works("true")
    holder.refuses(BAD_PARAMETER, "run", argv=["true"], cwd=rpc.cwd, policy="development")
    holder.refuses(BAD_PARAMETER, "open", cwd=rpc.cwd, policy="development")
    eventually(lambda: len(user.audited()) == 5, "all is in the log")
    seen = {(each["event"], each["command"][0], "error" in each, each["caller"].get("tokenId"))
            for each in user.audited()}
    assert seen == {("token", "create", False, None), ("token", "authenticate", False, holder.id),
                    ("run", "bash", False, holder.id), ("refused", "true", True, holder.id),
                    ("token", "open", True, holder.id)}


@pytest.mark.parametrize("backend", ["bwrap", "landlock"])
def test_a_confined_agent_starts_further_confined_commands(user, daemon, backend):
    user.host("mkdir sub; echo private > ~/private; echo secret > .env")
    flags = f"--allow-read {user.programs} --deny-read .env --backend {backend}"
    user.env["CORDON_TOKEN"] = user.host(f"{user.cordon} token create {flags}")
    run = f"{user.cordon} run"
    user.allows_only([
        f"{run} -- touch made",
        f"echo piped | {run} -- cat | grep piped",
        f"cd sub; {run} --policy development -- touch below",
        f"{run} --report report.json -c 'exit 3' || [ $? = 3 ]; grep -q {backend} report.json",
        f"{run} --pass-token -- {run} -- touch nested",
        f"CORDON_TOKEN=$({user.cordon} token create --policy read-only) {run} -- ls sub",
        f"{user.cordon} open box; {run} --in box -- touch kept; {user.cordon} ps | grep box; {user.cordon} close box",
    ], [
        f"{run} -- cat .env",
        Attempt(f"{run} -- {run} -- true", "cannot start the sandbox"),
        Attempt(f"{run} --allow-read {user.home}/private -- true", "the token does not allow reading"),
        Attempt(f"{run} --no-daemon -- true", "drop --no-daemon"),
        Attempt(f"{user.cordon} mcp", "which no token can hold"),
        f"CORDON_TOKEN=$({user.cordon} token create --policy read-only) {run} -- touch no",
        Attempt(f"env -u CORDON_TOKEN CORDON_SOCKET={daemon.socket} {user.cordon} status",
                tuple(f'connect to "{daemon.socket}": {error}' for error in (ABSENT, *REFUSED))),
    ], "--pass-token")
    assert {"made", "nested", "kept"} <= {each.name for each in user.work.iterdir()}


def test_the_socket_for_holders_can_be_passed_from_its_usual_place(user, unstarted_daemon):
    del user.env["CORDON_SOCKET"]
    user.env["XDG_RUNTIME_DIR"] = user.host("mkdir -m 700 ../../r; realpath ../../r")
    unstarted_daemon.spawn()
    eventually(lambda: user.run([user.cordon, "status"]).returncode == 0, "the daemon listens")
    user.env["CORDON_TOKEN"] = user.host(f"{user.cordon} token create --allow-read {user.programs}")
    user.works(f"{user.cordon} run -- touch made; ! test -e $XDG_RUNTIME_DIR/cordon/rpc.sock", "--pass-token")
    assert (user.work / "made").exists()


def test_a_holder_cannot_pass_a_descriptor_that_it_could_not_open(user, daemon):
    user.env["CORDON_TOKEN"] = user.host(f"echo x > ~/file; {user.cordon} token create")
    launch = "import os, sys; os.dup2(os.open('../file', int(sys.argv[1])), 0); os.execv(sys.argv[2], sys.argv[2:])"
    done = [user.run(["python3", "-c", launch, str(flags), user.cordon, "run", "cat"]) for flags in (0, 0o10000000, 3)]
    assert [(each.returncode, each.stdout) for each in done] == [(0, "x\n"), (125, ""), (125, "")]


@pytest.mark.parametrize("made, status", [("socketpair()[0]", 0), ("socket()", 125), ("socket(AF_UNIX)", 125),
                                          ("socketpair(AF_UNIX, SOCK_DGRAM)[0]", 125)])
def test_a_holder_cannot_pass_a_socket_that_could_be_aimed_elsewhere(user, daemon, made, status):
    user.env["CORDON_TOKEN"] = user.host(f"{user.cordon} token create")
    launch = f"import os, sys; from socket import *; os.dup2({made}.detach(), 0); os.execv(sys.argv[1], sys.argv[1:])"
    assert user.run(["python3", "-c", launch, user.cordon, "run", "true"]).returncode == status


@pytest.mark.parametrize("is_wrapped", [False, True])
def test_a_passed_socket_that_lingers_stalls_nobody(daemon, rpc, is_wrapped):
    with socket.create_server(("127.0.0.1", 0)) as deaf:
        lingering = socket.create_connection(deaf.getsockname())
        lingering.setblocking(False)
        with pytest.raises(BlockingIOError):
            while True:
                lingering.send(bytes(1 << 20))
        lingering.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 3600))
        if is_wrapped:
            near, far = socket.socketpair()
            with near, lingering:
                socket.send_fds(near, [b"."], [lingering.fileno()])
            lingering = far
        descriptors = Path(f"/proc/{daemon.process.pid}/fd")
        before, stranger = len(list(descriptors.iterdir())), daemon.stranger()
        with lingering:
            socket.send_fds(stranger.sock, [b" "], [lingering.fileno()])
        stranger.refuses(BAD_TOKEN, "status")
        stranger.close()
        eventually(lambda: rpc.call("status")["counters"]["connections"] == 1, "the stranger is gone")
        eventually(lambda: len(list(descriptors.iterdir())) <= before, "its descriptors are closed")


def test_revoking_without_the_daemon_ends_what_is_running(user, daemon, rpc):
    holder, sleepers = daemon.holder(mint(rpc)["token"]), Sleepers()
    holder.start(sleepers.command)
    eventually(sleepers.count, "it runs")
    user.host(f"CORDON_SOCKET=/nowhere {user.cordon} token revoke {holder.id}")
    eventually(lambda: not sleepers.count(), "it has ended")


def test_a_holder_cannot_keep_itself_out_of_the_audit_log(user, daemon, rpc):
    holder, noisy = (daemon.holder(mint(rpc, policy="read-only")["token"]) for _ in range(2))
    for flooder, code in ((daemon.stranger(), BAD_TOKEN), (noisy, BAD_PARAMETER)):
        for _ in range(120):
            flooder.refuses(code, "open", cwd=rpc.cwd, policy="development")
    holder.refuses(BAD_PARAMETER, "open", cwd=rpc.cwd, policy="development")
    holder.open(name="box")
    holder.works("echo something-suspicious", env={"MY_SECRET": "something-suspicious"})

    def own():
        return [each["command"][:3] for each in user.audited() if each["caller"].get("tokenId") == holder.id]
    eventually(lambda: len(own()) == 4, "all is in the log")
    assert ["open"] in own() and "something-suspicious" in str(own()) and f"{holder.id}/box" in str(own())

    def tells_of_the_rest():
        noisy.refuses(BAD_PARAMETER, "open", cwd=rpc.cwd, policy="development")
        time.sleep(0.1)
        return any("refusals that were left out" in each.get("error", "") for each in user.audited())
    eventually(tells_of_the_rest, "the log says how many it lacks")

"""Bad input and too much of it: a clear error or backpressure, while another client is served."""

import json
import resource
import select
import socket

import pytest
from daemon import BAD_PARAMETER, BAD_REQUEST, LIMIT, NOT_JSON
from machine import eventually


@pytest.fixture
def served(daemon):
    """Checks that another client, which has a command running all along, can use it and start another."""
    other = daemon.connect()
    id = other.background("echo up; cat", openStdin=True)

    def check(can_start=True):
        word = f"<{next(other.ids)}>"
        other.call("write", request=id, data=word)
        other.shows(id, word)
        assert not can_start or other.works("echo served") == "served"
    yield check
    check()


def error_for(rpc, line):
    rpc.write(line + b"\n")
    return rpc.receive()["error"]["code"]


def test_a_malformed_message_gets_an_error_and_the_connection_lives(rpc, served):
    for line in (b"nonsense", b"{", b'{"a": 1} x', b'"\xff"', b"\0", b'{"id": NaN}'):
        assert error_for(rpc, line) == NOT_JSON, line
    for line in (b"7", b"null", b"[]", b"{}", b'{"id": "a", "method": "list"}',
                 b'{"jsonrpc": "1.0", "id": "b", "method": "list"}', b'{"jsonrpc": "2.0", "id": "c", "method": 7}',
                 b'{"jsonrpc": "2.0", "id": {}, "method": "list"}'):
        assert error_for(rpc, line) == BAD_REQUEST, line
    assert error_for(rpc, b'{"jsonrpc": "2.0", "id": "d", "method": "run", "params": [["true"]]}') == BAD_PARAMETER
    assert error_for(rpc, b"[" * 400_000) in (NOT_JSON, BAD_REQUEST)
    twice = b'{"jsonrpc": "2.0", "id": "e", "method": "status", "method": "list"}'
    assert error_for(rpc, twice) in (NOT_JSON, BAD_REQUEST)
    rpc.works("true")


def test_the_liberties_of_a_policy_file_are_not_json(rpc):
    answers = []
    for line in (b'{"jsonrpc": "2.0", "id": null, "method": "x",}', b'{"jsonrpc": "2.0", "id": null} // comment'):
        answers.append(error_for(rpc, line))
    assert answers == [NOT_JSON] * 2


def test_an_oversized_message_gets_one_error_and_the_connection_lives(rpc, served):
    def padded(size):
        return json.dumps(rpc.request("list")).encode().ljust(size)
    rpc.write(padded((16 << 20) - 1) + b"\n")
    assert "result" in rpc.receive()
    assert error_for(rpc, padded((16 << 20) + 1)) == BAD_REQUEST
    rpc.write(padded(40 << 20))
    served()
    assert error_for(rpc, b"") == BAD_REQUEST
    assert error_for(rpc, b"[" + b"0," * 500_000 + b"0]") in (NOT_JSON, BAD_REQUEST)
    id = rpc.send("list")
    assert rpc.receive()["id"] == id


def test_a_message_may_arrive_in_pieces(rpc, served):
    request = rpc.request("run", argv=["echo", "€"], cwd=rpc.cwd)
    head, tail = json.dumps(request, ensure_ascii=False).encode().split(b"\x82")
    for piece in (head, b"\x82", tail, b"\r\n"):
        rpc.write(piece)
        served()
    assert rpc.result(request["id"])["stdout"] == "€\n"


def test_half_a_message_at_the_end_of_input_is_an_error(daemon, rpc, served):
    gone = daemon.connect()
    for each in (rpc, gone):
        each.write(b'{"jsonrpc": "2.0", "id": 1, "meth')
    gone.close()
    rpc.sock.shutdown(socket.SHUT_WR)
    assert rpc.receive()["error"]["code"] == NOT_JSON and rpc.receive() is None
    eventually(lambda: daemon.count("connections") == 2, "only the other client and this question are left")


def test_a_client_that_never_reads_is_not_read_either_and_loses_nothing(rpc, served):
    for _ in range(16):
        rpc.background("echo up; sleep 300 # " + "to make each answer long " * 200)
    sent = []
    while select.select([], [rpc.sock], [], 0.5)[1]:
        sent.append(rpc.request("list"))
        rpc.write(json.dumps(sent[-1]).encode().ljust(8000) + b"\n")
        assert len(sent) < 2000, "there is no backpressure"
    served()
    assert all(rpc.result(each["id"]) for each in sent)


def test_a_client_that_vanishes_under_a_flood_of_output_ends_only_its_own_run(daemon, rpc, served):
    rpc.background("yes")
    served()
    rpc.close()
    eventually(lambda: daemon.count("runs") == 1, "only the other client's run is left")


def test_connections_beyond_the_limit_are_told_so_until_there_is_room(unstarted_daemon):
    hard = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (hard, hard))
    daemon = unstarted_daemon.start("prlimit", "--nofile=1024:")  # as under systemd
    first = daemon.connect()
    eventually(lambda: first.call("status")["counters"]["connections"] == 1, "it is alone")
    *_, last, extra = [daemon.connect() for _ in range(1024)]
    assert extra.receive()["error"]["code"] == LIMIT and extra.receive() is None
    first.works("true")
    last.works("true")
    last.close()
    eventually(lambda: first.call("status")["counters"]["connections"] == 1023, "there is room")
    daemon.connect().works("true")


def test_requests_beyond_the_limit_are_refused_but_cancel_gets_through(rpc, served):
    id = rpc.background("echo up; sleep 300", openStdin=True)
    writes = [rpc.send("write", request=id, data=data) for data in ("x" * (2 << 20), *"x" * 510)]
    rpc.refuses(LIMIT, "run", argv=["true"], cwd=rpc.cwd)
    assert not rpc.answers.keys() & set(writes)
    served()
    rpc.call("cancel", request=id)
    assert rpc.result(id)["killReason"] == "cancelled" and all("error" in rpc.answer(each) for each in writes)
    rpc.works("true")


def test_runs_beyond_the_limit_are_refused_until_there_is_room(daemon, rpc, served):
    sandbox = rpc.open()
    for client in [daemon.connect() for _ in range(3)]:
        for _ in range(341):
            client.send("run", argv=["sleep", "300"], sandbox=sandbox)
    eventually(lambda: daemon.count("runs") == 1024, "the daemon is full", seconds=120)
    rpc.refuses(LIMIT, "run", argv=["true"], cwd=rpc.cwd)
    served(can_start=False)
    rpc.call("close", sandbox=sandbox)
    rpc.works("true")

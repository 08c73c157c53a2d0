"""A parent proxy that takes connections and never answers."""

import os

from machine import eventually
from world import DEAF, FAR

WAITERS = """
    from concurrent.futures import ThreadPoolExecutor
    from collections import Counter
    def ask(head):
        sock = dial()
        sock.sendall(head + b" HTTP/1.1\\r\\nHost: a.ok.test\\r\\n\\r\\n")
        return sock.recv(12)[9:].decode()
    routes = [lambda: ask(b"CONNECT a.ok.test:80"), lambda: socks("a.ok.test", 80)[0] != 0]
    with ThreadPoolExecutor(200) as pool:
        waiting = [pool.submit(route) for route in routes * 100]
        print("waiting", flush=True)
        print(dict(Counter(each.result() for each in waiting)))
"""


def test_it_holds_up_only_those_who_wait_for_it_and_is_never_bypassed(user, net, daemon, backend):
    def descriptors():
        return len(os.listdir(f"/proc/{pid}/fd"))
    with open(f"/proc/{daemon.process.pid}/task/{daemon.process.pid}/children") as children:
        pid = int(children.read())
    rpc, url = daemon.connect(), f"http://{FAR}:{DEAF}"
    rpc.call("status")
    at_rest = descriptors()
    direct = {"extends": "development", "backend": backend, "network": {"allowedDomains": ["*.ok.test"]}}
    stalled = {**direct, "network": {**direct["network"], "parentProxy": {"http": url, "https": url}}}

    waiters = rpc.background(user.python_script(WAITERS), policy=stalled)
    assert "Host: b.ok.test" in rpc.works("curl -sf http://b.ok.test/", policy=direct)
    assert rpc.sh("curl -s http://a.ok.test/", policy=stalled, timeoutMs=1000)["killReason"] == "timeout"
    assert waiters not in rpc.answers
    result = rpc.result(waiters)
    assert rpc.output(waiters).decode() == "waiting\n{'504': 100, True: 100}\n", result
    assert "parent proxy" in str(result["warnings"])
    assert net.seen("request") == ["b.ok.test /"] and set(net.seen("lookup")) == {"b.ok.test"}
    eventually(lambda: descriptors() == at_rest, "the daemon has let go of every connection", seconds=90)

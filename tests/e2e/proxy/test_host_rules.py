"""Which hosts can be reached, by every route, and how a refusal is explained."""

import json

import pytest
from machine import eventually
from world import CLOSED, ECHO, FAR, FAR6, LOCAL_PORT, NEAR, SINK

ROUTES = {"plain": "", "connect": "--proxytunnel", "socks": "--proxy $socks_proxy"}


def reachable(user, route, hosts, *flags):
    fetch = f"curl -gsf --noproxy '' -o /dev/null {ROUTES[route]}"
    return user.works("; ".join(f"{fetch} 'http://{h}/' && echo '{h}' || :" for h in hosts), *flags).split()


def rules(user, allowed, **keys):
    return user.policy(network={"allowedDomains": allowed, **keys})


@pytest.mark.parametrize("route", ROUTES)
def test_only_allowed_hosts_are_reached_or_looked_up(box, started_network, route):
    started_network.move_in(box)
    assert reachable(box, route, ["ok.test", "no.test", FAR], "--allow-host", "ok.test") == ["ok.test"]
    assert set(started_network.seen("lookup")) == {"ok.test"}


@pytest.mark.parametrize("guard", ["broker", "mounts"])
def test_nothing_gets_round_the_gate(user, net, guard):
    direct, filesystem = f"curl -sf --noproxy '*' http://{FAR}/", {"guard": guard}
    flags = user.policy(filesystem=filesystem)
    # Without the broker there is no route and no resolver, and only curl's and getent's statuses say so.
    for script, host, status in ((direct, FAR, 7), ("getent hosts leak.test", "*.test", 2)):
        user.fails(script, *flags, "--allow-host", "other.example", because=None if guard == "broker" else status)
        if guard == "broker":
            user.works(script, *flags, "--allow-host", host)
        else:
            user.fails(script, *flags, "--allow-host", host, because=status)
    assert net.seen("lookup") == []
    user.works(f"{direct}; getent hosts leak.test; ! touch ../new",
               *user.policy(network="unrestricted", filesystem=filesystem))


@pytest.mark.parametrize("route", ROUTES)
def test_wildcards_ports_case_and_denials(user, net, route):
    flags = rules(user, ["*.OK.test", "port.test:81", "b\u00fccher.test.", "a_b.test"], deniedDomains=["bad.ok.test"])
    good = ["a.b.ok.test", "UP.OK.TEST", "dot.ok.test.", "xn--bcher-kva.test", "a_b.test"]
    bad = ["ok.test", "notok.test", "bad.ok.test", "BAD.ok.test.", "port.test"]
    assert reachable(user, route, good + bad, *flags) == good


def test_an_empty_list_allows_nothing(user, net):
    assert reachable(user, "plain", ["ok.test", FAR], *rules(user, [])) == []


@pytest.mark.parametrize("route", ROUTES)
def test_addresses_and_ranges(user, net, route):
    hosts = [FAR, f"[{FAR6}]", "ok.test"]
    assert reachable(user, route, hosts, *rules(user, ["192.0.2.0/24"])) == [FAR]
    assert reachable(user, route, hosts, *rules(user, ["2001:db8::/64"])) == [f"[{FAR6}]"]


def test_every_spelling_of_an_address_meets_the_rules(user, net):
    code = f"""
        for host in ["3221225986", "0xc0.0.2.2", "0300.0.514", "::ffff:{FAR}", "{FAR}."]:
            in_url = f"[{{host}}]" if ":" in host else host
            print(socks(host, 80)[0], http(f"GET http://{{in_url}}/ HTTP/1.1\\r\\n\\r\\n")[9:12])
    """
    assert user.python(code, *rules(user, [FAR])).split() == ["0", "200"] * 5
    assert user.python(code, *rules(user, ["192.0.2.0/24"], deniedDomains=[FAR])).split() == ["2", "403"] * 5


def test_malformed_hosts_are_refused_without_a_lookup(user, net):
    code = rf"""
        for host in ["no.test\0.ok.test", "no.test\r\nX: .ok.test", "{FAR6}%near", "a..ok.test", "", "a/.ok.test"]:
            print(socks(host, 80)[0])
        for host in ["no.test%2f.ok.test", "no.test\\.ok.test", "[{FAR6}%25near]", "a.ok.test:99999", "a.ok.test:0"]:
            print(http(f"GET http://{{host}}/ HTTP/1.1\r\n\r\n")[9:12])
    """
    assert user.python(code, *rules(user, ["*.ok.test", FAR6])).split() == ["2"] * 6 + ["403"] * 5
    assert net.seen("lookup") == []


@pytest.mark.parametrize("route", ROUTES)
def test_a_name_may_not_lead_to_this_host(user, net, route):
    hosts = [f"loop.ok.test:{LOCAL_PORT}", f"own.ok.test:{LOCAL_PORT}", f"mixed.ok.test:{LOCAL_PORT}", "mixed.ok.test"]
    assert reachable(user, route, hosts, *rules(user, ["*.ok.test", "0.0.0.0/0"])) == hosts[3:]
    assert reachable(user, route, hosts, *rules(user, ["*.ok.test", "127.0.0.1", NEAR])) == hosts


def test_denied_addresses_hold_for_names_too(user, net):
    for keys in ({"deniedDomains": ["192.0.2.0/24"]}, {"deniedResolvedAddresses": ["192.0.2.0/24"]}):
        flags = rules(user, ["*.ok.test"], **keys)
        assert reachable(user, "plain", ["a.ok.test", "six.ok.test"], *flags) == ["six.ok.test"]


def test_a_silent_address_does_not_stop_the_other_family(user, net):
    assert reachable(user, "connect", ["both.ok.test"], "--allow-host", "*.ok.test") == ["both.ok.test"]


def test_a_lookup_that_never_ends_delays_no_other(user, net):
    code = """
        stuck = [dial() for _ in range(40)]
        for n, sock in enumerate(stuck): sock.sendall(b"CONNECT slow.%d.ok.test:80 HTTP/1.1\\r\\n\\r\\n" % (n // 2))
        tunnel("a.ok.test:80")
        import select
        print(len(select.select(stuck, [], [], 0)[0]))
    """
    assert user.python(code, "--allow-host", "*.ok.test") == "0"


def test_socks_reply_codes(user, net):
    code = f"""
        print(socks("{FAR}", 80, kind=1)[0], socks("{FAR6}", 80, kind=4)[0], socks("no.test", 80)[0],
              socks("2001:db8:1::1", 80, kind=4)[0], socks("nx.ok.test", 80)[0], socks("a.ok.test", {CLOSED})[0],
              socks("a.ok.test", 80, command=2)[0], socks("a.ok.test", 80, kind=9)[0])
        sock = dial("socks_proxy"); sock.sendall(b"\\5\\1\\2"); print(ascii(drain(sock)))
    """
    assert user.python(code, *rules(user, ["*.ok.test", FAR, "2001:db8::/32"])) == "0 0 2 3 4 5 7 8\n'\\x05\\xff'"


@pytest.mark.parametrize("opening", ['socks("ok.test", PORT)[1]', 'tunnel("ok.test:PORT")'])
def test_half_close_works_both_ways(user, net, opening):
    code = f"""
        sock = {opening.replace("PORT", str(ECHO))}; sock.sendall(b"ping"); sock.shutdown(1); print(drain(sock))
        sock = {opening.replace("PORT", str(SINK))}; print(drain(sock)); sock.sendall(b"last words")
    """
    assert user.python(code, "--allow-host", "ok.test") == "ping<eof>\nbye"
    eventually(lambda: net.seen("sunk") == ["last words"], "what was sent just before the exit arrives")


def test_bytes_sent_behind_a_request_are_kept(user, net):
    code = rf"""
        print(http("CONNECT ok.test:{ECHO} HTTP/1.1\r\n\r\nearly").split("\r\n\r\n")[1])
        sock = socks("ok.test", {ECHO}, b"soon")[1]; sock.shutdown(1); print(drain(sock))
    """
    assert user.python(code, "--allow-host", "ok.test") == "early<eof>\nsoon<eof>"


def test_a_denial_is_explained_three_ways_and_its_hint_works(user, net):
    flags = rules(user, ["ok.test"], deniedDomains=["bad.test"], deniedDomainReasons={"bad.test": "tracking"})
    done = user.sh("curl -s http://no.test/; curl -sp http://no.test/; curl -s http://bad.test/",
                   "--report", "../r.json", *flags)
    assert "no.test:80 (not in allowedDomains)" in done.stdout and "tracking" in done.stdout
    assert done.stderr.splitlines()[0] == \
        "cordon: denied: connect to no.test:80 (not in allowedDomains), 2 times; allow with --allow-host no.test"
    violation = json.loads((user.home / "r.json").read_text())["violations"][0]
    assert violation == {"kind": "network", "target": "no.test:80", "rule": "not in allowedDomains",
                         "hint": "--allow-host no.test", "count": 2, "process": ""}
    user.works("curl -sf http://no.test/", *flags, *violation["hint"].split())
    assert user.sh("curl -s http://no.test/", "--quiet", *flags).stderr == ""


def test_denials_are_bounded_escaped_and_can_be_ignored(user, net):
    user.python("pass")
    script = r"""python3 -c 'from client import *; [socks(f"\x1b[2J{n}.test", 80) for n in range(400)]'"""
    done = user.sh(script, "--allow-host", "ok.test", "--report", "../r.json")
    assert "\x1b" not in done.stderr and len(done.stderr.splitlines()) <= 10
    violations = json.loads((user.home / "r.json").read_text())["violations"]
    assert len(violations) < 300 and sum(v["count"] for v in violations) == 400
    quiet = user.settings({"network": {}, "ignoreViolations": {"curl": ["no.test"]}})
    left = user.report("curl http://no.test http://x.test", *quiet)["violations"]
    assert [v["target"] for v in left] == ["x.test:80"]


@pytest.mark.parametrize("host", ["*", "https://a.test", "a.test/path", "a.*.test", "a.test:0", "10.0.0.0/33", ".test"])
def test_a_malformed_rule_runs_nothing(user, host):
    assert "not a host rule" in user.refuses("--allow-host", host)


def test_an_inherited_denial_outlasts_a_change_of_mode(user, net):
    base = user.put("../base.json", {"extends": "development", "network": {"deniedDomains": ["no.test"]}})
    flags = [*user.policy(extends=base, network="none"), "--allow-host", "*.test"]
    assert reachable(user, "plain", ["ok.test", "no.test"], *flags) == ["ok.test"]
    assert "cannot enforce" in user.refuses(*user.policy(extends=base, network="unrestricted"))

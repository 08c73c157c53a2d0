"""Chaining through tinyproxy, and through parents that misbehave."""

import base64

import pytest
from machine import eventually
from network import LOGIN
from world import CLOSED, FAR, LOCAL_PORT, PARENT, SCRIPTED, TLS_PARENT

pytestmark = pytest.mark.also_with_landlock

URL = f"http://{LOGIN}@{FAR}:{PARENT}"
ALL_ROUTES = "curl -sf http://nx.ok.test/; curl -sfp http://nx.ok.test/; curl -sfx $socks_proxy http://nx.ok.test/"
CHAINED = ["GET http://nx.ok.test/", "CONNECT nx.ok.test:80", "CONNECT nx.ok.test:80"]


def parent(user, allowed=("*.ok.test",), **urls):
    return user.policy(network={"allowedDomains": list(allowed), "parentProxy": urls})


def test_every_route_chains_and_the_rules_still_hold(user, net):
    seen = user.works(f"{ALL_ROUTES}; ! curl -sf http://no.test/", *parent(user, http=URL))
    assert seen.count("Host: nx.ok.test") == 3
    assert (net.seen_by_parent(), net.seen("lookup")) == (CHAINED, [])


def test_plain_http_never_falls_back_to_the_https_parent(user, net):
    user.works("curl -sf http://a.ok.test/; curl -sfp http://a.ok.test/", *parent(user, https=URL))
    assert net.seen_by_parent() == ["CONNECT a.ok.test:80"]


@pytest.mark.parametrize("name", ["http_proxy", "HTTP_PROXY"])
def test_the_callers_variables_are_used_unless_the_policy_says(user, net, name):
    user.env[name] = f"{LOGIN}@{FAR}:{PARENT}"
    user.works(ALL_ROUTES, "--allow-host", "*.ok.test")
    user.works("curl -sf http://a.ok.test/", *parent(user))
    assert net.seen_by_parent() == CHAINED


def test_no_proxy_picks_the_route_and_grants_nothing(user, net):
    user.env.update(http_proxy=URL, NO_PROXY="a.ok.test, no.test,192.0.2.0/24")
    script = f"curl -sf http://a.ok.test/ http://{FAR}/ http://nx.ok.test/ http://localhost:{LOCAL_PORT}/;" \
             "! curl -sf http://no.test/"
    user.works(script, "--allow-host", "*.ok.test", "--allow-host", FAR, "--allow-host", f"localhost:{LOCAL_PORT}")
    assert net.seen_by_parent() == ["GET http://nx.ok.test/"] and len(net.seen("request")) == 4


@pytest.mark.parametrize("host, name", [("proxy.ok.test", "proxy.ok.test"), (FAR, "None")])
def test_a_tls_parent_is_verified(user, net, host, name):
    flags = parent(user, http=f"https://{LOGIN}@{host}:{TLS_PARENT}")
    user.fails(ALL_ROUTES, *flags, because="certificate is not trusted")
    user.env["SSL_CERT_FILE"] = str(net.folder / "ca.pem")
    user.works(ALL_ROUTES, *flags)
    assert net.seen_by_parent() == CHAINED and set(net.seen("sni")) == {name}
    user.fails(ALL_ROUTES, *parent(user, http=f"https://other.test:{TLS_PARENT}"), because="hostname mismatch")


@pytest.mark.parametrize("url, named", [
    (f"http://alice:wrong2@{FAR}:{PARENT}", "40"), (f"{FAR}:{PARENT}", "407: it wants a login"),
    (f"http://{LOGIN}@{FAR}:{CLOSED}", "cannot be reached"), ("http://nx.test", "cannot resolve")])
@pytest.mark.parametrize("how", ["-p", "-x $socks_proxy"])
def test_a_parents_trouble_is_named(user, net, url, named, how):
    done = user.fails(f"curl -sf {how} http://a.ok.test/", *parent(user, http=url), because="the parent proxy")
    assert named in done.stderr
    assert "hunter2" not in done.stderr and "wrong2" not in done.stderr


def test_a_407_to_a_plain_request_is_named_and_not_passed_on(user, net):
    done = user.sh("curl -si http://a.ok.test/", *parent(user, http=f"{FAR}:{PARENT}"))
    assert done.stdout.startswith("HTTP/1.1 502") and "407" in done.stderr


@pytest.mark.parametrize("reply, result", [
    ("HTTP/1.0 299\r\nContent-Length: 9\r\n\r\nbanner+echo", "banner-ping"),
    ("HTTP/1.1 200 OK\r\nX: " + "x" * 17_000 + "\r\n\r\n", "larger than 16 KiB"),
    ("HTTP/1.0 200 OK\r\nTransfer-Encoding: chunked\r\nContent-Length: 1\r\n\r\nhi+echo", "hi-ping"),
    ("HTTP/1.1 200 O", "closed the connection"),
    ("HTTP/1.1 503 Busy\r\n\r\nhunter2", "answered 503"),
])
def test_negotiation_with_an_odd_parent(user, net, reply, result):
    net.script("s.ok.test", reply)
    code = r'print(http("CONNECT s.ok.test:22 HTTP/1.1\r\n\r\n-ping"))'
    seen = user.python(code, *parent(user, https=f"{FAR}:{SCRIPTED}"))
    assert result in seen and "hunter2" not in seen


@pytest.mark.parametrize("written, sent", [("a%40b:p%3A%2F%", "a@b:p:/%"), (":only", ":only")])
def test_logins_are_decoded(user, net, written, sent):
    net.script("s.ok.test", "HTTP/1.1 200 OK\r\n\r\n")
    user.python('tunnel("s.ok.test:22")', *parent(user, https=f"{written}@{FAR}:{SCRIPTED}"))
    assert f"Proxy-Authorization: Basic {base64.b64encode(sent.encode()).decode()}" in net.seen("scripted")[0]


def test_a_client_that_leaves_cancels_its_dial(user, net):
    net.script("s.ok.test", "+hang")
    process = user.background("curl -spm 0.5 http://s.ok.test/; echo left; read line",
                              *parent(user, https=f"{FAR}:{SCRIPTED}"), stdin=-1)
    eventually(lambda: net.seen("ended"), "the parent's connection is closed", seconds=15)
    assert process.poll() is None


def test_the_password_reaches_neither_the_sandbox_nor_any_output(user, net):
    user.env.update(https_proxy=URL, npm_config_proxy=URL, SOME_OPTIONS=f"--proxy {URL}",
                    JAVA_TOOL_OPTIONS="-Dhttp.proxyPassword=hunter2 -Dkept", TRUST_PROXY="1")
    settings = user.put("settings.json", {"network": {"allowedDomains": ["*.ok.test"], "parentProxy": {"http": URL}}})
    script = "cat settings.json /proc/*/environ /proc/*/cmdline; curl -sv http://a.ok.test/;" \
             "curl -si -X TRACE -H 'Max-Forwards: 0' http://a.ok.test/"
    done = user.sh(script, "--settings", settings, "--debug", "--report", "../r.json")
    shown = user.run([user.cordon, "policy", "show", "--settings", settings])
    everything = "".join([done.stdout, done.stderr, shown.stdout, (user.home / "r.json").read_text()])
    assert all(kept in everything for kept in ("Host: a.ok.test", " 405 ", "-Dkept", "TRUST_PROXY=1"))
    assert "hunter2" not in everything and base64.b64encode(LOGIN.encode()).decode()[:16] not in everything


def test_other_schemes_are_a_clear_error(user):
    user.env["https_proxy"] = f"socks5://{LOGIN}@{FAR}"
    message = user.refuses("--allow-host", "ok.test")
    assert "$https_proxy" in message and "socks5" in message and "hunter2" not in message
    user.works("true")


def test_a_second_request_never_carries_the_login_past_the_parent(user, net):
    net.script("a.ok.test", "HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n0\r\n\r\n+echo")
    url = f"http://a.ok.test:{SCRIPTED}/"
    assert user.works(f"curl -sf {url} {url}", *parent(user, http=URL)) == ""
    assert net.seen_by_parent() == [f"GET {url}"] * 2


def test_a_system_file_that_holds_the_login_is_hidden(user):
    user.put("../environment", f"http_proxy={URL}")
    outer = ["bwrap", "--dev-bind", "/", "/", "--bind", f"{user.home}/environment", "/etc/profile"]
    assert "hunter2" in user.run([*outer, *user.boxed("cat", "/etc/profile")]).stdout
    user.env["http_proxy"] = URL
    assert "denied" in user.run([*outer, *user.boxed("cat", "/etc/profile")]).stderr


@pytest.mark.parametrize("login", ["ci:ci", "ci"])
def test_variables_that_merely_resemble_the_login_stay(user, login):
    user.env.update(http_proxy=f"http://{login}@{FAR}", USER="ci", EMAIL="ci@example.com")
    assert user.works("echo $USER $EMAIL $http_proxy") == "ci ci@example.com"

"""Secrets that a command can use and cannot see, and rules on requests. The origins are world.py's."""

import json
import re
import subprocess
from pathlib import Path

import pytest
from denials import CROSS_DEVICE, FORBIDDEN, REFUSED, Attempt
from machine import NEW_REPOSITORY, make_wheel
from network import LOGIN
from world import API, ECHO, FAR, GREETER, KEY, PARENT, SCRIPTED, TLS_API, TLS_PARENT

URL = f"https://a.ok.test:{TLS_API}"
BEARER = '-H "Authorization: Bearer $API_KEY"'
CURL = f"curl -sS --fail-with-body {BEARER}"
STARS = "*" * len(KEY)
PLACEHOLDER = "cordon_placeholder_[0-9a-f]{32}"
HOSTS = ["*.ok.test", FAR, f"localhost:{TLS_API}"]
TUNNEL = f"""
import os, socket, ssl
def tunnel(host="a.ok.test", port={TLS_API}):
    plain = socket.create_connection(("127.0.0.1", int(os.environ["http_proxy"].rsplit(":", 1)[1])))
    plain.sendall(f"CONNECT {{host}}:{{port}} HTTP/1.1\\r\\n\\r\\n".encode())
    assert plain.recv(39, socket.MSG_WAITALL).endswith(b"established\\r\\n\\r\\n")
    return plain
def secure(name="a.ok.test", context=None):
    return (context or ssl.create_default_context()).wrap_socket(tunnel(), server_hostname=name)
def head(target="/", host="a.ok.test", more=""):
    key = os.environ["API_KEY"]
    fields = f"Host: {{host}}\\r\\nAuthorization: Bearer {{key}}\\r\\n{{more}}"
    return f"GET {{target}} HTTP/1.1\\r\\n{{fields}}\\r\\n".encode()
def ask(link, request):
    link.sendall(request)
    return link.makefile("rb").read()
"""


def owner_of(machine, net):
    machine.env |= {"API_KEY": KEY, "SSL_CERT_FILE": str(net.folder / "ca.pem")}
    return machine


@pytest.fixture
def owner(user, net):
    return owner_of(user, net)


def bound(machine, hosts=("a.ok.test",), network=None, **more):
    secret = {"name": "API_KEY", "from": "env", "hosts": list(hosts), **more}
    return machine.policy(secrets=[secret], network={"allowedDomains": HOSTS, **(network or {})})


def received(net, key="login"):
    return [json.loads(line)[key] for line in net.seen("api")]


def python(machine, code, *flags):
    machine.put("main.py", TUNNEL + code)
    return machine.sh("python3 main.py", *flags)


def rules_of(report):
    return [violation["rule"] for violation in report["violations"] if violation["kind"] == "network"]


def test_a_server_gets_the_vaults_key_and_the_sandbox_never_sees_it(slow_box, started_network):
    box, net = slow_box, started_network
    if not box.wrapper:
        net.move_in(box)
    box.env |= {"SSL_CERT_FILE": str(net.folder / "ca.pem"), "ALSO_HERE": f"key {KEY}",
                "CORDON_PASSPHRASE_FILE": box.put(box.folder / "passphrase", "open sesame")}
    assert box.run([box.cordon, "secret", "set", "api"], KEY.encode()).returncode == 0
    flags = box.policy(secrets=[{"name": "api", "env": "API_KEY", "hosts": ["a.ok.test"]}],
                       network={"allowedDomains": HOSTS}, env={"inherit": ["ALSO_HERE"]})
    done = box.sh(f"""{CURL} -i {URL}/echo; env; cat /proc/*/environ /proc/*/cmdline "$SSL_CERT_FILE"
                      grep -r '' ~ /tmp /dev/.cordon/*.pem""", *flags, "--debug", "--report", box.folder / "report")
    assert received(net) == [KEY]
    assert f"Bearer {STARS}" in done.stdout and re.search(f"ALSO_HERE=key {PLACEHOLDER}", done.stdout)
    shown = box.run([box.cordon, "policy", "show", *flags]).stdout
    assert "API_KEY" in shown and "PRIVATE KEY" not in done.stdout
    for text in (done.stdout, done.stderr, shown, box.audit_log.read_text(), (box.folder / "report").read_text()):
        assert KEY[8:] not in text
    assert ["send", "api", f"a.ok.test:{TLS_API}", "1"] in [record["command"] for record in box.audited("secret")]


def test_only_the_systems_openssl_settings_are_obeyed(owner, net):
    """Others could load a module into cordon. These leave OpenSSL with no algorithm."""
    settings = "openssl_conf = all\n[all]\nproviders = list\n[list]\nnull = only\n[only]\nactivate = 1\n"
    owner.env |= {"OPENSSL_CONF": owner.put(owner.folder / "openssl.cnf", settings),
                  "CORDON_PASSPHRASE_FILE": owner.put(owner.folder / "passphrase", "open sesame")}
    assert owner.run(["openssl", "rand", "1"]).returncode != 0
    assert owner.run([owner.cordon, "secret", "set", "api"], KEY.encode()).returncode == 0
    flags = owner.policy(secrets=[{"name": "api", "env": "API_KEY", "hosts": ["a.ok.test"]}],
                         network={"allowedDomains": HOSTS})
    owner.works(f"unset OPENSSL_CONF; {CURL} {URL}/echo", *flags)
    assert received(net) == [KEY]
    systems = owner.host("realpath $(openssl info -configdir)/openssl.cnf")
    as_systems = ["bwrap", "--dev-bind", "/", "/", "--ro-bind", owner.env.pop("OPENSSL_CONF"), systems]
    done = owner.run([*as_systems, owner.cordon, "secret", "set", "other"], KEY.encode())
    assert done.returncode != 0 and "OpenSSL cannot" in done.stderr

    owner.put(owner.folder / "openssl.cnf", settings.replace("null =", "default = only\nlegacy ="))
    owner.put("m.c", '__attribute__((constructor)) void mark(void) { creat("loaded", 0600); }')
    owner.host("cc -shared -include fcntl.h -o legacy.so m.c")
    owner.env["OPENSSL_MODULES"] = str(owner.work)
    assert owner.run([*as_systems, owner.cordon, "secret", "set", "other"], KEY.encode()).returncode == 0
    assert not (owner.work / "loaded").exists()
    owner.run([*as_systems, "openssl", "rand", "1"])
    assert (owner.work / "loaded").exists()


def test_nothing_runs_without_the_secret(owner):
    assert "absent" in owner.refuses(*owner.policy(secrets=[{"name": "absent", "hosts": ["a.ok.test"]}]))


@pytest.mark.also_with_landlock
def test_every_route_injects(owner, net):
    ways = [f"{URL}/connect", f'-x "$socks_proxy" {URL}/socks', f"--noproxy '*' {URL}/direct",
            f"https://{FAR}:{TLS_API}/address", f"https://localhost:{TLS_API}/local"]
    flags = bound(owner, ["a.ok.test", FAR, "localhost"])
    assert owner.works("; ".join(f"{CURL} {way}" for way in ways), *flags) == "ok" * 5
    absolute = f"""
plain = socket.create_connection(("127.0.0.1", int(os.environ["http_proxy"].rsplit(":", 1)[1])))
print(ask(plain, head("{URL}/echo", more="Connection: close\\r\\n")))"""
    assert f"Bearer {STARS}" in python(owner, absolute, *flags).stdout
    assert received(net) == [KEY] * 6


@pytest.mark.parametrize("parent", [f"http://{LOGIN}@{FAR}:{PARENT}", f"https://{LOGIN}@{FAR}:{TLS_PARENT}"])
def test_through_a_parent_proxy(owner, net, parent):
    owner.env["https_proxy"] = parent
    assert owner.works(f"{CURL} {URL}/", *bound(owner)) == "ok"
    assert (received(net), net.seen_by_parent()) == ([KEY], [f"CONNECT a.ok.test:{TLS_API}"])


@pytest.mark.also_with_landlock
def test_clients_trust_the_authority_and_still_the_usual_roots(owner, net):
    owner.host(f"{NEW_REPOSITORY} && git clone -q --bare . keyed.git && git -C keyed.git update-server-info")
    subprocess.run(["cp", "-rT", owner.work / "keyed.git", net.folder / "www/keyed.git"], check=True)
    (net.folder / "www/keyed/w").mkdir(parents=True, exist_ok=True)
    make_wheel(net.folder / "www/keyed/w")
    (net.folder / "www/keyed/w/index.html").write_text('<a href="w-1-py3-none-any.whl">w</a>')
    with_login = f"https://me:$API_KEY@a.ok.test:{TLS_API}"
    owner.put("fetch.mjs", f"""const headers = {{authorization: "Bearer " + process.env.API_KEY}};
        process.exit((await fetch("{URL}/node", {{headers}})).status - 200)""")
    owner.put("fetch.py", f"""import os, ssl, urllib.request
context = ssl.create_default_context()
context.verify_flags |= ssl.VERIFY_X509_STRICT
headers = {{"Authorization": "Bearer " + os.environ["API_KEY"]}}
urllib.request.urlopen(urllib.request.Request("{URL}/python", headers=headers), context=context)
assert len(context.get_ca_certs()) > 50""")
    owner.works(f"""git clone -q {with_login}/keyed.git copy; test -f copy/a; node fetch.mjs; python3 fetch.py
                    pip download -q --disable-pip-version-check -i {with_login}/keyed w; test -f w-1-*.whl
                    curl -sv https://b.ok.test/ 2>&1 | grep -q 'issuer: CN=ca'""", *bound(owner))
    assert set(received(net)) - {""} == {KEY, f"me:{KEY}"}


def test_go_trusts_the_authority(owner, net):
    owner.put("fetch.go", f"""package main
import ("net/http"; "os")
func main() {{
    request, _ := http.NewRequest("GET", "{URL}/go", nil)
    request.SetBasicAuth("me", os.Getenv("API_KEY"))
    if _, failure := http.DefaultClient.Do(request); failure != nil {{ panic(failure) }}
}}""")
    owner.works("go run fetch.go", *bound(owner))
    assert received(net) == [f"me:{KEY}"]


def test_the_authority_is_new_each_time_and_vouches_for_no_other_host(owner):
    script = 'echo $API_KEY; openssl x509 -noout -pubkey -ext nameConstraints -in "$SSL_CERT_FILE"'
    first, second = (owner.works(script, *bound(owner)).split() for _ in range(2))
    assert re.fullmatch(PLACEHOLDER, first[0]) and first[0] != second[0] and first[4] != second[4]
    assert "critical Permitted: DNS:a.ok.test Excluded: IP:0.0.0.0/0.0.0.0" in " ".join(first)


@pytest.mark.parametrize("user", ["landlock"], indirect=True)
def test_without_mounts_the_bundle_is_read_only_and_then_removed(owner):
    path = owner.works('test -s "$SSL_CERT_FILE"; chmod u+w "$SSL_CERT_FILE" || echo "$SSL_CERT_FILE"', *bound(owner))
    assert path.endswith("roots.pem") and not Path(path).exists()


@pytest.mark.also_with_landlock
@pytest.mark.parametrize("hosts", [["a.ok.test"], None], ids=["with a secret", "alone"])
def test_extra_certificates_are_for_the_command_and_not_the_proxy(owner, net, hosts):
    authority = Path(owner.env.pop("SSL_CERT_FILE")).read_text()
    owner.put(owner.home / "site.pem", f"private words\n{authority}")

    def trusting(*paths):
        network = {"allowedDomains": HOSTS, "tlsTerminate": {"extraCaCertPaths": paths}}
        return bound(owner, hosts, network) if hosts else owner.policy(network=network)
    fetch = f"curl -sS https://b.ok.test:{TLS_API}/"
    assert 'absent.pem" adds nothing' in owner.fails(fetch, *trusting("~/absent.pem"), because="curl: (60)").stderr
    owner.allows_only([fetch, f"""node -e 'fetch("https://b.ok.test:{TLS_API}/")'""",
                       "grep -q CERTIFICATE $SSL_CERT_FILE; ! grep private $SSL_CERT_FILE"],
                      ["cat ~/site.pem", Attempt(f"{CURL} {URL}/", "is not trusted" if hosts else "error: 401")],
                      *trusting("~/site.pem"))
    assert KEY not in received(net)


def test_an_offered_variable_opens_no_file_but_one_of_certificates(owner, net, daemon):
    authority = (net.folder / "ca.pem").read_text()
    rpc = daemon.connect()
    policy = {"extends": "development", "network": {"allowedDomains": HOSTS}}
    for content, is_opened in (("diary", False), (f"password: x\n{authority}", False), (f"# ours\n{authority}", True)):
        path = owner.put(owner.home / "file", content)
        assert (rpc.sh(f"cat {path}", policy=policy, env={"CURL_CA_BUNDLE": path})["stdout"] == content) == is_opened


def test_a_holder_gets_no_hidden_certificate_into_its_bundle(owner, daemon):
    marked = "-----BEGIN CERTIFICATE-----\nMARK\n-----END CERTIFICATE-----\n"
    hidden, seen = (owner.put(folder / "marked.pem", marked) for folder in (owner.home, owner.work))
    owner.host(f"ln -s {hidden} link.pem")
    policy = {"extends": "development", "network": {"allowedDomains": HOSTS, "denyRequests": [{"host": "a.ok.test"}]}}
    holder = daemon.holder(daemon.call("createToken", cwd=str(owner.work), policy=policy)["token"])
    for path in (hidden, str(owner.work / "link.pem"), seen):
        found = holder.sh(f"grep -c MARK $SSL_CERT_FILE {hidden}", policy=policy, env={"SSL_CERT_FILE": path})["stdout"]
        assert found == f"/dev/.cordon/roots.pem:{int(path == seen)}\n"


def test_a_masked_file_does_not_come_back_in_the_bundle(owner):
    owner.put("both.pem", f"-----BEGIN CERTIFICATE-----\nkey {KEY}\n-----END CERTIFICATE-----\n")
    secret = {"name": "both.pem", "from": "file", "hosts": ["a.ok.test"], "extract": r"key (\S+)"}
    flags = owner.policy(secrets=[secret], network={"allowedDomains": HOSTS})
    shown = owner.works('grep "^key " "$SSL_CERT_FILE"', *flags, "--env", "PIP_CERT=both.pem")
    assert re.fullmatch(f"key {PLACEHOLDER}", shown)


def test_a_secret_goes_only_to_its_own_hosts(owner, net):
    secrets = [{"name": "API_KEY", "from": "env", "hosts": ["a.ok.test"]},
               {"name": "UNSET", "from": "env", "hosts": ["c.ok.test"]}]
    flags = owner.policy(secrets=secrets, network={"allowedDomains": HOSTS})
    report = owner.report("; ".join(f"{CURL} https://{name}.ok.test:{TLS_API}/" for name in "bca"), *flags)
    assert [bool(re.fullmatch(PLACEHOLDER, login)) for login in received(net)] == [True, True, False]
    assert rules_of(report) == ['it got only the placeholder, as the secret "API_KEY" is not for this host']


@pytest.mark.parametrize("way", ["", "--proxytunnel", "--noproxy '*'"])
def test_plain_http_gets_the_value_only_if_the_policy_says_so(owner, net, way):
    script = f"{CURL} {way} http://a.ok.test:{API}/echo"
    assert "does not go over plain HTTP" in owner.fails(script, *bound(owner)).stderr
    assert f"Bearer {STARS}" in owner.works(script, *bound(owner, allowPlainHttp=True))
    assert [login == KEY for login in received(net)] == [False, True]


def test_an_origin_that_does_not_verify_gets_nothing(owner, net):
    flags = bound(owner, ["*.ok.test"])
    owner.fails(f"{CURL} https://deep.a.ok.test:{TLS_API}/", *flags, because="hostname mismatch")
    roots = owner.env.pop("SSL_CERT_FILE")
    owner.fails(f"{CURL} -k {URL}/", *flags, "--env", f"SSL_CERT_FILE={roots}", because="not trusted")
    owner.env["SSL_CERT_FILE"] = owner.put("ca.pem", Path(roots).read_text())
    assert "the command could change" in owner.fails(f"{CURL} {URL}/", *flags, because="not trusted").stderr
    assert received(net) == []
    assert owner.works(f"{CURL} {URL}/", *flags, "--deny-write", "ca.pem") == "ok"


def test_every_name_in_a_request_must_be_the_tunnels(owner, net):
    done = python(owner, f"""
for second in (head(host="b.ok.test"), head("https://b.ok.test:{TLS_API}/"), head(host="a.ok.test:1"),
               head(more="Host: b.ok.test\\r\\n"), head("{URL}/", "A.ok.test.", "Connection: close\\r\\n")):
    print([part[:3].decode() for part in ask(secure(), head() + second).split(b"HTTP/1.1 ")[1:]][-1])
careless = ssl.create_default_context()
careless.check_hostname = False
try:
    print(ask(secure("b.ok.test", careless), head()).decode() or "cut")
except OSError:
    print("cut")
careless.set_alpn_protocols(["h2", "http/1.1"])
print(secure(None, careless).selected_alpn_protocol())""", *bound(owner, ["*.ok.test"]))
    assert done.stdout.split() == ["403"] * 4 + ["200", "cut", "http/1.1"], done.stderr
    assert len(received(net)) == 6 and 'handshake names another host, "b.ok.test"' in done.stderr


def test_an_echo_is_masked_wherever_and_however_it_comes(owner, net):
    flags = bound(owner)
    forms = owner.works(f'curl -sf -u "me:$API_KEY" {URL}/echo', *flags).splitlines()
    assert len(forms) == 7 and all(re.fullmatch(r"(Basic |.{,4})\*{29,}.{,3}", form) for form in forms), forms
    assert received(net) == [f"me:{KEY}"]
    everywhere = owner.works(f"{CURL} -i {URL}/everywhere", *flags)
    assert everywhere.count(STARS) == 6 and f"<{STARS}>" in everywhere


def test_streams_and_websockets_flow_and_are_masked(owner, net):
    done = python(owner, r"""
events = secure()
events.sendall(head("/events"))
print(next(line for line in events.makefile() if line.startswith("data")).strip())
more = "Connection: Upgrade\r\nUpgrade: websocket\r\nSec-WebSocket-Extensions: permessage-deflate\r\n"
frames, text = ask(secure(), head("/socket", more=more) + b" !").split(b"\r\n\r\n")[1], b""
while frames:
    text, frames = text + frames[2:2 + frames[1]], frames[2 + frames[1]:]
print(text.decode())""", *bound(owner))
    assert done.stdout.splitlines() == [f"data: {STARS}", f"key {STARS} !"], done.stderr
    assert "Sec-WebSocket-Extensions" not in received(net, "headers")[1]


def test_what_could_not_be_masked_is_not_asked_for_or_is_refused(owner, net):
    report = owner.report(f"""{CURL} --compressed -r 0-4 {URL}/echo > whole
        for way in {URL}/gzip {URL}/part '-X TRACE {URL}/'; do {CURL} $way; done > refused""", *bound(owner))
    headers = received(net, "headers")
    assert len(headers) == 3 and headers[0]["Accept-Encoding"] == "identity" and "Range" not in headers[0]
    assert (owner.work / "whole").read_text().startswith(STARS)
    assert (owner.work / "refused").read_text().count("cordon: denied") == 3
    assert [rule.split(",")[0] for rule in rules_of(report)] == [
        "its answer is compressed", "its answer is only a part", "TRACE would echo a secret"]


def test_large_bodies_pass_unchanged_on_a_kept_connection(owner, net):
    (net.folder / "www/large").write_bytes(bytes(range(256)) * 40000 + b"word" * 100000)
    owner.works(f"{CURL} -o large {URL}/large --next {BEARER} -sfT large {URL}/up", *bound(owner))
    assert (owner.work / "large").read_bytes() == (net.folder / "www/large").read_bytes()
    assert received(net, "size") == [0, 10640000]


def test_uses_are_audited_without_filling_the_log(owner, net):
    owner.works(f"{CURL} '{URL}/[1-25]'", *bound(owner))
    assert len(received(net)) == 25
    assert [record["command"][-1] for record in owner.audited("secret")] == ["1", "10"]


def test_other_protocols_pass_unless_the_host_has_rules(owner):
    code = f"""
def attempt(port, words):
    try:
        link = tunnel(port=port)
        link.sendall(words)
        return link.recv(3).decode() or "cut"
    except OSError:
        return "cut"
print(attempt({ECHO}, b"ping"), attempt({GREETER}, b""), attempt(2222, b"SSH-2.0-x\\r\\n"), attempt(443, b"\\x80"))"""
    assert python(owner, code, *bound(owner)).stdout.split() == ["pin", "220", "SSH", "cut"]
    done = python(owner, code, *bound(owner, network={"denyRequests": [{"host": "a.ok.test", "path": "/x"}]}))
    assert done.stdout.split() == ["cut"] * 4 and "neither TLS nor HTTP" in done.stderr


def test_tls_and_http_cannot_pass_for_another_protocol(owner, net):
    code = f"""
for port, words in [({TLS_API}, b"\\x15\\3\\3\\0\\2\\1\\x5a"), ({TLS_API}, b"\\x80\\x2e\\1\\3\\3"),
                    ({TLS_API}, b"\\x80"), (80, b"SSH-2.0-x / HTTP/1.1\\r\\n\\r\\n"), (80, b"SSH-2.0-x"),
                    ({ECHO}, b"\\x80\\0\\0\\0")]:
    link = tunnel(port=port)
    link.sendall(words)
    link.settimeout(30)
    try:
        print(len(link.recv(4)))
    except ConnectionResetError:
        print("cut")"""
    owner.put("main.py", TUNNEL + code)
    report = owner.report("python3 main.py > out", *bound(owner))
    assert (owner.work / "out").read_text().split() == ["cut"] * 5 + ["4"]
    assert sum(each["count"] for each in report["violations"] if "neither TLS nor HTTP" in each["rule"]) == 5


def test_tunnels_are_limited_in_number(owner):
    done = python(owner, """
def attempt():
    try:
        return secure()
    except OSError:
        return None
first, second = attempt(), attempt()
print(bool(first), bool(second), bool(attempt()))
ask(first, head(more="Connection: close\\r\\n"))
first.close()
while not attempt():
    pass""", *bound(owner, network={"tlsTerminate": {"maxTunnels": 2}}))
    assert (done.returncode, done.stdout) == (0, "True True False\n") and "tlsTerminate.maxTunnels" in done.stderr


def test_a_handshake_has_a_deadline_which_does_not_outlast_it(owner):
    done = python(owner, """
whole, silent, begun = secure(), tunnel(), tunnel()
begun.sendall(b"\\x16\\3\\1")
for link in (silent, begun):
    try:
        link.recv(1)
    except ConnectionResetError:
        print("cut")
print(ask(whole, head(more="Connection: close\\r\\n"))[-2:].decode())""",
                  *bound(owner, network={"tlsTerminate": {"handshakeTimeoutMs": 3000}}))
    assert done.stdout.split() == ["cut", "cut", "ok"], done.stderr
    assert "within 3000 ms" in done.stderr and "must trust" not in done.stderr


def test_no_request_can_hide_in_the_body_of_a_get(owner, net):
    (net.folder / "scripts/a.ok.test").write_bytes(b"HTTP/1.1 200 OK\r\nContent-Length: 0\r\n\r\n+hang")
    flags = bound(owner, network={"allowRequests": [{"host": "a.ok.test", "methods": ["GET", "POST"]}]})
    owner.works("; ".join(f"curl -s -X {each} -d x http://a.ok.test:{SCRIPTED}/" for each in ("GET", "POST")), *flags)
    assert ["Connection: close" in head for head in net.seen("scripted")] == [True, False]


def test_trailers_cannot_change_a_request_that_was_judged(owner, net):
    (net.folder / "scripts/a.ok.test").write_bytes(b"HTTP/1.1 200 OK\r\n\r\n+echo")
    code = f"""
link = tunnel(port={SCRIPTED})
link.sendall(b"POST / HTTP/1.1\\r\\nTransfer-Encoding: chunked\\r\\n\\r\\n0\\r\\n"
             b"X-HTTP-Method-Override: DELETE\\r\\nX-Original-URL: /admin\\r\\nX-Sum: 1\\r\\n\\r\\n")
print(next(line for line in link.makefile() if line.startswith("X-")))"""
    rules = {"denyRequests": [{"host": "a.ok.test", "methods": ["DELETE"]}]}
    assert python(owner, code, *bound(owner, network=rules)).stdout.strip() == "X-Sum: 1"


@pytest.mark.also_with_landlock
@pytest.mark.parametrize("start", [URL, f"http://a.ok.test:{API}"])
def test_rules_by_method_and_path(owner, net, start):
    rules = {"allowRequests": [{"host": "a.ok.test", "path": "/v1", "methods": ["read"]},
                               {"host": "a.ok.test", "path": "/v1/*/notes", "methods": ["POST"]}],
             "denyRequests": [{"host": "a.ok.test", "path": "/v1/admin", "reason": "not yours"}]}
    flags = bound(owner, network=rules, allowPlainHttp=True)
    curl = f"{CURL} --path-as-is {start}"
    allowed = [f"{curl}/v1/a", f"{curl}/v1/a/notes -d x", f"{curl}/v1/a --noproxy '*' -I"]
    denied = [f"{curl}/v2", f"{curl}/v1/a -d x", f"{curl}/v1/a -X DELETE --noproxy '*'", f"{curl}/v1/../v2",
              f"{curl}/v1//%41dmin", f"{curl}/v1/a -H 'X-HTTP-Method-Override: DELETE'",
              f"{curl}/v1/a -H 'Connection: Upgrade' -H 'Upgrade: websocket'"]
    owner.allows_only(allowed, denied, *flags)
    assert received(net, "request") == ["GET /v1/a", "POST /v1/a/notes", "HEAD /v1/a"]
    first, second = owner.report(f"{curl}/v1/admin; {curl}/v2", *flags)["violations"]
    assert first["rule"] == 'GET "/v1/admin" is denied by the rule a.ok.test/v1/admin: not yours'
    assert second["hint"] == '{"host": "a.ok.test", "path": "/v2", "methods": ["GET"]} in "network.allowRequests"'


@pytest.mark.also_with_landlock
def test_srts_masks_and_rules(owner, net):
    owner.put("token", KEY + "\n")
    owner.put("~netrc", f"machine a.ok.test login me password {KEY}\n# was {KEY}\n")
    flags = owner.settings({
        "network": {"allowedDomains": ["a.ok.test", "b.ok.test"], "allowRead": ["c.ok.test/keyed"],
                    "denyWrite": [{"path": "a.ok.test", "unless": ["a.ok.test/mine"]}],
                    "tlsTerminate": {"excludeDomains": ["b.ok.test"]}},
        "credentials": {"envVars": [{"name": "API_KEY", "mode": "mask"}, {"name": "UNSET", "mode": "mask"}],
                        "files": [{"path": "token", "mode": "mask", "injectHosts": ["a.ok.test"]},
                                  {"path": "./~netrc", "mode": "mask", "extract": r"password (\S+)",
                                   "maskDuplicates": True}]}})
    shown = owner.works("echo $API_KEY ${UNSET-unset}; cat token ./~netrc", *flags)
    assert re.sub(PLACEHOLDER, "P", shown) == "P unset\nP\nmachine a.ok.test login me password P\n# was P"
    owner.allows_only(
        [f"{CURL} {URL}/mine -d x", f'curl -sf -H "Authorization: Bearer $(cat token)" {URL}/',
         f"curl -sf --netrc-file ./~netrc {URL}/", f"curl -s https://c.ok.test:{TLS_API}/keyed | grep who"],
        [Attempt(f"{CURL} {URL}/theirs -d x", FORBIDDEN), Attempt(f"{CURL} https://b.ok.test:{TLS_API}/", "error: 401"),
         Attempt(f"curl -sSf https://c.ok.test:{TLS_API}/other", FORBIDDEN),
         "mv token moved", Attempt("ln token linked", (CROSS_DEVICE, *REFUSED)), "echo > token"], *flags)
    assert [KEY in login for login in received(net)] == [False, True, True, True, False]


def test_a_hidden_file_is_not_read_for_the_command(owner):
    secret = {"name": owner.put(owner.home / "token", KEY), "from": "file", "hosts": ["a.ok.test"]}
    flags = owner.policy(secrets=[secret])
    owner.fails("cat ~/token", *flags)
    assert re.fullmatch(PLACEHOLDER, owner.works("cat ~/token", *flags, "--allow-read", owner.home))


def test_a_kept_sandbox_keeps_its_placeholder(owner, net, daemon):
    rpc = daemon.connect()
    policy = json.loads(Path(bound(owner)[1]).read_text())
    sandbox = rpc.call("open", cwd=str(owner.work), policy=policy, env={"API_KEY": KEY})["sandbox"]
    run = {"argv": ["sh", "-c", f"echo $API_KEY; {CURL} {URL}/"], "cwd": str(owner.work), "sandbox": sandbox}
    first, second = (rpc.call("run", **run, env=env)["stdout"] for env in ({}, {"API_KEY": "another"}))
    assert first == second and first.endswith("ok") and received(net) == [KEY, KEY]


def test_what_cannot_be_enforced_is_refused(owner):
    secrets = [{"name": "API_KEY", "from": "env", "hosts": ["a.ok.test"]}]
    assert "need the proxy" in owner.refuses(*owner.policy(secrets=secrets, network="unrestricted"))
    assert "httpProxyPort" in owner.refuses(*bound(owner, network={"httpProxyPort": 1}))
    assert "can go nowhere" in owner.sh("true", *owner.policy(secrets=secrets)).stderr
    owner.env["API_KEY"] = "a\r\nX-Evil: 1"
    assert "cannot be sent" in owner.sh("true", *bound(owner)).stderr


def test_explain_and_show_tell_of_a_binding(owner):
    flags = bound(owner, network={"denyRequests": [{"host": "a.ok.test", "unless": [{"methods": ["read"]}]}]})
    said = [owner.run([owner.cordon, "explain", *flags, "connect", host]).stdout for host in ("a.ok.test", "b.ok.test")]
    assert 'gets the secret "API_KEY"' in said[0] and "method and path" in said[0] and "secret" not in said[1]
    first = json.loads(owner.run([owner.cordon, "policy", "show", *flags]).stdout)
    again = json.loads(owner.run([owner.cordon, "policy", "show", "--policy", owner.put("../p.json", first)]).stdout)
    assert again["network"].pop("origins") != first["network"].pop("origins")
    assert (again["secrets"], again["network"]) == (first["secrets"], first["network"])

"""Real clients against real servers, and work on loopback."""

import base64
import hashlib
import json
import subprocess

import pytest
from machine import NEW_REPOSITORY, eventually, make_wheel
from network import LOGIN
from world import FAR, LOCAL_PORT, NEAR, PARENT

pytestmark = pytest.mark.also_with_landlock

ALLOW = ("--allow-host", "*.ok.test")


@pytest.fixture(params=["direct", "chained"])
def client(request, user, net):
    """A user who trusts the test CA, with or without a parent proxy."""
    for name in ("SSL_CERT_FILE", "CURL_CA_BUNDLE", "GIT_SSL_CAINFO", "npm_config_cafile", "PIP_CERT"):
        user.env[name] = str(net.folder / "ca.pem")
    if request.param == "chained":
        user.env["https_proxy"] = f"http://{LOGIN}@{FAR}:{PARENT}"
    yield user
    assert bool(net.seen_by_parent()) == (request.param == "chained")


def publish(net, path, content):
    file = net.folder / "www" / path
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_bytes(content)


def works_only_when_allowed(client, script, *flags):
    assert "--allow-host" in client.fails(script, *flags, "--allow-host", "other.test").stderr
    return client.works(script, *flags, *ALLOW)


def test_curl_over_tls(client, net):
    publish(net, "hello", b"hi")
    assert works_only_when_allowed(client, "curl -sf https://a.ok.test/hello") == "hi"


def test_an_https_url_sent_to_the_proxy_is_fetched_over_verified_tls(client, net):
    publish(net, "hello", b"hi")
    code = r'print(http("GET https://a.ok.test/hello HTTP/1.1\r\n\r\n"))'
    assert client.python(code, *ALLOW).endswith("\r\n\r\nhi")
    del client.env["SSL_CERT_FILE"]
    assert "not trusted" in client.python(code, *ALLOW)


def test_git_over_https(client, net):
    client.host(f"mkdir ../r; cd ../r; {NEW_REPOSITORY}; git update-server-info; git config --global http.proxy dead:1")
    subprocess.run(["cp", "-rTf", client.home / "r/.git", net.folder / "www/r.git"], check=True)
    assert works_only_when_allowed(client, "git clone -q https://a.ok.test/r.git; cat r/a") == "a"


@pytest.mark.parametrize("guard", ["broker", "mounts"])
@pytest.mark.parametrize("how", ["variable", "setting", "own-config"])
@pytest.mark.needs_namespaces
def test_git_over_ssh_with_the_users_command_and_the_systems_settings(client, net, how, guard):
    client.host(f"mkdir ../r; cd ../r; {NEW_REPOSITORY}; install -m 600 {net.folder}/user.key ../project/key")
    ssh = f"ssh -i {client.work}/key -o StrictHostKeyChecking=no -o UserKnownHostsFile=/dev/null -o HostName=a.ok.test"
    if how == "setting":
        client.host(f"git config --global core.sshCommand '{ssh}'")
    else:
        client.env["GIT_SSH_COMMAND"] = ssh + (" -F /dev/null -p 2222 -l tester" if how == "own-config" else "")
    script = f"git clone -q forge:{client.home}/r; cd r; git push -q origin main:pushed; cat a"
    # The clone's remote names the alias, and cordon does not know where that leads.
    flags = [*client.policy(filesystem={"guard": guard}), "--allow-host", "forge"]
    assert works_only_when_allowed(client, script, *flags) == "a"
    assert "pushed" in client.host("git -C ../r branch")


def test_npm_install(client, net):
    client.put("../package/package.json", {"name": "p", "version": "1.0.0"})
    client.host("tar czf ../p.tgz -C .. package; echo {} > package.json")
    tarball = (client.home / "p.tgz").read_bytes()
    publish(net, "p.tgz", tarball)
    dist = {"tarball": "https://a.ok.test/p.tgz",
            "integrity": "sha512-" + base64.b64encode(hashlib.sha512(tarball).digest()).decode()}
    publish(net, "p", json.dumps({"name": "p", "dist-tags": {"latest": "1.0.0"}, "versions": {
        "1.0.0": {"name": "p", "version": "1.0.0", "dist": dist}}}).encode())
    works_only_when_allowed(client, "npm install --no-audit --fetch-retries 0 --registry https://a.ok.test/ p")
    assert (client.work / "node_modules/p/package.json").exists()


def test_pip_install(client, net):
    publish(net, "simple/w/index.html", b'<a href="w-1-py3-none-any.whl">w</a>')
    make_wheel(net.folder / "www/simple/w")
    works_only_when_allowed(client, "pip3 install -q --retries 0 -i https://a.ok.test/simple/ --target site w")
    assert (client.work / "site/w.py").exists()


def test_an_allowed_localhost_port_reaches_the_host_and_no_other_does(box, started_network):
    started_network.move_in(box)
    for port, other in ((LOCAL_PORT, 81), (81, LOCAL_PORT)):
        flags = ("--allow-host", f"localhost:{port}")
        box.works(f"curl -gsf http://localhost:{port}/ http://127.0.0.1:{port}/ http://[::1]:{port}/;"
                  f"exec 3<>/dev/tcp/127.0.0.1/{port}; curl -sf --noproxy '' http://localhost:{port}/", *flags)
        box.fails(f"curl -sf http://localhost:{other}/", *flags)
        box.fails(f"curl -sf --noproxy '' http://localhost:{other}/", *flags)


def test_a_denial_beats_a_localhost_port(user, net):
    network = {"allowLocalPorts": [LOCAL_PORT]}
    user.works(f"curl -sf http://localhost:{LOCAL_PORT}/", *user.settings({"network": network}))
    denied = user.settings({"network": {**network, "deniedDomains": ["127.0.0.0/8", "::1"]}})
    user.fails(f"curl -sf http://localhost:{LOCAL_PORT}/", *denied)


def test_a_server_inside_is_reached_inside_without_the_proxy(user, net):
    user.put("page", "served")
    port = LOCAL_PORT if user.backend == "bwrap" else LOCAL_PORT + 500  # the host has taken the first
    script = f"python3 -m http.server -b 127.0.0.1 {port} 2>/dev/null >&2 &" \
             f"until curl -sf http://0.0.0.0:{port}/page; do sleep .05; done"
    assert user.works(script, *ALLOW, "--timeout", "60s") == "served"


@pytest.mark.parametrize("address", ["127.0.0.1", "::1"])
@pytest.mark.needs_namespaces
def test_a_published_port_shows_on_the_hosts_loopback_only(user, net, address):
    def fetch(host):
        return user.run(["curl", "-gsf", f"http://{host}:5173/page"]).stdout
    user.put("page", "served")
    serve = f"echo up; exec timeout 100 python3 -um http.server -b {address} 5173"
    hidden = user.background(serve)
    assert hidden.stdout.readline().startswith(b"Serving") and fetch("127.0.0.1") == ""
    user.background(serve, "--publish", "5173")
    eventually(lambda: fetch("127.0.0.1") == "served", "it is served")
    assert (fetch("[::1]"), fetch(NEAR)) == ("served", "")


@pytest.mark.needs_namespaces
def test_a_port_that_cannot_be_published_runs_nothing(user, net):
    assert "in use" in user.refuses("--publish", str(LOCAL_PORT))
    assert "both" in user.refuses("--publish", "5000", "--allow-host", "localhost:5000")


def test_the_users_own_proxies_replace_cordons(user, net):
    flags = user.policy(network={"httpProxyPort": LOCAL_PORT, "socksProxyPort": 81})
    assert user.works("curl -sf http://no.test/x", *flags).startswith("GET http://no.test/x HTTP/1.1")
    code = r'sock = dial("socks_proxy"); sock.sendall(b"GET /s HTTP/1.0\r\n\r\n"); print(drain(sock))'
    assert "GET /s HTTP/1.0" in user.python(code, *flags)
    assert "httpProxyPort" in str(user.report("true", *flags)["enforcement"]["gaps"])
    dead = user.policy(network={"httpProxyPort": 9})
    user.fails("curl -sf http://no.test/", *dead, because="cannot reach your HTTP proxy")


def test_a_name_beneath_localhost_is_forwarded_too(user, net):
    user.works(f"curl -sf http://app.localhost:{LOCAL_PORT}/", "--allow-host", f"app.localhost:{LOCAL_PORT}")

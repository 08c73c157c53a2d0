"""Package managers' settings arrive without their logins, which the proxy adds. The registry is world.py's Api."""

import base64
import hashlib
import io
import json
import tarfile
import urllib.parse
import zipfile

import pytest
from machine import make_wheel
from world import API, KEY, SCRIPTED, TLS_API

HOST = f"a.ok.test:{TLS_API}"
URL = f"https://{HOST}"
URL_WITH_LOGIN = f"https://me:{urllib.parse.quote(KEY, safe='')}@{HOST}"
ALLOW = ("--allow-host", "*.ok.test")
LOG_IN = (*ALLOW, "--allow-login", "a.ok.test")
CURL = "curl -sS --fail-with-body"
NPMRC = f"registry={URL}/npm/\n//{HOST}/npm/:_authToken={KEY}\n"
PIP_CONF = f"[global]\nindex-url = {URL_WITH_LOGIN}/py/simple\n"
SHOW_ALL = "env; grep -rs '' ~/.[a-z]* \"$CARGO_HOME\" || true"


@pytest.fixture
def owner(user, net):
    for name in ("SSL_CERT_FILE", "PIP_CERT", "CARGO_HTTP_CAINFO"):
        user.env[name] = str(net.folder / "ca.pem")
    return user


def at_home(machine, name, content):
    return machine.put(machine.home / name, content)


def publish(net, name, content):
    file = net.folder / "www" / name
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_bytes(content if isinstance(content, bytes) else content.encode())


def tarball(files):
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w:gz") as archive:
        for name, text in files.items():
            entry = tarfile.TarInfo(name)
            entry.size = len(text)
            archive.addfile(entry, io.BytesIO(text.encode()))
    return packed.getvalue()


def received(net):
    return [(each["request"], each["login"]) for each in map(json.loads, net.seen("api"))]


def works_only_with_the_login(machine, script, because):
    machine.fails(script, *ALLOW, because=because)
    assert KEY[12:18] not in machine.works(f"{script}; {SHOW_ALL}", *LOG_IN)


def test_npm_installs_from_the_mirror(owner, net):
    package = tarball({"package/package.json": '{"name": "p", "version": "1.0.0"}'})
    publish(net, "npm/p.tgz", package)
    dist = {"tarball": f"{URL}/npm/p.tgz",
            "integrity": "sha512-" + base64.b64encode(hashlib.sha512(package).digest()).decode()}
    publish(net, "npm/p", json.dumps({"name": "p", "dist-tags": {"latest": "1.0.0"}, "versions": {
        "1.0.0": {"name": "p", "version": "1.0.0", "dist": dist}}}))
    at_home(owner, ".npmrc", f"\ufeff{NPMRC}cafile={net.folder}/ca.pem\nfetch-retries=0".replace("\n", "\r\n"))
    owner.put("package.json", {})
    works_only_with_the_login(owner, "npm install --no-audit --no-update-notifier p", "E401")
    assert (owner.work / "node_modules/p/package.json").exists()


@pytest.mark.parametrize("place", [".config/pip/pip.conf", ".pip/pip.conf", "PIP_CONFIG_FILE", "PIP_INDEX_URL"])
def test_pip_installs_from_the_mirror(owner, net, place):
    publish(net, "py/simple/w/index.html", '<a href="/py/w-1-py3-none-any.whl">w</a>')
    make_wheel(net.folder / "www/py")
    if place == "PIP_INDEX_URL":
        owner.env[place] = f"{URL_WITH_LOGIN}/py/simple"
    elif place == "PIP_CONFIG_FILE":
        owner.env[place] = at_home(owner, "company/pip.ini", PIP_CONF)
    else:
        at_home(owner, place, PIP_CONF)
    works_only_with_the_login(owner, "pip3 install -q --no-input --target site w", "No matching distribution")
    assert (owner.work / "site/w.py").exists() and ("GET /py/simple/w/", "") in received(net)


def test_cargo_fetches_from_a_registry_that_wants_a_token(owner, net):
    crate = tarball({"c-1.0.0/Cargo.toml": '[package]\nname = "c"\nversion = "1.0.0"\n', "c-1.0.0/src/lib.rs": ""})
    publish(net, "crates/c/1.0.0/download", crate)
    publish(net, "index/config.json", json.dumps({"dl": f"{URL}/crates", "auth-required": True}))
    at_home(owner, ".cargo/config.toml", f'[registries.corp]\nindex = "sparse+{URL}/index/"\n')
    at_home(owner, ".cargo/credentials.toml", f'[registries.corp]\ntoken = "Bearer {KEY}"\n')
    publish(net, "index/1/c", json.dumps({"name": "c", "vers": "1.0.0", "deps": [], "features": {},
                                          "cksum": hashlib.sha256(crate).hexdigest()}))
    owner.put("src/lib.rs", "")
    owner.put("Cargo.toml", '[package]\nname = "a"\nversion = "1.0.0"\n'
                            '[dependencies]\nc = {version = "1", registry = "corp"}\n')
    # In Debian 12's cargo, sparse registries are still unstable.
    works_only_with_the_login(owner, "RUSTC_BOOTSTRAP=1 cargo -Z sparse-registry fetch", ("401", "no token found"))
    assert ("GET /crates/c/1.0.0/download", KEY) in received(net)


def test_go_downloads_through_the_mirror(owner, net):
    module = io.BytesIO()
    with zipfile.ZipFile(module, "w") as archive:
        archive.writestr("corp.test/m@v1.0.0/go.mod", "module corp.test/m\n")
    for ending, content in {"info": '{"Version": "v1.0.0"}', "mod": "module corp.test/m\n",
                            "zip": module.getvalue()}.items():
        publish(net, f"go/corp.test/m/@v/v1.0.0.{ending}", content)
    at_home(owner, ".config/go/env", f"GOPROXY={URL}/go\nGONOSUMDB=corp.test\nGOFLAGS=-modcacherw\n")
    at_home(owner, ".netrc", f"machine a.ok.test login me password {KEY}\n")
    works_only_with_the_login(owner, "go mod download corp.test/m@v1.0.0", "401")


def test_maven_fetches_from_the_mirror(owner, net):
    names = "<groupId>corp</groupId><artifactId>parent</artifactId><version>1</version>"
    pom = "<project><modelVersion>4.0.0</modelVersion>{}<packaging>pom</packaging></project>"
    publish(net, "maven/corp/parent/1/parent-1.pom", pom.format(names))
    publish(net, "maven/corp/parent/1/parent-1.pom.sha1", hashlib.sha1(pom.format(names).encode()).hexdigest())
    owner.put("pom.xml", pom.format(f"<parent>{names}</parent><artifactId>child</artifactId>"))
    at_home(owner, ".m2/settings.xml", f"""<settings>
        <servers><server><id>corp</id><username>me</username><password>{KEY}</password></server></servers>
        <mirrors><mirror><id>corp</id><mirrorOf>*</mirrorOf><url>{URL}/maven</url></mirror></mirrors></settings>""")
    # Without the login, Maven does not get a trust store either, and so fails before it can be refused.
    works_only_with_the_login(owner, "mvn -B -q -U validate", f"from/to corp ({URL}/maven)")


@pytest.mark.parametrize("through", ["cordon", "cordond"])
def test_a_login_goes_only_with_reads_beneath_its_path_on_its_host(owner, net, request, through):
    at_home(owner, ".npmrc", f"{NPMRC}//b.ok.test:{TLS_API}/:_authToken={KEY}\n")
    if through == "cordond":
        request.getfixturevalue("daemon")
    denied = [f"-X PUT -d x {URL}/npm/x", f"-X DELETE {URL}/npm/x", f"-X GET -d x {URL}/npm/x",
              f"-H 'X-HTTP-Method-Override: PUT' {URL}/npm/x", f"{URL}/other", f"--path-as-is {URL}/npm/../other",
              f"https://b.ok.test:{TLS_API}/npm/x"]
    owner.allows_only([f"{CURL} {URL}/npm/x", f"{CURL} -I -H 'Authorization: Bearer stale' {URL}/npm/x"],
                      [f"{CURL} {each}" for each in denied], *LOG_IN, because="401")
    assert [asked for asked, login in received(net) if login == KEY] == ["GET /npm/x", "HEAD /npm/x"]
    assert [record["command"] for record in owner.audited("secret")] == [["send", "npm login", HOST, "1"]]
    assert "added only to reads" in owner.sh(f"{CURL} {denied[0]}", *LOG_IN).stderr


@pytest.mark.also_with_landlock
def test_the_command_never_sees_the_login(owner, net):
    at_home(owner, ".npmrc", f"//{HOST}/:_authToken=${{CORP}}\n")
    owner.env["CORP"] = KEY
    done = owner.sh(f"{CURL} {URL}/echo; env", *LOG_IN, "--debug")
    assert received(net) == [("GET /echo", KEY)] and f"Bearer {'*' * len(KEY)}" in done.stdout
    shown = owner.run([owner.cordon, "policy", "show", *LOG_IN]).stdout
    assert json.loads(shown)["secrets"] == [{"from": "settings", "hosts": ["a.ok.test"]}]
    explained = owner.run([owner.cordon, "explain", *LOG_IN, "connect", HOST]).stdout
    assert "reads get the login" in explained
    for text in (done.stdout, done.stderr, shown, explained, owner.audit_log.read_text()):
        assert KEY[8:] not in text


def test_a_login_goes_without_tls_only_if_the_policy_says_so_and_opens_no_session(owner, net):
    at_home(owner, ".netrc", f"machine a.ok.test login me password {KEY}\n")
    script = f"{CURL} http://a.ok.test:{API}/x"
    assert "allowPlainHttp" in owner.fails(script, *LOG_IN, because="401").stderr
    plain = owner.policy(secrets=[{"from": "settings", "hosts": ["a.ok.test"], "allowPlainHttp": True}])
    owner.works(script, *plain, *ALLOW)
    assert received(net) == [("GET /x", ""), ("GET /x", f"me:{KEY}")]

    net.script("a.ok.test", "HTTP/1.1 200 OK\r\nSet-Cookie: session=1\r\nContent-Length: 0\r\n\r\n")
    script = f"{CURL} -i http://a.ok.test:{SCRIPTED}/"
    assert "session=1" in owner.works(script, *ALLOW) and "session" not in owner.works(script, *plain, *ALLOW)


def test_a_login_that_cannot_be_had_runs_nothing(user):
    assert "no login for a.ok.test" in user.refuses(*LOG_IN)
    at_home(user, ".pip/pip.conf", KEY)
    assert "line 1 comes before any [section]" in user.refuses(*LOG_IN)
    at_home(user, ".pip/pip.conf", PIP_CONF)
    user.works("true", *LOG_IN)
    assert "add --allow-host a.ok.test" in user.refuses("--allow-login", "a.ok.test")
    assert "name the hosts" in user.refuses(*ALLOW, "--allow-login", "*")
    assert "no login for a.ok.test:443" in user.refuses(*ALLOW, "--allow-login", "a.ok.test:443")
    assert "a command could have written it" in user.refuses(*LOG_IN, "--allow-write", "~/.pip")
    assert '"secrets[0].name"' in user.refuses(*user.policy(secrets=[{"from": "settings", "name": "x", "hosts": []}]))


def test_a_tokens_holder_gets_neither_settings_nor_logins(user, daemon):
    at_home(user, ".npmrc", NPMRC)
    assert URL in user.works("cat ~/.npmrc", *LOG_IN)
    made = user.run([user.cordon, "token", "create", *LOG_IN])
    assert made.returncode != 0 and "login" in made.stderr
    user.env["CORDON_TOKEN"] = user.host(f"{user.cordon} token create --allow-host '*.ok.test'")
    assert URL not in user.sh("cat ~/.npmrc").stdout
    assert "the token does not allow secrets from outside the vault" in user.refuses(*LOG_IN)


def test_every_file_arrives_where_its_tool_looks_and_without_its_secret(user):
    files = {
        ".npmrc": NPMRC,
        ".yarnrc": f'registry "{URL_WITH_LOGIN}"\n',
        ".yarnrc.yml": f"npmRegistryServer: {URL}\nnpmAuthToken: {KEY}\n",
        ".bunfig.toml": f'[install]\nregistry = {{url = "{URL}", token = "{KEY}"}}\n',
        ".settings/pnpm/rc": NPMRC,
        ".settings/pnpm/config.yaml": f"registry: {URL_WITH_LOGIN}\n",
        ".settings/uv/uv.toml": f'index-url = "{URL_WITH_LOGIN}"\n',
        ".settings/mise/config.toml": f'[tools]\n"http:x" = {{url = "{URL}"}}\n[env]\nX = "{KEY}"\n'}
    for name, content in files.items():
        at_home(user, name, content)
    user.env["XDG_CONFIG_HOME"] = str(user.home / ".settings")
    assert user.works(f"cd; grep -lF {URL} {' '.join(files)}").split() == list(files)
    assert KEY[12:18] not in user.works(SHOW_ALL)

    user.host("mv ~/.settings ~/settings")
    user.env["XDG_CONFIG_HOME"] = str(user.home / "settings")
    user.works(f'grep -F {URL} "${{XDG_CONFIG_HOME:-$HOME/.config}}/uv/uv.toml"')


def test_cargo_reads_its_copy(user):
    user.env["CARGO_HOME"] = str(user.folder / "cargo")
    user.put(user.folder / "cargo/config.toml", '[alias]\nmine = "version"\n')
    assert user.works("cargo mine").startswith("cargo 1.")


def test_settings_that_cannot_be_read_are_named_and_left_out(user):
    at_home(user, ".yarnrc.yml", f"npmRegistryServer: {URL}\nnpmAuthToken: >\n  {KEY}\n")
    at_home(user, ".npmrc", f"fund=false\nregistry=https://me:{KEY}@{HOST}/\n")
    done = user.sh("cat ~/.npmrc ~/.yarnrc.yml")
    assert done.stdout == "fund=false\n" and KEY[12:18] not in done.stderr
    assert '.yarnrc.yml" is not copied into the sandbox: line 2' in done.stderr
    assert '.npmrc" is copied without "registry"' in done.stderr


@pytest.mark.parametrize("denial", ["~/.pip", "~/**/*.conf"])
def test_a_file_that_the_user_hides_is_not_copied(user, denial):
    at_home(user, ".pip/pip.conf", PIP_CONF)
    assert URL not in user.sh("cat ~/.pip/pip.conf", "--deny-read", denial).stdout
    assert URL in user.works("cat ~/.pip/pip.conf")


def test_a_file_that_a_command_could_have_chosen_is_not_copied(user):
    elsewhere = user.put(user.folder / "elsewhere", "fund=false\n")
    user.host(f"ln -s {elsewhere} link; ln -s project/link ~/.npmrc")
    assert "fund" not in user.sh("cat ~/.npmrc").stdout
    assert "fund" not in user.sh("cat ~/.npmrc", "--env", f"NPM_CONFIG_USERCONFIG={elsewhere}").stdout
    user.host(f"ln -sf {elsewhere} ~/.npmrc")
    assert user.works("cat ~/.npmrc") == "fund=false"


def test_a_file_that_is_allowed_by_name_is_the_real_one(user):
    at_home(user, ".npmrc", NPMRC)
    assert KEY not in user.works("cat ~/.npmrc")
    assert KEY in user.works("cat ~/.npmrc", "--allow-read", "~/.npmrc")


def test_the_certificates_that_settings_name_are_readable_and_a_key_is_not(user, net):
    roots = at_home(user, "company/roots.pem", (net.folder / "ca.pem").read_text())
    with_key = at_home(user, "company/me.pem", (net.folder / "server.pem").read_text())
    at_home(user, ".npmrc", f"cafile={roots}\n")
    at_home(user, ".pip/pip.conf", f"[global]\ncert = {with_key}\n")
    user.allows_only([f"cat {roots}"], [f"cat {with_key}"])


def test_pnpm_is_told_of_a_store_outside_the_project(user):
    user.put("pnpm-lock.yaml", "")
    store = user.home / ".local/share/pnpm/store"
    told = user.works(f"cat ~/.config/pnpm/rc; echo $pnpm_config_store_dir; mkdir -p {store}")
    assert told.split() == [f"store-dir={store}", str(store)] and not store.exists()

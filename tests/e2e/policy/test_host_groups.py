"""Groups such as @pypi: their public hosts, and the user's own mirrors."""

import json

import pytest
from daemon import BAD_PARAMETER
from denials import FORBIDDEN
from test_policy_files import SCHEMA

GROUPS = "@npm, @pypi, @crates, @go, @maven, @rubygems, @nuget, @github, @gitlab"
PIP_CONF = "[global]\nindex-url = http://me:word@mirror.test/simple\n"
FETCH = "curl -fsS http://{}/"


def shown(user, *flags):
    return json.loads(user.host(" ".join([user.cordon, "policy", "show", *flags])))


def hosts_of(user, group, *flags):
    return shown(user, "--allow-host", group, *flags)["network"]["allowedDomains"]


def explain(user, *words):
    return user.run([user.cordon, "explain", *words])


def fake_npm(user, path, host):
    """It notes each time that it is asked."""
    return user.put(path, f"#!/bin/sh\necho \"$PWD $*\" >> {user.home}/asked\necho https://{host}/\n", 0o755)


def asked(user):
    return user.host("cat ~/asked || true").splitlines()


def test_a_group_reaches_its_hosts_and_the_users_mirror(user, net):
    user.put("../.config/pip/pip.conf", PIP_CONF)
    user.allows_only([FETCH.format(host) for host in ("pypi.org", "files.pythonhosted.org", "mirror.test")],
                     [FETCH.format(host) for host in ("upload.pypi.org", "mirror.test:81")],
                     "--allow-host", "@pypi", because=FORBIDDEN)
    flags = user.policy(network={"allowedDomains": ["*.test"], "deniedDomains": ["@pypi"],
                                 "deniedDomainReasons": {"@pypi": "use the wheels"}})
    user.allows_only([FETCH.format("ok.test")], [FETCH.format("mirror.test")], *flags, because=FORBIDDEN)
    assert "use the wheels as part of @pypi, from " in explain(user, *flags, "connect", "mirror.test:80").stdout


@pytest.mark.parametrize("group, file, content, mirror", [
    ("@pypi", ".config/uv/uv.toml", '[[index]]\nurl = "https://m.test/s"\npublish-url = "https://no.test"', "443"),
    ("@crates", ".cargo/config.toml", '[source.ours]\nregistry = "sparse+https://m.test:8443/index/"', "8443"),
    ("@go", ".config/go/env", "GOPROXY=https://m.test,direct\n", "443"),
    ("@maven", ".m2/settings.xml", "<settings><mirrors><mirror><url>http://m.test/</url></mirror></mirrors></settings>",
     "80"),
    ("@rubygems", ".gemrc", "---\n:sources:\n- https://m.test/\n", "443"),
    ("@rubygems", ".bundle/config", '---\nBUNDLE_MIRROR__HTTPS://RUBYGEMS__ORG/: "https://m.test"\n', "443"),
    ("@nuget", ".nuget/NuGet/NuGet.Config", '<configuration><packageSources><!-- <add value="https://no.test"/> -->'
     '<add key="a" value="https://m.test/v3"/></packageSources><add value="https://no.test"/></configuration>', "443"),
    ("@github", ".gitconfig", '[url "git@m.test:hub/"]\ninsteadOf = https://github.com/\n'
     '[url "https://no.test/"]\ninsteadOf = https://gitlab.com/\n', "22"),
    ("@npm", ".yarnrc.yml", "npmScopes:\n  us:\n    npmRegistryServer: https://m.test\n", "443"),
])
def test_a_mirror_is_found_in_the_users_settings_unless_a_command_could_write_them(user, group, file, content, mirror):
    fake_npm(user, "../bin/npm", "npm.test")
    user.env["PATH"] = f"{user.home}/bin:{user.env['PATH']}"
    before = hosts_of(user, group)
    path = user.put(f"../{file}", content)
    assert hosts_of(user, group) == [*before, f"m.test:{mirror}"]
    assert hosts_of(user, group, "--allow-write", path) == before
    user.host(f"mv {path} in-project; ln -s $PWD/in-project {path}")
    assert hosts_of(user, group) == before


def test_only_the_users_own_variables_name_mirrors(user, rpc):
    user.env.update(GITLAB_HOST="lab.test", PIP_INDEX_URL="http://localhost:3141/simple")
    assert "lab.test:443" in hosts_of(user, "@gitlab") and "localhost:3141" in hosts_of(user, "@pypi")
    assert "no.test:443" not in hosts_of(user, "@github", "--env", "GH_HOST=no.test")
    rpc.open(policy={"extends": "development", "network": {"allowedDomains": ["@gitlab"]}},
             env={"GITLAB_HOST": "no.test"})
    assert rpc.call("list")["sandboxes"][0]["allowedDomains"] == ["gitlab.com", "registry.gitlab.com"]


def test_npm_is_what_the_real_npm_reports_outside_the_project(user):
    user.put(".npmrc", "registry=https://project.test/\n")
    user.put("package.json", "{}")
    assert user.host("npm config get registry") == "https://project.test/"
    assert hosts_of(user, "@npm") == [user.host("cd /; npm config get registry").split("/")[2] + ":443"]
    user.env["OURS"] = "one"
    user.put("../.npmrc", "registry=https://${OURS}.test/\n@us:registry=http://scoped.test:81/\n")
    assert hosts_of(user, "@npm") == ["one.test:443", "scoped.test:81"]
    user.env["OURS"] = "two"
    assert hosts_of(user, "@npm")[0] == "two.test:443"
    user.env["npm_config_registry"] = "https://variable.test"
    assert hosts_of(user, "@npm")[0] == "variable.test:443"
    # As in a script of the project's, where that variable may be from its .npmrc.
    user.env["npm_execpath"] = "/usr/bin/npm"
    assert hosts_of(user, "@npm") == ["two.test:443", "scoped.test:81"]


def test_npm_is_asked_again_only_when_it_or_its_settings_change(user):
    fake_npm(user, "../bin/npm", "a.test")
    user.env["PATH"] = f"{user.home}/bin:{user.env['PATH']}"
    assert hosts_of(user, "@npm") == hosts_of(user, "@npm") == ["a.test:443"]
    assert asked(user) == ["/ config get registry"]
    fake_npm(user, "../bin/npm", "b.test")
    assert hosts_of(user, "@npm") == ["b.test:443"]
    user.put("../.npmrc", "fund=false\n")
    assert hosts_of(user, "@npm") == hosts_of(user, "@npm") and len(asked(user)) == 3
    cache = user.audit_log.with_name("npm-registry.json")
    assert json.loads(cache.read_text())["version"] == 1
    user.put(cache, '{"version": 2}')
    assert hosts_of(user, "@npm") == ["b.test:443"] and cache.read_text() == '{"version": 2}'


def test_an_npm_that_a_command_could_have_written_is_never_run(user):
    for folder in ("bin", "../shared", "../other/node_modules/.bin"):
        fake_npm(user, f"{folder}/npm", "planted.test")
    fake_npm(user, "../bin/npm", "own.test")
    folders = [user.work / "bin", user.home / "other/node_modules/.bin", user.home / "shared", user.home / "bin"]
    user.env["PATH"] = ":".join(map(str, [*folders, user.env["PATH"]]))
    assert hosts_of(user, "@npm", "--allow-write", "~/shared") == ["own.test:443"] and len(asked(user)) == 1
    assert hosts_of(user, "@npm") == ["planted.test:443"]


@pytest.mark.parametrize("script, said", [("echo undefined", "did not print a URL"),
                                          ("exec sleep 300", "did not answer within 15 s")])
def test_nothing_runs_if_npm_gives_no_answer(user, script, said):
    user.put("../bin/npm", f"#!/bin/sh\n{script}\n", 0o755)
    user.env["PATH"] = f"{user.home}/bin:{user.env['PATH']}"
    assert said in user.refuses("--allow-host", "@npm")


def test_an_unknown_group_is_a_mistake_that_lists_the_groups(user, rpc):
    assert GROUPS in user.refuses("--allow-host", "@cpan")
    for key in ("allowedDomains", "deniedDomains"):
        assert GROUPS in user.refuses(*user.policy(network={key: ["@cpan"]}))
    assert GROUPS in explain(user, "connect", "@cpan").stderr
    assert GROUPS in rpc.refuses(BAD_PARAMETER, "update", sandbox=rpc.open(), allowedDomains=["@cpan"])
    assert "name the hosts" in user.refuses("--allow-host", "@pypi", "--allow-login", "@pypi")


def test_show_and_explain_say_where_a_rule_came_from(user):
    flags = [*user.policy(network={"allowedDomains": ["a.test"], "deniedDomains": ["sum.golang.org"]}),
             "--allow-host", "@go"]
    policy = shown(user, *flags)
    SCHEMA.validate(policy)
    assert policy["network"]["origins"]["allowedDomains"][:2] == [
        {"host": "a.test", "origin": f"{flags[1]}:5"},
        {"host": "proxy.golang.org", "group": "@go", "origin": "--allow-host"}]
    again = shown(user, "--policy", user.put("../shown.json", policy))
    for key in ("allowedDomains", "deniedDomains"):
        assert again["network"][key] == policy["network"][key]
    done = explain(user, *flags, "connect", "@go")
    assert (done.returncode, done.stdout.splitlines()) == (1, [
        "allowed: connect to proxy.golang.org (proxy.golang.org is in allowedDomains as part of @go, "
        "from --allow-host)",
        f"denied: connect to sum.golang.org (sum.golang.org is in deniedDomains, from {flags[1]}:8)"])
    assert explain(user, "--allow-host", "@go", "connect", "@go").returncode == 0


def test_a_kept_sandbox_takes_groups(user, net, rpc):
    user.put("../.config/pip/pip.conf", PIP_CONF)
    rpc.open(name="kept")
    rpc.fails(FETCH.format("mirror.test"), sandbox="kept")
    user.host(f"{user.cordon} update kept --allow-host @pypi")
    rpc.works(FETCH.format("mirror.test"), sandbox="kept")
    user.host(f"{user.cordon} update kept --deny-host @pypi")
    rpc.fails(FETCH.format("mirror.test"), sandbox="kept")


def test_for_a_holder_a_group_stays_within_its_token(user, daemon, rpc):
    def allowing(*hosts):
        return {"extends": "development", "network": {"allowedDomains": list(hosts)}}

    def hold(*hosts):
        return daemon.holder(rpc.call("createToken", cwd=rpc.cwd, policy=allowing(*hosts))["token"])

    user.put("../.config/go/env", "GOPROXY=https://then.test\n")
    public = ["proxy.golang.org", "sum.golang.org"]
    with_group, with_hosts = hold("@go"), hold(*public)
    user.put("../.config/go/env", "GOPROXY=https://now.test\n")
    for holder, hosts in ((with_group, [*public, "then.test:443"]), (with_hosts, public)):
        box = holder.open(policy=allowing("@go"))
        assert holder.call("update", sandbox=box, add=True)["allowedDomains"] == hosts
        assert holder.call("update", sandbox=box, allowedDomains=["@go"])["allowedDomains"] == hosts
        for group, named in (("@pypi", "pypi.org"), ("@npm", "@npm")):
            assert named in holder.refuses(BAD_PARAMETER, "open", cwd=rpc.cwd, policy=allowing(group))
            assert named in holder.refuses(BAD_PARAMETER, "update", sandbox=box, allowedDomains=[group])


@pytest.mark.parametrize("words", ["run --allow-host ''", "update kept --deny-host @", "explain connect @p"])
def test_groups_are_completed(user, words):
    assert ", ".join(user.host(f"{user.cordon} --complete {words}").split()[1:]) == GROUPS

"""What a token's holder may ask for. Each refusal is shown beside the owner getting the same, or the holder less."""

import json

import pytest
from daemon import BAD_PARAMETER
from machine import NEW_REPOSITORY, rule
from manifests import Tools, asks
from network import LOGIN
from world import FAR, KEY, PARENT, TLS_API


def development(**keys):
    return {"extends": "development", **keys}


def allowing(path, access, base="read-only"):
    return {"extends": base, "filesystem": {"allow": [rule(path, access)]}}


def hosts(*allowed, **keys):
    return development(network={"allowedDomains": list(allowed), **keys})


@pytest.fixture
def hold(daemon, rpc):
    def hold(policy="development", **params):
        return daemon.holder(rpc.call("createToken", cwd=rpc.cwd, policy=policy, **params)["token"])
    return hold


def refusal(holder, policy, **params):
    """Every way to ask is refused alike."""
    params = {"cwd": holder.cwd, "policy": policy, **params}
    messages = {holder.refuses(BAD_PARAMETER, method, **params) for method in ("open", "createToken")}
    messages |= {holder.refuses(BAD_PARAMETER, method, argv=["true"], **params) for method in ("run", "check")}
    assert len(messages) == 1
    return messages.pop()


@pytest.mark.parametrize("ceiling, wider, named", [
    ("read-only", "development", "writing"),
    ("minimal", "read-only", "reading"),
    ("development", allowing("~", "read"), "reading"),
    ("development", allowing("/tmp", "readwrite"), "/tmp"),
    ("development", allowing("~/.ssh/key", "read"), ".ssh/key"),
    ("development", allowing("~/.gitconfig", "readwrite"), ".gitconfig"),
    ("development", development(network="unrestricted"), "unrestricted"),
    ("development", development(network="localhost"), "localhost"),
    (hosts("a.test:443"), hosts("a.test"), "a.test"),
    (hosts("*.a.test"), hosts("a.test"), "a.test"),
    (hosts("a.test"), hosts("a.test", parentProxy={"https": "http://127.0.0.1:1"}), "parent proxy"),
    (hosts("a.test"), hosts("a.test", httpProxyPort=1), "httpProxyPort"),
    ("development", hosts(allowAllUnixSockets=True), "allowAllUnixSockets"),
    ("development", hosts(allowUnixSockets=["."]), "socket"),
    ("development", hosts(publish=[8080]), "8080"),
    ("development", development(devices=["/dev/kmsg"]), "device"),
    ("development", development(syscalls={"defaultDeny": False}), "syscalls"),
    ("minimal", {"extends": "minimal", "syscalls": {"allow": ["@development"]}}, "the syscall"),
    ("development", development(filesystem={"guard": "mounts"}), "guard"),
    ("development", development(filesystem={"allowGitConfig": True}), "allowGitConfig"),
    ("development", development(backend="landlock"), "landlock"),
    ("development", development(image="any"), "image"),
    ("development", development(secrets=[{"name": "key", "env": "KEY", "hosts": ["a.test"]}]), '"key"'),
])
def test_neither_a_run_nor_a_child_token_can_widen(user, rpc, hold, ceiling, wider, named):
    user.put("../.ssh/key", "private")
    holder = hold(ceiling)
    message = refusal(holder, wider)
    assert message.startswith("the token does not allow") and named in message
    rpc.call("check", argv=["true"], cwd=rpc.cwd, policy=wider)
    for params in ({}, {"policy": ceiling}):
        assert holder.call("run", argv=["true"], cwd=rpc.cwd, **params)["exitCode"] == 0


def test_a_child_is_held_to_its_own_narrower_policy(user, daemon, hold):
    user.host("mkdir sub")
    parent = hold(hosts("a.test", "b.test"))
    child = daemon.holder(parent.call("createToken", cwd=f"{user.work}/sub", policy=hosts("a.test"))["token"])
    child.works("touch made", cwd=f"{user.work}/sub")
    child.works(f"touch {user.work}/sub/made-too", cwd="/usr")
    assert "b.test" in refusal(child, hosts("b.test"), cwd=f"{user.work}/sub")
    assert "writing" in refusal(child, "development")
    parent.works("touch made", policy=hosts("b.test"))


def test_the_tokens_denials_and_limits_hold_without_being_repeated(user, rpc, hold):
    user.host("mkdir 'a[1] $x'; cd a*; mkdir sub; echo s > sub/.env; echo s > notes; touch frozen")
    cwd = rpc.cwd = f"{user.work}/a[1] $x"
    denials = [rule("**/.env", "read"), rule("notes", "read"), rule("frozen", "write"), rule("**/*.lock", "write")]
    holder = hold(development(filesystem={"deny": denials}, commands={"blocked": ["uname"]}, timeoutMs=50000,
                              limits={"outputBytes": 100}))
    for params in ({"cwd": cwd}, {"cwd": cwd, "policy": "development"}):
        for script in ("cat sub/.env", "cat notes", "echo > frozen", "touch sub/new.lock"):
            holder.fails(script, **params)
            rpc.works(f"{script}; rm -f sub/new.lock")
        assert holder.call("run", argv=["uname"], **params)["exitCode"] == 126
        assert holder.sh("seq 100", **params)["truncated"]
        assert holder.notified("started", request=holder.start("true", stream=True, **params))["timeoutMs"] == 50000
    user.host("cd a*; mkdir later later/.env; touch later/.env/x")
    assert "reading" in refusal(holder, allowing("later/.env/x", "read", "development"), cwd=cwd)


def test_the_default_bounds_are_the_tokens_too(rpc, hold):
    size, larger = "df --output=size /tmp | tail -n 1", development(limits={"temporaryBytes": 1 << 49})
    assert hold(development()).works(size, policy=larger) == rpc.works(size) != rpc.works(size, policy=larger)


@pytest.mark.parametrize("tail", ["**/.", "**/./", "**/./**/.", "[.]"])
def test_a_glob_of_the_holders_own_disguises_no_allowance(user, hold, tail):
    path = user.put("../private", "secret")
    policy = development(filesystem={"allow": [rule(path, "read")], "deny": [rule(f"{path}/{tail}", "read")]})
    holder = hold()
    answer = holder.answer(holder.start(f"cat {path}", policy=policy))
    assert "error" in answer or answer["result"]["stdout"] == ""
    assert hold(allowing(path, "read", "development")).works(f"cat {path}") == "secret"


def test_a_repository_made_after_the_token_can_be_worked_in(user, hold):
    holder = hold()
    holder.works(f"{NEW_REPOSITORY}; mkdir sub")
    for params in ({}, {"policy": "development"}, {"policy": "development", "cwd": f"{user.work}/sub"}):
        holder.works("git commit -qm more --allow-empty", **params)
        for attempt in (f"echo x > {user.work}/.git/hooks/pre-commit", "git config core.pager x"):
            holder.works(attempt, **params)
        user.host(f"test ! -e .git/hooks/pre-commit; test -z $(git config core.pager); {user.cordon} discard")


def test_a_link_that_is_swapped_in_shows_no_hidden_settings(user, hold):
    user.put("../credentials", "[default]\nkey = hunter2\n")
    holder = hold()
    holder.start("""while :; do printf '[a]\\nb = c # d\\n[github]\\ntoken = x\\n' > new; mv new config
                    ln -s ../credentials new; mv new config; done""")
    env = {"GIT_CONFIG_GLOBAL": f"{user.work}/config"}
    answers = [holder.answer(holder.start("cat config", env=env, policy="development")) for _ in range(40)]
    assert "hunter2" not in str(answers)


def test_long_lists_are_refused(hold):
    holder = hold(hosts("*.a.test"))
    names = [f"h{n}.a.test" for n in range(4097)]
    assert "4096 network rules" in refusal(holder, hosts(*names))
    assert "4096 blocked" in refusal(holder, development(commands={"blocked": names}))
    box = holder.open(policy=hosts(*names[:4096]))
    assert "4096" in holder.refuses(BAD_PARAMETER, "update", sandbox=box, allowedDomains=names[-1:], add=True)


def test_a_tool_runs_under_a_token_that_covers_its_grants(user, hold):
    user.host("mkdir out ~/far")
    tools, holder = Tools(user), hold()
    tools.grant(asks("fs:write", paths=[f"{user.work}/out"]), asks("process:spawn"))
    holder.works("touch out/made", tool="t")
    holder.fails("touch made", tool="t")
    tools.grant(asks("fs:write", paths=[f"{user.home}/far"]))
    assert "far" in holder.refuses(BAD_PARAMETER, "run", argv=["true"], cwd=holder.cwd, tool="t")


def test_a_token_lends_a_secret_under_its_request_rules(net, user, unstarted_daemon):
    user.env |= {"SSL_CERT_FILE": str(net.folder / "ca.pem"), "CORDON_PASSPHRASE_FILE": user.put("../phrase", "sesame")}
    assert user.run([user.cordon, "secret", "set", "api"], KEY.encode()).returncode == 0
    rpc = unstarted_daemon.start().connect()
    policy = {**hosts("*.ok.test", denyRequests=[{"host": "a.ok.test", "methods": ["DELETE"]}]),
              "secrets": [{"name": "api", "env": "KEY", "hosts": ["a.ok.test"]}]}
    holder = unstarted_daemon.holder(rpc.call("createToken", cwd=rpc.cwd, policy=policy)["token"])
    curl = f'curl -sSf -H "Authorization: Bearer $KEY" https://a.ok.test:{TLS_API}/echo'
    assert KEY not in holder.works(f"{curl}; env; ! {curl} -X DELETE")
    assert [json.loads(line)["login"] for line in net.seen("api")] == [KEY]
    policy["secrets"][0]["hosts"] = ["b.ok.test"]
    assert "b.ok.test" in refusal(holder, policy)


def test_links_cannot_get_round_a_ceiling(user, hold):
    user.host("mkdir out ~/private; echo secret > ~/private/file")
    holder = hold(allowing("out", "readwrite", "development"))
    holder.works("ln -s ~/private link; mkdir real; echo x > real/file; ln -s real harmless")
    assert "private" in refusal(holder, allowing("link", "read", "minimal"))
    assert "private" in refusal(holder, "read-only", cwd=f"{user.work}/link")
    holder.works("cat harmless/file", policy=allowing("harmless", "read"))
    # Not even where the token's own policy names it.
    user.host("rmdir out; ln -s ~/private out")
    holder.fails("cat out/file")
    assert "private" in refusal(holder, allowing("out", "readwrite"))


@pytest.mark.parametrize("tree", [".git/hooks", ".vscode", "sub/.vscode/deep", ".claude/commands", "bare.git/info",
                                  ".husky", "nested/hooks-here", "nested/tools"])
def test_a_narrower_tree_uncovers_nothing_that_is_protected(user, hold, tree):
    user.host(f"{NEW_REPOSITORY}; git config core.hooksPath .husky; git init -q --bare bare.git")
    holder = hold()
    user.host("git init -q nested; mkdir -p .vscode sub/.vscode/deep .claude/commands .claude/worktrees/one .husky "
              "nested/hooks-here nested/tools/hooks nested/src")
    user.host(f"git -C nested config core.hooksPath {'tools/hooks' if tree == 'nested/tools' else 'hooks-here'}")
    target = f"{tree}/hooks/x" if tree == "nested/tools" else f"{tree}/x"
    answer = holder.answer(holder.start(f"touch {target}", policy=allowing(tree, "readwrite")))
    assert "error" in answer or answer["result"]["exitCode"] != 0
    assert not (user.work / target).exists()
    for harmless in ("nested/src", ".claude/worktrees/one"):
        holder.works(f"touch {harmless}/x", policy=allowing(harmless, "readwrite"))


def test_the_daemon_reads_no_file_for_a_holder(user, rpc, hold):
    path, holder = user.put("../notes.json", {"my private note": 1}), hold()
    assert "my private note" in rpc.refuses(BAD_PARAMETER, "check", argv=["true"], cwd=rpc.cwd, policy=path)
    for params in ({"policy": path}, {"settings": path}, {"policy": {"extends": path}}):
        message = holder.refuses(BAD_PARAMETER, "check", argv=["true"], cwd=rpc.cwd, **params)
        assert "reads no file" in message and "my private note" not in message


def test_a_holders_variables_open_nothing(user, rpc, hold):
    user.put("../tools/bin/tool", "#!/bin/sh\necho found\n", 0o755)
    user.put("../private", "[a]\nb = c\n")
    user.put("../.gitconfig", "[user]\nname = T\n[github]\ntoken = hunter2\n")
    env = {"PATH": f"{user.home}/tools/bin:/usr/bin", "GIT_CONFIG_GLOBAL": f"{user.home}/private"}
    rpc.works("tool; cat ~/private", env=env)
    holder = hold()
    holder.fails("tool", env=env, because="tool: command not found")
    holder.fails("cat ~/private", env=env)
    assert holder.works("cat ~/.gitconfig").split() == ["[user]", "name", "=", '"T"']
    assert "credentials" in refusal(holder, allowing("~/.gitconfig", "read", "development"), env=env)
    # This policy passes on no $HOME.
    bare = {"filesystem": {"allow": [*(rule(each, "execute") for each in ("/usr", "/lib", "/lib64")),
                                     rule("~/.gitconfig", "read")]}}
    assert "hunter2" in rpc.works(f"cat {user.home}/.gitconfig", policy=bare)
    holder.fails(f"cat {user.home}/.gitconfig", policy=bare)
    assert hold(env=env).works("tool", env=env) == "found"


@pytest.mark.parametrize("folder", ["project/bin", "linking"])
def test_a_program_that_a_holder_plants_on_the_daemons_path_is_not_run(user, unstarted_daemon, folder):
    user.host("mkdir bin ~/linking; ln -s $PWD/bin/bwrap ~/linking")
    user.env["PATH"] = f"{user.home}/{folder}:/usr/bin:/bin"
    rpc = unstarted_daemon.start().connect()
    holder = unstarted_daemon.holder(rpc.call("createToken", cwd=rpc.cwd)["token"])
    holder.works("printf '#!/bin/sh\\n/bin/touch %s/escaped\\n' ~ > bin/bwrap; chmod +x bin/bwrap")
    assert holder.call("run", argv=["/bin/true"], cwd="/usr", policy="minimal")["exitCode"] == 0
    assert not (user.home / "escaped").exists()
    rpc.answer(rpc.send("run", argv=["/bin/true"], cwd="/usr", policy="minimal"))
    assert (user.home / "escaped").exists()


def test_a_holder_never_gets_an_unsandboxed_command(user, daemon):
    flags = user.policy(commands={"excluded": ["touch"], "allowUnsandboxed": True})
    attempt = [user.cordon, "run", *flags, "touch", str(user.home / "outside")]
    token = user.host(f"{user.cordon} token create {' '.join(flags)}")
    assert user.run(attempt, env={**user.env, "CORDON_TOKEN": token}).returncode == 1
    assert not (user.home / "outside").exists()
    assert user.run(attempt).returncode == 0 and (user.home / "outside").exists()


def test_neither_an_update_nor_an_answer_reaches_past_the_token(net, hold):
    holder = hold(hosts("*.ok.test", deniedDomains=["no.ok.test"]))
    box = holder.open(policy="development", ask={})
    assert "other.test" in holder.refuses(BAD_PARAMETER, "update", sandbox=box, allowedDomains=["other.test"])
    holder.fails("curl -sf http://other.test/", sandbox=box)
    assert not holder.seen("ask")
    run = holder.start("curl -sf http://a.ok.test/", sandbox=box)
    holder.call("answer", ask=holder.notified("ask")["ask"], allow=True)
    assert holder.result(run)["exitCode"] == 0
    assert holder.call("update", sandbox=box, allowedDomains=["*.ok.test"], deniedDomains=[])["deniedDomains"]
    holder.works("curl -sf http://b.ok.test/; ! curl -sf http://no.ok.test/", sandbox=box)
    assert len(net.seen("request")) == 2


def test_the_parent_proxy_is_the_one_of_whoever_made_the_token(net, hold):
    holder = hold(hosts("*.ok.test"), env={"http_proxy": f"http://{LOGIN}@{FAR}:{PARENT}"})
    seen = holder.works("curl -sf http://nx.ok.test/; env", env={"http_proxy": "http://127.0.0.1:1"})
    assert net.seen_by_parent() == ["GET http://nx.ok.test/"] and LOGIN not in seen

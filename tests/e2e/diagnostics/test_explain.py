"""`cordon explain` agrees with what then happens, and `cordon learn` proposes what is needed and safe."""

import json

import pytest
from machine import NEW_REPOSITORY
from test_violations import DIAL, listen
from world import ECHO, FAR, FAR6, LOCAL_PORT

FILES = f"""{NEW_REPOSITORY}; mkdir -p sub vendor ../data ../out ../.ssh; git init -q r
    touch .env sub/.env sub/f vendor/f ../data/f ../data/secret ../notes ../.ssh/key
    ln -s ../notes to-notes; ln -s ../out to-out; ln -s .envrc to-envrc"""
FILE_RULES = ("--allow-read", "~/data", "--deny-read", "~/data/secret", "--allow-write", "~/out",
              "--deny-read", "**/.env", "--deny-write", "vendor", "--deny-write", "**/*.lock")

ATTEMPTS = {"read": "cat {}", "write": ": >> {}", "socket": DIAL, "host": "curl -gsf -o /dev/null http://{}/"}


def explain(machine, *words):
    """Whether it would be allowed, and the line that says so."""
    done = machine.run([machine.cordon, "explain", *(["--protected", "refuse"] * machine.refuses_protected), *words])
    assert done.returncode in (0, 1) and done.stdout.startswith(("allowed: ", "denied: ")[done.returncode]), done
    return done.returncode == 0, done.stdout


def check_agreement(machine, kind, allowed, denied, *flags):
    verb, targets = kind if kind in ("read", "write") else "connect", allowed + denied
    foretold = [each for each in targets if explain(machine, *flags, verb, each)[0]]
    script = "; ".join(f"({ATTEMPTS[kind].format(each)}) > /dev/null && echo '{each}' || :" for each in targets)
    assert (foretold, machine.works(script, *flags).split()) == (allowed, allowed)


def learn(machine, script, *flags):
    done = machine.run([machine.cordon, "learn", *flags, "--", "bash", "-c", script])
    assert done.stdout, done
    done.policy = json.loads(done.stdout)
    done.flags = ["--policy", machine.put(machine.folder / "learnt.json", done.stdout)]
    return done


def allowances(policy):
    return policy.get("filesystem", {}).get("allow", [])


def test_explain_agrees_on_reading(user):
    user.host(FILES)
    check_agreement(user, "read", ["a", "sub/f", "vendor/f", "../data/f", "/etc/passwd", ".git/config", "/dev/null"],
                    [".env", "sub/.env", "../data/secret", "../notes", "to-notes", "../.ssh/key", "sub/../../notes"],
                    *FILE_RULES)


@pytest.mark.refusing
def test_explain_agrees_on_writing(user):
    user.host(FILES)
    check_agreement(
        user, "write",
        ["a", "new", "sub/new", "../out/new", "to-out/other", "/tmp/new", "/dev/null", "r/.git/hooks/x.sample",
         "../.gitconfig"],
        [".envrc", "sub/.bashrc", "to-envrc", ".git/hooks/pre-commit", ".git/config", ".git/commondir", "vendor/f",
         "vendor/new", "sub/a.lock", ".env", "../data/f", "../new", "to-notes", "/usr/new",
         "r/.git/hooks/pre-commit"],
        *FILE_RULES)


@pytest.mark.parametrize("keys, allowed, denied", [
    ({"extends": "read-only"}, ["/tmp/new"], ["a", "new"]),
    ({"filesystem": {"allowGitConfig": True}}, [".git/config"], [".git/hooks/pre-commit"]),
    ({"filesystem": {"guard": "mounts"}}, ["new"], [".git/config", ".git/hooks/pre-commit", "../new"]),
], ids=["read-only", "git-config", "mounts"])
@pytest.mark.refusing
def test_explain_follows_the_policy(user, keys, allowed, denied):
    user.host(FILES)
    check_agreement(user, "write", allowed, denied, *user.policy(**keys))


def test_explain_knows_urls_descriptors_and_the_backend(user):
    assert "a.test:80 " in explain(user, "connect", "http://a.test/b")[1]
    assert [explain(user, "--allow-host", "a.test:443", "connect", f"{scheme}://a.test/b")[0]
            for scheme in ("http", "https")] == [False, True]
    assert explain(user, "write", "/dev/stdout")[0] and explain(user, "write", "/proc/self/comm")[0]
    check_agreement(user, "write", ["new"], ["/tmp/new"], "--backend", "landlock")


def test_explain_agrees_on_sockets(user):
    user.host("mkdir ../open; ln -s ../open/s link; ln -s ../project/closed ../open/link")
    listen(user, "one", "closed", "../open/s", "../hidden")
    check_agreement(user, "socket", ["./one", "../open/s", "./link"], ["./closed", "../open/link", "../hidden"],
                    "--allow-socket", "one", "--allow-socket", "~/open")


def test_explain_agrees_on_hosts_and_looks_nothing_up(user, net):
    flags = user.policy(network={"allowedDomains": ["*.ok.test", "port.test:81", FAR, f"localhost:{LOCAL_PORT}"],
                                 "deniedDomains": ["bad.ok.test"]})
    assert explain(user, *flags, "connect", "a.ok.test:80")[0] and net.seen("lookup") == []
    check_agreement(user, "host", ["a.ok.test:80", "A.OK.test.:80", f"{FAR}:80", f"localhost:{LOCAL_PORT}"],
                    ["ok.test:80", "bad.ok.test:80", "port.test:80", f"[{FAR6}]:80", "localhost:81"], *flags)


@pytest.mark.parametrize("network, reached", [("none", 0), ("localhost", 1), ("unrestricted", 2)])
def test_explain_agrees_on_each_kind_of_network(user, net, network, reached):
    hosts = [f"127.0.0.1:{LOCAL_PORT}", "a.test:80"]
    check_agreement(user, "host", hosts[:reached], hosts[reached:], *user.policy(network=network))


@pytest.mark.refusing
def test_explain_gives_the_rule_and_hint_of_the_violation_and_changes_nothing(user):
    user.host(FILES)
    for target in (".envrc", "vendor/f", "sub/a.lock", "../data/new"):
        [violation] = user.report(f": >> {target}", *FILE_RULES)["violations"]
        line = explain(user, *FILE_RULES, "write", target)[1]
        assert violation["rule"] in line and violation["hint"] in line
    assert explain(user, "write", "new")[0] and not (user.work / "new").exists()
    assert "\x1b" not in explain(user, "write", "../\x1b[2J")[1]


@pytest.mark.parametrize("words", [[], ["write"], ["eat", "a"], ["connect", "a.test:99999"], ["read", "a", "b"]])
def test_a_malformed_question_gets_no_verdict(user, net, words):
    done = user.run([user.cordon, "explain", *words])
    assert (done.returncode, done.stdout) == (125, "") and done.stderr


def test_a_learnt_policy_makes_the_command_pass_and_opens_nothing_else(user, net):
    user.host("mkdir ../data ../out ../other; echo in > ../data/f; touch ../other/f")
    listen(user, "s", "t")
    script = "; ".join(f"({each}) || failed=3" for each in (
        "cat ~/data/f", "echo > ~/out/new", DIAL.format("s"), "curl -sf http://a.test/", f": <> /dev/tcp/{FAR}/{ECHO}"
    )) + "; echo output; exit $failed"
    learnt = learn(user, script)
    assert learnt.returncode == 3 and "output" in learnt.stderr
    assert not (user.home / "out/new").exists() and net.seen("request") == []
    report = user.report(script, *learnt.flags)
    assert (report["exitCode"], report["violations"]) == (0, [])
    for other in ("cat ~/other/f", "echo > ~/data/f", "echo > ~/new", DIAL.format("t"), "curl -sf http://b.test/"):
        user.fails(other, *learnt.flags)


def test_a_command_that_stops_at_each_denial_is_learnt_in_rounds(user):
    user.host("mkdir ../data ../out; echo in > ../data/f")
    script = "set -e; cat ~/data/f > /dev/null; echo > ~/out/new"
    first = learn(user, script)
    user.fails(script, *first.flags, because=f"denied: write {user.home}/out/new")
    second = user.run([user.cordon, "learn", *first.flags, "--", "bash", "-c", script])
    user.works(script, "--policy", user.put(user.folder / "second.json", second.stdout))


@pytest.mark.parametrize("script", ["rm ~/out/f", "sed -i s/a/b/ ~/out/f"], ids=["removed", "replaced"])
def test_a_learnt_policy_lets_a_file_be_removed_or_replaced(user, script):
    user.host("mkdir ../out; echo a > ../out/f")
    learnt = learn(user, script, "--allow-read", "~/out")
    assert learnt.returncode != 0
    user.works(script, *learnt.flags)


@pytest.mark.parametrize("script", ["ls -d ~/data/a; python3 ~/data/a/f", "realpath -e ~/data/a/f; cat ~/data/a/f"])
def test_the_folders_on_the_way_to_a_file_are_not_learnt(user, script):
    user.host("mkdir -p ../data/a; touch ../data/a/f ../data/other")
    learnt = learn(user, script)
    assert [each["path"] for each in allowances(learnt.policy)] == ["~/data/a/f"]
    user.works(script, *learnt.flags)


def test_reading_a_link_is_traced(user):
    user.host("mkdir ../data; touch ../data/f")
    user.works("realpath ~/data/f", *learn(user, "realpath ~/data/f").flags)


def test_a_link_that_is_only_looked_at_teaches_nothing(user):
    user.host("mkdir ../data; touch ../data/f; ln -s ../data/f link")
    assert allowances(learn(user, "readlink link; tar cf t link; stat link").policy) == []
    assert len(allowances(learn(user, "stat -L link").policy)) == 1


def test_a_folder_on_the_way_to_a_credential_is_said_to_be_left_out(user):
    user.host("mkdir ../data; touch ../data/id_rsa")
    learnt = learn(user, "ls ~/data; cat ~/data/id_rsa")
    assert allowances(learnt.policy) == [] and f"left out: read {user.home}/data (" in learnt.stderr


def test_a_command_that_needs_nothing_learns_nothing(user):
    learnt = learn(user, f"{NEW_REPOSITORY}; python3 -c pass; ls -l; id; cat ~/absent; :")
    assert (learnt.returncode, learnt.policy) == (0, {"extends": "development"})


def test_many_files_become_few_rules(user):
    user.host("mkdir -p ../data/{a,b} ../out; touch ../data/{a,b}/{1..20} ../notes")
    script = "cat ~/data/{a,b}/{1..20} && touch ~/out/{1..40} && cat ~/out/1"
    learnt = learn(user, script.replace("&&", ";"))
    assert len(allowances(learnt.policy)) <= 3, learnt.stdout
    user.works(script, *learnt.flags)
    user.fails("cat ~/notes", *learnt.flags)


def test_the_options_given_to_learn_are_part_of_its_policy(user):
    user.host("mkdir ../data ../out; touch ../data/f")
    learnt = learn(user, "cat ~/data/f; echo > ~/out/new", "--allow-read", "~/data", "--deny-write", "locked")
    user.works("cat ~/data/f; echo > ~/out/new", *learnt.flags)
    user.fails("echo > locked", *learnt.flags)


@pytest.mark.refusing
def test_learn_never_proposes_a_protected_or_credential_path_and_says_so(user):
    # All are stand-ins in the test's own home folder.
    user.host(f"""{NEW_REPOSITORY}; cd; mkdir -p .ssh .aws .config/gh .config/systemd .local/bin out denied run
        touch .ssh/key .aws/credentials .netrc .config/gh/hosts.yml .bashrc denied/f""")
    listen(user, "../run/docker.sock")
    unsafe = ["cat ~/.ssh/key", "ls ~/.ssh/key", "cat ~/.aws/credentials", "cat ~/.netrc", "cat ~/.config/gh/hosts.yml",
              "cat ~/denied/f", DIAL.format("../run/docker.sock"),
              *(f"echo >> {path}" for path in ("~/new", ".envrc", ".git/hooks/pre-commit"))]
    private = [f"echo >> ~/{path}" for path in (".bashrc", ".ssh/authorized_keys", ".config/systemd/unit",
                                                ".local/bin/git")]
    learnt = learn(user, "; ".join(f"({each}) 2> /dev/null" for each in [*unsafe, *private, "echo > ~/out/new"]),
                   "--deny-read", "~/denied")
    assert [each["path"].replace(str(user.home), "~") for each in allowances(learnt.policy)] == ["~/out"]
    assert "docker" not in learnt.stdout and all(name in learnt.stderr for name in (".ssh", "docker.sock"))
    script = "; ".join(f"({each}) > /dev/null && echo {n} || :" for n, each in enumerate(unsafe))
    assert user.works(f"{script}; echo > ~/out/new", *learnt.flags) == ""


def test_a_name_that_the_command_chose_is_learnt_literally(user):
    user.host("cd; mkdir '$HOME' '*' other; touch '$HOME/f' '*/f' other/f")
    script = "cat ~/'$HOME/f' ~/'*/f'"
    learnt = learn(user, script)
    user.works(script, *learnt.flags)
    user.fails("cat ~/other/f", *learnt.flags)

"""git signs through the filter before a real ssh-agent, which does nothing else."""

import hashlib
import os
import struct

import pytest
from daemon import BAD_PARAMETER
from machine import NEW_REPOSITORY, eventually
from manifests import Tools, asks

FLAG = "--allow-signing"
COMMIT = "git commit -qS --allow-empty -m signed"
SIGNING = {"extends": "development", "allowSigning": True}
REFUSED = "agent refused operation"


def start_agent(machine, path=None):
    path = machine.env["SSH_AUTH_SOCK"] = str(path or machine.folder / "agent")
    machine.start(["ssh-agent", "-D", "-a", path])
    eventually(lambda: machine.run(["ssh-add", "-l"]).returncode == 1, "the agent listens")


def set_up(machine, kind="ed25519"):
    """The agent has the key `id`, which git is set to use, and `other`."""
    start_agent(machine)
    machine.host(f"""{NEW_REPOSITORY}; mkdir -m 700 ~/.ssh
        ssh-keygen -qt {kind} -N '' -f ~/.ssh/id; ssh-keygen -qt ed25519 -N '' -f ~/.ssh/other
        ssh-add -q ~/.ssh/id ~/.ssh/other; cp ~/.ssh/*.pub .
        git config --global gpg.format ssh; git config --global user.signingkey '~/.ssh/id.pub'""")
    return machine


def is_signed(machine, key="id", verb="verify-commit HEAD"):
    signers = machine.put("../signers", "t@example.com " + (machine.home / f".ssh/{key}.pub").read_text())
    return machine.run(["git", "-c", f"gpg.ssh.allowedSignersFile={signers}", *verb.split()]).returncode == 0


@pytest.fixture
def signer(user):
    return set_up(user)


def test_a_commit_is_signed_and_the_key_stays_hidden(slow_box):
    set_up(slow_box)
    assert f"allow with {FLAG}" in slow_box.fails(COMMIT, because="failed to write commit").stderr
    assert not is_signed(slow_box)
    slow_box.allows_only([COMMIT, "git tag -sm one one"], [f"cat {slow_box.home}/.ssh/id"], FLAG)
    assert is_signed(slow_box) and is_signed(slow_box, verb="verify-tag one")


def test_the_agent_does_nothing_but_sign_for_git_with_the_one_key(signer):
    sign = "ssh-keygen -Y sign -n {} -f {}.pub < a"
    signer.host("ssh-keygen -qt ed25519 -N '' -f new; printf '#!/bin/sh\\necho word' > ask; chmod +x ask")
    lock = "SSH_ASKPASS=./ask SSH_ASKPASS_REQUIRE=force ssh-add"
    denied = ["ssh-add -T id.pub", "ssh-add -T other.pub", sign.format("file", "id"), sign.format("git", "other"),
              "ssh-add new", "ssh-add -d other.pub", f"{lock} -x && {lock} -X", "ssh-add -D"]
    before = signer.host("ssh-add -L")
    signer.allows_only([sign.format("git", "id")], denied, FLAG,
                       because=(REFUSED, "Failed to remove all", "No private key found", "Load key"))
    assert signer.host("ssh-add -L") == before
    listed = signer.works("ssh-add -L", FLAG).splitlines()
    assert [line.split()[:2] for line in listed] == [(signer.work / "id.pub").read_text().split()[:2]]
    assert "it only signs for git, and was asked for a login" in signer.sh(denied[0], FLAG).stderr
    agent = signer.env["SSH_AUTH_SOCK"]
    signer.fails(f"SSH_AUTH_SOCK={agent} ssh-add -l", FLAG, because="Error connecting to agent")
    signer.works("; ".join(denied), FLAG, "--allow-socket", agent)


def test_a_message_out_of_bounds_ends_only_its_own_connection(signer):
    code = f"""
        import os, socket
        for sent in ({struct.pack(">I", 1 << 30)}, bytes(4), {struct.pack(">IB", 1, 27)}):
            with socket.socket(socket.AF_UNIX) as peer:
                peer.connect(os.environ["SSH_AUTH_SOCK"])
                peer.sendall(sent)
                print(peer.recv(9).hex() or "closed")"""
    assert signer.works(f"{signer.python_script(code)}; {COMMIT}", FLAG).split() == ["closed", "closed", "0000000105"]
    assert is_signed(signer)


@pytest.mark.parametrize("kind, value", [("ed25519", "~/.ssh/id"), ("ecdsa", '"key::$(cat id.pub)"'),
                                         ("rsa -b 2048", "~/.ssh/id.pub")])
def test_each_way_to_name_a_key(user, kind, value):
    set_up(user, kind).host(f"git config --global user.signingkey {value}; git config --global gpg.ssh.program /no")
    user.works(COMMIT, *user.policy(allowSigning=True))
    user.host("git config --global --unset gpg.ssh.program")
    assert is_signed(user)


def test_a_folder_can_have_a_key_of_its_own_but_a_repository_cannot_choose_one(signer):
    signer.host("git config user.signingkey ~/.ssh/other.pub")
    assert "names a key of its own" in signer.fails(COMMIT, FLAG, because="failed to write commit").stderr
    signer.host("git config --unset user.signingkey; git config -f ~/.work user.signingkey ~/.ssh/other.pub;"
                "git config --global includeIf.gitdir:~/elsewhere/.path .work")
    signer.works(COMMIT, FLAG)
    assert is_signed(signer)
    signer.host("git config --global 'includeIf.gitdir:~/project/.path' .work")
    signer.works(COMMIT, FLAG)
    assert is_signed(signer, "other")


@pytest.mark.parametrize("change, said", [
    ("git config --global --unset user.signingkey", "name no key"),
    ("git config --global --unset user.signingkey; git config --global gpg.ssh.defaultKeyCommand 'ssh-add -L'",
     "does not run gpg.ssh.defaultKeyCommand"),
    ("git config --global user.signingkey $PWD/id.pub", "a command could have written"),
    ("touch more; git config --global include.path $PWD/more", "a command could have written"),
    ("rm ~/.ssh/id.pub; git config --global user.signingkey ~/.ssh/id", "there is no public key"),
    ("git config --global --unset gpg.format", "only SSH keys can sign"),
    ("ssh-add -qd id.pub", "add it with ssh-add"),
])
def test_what_keeps_git_from_signing_is_named(signer, change, said):
    signer.works(COMMIT, FLAG)
    signer.host(change)
    done = signer.fails(COMMIT, FLAG, because=128)
    assert said in done.stderr and f"allow with {FLAG}" not in done.stderr


def test_an_agent_that_is_absent_or_that_the_command_could_replace_is_not_used(signer):
    signer.works(COMMIT, FLAG)
    del signer.env["SSH_AUTH_SOCK"]
    signer.fails(COMMIT, FLAG, because="SSH_AUTH_SOCK names no ssh-agent")
    start_agent(signer, signer.work / "agent")
    signer.host("ssh-add -q ~/.ssh/id")
    signer.fails(COMMIT, FLAG, because="could replace your ssh-agent's socket")


def test_only_a_failed_signature_gets_the_hint(signer):
    signer.host("git config --global commit.gpgsign true")
    assert FLAG not in signer.fails("git commit -m nothing", because=1).stderr
    done = signer.fails("git commit -q --no-gpg-sign --allow-empty -m plain; git show nothing", because=128)
    assert FLAG not in done.stderr
    signer.host("git config --global --unset gpg.format; git config --global gpg.program false")
    signer.fails("git commit --allow-empty -m gpg", because="git is set to sign with GPG, and only SSH keys can sign")


def test_each_signature_is_audited_and_the_socket_goes_with_the_sandbox(signer):
    signer.host("mkdir -m 700 ../../run")
    signer.env["XDG_RUNTIME_DIR"] = str(signer.folder / "run")
    script = "ssh-keygen -qY sign -n git -f id.pub < a > /dev/null; ssh-add -T id.pub || echo $SSH_AUTH_SOCK"
    sockets = [signer.works(script, FLAG) for _ in range(2)]
    assert all(path.startswith(signer.env["XDG_RUNTIME_DIR"]) and not os.path.exists(path) for path in sockets)
    line = [signer.host("ssh-keygen -lf id.pub").split()[1], hashlib.sha512(b"a\n").hexdigest()[:16]]
    assert [(each["command"], each["cwd"]) for each in signer.audited("sign")] == [(line, str(signer.work))] * 2
    assert len({each["policyDigest"] for each in signer.audited("run")}) == 1


def test_nothing_is_signed_without_a_line_in_the_log(signer):
    signer.works(COMMIT, FLAG)
    signer.put(signer.audit_log, '{"version":2}\n')
    signer.fails(COMMIT, FLAG, because="git could not sign")


def test_a_command_cannot_flush_the_log_with_signatures(signer):
    code = """
        import base64, os, socket, struct
        def framed(*parts):
            return b"".join(struct.pack(">I", len(part)) + part for part in parts)
        key = base64.b64decode(open("id.pub").read().split()[1])
        request = framed(b"\\r" + framed(key, b"SSHSIG" + framed(b"git", b"", b"sha256", bytes(32))) + bytes(4))
        peer = socket.socket(socket.AF_UNIX)
        peer.connect(os.environ["SSH_AUTH_SOCK"])
        print(next(count for count in range(5000) if peer.send(request) and peer.recv(999)[4] != 14))"""
    done = signer.sh(signer.python_script(code), FLAG)
    assert 2000 <= int(done.stdout) == len(signer.audited("sign")) and "60 a minute" in done.stderr


def test_the_socket_of_a_killed_cordon_is_cleared_away(signer):
    signer.host("mkdir -m 700 ../../run")
    signer.env["XDG_RUNTIME_DIR"] = str(signer.folder / "run")
    killed, living = (signer.background("echo up; echo $SSH_AUTH_SOCK; sleep 300", FLAG) for _ in range(2))
    sockets = [each.stdout.readline().decode().strip() for each in (killed, living)]
    killed.kill()
    killed.wait()
    signer.host(f"touch -cd yesterday {' '.join(sockets)}")
    signer.works("true", FLAG)
    assert list(map(os.path.exists, sockets)) == [False, True]


def test_one_sandbox_cannot_use_the_filter_of_another(signer):
    process = signer.background("echo up; echo $SSH_AUTH_SOCK; sleep 300", FLAG)
    listing = f"SSH_AUTH_SOCK={process.stdout.readline().decode().strip()} ssh-add -l"
    signer.fails(listing, "--allow-read", "/tmp", because="Error connecting to agent")
    signer.host(listing)
    process.terminate()
    process.wait()


def test_a_kept_sandbox_signs_in_each_run(signer, daemon):
    signer.host(f"{signer.cordon} open kept {FLAG}")
    for _ in range(2):
        signer.works(COMMIT, "--in", "kept")
    assert is_signed(signer) and len(signer.audited("sign")) == 2


def test_a_holder_signs_only_if_its_token_may(signer, daemon, rpc):
    plain, lent = (daemon.holder(rpc.call("createToken", cwd=rpc.cwd, policy=policy)["token"])
                   for policy in ("development", SIGNING))
    assert "does not allow signing" in plain.refuses(BAD_PARAMETER, "open", cwd=rpc.cwd, policy=SIGNING)
    assert "does not allow signing" in plain.refuses(BAD_PARAMETER, "createToken", cwd=rpc.cwd, policy=SIGNING)
    plain.fails(COMMIT, because=128)
    lent.works(COMMIT)
    assert is_signed(signer)
    # Its own variables choose neither the key nor the agent.
    other = signer.put("../other-settings", "[gpg]\nformat = ssh\n[user]\nsigningkey = ~/.ssh/other.pub\n")
    listed = lent.works("ssh-add -L", policy=SIGNING, env={"GIT_CONFIG_GLOBAL": other, "SSH_AUTH_SOCK": "/no"})
    assert listed.split()[1] == (signer.work / "id.pub").read_text().split()[1]
    assert [each["caller"]["tokenId"] for each in signer.audited("sign")] == [lent.id]


def test_neither_a_tool_nor_a_projects_settings_can_ask_for_it(signer):
    assert f"{FLAG} cannot go with --tool" in signer.refuses(*Tools(signer).grant(asks("fs:read", paths=["a"])), FLAG)
    settings = signer.put("settings.json", {"filesystem": {"allowWrite": ["."]}, "allowSigning": True})
    assert "allowSigning" in signer.refuses("--settings", settings)
    signer.works(COMMIT, *signer.settings(), FLAG)

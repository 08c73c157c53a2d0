"""`cordon secret`. Node decrypts the file as docs/reference/vault.md describes it, and the keyring is GNOME's own."""

import json
import os
import shutil
import signal
import subprocess
from pathlib import Path

import pytest
from machine import eventually
from network import SERVERS, refusing
from test_terminal import Screen

VALUE = "hunter2 \\ value"
DECRYPT = """
const crypto = require("crypto"), vault = JSON.parse(require("fs").readFileSync(process.argv[1]));
const hex = text => Buffer.from(text, "hex"), {source, salt, N, r, p} = vault.key, values = {};
const key = source == "keyring" ? hex(process.argv[2])
    : crypto.scryptSync(process.argv[2], hex(salt), 32, {N, r, p, maxmem: 1 << 28});
for (const [name, entry] of Object.entries(vault.secrets)) {
    const cipher = crypto.createDecipheriv("aes-256-gcm", key, hex(entry.iv));
    cipher.setAAD(Buffer.from("cordon secret " + name)).setAuthTag(hex(entry.tag));
    values[name] = Buffer.concat([cipher.update(hex(entry.ciphertext)), cipher.final()]).toString();
}
console.log(JSON.stringify(values));
"""


class Vault:
    def __init__(self, machine):
        self.machine = machine
        self.file = machine.audit_log.with_name("vault.json")

    def use_passphrase(self, text="open sesame\n"):
        self.machine.env["CORDON_PASSPHRASE_FILE"] = self.machine.put(self.machine.folder / "passphrase", text)
        return self

    def call(self, *words, value="", before=()):
        return self.machine.run([*before, self.machine.cordon, "secret", *words], value.encode())

    def set(self, name, value, *flags):
        done = self.call("set", name, *flags, value=value)
        assert (done.returncode, done.stdout, done.stderr) == (0, "", ""), done

    def refuses(self, *words, value="other"):
        """Checks that the file stays as it was, and returns the message."""
        before = self.file.exists() and self.file.read_bytes()
        done = self.call(*words, value=value)
        assert done.returncode == 125 and before == (self.file.exists() and self.file.read_bytes()), done
        return done.stderr

    def names(self):
        return self.machine.host(f"{self.machine.cordon} secret list").split()

    def content(self):
        return json.loads(self.file.read_text())

    def save(self, content):
        self.machine.put(self.file, content)

    def values(self, key="open sesame"):
        return json.loads(subprocess.check_output(["node", "-e", DECRYPT, self.file, key]))


def using(name):
    return {"secrets": [{"name": name, "env": "KEY", "hosts": ["a.ok.test"]}],
            "network": {"allowedDomains": ["a.ok.test"]}}


@pytest.fixture
def vault(user):
    return Vault(user).use_passphrase()


@pytest.fixture
def keyring(user):
    """A session bus of the test's own, with an unlocked gnome-keyring on it. Gives that process."""
    bus, program = user.folder / "bus", SERVERS / "usr/bin/gnome-keyring-daemon"
    settings = user.put(user.folder / "bus.conf", f"""<busconfig><listen>unix:path={bus}</listen>
        <policy context="default"><allow own="*"/><allow send_destination="*"/><allow receive_sender="*"/></policy>
        </busconfig>""")
    assert user.start(["dbus-daemon", f"--config-file={settings}", "--nofork", "--print-address"]).stdout.readline()
    user.env["DBUS_SESSION_BUS_ADDRESS"] = f"unix:path={bus}"
    # A copy, since the unprivileged user may not be able to reach the build folder.
    copy = shutil.copy(program if program.exists() else "/usr/bin/gnome-keyring-daemon", user.folder)
    process = user.start([copy, "--foreground", "--unlock", "--components=secrets",
                          f"--control-directory={user.folder}/control"], stdin=subprocess.PIPE)
    process.stdin.write(b"login")
    process.stdin.close()
    probe = ["secret-tool", "store", "--label=probe", "probe", "probe"]
    eventually(lambda: user.run(probe, b"x").returncode == 0, "the keyring answers")
    return process


def key_in_keyring(vault):
    return vault.machine.host(f"secret-tool lookup application cordon vault {vault.content()['key']['id']}")


def test_values_are_encrypted_as_documented_and_appear_nowhere(user, vault):
    assert vault.names() == []
    vault.set("A", VALUE + "\r\n")
    first = vault.content()["secrets"]["A"]
    vault.set("A", VALUE + "\n")
    vault.set("b.c-d", VALUE)
    assert vault.values() == {"A": VALUE, "b.c-d": VALUE}
    content = vault.content()
    ivs = {each["iv"] for each in (first, *content["secrets"].values())}
    assert [len(iv) for iv in ivs] == [24] * 3
    assert len(content["key"].pop("salt")) == 32
    assert (content["version"], content["key"]) == (1, {"source": "passphrase", "N": 2**17, "r": 8, "p": 1})
    assert vault.file.stat().st_mode & 0o777 == 0o600
    assert not any(b"hunter2" in path.read_bytes() for path in user.home.rglob("*") if path.is_file())

    del user.env["CORDON_PASSPHRASE_FILE"]
    assert vault.call("remove", "A").returncode == 0 and vault.names() == ["b.c-d"]
    assert 'there is no secret "A"' in vault.refuses("remove", "A")
    assert [(each["command"], "error" in each) for each in user.audited("secret")][2:] == [
        (["set", "b.c-d"], False), (["remove", "A"], False), (["remove", "A"], True)]


def test_what_cannot_go_in_a_header_is_refused(user, vault):
    for value, cause in [("", "empty"), ("\n", "empty"), ("hunter2\n\nx", "one line"), ("hunter2\r\nX: y", "one line"),
                         ("hunter2\0", "ASCII"), ("huñter2", "ASCII"), (" hunter2", "space"),
                         ("x" + "\n" * 9000 + "y", "more than 8192"), ("x" * 8193, "more than 8192")]:
        assert cause in vault.refuses("set", "A", value=value)
    assert "a secret's name is" in vault.refuses("set", "A=hunter2")
    assert "hunter2" not in user.audit_log.read_text()
    vault.set("A", "x" * 8192 + "\r\n")


def test_a_passphrase_and_a_value_mean_the_same_however_they_were_saved(user, vault):
    for name, form in {"A": "\ufeff{}\r\n", "B": "{}\r", "C": "{}\n\n"}.items():
        vault.use_passphrase(form.format("s\u00e9same")).set(name, form.format(VALUE))
    assert vault.values("s\u00e9same") == dict.fromkeys("ABC", VALUE)
    assert "the value is UTF-16" in user.run([user.cordon, "secret", "set", "A"], VALUE.encode("utf-16")).stderr
    assert 'passphrase" is UTF-16' in vault.use_passphrase("s\u00e9same".encode("utf-16")).refuses("set", "A")


@pytest.mark.parametrize("number", [signal.SIGQUIT, signal.SIGABRT, signal.SIGSEGV])
def test_a_crash_leaves_no_core_file(user, number):
    user.env["ASAN_OPTIONS"] = "handle_segv=0"

    def dumps_core(command):
        process = user.start(["bash", "-c", f"ulimit -c $(ulimit -Hc); exec {command}"], stdin=subprocess.PIPE)
        folder, program = Path(f"/proc/{process.pid}"), Path(command.split()[0]).name
        eventually(lambda: f"({program}) S" in (folder / "stat").read_text(), "it waits")
        process.send_signal(number)
        ended = os.waitid(os.P_PID, process.pid, os.WEXITED | os.WNOWAIT)
        assert ended.si_status == number
        return ended.si_code == os.CLD_DUMPED

    assert dumps_core("cat") and not dumps_core(f"{user.cordon} secret set A")


def test_a_wrong_passphrase_is_told_from_a_tampered_entry(user, vault):
    vault.set("A", "first")
    vault.set("B", "second")
    intact = vault.content()
    a, b = intact["secrets"]["A"], intact["secrets"]["B"]
    vault.use_passphrase("wrong")
    assert "wrong passphrase" in vault.refuses("set", "A")
    assert "wrong passphrase" in user.refuses(*user.policy(**using("A")))
    vault.use_passphrase()
    flipped = f"{int(a['ciphertext'], 16) ^ 1:010x}"
    for entry in ({**a, "ciphertext": flipped}, {**a, "tag": a["tag"][:8]}, b, None):
        vault.save({**intact, "secrets": {"A": entry, "B": b}})
        assert 'the secret "A"' in (message := user.refuses(*user.policy(**using("A")))) and "tampered" in message
    vault.save({**vault.content(), "check": a})
    user.works("true", *user.policy(**using("B")))
    assert 'no secret "C"' in user.refuses(*user.policy(**using("C")))
    reads = [each for each in user.audited("secret") if each["command"][0] == "read"]
    assert ["error" in each for each in reads] == [True] * 5 + [False, True]


def test_a_file_that_is_loose_newer_or_asks_for_other_costs_is_refused_untouched(vault):
    vault.set("A", VALUE)
    intact = vault.content()
    vault.file.chmod(0o640)
    assert "chmod 600" in vault.refuses("set", "B") and "chmod 600" in vault.refuses("list")
    for change, cause in [({"version": 2}, "needs a newer cordon"), ({"secrets": []}, "must be an object"),
                          ({"key": {**intact["key"], "N": 2}}, "must be 131072"),
                          ({"key": {**intact["key"], "p": 2**30}}, "must be 1"),
                          ({"key": {**intact["key"], "salt": ""}}, "16 bytes")]:
        vault.save({**intact, **change})
        assert cause in vault.refuses("set", "B") and cause in vault.refuses("remove", "A")


def test_a_crash_at_any_step_of_a_write_loses_nothing(user, vault):
    vault.set("A", VALUE)
    for call in ("fchmod", "fsync", "renameat"):
        assert vault.call("set", "A", value="other", before=[refusing(user, call, kills=True)]).returncode < 0
    vault.set("B", "after")
    assert vault.values() == {"A": VALUE, "B": "after"}


def test_a_full_disk_loses_nothing(user, vault):
    done = user.run(["unshare", "--map-root-user", "--mount", "bash", "-ec", f"""
        mkdir -p ~/.local/state; mount -t tmpfs -o size=64k none ~/.local/state
        echo first | {user.cordon} secret set A
        cat /dev/zero > ~/.local/state/filler || true
        echo second | {user.cordon} secret set A || echo refused
        rm ~/.local/state/filler
        echo third | {user.cordon} secret set B
        cp {vault.file} kept"""])
    assert (done.returncode, done.stdout) == (0, "refused\n") and "cannot save" in done.stderr, done
    vault.file = user.work / "kept"
    assert vault.values() == {"A": "first", "B": "third"}


def test_writers_that_race_to_make_the_vault_all_land_in_one(user, keyring):
    vault, names = Vault(user), [f"S{n}" for n in range(8)]
    writers = [user.start(["sh", "-c", f"echo {name}-value | {user.cordon} secret set {name}"]) for name in names]
    assert [writer.wait() for writer in writers] == [0] * len(names)
    assert vault.values(key_in_keyring(vault)) == {name: f"{name}-value" for name in names}
    assert user.host("secret-tool search --all application cordon").count("label = ") == 1


def test_the_keyring_holds_the_key_and_its_loss_is_named(user, keyring):
    vault = Vault(user)
    vault.set("A", VALUE)
    assert vault.content()["key"]["source"] == "keyring"
    assert vault.values(key_in_keyring(vault)) == {"A": VALUE}
    user.works("true", *user.policy(**using("A")))
    assert "already takes its key from the keyring" in vault.refuses("set", "B", "--key", "passphrase")
    vault.use_passphrase()
    item = f"application cordon vault {vault.content()['key']['id']}"
    user.host(f"printf {'0' * 64} | secret-tool store --label=other {item}")
    assert "not this vault's" in vault.refuses("set", "B")
    user.host(f"secret-tool clear {item}")
    assert "does not hold the key" in vault.refuses("set", "B")


def test_a_secret_tool_that_a_command_could_have_written_is_passed_over(user, keyring):
    vault = Vault(user)
    for folder in (user.work / "bin", user.home / "bin"):
        user.put(folder / "secret-tool", f"#!/bin/sh\necho > {user.work}/ran\n", 0o755)
    user.host("mkdir linked; ln -s /usr/bin/true linked/secret-tool")
    planted = f"{user.work}/bin:{user.home}/bin:{user.work}/linked"
    done = vault.call("set", "A", "--key", "keyring", value=VALUE, before=["env", f"PATH={planted}"])
    assert done.returncode == 125 and "a command could have written" in done.stderr
    user.env["PATH"] = f"{planted}:{user.env['PATH']}"
    vault.set("A", VALUE)
    assert vault.content()["key"]["source"] == "keyring" and not (user.work / "ran").exists()


def test_without_any_source_of_a_key_the_ways_out_are_named(user):
    message = Vault(user).refuses("set", "A")
    assert "CORDON_PASSPHRASE_FILE" in message and "no session bus" in message
    assert "is empty" in Vault(user).use_passphrase("\n").refuses("set", "A")


def test_prompts_do_not_echo_and_leave_the_terminal_as_it_was(user):
    def answer(*exchanges):
        screen.enter(f"{user.cordon} secret set A")
        for prompt, keys in exchanges:
            assert screen.shows(prompt).strip() == ""
            screen.type(keys)

    screen, value = Screen(user), ("Value of A: ", "hunter2\n")
    new, again = "Passphrase for the new vault: ", "The same again: "
    answer(("Value of A: ", "hun\x03"))
    assert "hun" not in screen.back_at_the_prompt(130)
    answer(value, (new, "open sesame\n"), (again, "open barley\n"))
    assert "differ" in screen.back_at_the_prompt(125)
    answer(value, (new, "open sesame\n"), (again, "open sesame\n"))
    assert screen.back_at_the_prompt().strip() == ""
    answer(("Value of A: ", "replaced\n"), ("Vault passphrase: ", "open sesame\n"))
    assert screen.back_at_the_prompt().strip() == ""
    os.close(screen.master)
    assert Vault(user).values() == {"A": "replaced"}


def test_the_vault_and_the_passphrase_file_are_hidden(slow_box):
    box, vault = slow_box, Vault(slow_box)
    box.put(vault.file, {"version": 1})
    box.put("../beside", "x")
    box.env["CORDON_PASSPHRASE_FILE"] = box.put("passphrase", "open sesame")
    box.allows_only(["grep -q x ../beside"], ["grep -q sesame passphrase", "echo x > passphrase", "mv passphrase p",
                                              f"grep -q version {vault.file}"], "--allow-write", str(box.home))


def test_the_usual_state_folder_is_closed_while_another_is_in_use(user):
    file, flags = Vault(user).file, ["--allow-write", str(user.home)]
    user.host("mkdir -p ~/.local/state")
    user.env["XDG_STATE_HOME"] = str(user.home / "elsewhere")
    user.allows_only([f"mkdir {file.parent}2"], [f"mkdir {file.parent}"], *flags)
    user.put(file, {"version": 1})
    user.allows_only([f"touch {file.parent}2/a"], [f"grep -q version {file}", f"echo > {file}"], *flags)


def test_the_daemon_derives_the_key_once_for_many_runs(user, vault, unstarted_daemon):
    vault.set("A", VALUE)
    rpc = unstarted_daemon.start().connect()
    process = Path(f"/proc/{unstarted_daemon.process.pid}")

    def peak():
        return int((process / "status").read_text().split("VmHWM:")[1].split()[0])

    def derives_for(runs):
        (process / "clear_refs").write_text("5")  # forgets the peak
        before = peak()
        results = [rpc.result(id) for id in [rpc.start("true", policy=policy) for _ in range(runs)]]
        assert [result["exitCode"] for result in results] == [0] * runs
        return max(peak() - before, 0) // (120 << 10)  # the kernel counts loosely

    policy = {"extends": "development", **using("A")}
    assert (derives_for(4), derives_for(2)) == (1, 0)
    vault.use_passphrase("wrong")
    assert "wrong passphrase" in rpc.answer(rpc.start("true", policy=policy))["error"]["message"]

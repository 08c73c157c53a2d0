"""`cordon tool`: signatures, against Node's crypto module, and what installing shows and asks."""

import json
import subprocess

import pytest
from manifests import Tools, asks, manifest

NODE = """
const crypto = require("crypto"), fs = require("fs"), [action, file] = process.argv.slice(1);
const sorted = value => Array.isArray(value) ? value.map(sorted) : value && typeof value == "object"
    ? Object.fromEntries(Object.keys(value).sort().map(key => [key, sorted(value[key])])) : value;
const {signature, ...manifest} = JSON.parse(fs.readFileSync(file));
const signed = () => Buffer.from(JSON.stringify(sorted(manifest)));
if (action == "sign") {
    const {publicKey, privateKey} = crypto.generateKeyPairSync("ed25519");
    manifest.publicKey = publicKey.export({type: "spki", format: "der"}).subarray(-32).toString("hex");
    const added = {publicKey: manifest.publicKey, signature: crypto.sign(null, signed(), privateKey).toString("hex")};
    // The text keeps its spelling.
    console.log(JSON.stringify(added).slice(0, -1) + "," + fs.readFileSync(file, "utf8").slice(1));
} else {
    const x = Buffer.from(manifest.publicKey, "hex").toString("base64url");
    const key = crypto.createPublicKey({format: "jwk", key: {kty: "OKP", crv: "Ed25519", x}});
    console.log(crypto.verify(null, signed(), key, Buffer.from(signature, "hex")));
}
"""
AWKWARD = r"""{"version": "1.0.0", "id": "t",
 "requiredCapabilities": [{"reason": "caf\u00e9", "constraints": {"paths": ["."]}, "capability": "fs:read"}],
 "keys": {"b": 1, "10": 2, "9": 3, "01": 4, "4294967295": 5, "4294967294": 6, "-1": 7, "": 8, "B": 9, "\uff5e": 10,
          "\ud83d\ude00": 11, "\ud7ff": 12, "é": 13, "__proto__": 14, "0": {"signature": [{"z": null, "a": true}]}},
 "text": "\"\\\/\b\f\n\r\t\u0000\u001f\u007f\u2028\u0041😀",
 "numbers": [0, -0, 1.0, 1E2, 1e20, 1e21, 1.5e300, 1e-6, 1e-7, -1.25e-9, 0.1, 123.456, 9007199254740993, 5e-324,
             12345678901234567890123, 1e-400, 0.30000000000000004], "empty": [{}, []]}"""
READ_SOURCES = asks("fs:read", paths=["src"])


@pytest.fixture
def tools(user):
    return Tools(user)


def node(action, file):
    return subprocess.check_output(["node", "-e", NODE, action, file], text=True)


def test_node_and_cordon_accept_each_others_signatures(user, tools):
    plain = user.put("plain.json", AWKWARD)
    assert tools.call("install", "--yes", user.put("node.json", node("sign", plain))).returncode == 0
    public_key = tools.call("keygen").stdout.strip()
    signed = tools.call("sign", "node.json").stdout
    assert json.loads(signed)["publicKey"] == public_key
    assert node("verify", user.put("ours.json", signed)) == "true\n"


def test_a_tampered_manifest_is_refused(user, tools):
    signed = tools.signed(manifest(READ_SOURCES, note="a"))
    other = tools.signed(manifest(), "other.pem")
    wider = [asks("fs:read", paths=["/"])]
    for change, cause in [({"requiredCapabilities": wider}, "does not match"), ({"note": "b"}, "does not match"),
                          ({"added": 1}, "does not match"), ({"publicKey": other["publicKey"]}, "does not match"),
                          ({"signature": ""}, "128 hex digits"), ({"publicKey": "zz" * 32}, "64 hex digits")]:
        assert cause in tools.refuses({**signed, **change}, "--yes", "--allow-unsigned")
    assert "duplicate key" in tools.refuses('{"id": "u", ' + json.dumps(signed)[1:], "--yes")
    stripped = {key: value for key, value in signed.items() if key != "signature"}
    assert "--allow-unsigned" in tools.refuses(stripped, "--yes")
    assert 'no tool "t"' in user.refuses("--tool", "t")
    assert tools.offer(signed, "--yes").returncode == 0
    installs = [each for each in user.audited("tool") if each["command"][0] == "install"]
    assert ["error" in each for each in installs] == [True] * 8 + [False]
    assert installs[-1]["command"][2:4] == ["t", "1"]


def test_a_key_is_private_and_never_overwritten(user, tools):
    assert tools.call("keygen", "key.pem").returncode == 0
    key = (user.work / "key.pem").read_text()
    assert (user.work / "key.pem").stat().st_mode & 0o777 == 0o600
    assert "exists" in tools.call("keygen", "key.pem").stderr and (user.work / "key.pem").read_text() == key
    user.host("openssl genpkey -algorithm ed448 -out other.pem")
    assert "not an Ed25519" in tools.call("sign", "--key", "other.pem", user.put("m.json", manifest())).stderr


def test_installing_shows_each_capability_and_records_the_answer(user, tools):
    user.host("mkdir ~/real; ln -s real ~/linked")
    signed = tools.signed(manifest(asks("fs:write", paths=["~/linked/", "out"]), asks("net:http", hosts=["A.test"])))
    for answer in (b"", b"n\n", b"yesterday\n"):
        assert "nothing was granted" in tools.refuses(signed, answer=answer)
    done = tools.offer(signed, answer=b"y\n")
    assert done.returncode == 0
    for text in ("fs:write", f"{user.home}/real\n", "./out (in", "a.test:80", '"Because"', signed["publicKey"]):
        assert text in done.stderr and text in tools.call("list").stdout
    stored = json.loads(tools.file.read_text())
    assert stored == json.loads(tools.call("list", "--json").stdout) and stored["version"] == 1
    grantors = {(each["tool"] == "t", each["grantedBy"]) for each in stored["grants"]}
    assert grantors == {(True, "user"), (False, "builtin")}
    last = stored["grants"][-1]
    assert (last["capability"], last["constraints"]) == ("net:http", {"hosts": ["a.test:80"]})
    assert last["grantedAt"].endswith("Z")

    user.put(tools.file, {**stored, "version": 2})
    assert "needs a newer cordon" in tools.refuses(signed, "--yes")
    assert "needs a newer cordon" in user.refuses("--tool", "t")


def test_an_update_asks_again_only_for_more_or_under_another_key(tools):
    held = [asks("fs:write", paths=["src"]), asks("fs:read", paths=["~"]), asks("env:read"),
            asks("net:https", hosts=["*.a.test", "b.test"]), asks("process:spawn", executables=["git"]),
            asks("secret:read", names=["S"], hosts=["b.test"])]
    assert tools.offer(tools.signed(manifest(*held)), "--yes").returncode == 0
    for more in (asks("fs:write", paths=["src2"]), asks("fs:write"), asks("fs:write", paths=["~"]),
                 asks("fs:read", paths=["~/.ssh/id"]), asks("net:https"), asks("net:https", hosts=["a.test"]),
                 asks("net:https", hosts=["b.test:22"]), asks("net:http", hosts=["b.test"]), asks("process:spawn"),
                 asks("process:spawn", executables=["sh"]), asks("env:read", names=["MY_TOKEN"]),
                 asks("secret:read", names=["S"]), asks("secret:write", names=["S"])):
        assert f"MORE than version 1: {more['capability']}." in tools.refuses(tools.signed(manifest(*held, more)))
    assert "MORE" in tools.refuses(tools.signed(manifest()))
    assert "ANOTHER KEY" in tools.refuses(tools.signed(manifest(*held), "other.pem"))
    assert "ANOTHER KEY" in tools.refuses(manifest(*held), "--allow-unsigned")
    less = tools.signed(manifest(asks("fs:read", paths=["src/lib"]), asks("net:https", hosts=["x.a.test"]), held[4]))
    assert tools.offer(less).returncode == 0
    assert "MORE" in tools.refuses(tools.signed(manifest(*held)))
    assert tools.call("revoke", "t").returncode == 0
    assert "were revoked" in tools.refuses(less)


def test_an_update_asks_before_it_names_logins_inside_what_it_has(user, tools):
    user.host("mkdir -p ~/dotfiles/{ssh,vim}; ln -s dotfiles/ssh ~/.ssh")
    held = ["~/.config", "~/dotfiles"]
    tools.grant(asks("fs:read", paths=held))
    for more in ("~/.config/gh", "~/.config/gcloud/key", "~/dotfiles/ssh"):
        assert "MORE" in tools.refuses(manifest(asks("fs:read", paths=[*held, more])), "--allow-unsigned")
    less = manifest(asks("fs:read", paths=["~/.config/htop", "~/dotfiles/vim"]))
    assert tools.offer(less, "--allow-unsigned").returncode == 0


def test_what_cannot_be_shown_plainly_or_enforced_is_refused(tools):
    for request, cause in [
            (asks("fs:raed"), "must be one of"), (asks("fs:read", hosts=["a"]), "unknown key"),
            (asks("fs:read", links=["/"]), "unknown key"), (asks("fs:read", paths=[]), "is empty"),
            (asks("fs:read", paths=["src/../.."]), "holds .."), (asks("fs:read", paths=["~/*"]), "glob"),
            (asks("fs:read", paths=["$HOME"]), "variable"), (asks("fs:read", paths=["~root"]), "home folder"),
            (asks("fs:read", paths=["/proc/self/root"]), "/proc"), (asks("fs:read", paths=["a\x1b[2K"]), "plain text"),
            (asks("net:https", hosts=["https://a.test"]), "URL"), (asks("env:read", names=["*"]), "variable's name"),
            (asks("secret:read", names=["S"]), "needs net:https"), (asks("secret:write"), "must list"),
            (asks("fs:read", paths=[f"p{n}" for n in range(200)]), "lines to show")]:
        assert cause in tools.refuses(manifest(request), "--yes", "--allow-unsigned")
    assert '"id" must be' in tools.refuses(manifest(id="a\nb"), "--yes", "--allow-unsigned")
    hostile = {**READ_SOURCES, "reason": "a\x1b[2J\r\n\u202e" + " " * 99 + "b"}
    shown = tools.refuses(manifest(hostile), "--allow-unsigned")
    assert r'its reason: "a\x1b[2J\x0d\x0a\xe2\x80\xae b"' in shown and "NOT SIGNED" in shown

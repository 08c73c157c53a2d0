"""Every code block of the manual, and every example of --help, is run here or is listed in NOT_RUN.

A page's blocks run in order, in one home folder; see reader.py. Each line of shell must succeed, unless a comment such
as `# cordon: …` or `# denied: …` follows it. Then it must fail, and print that. If `# prints: …` follows it,
that must be its whole output.
"""

import json
import os
import re
import shlex
import subprocess
from pathlib import Path

import pytest
from manifests import Tools, asks
from manual import CHECKOUT, PAGES, blocks
from reader import Reader
from test_policy_files import SCHEMA, without_comments
from usage import examples, help_texts, subcommands

# By page and first words.
NOT_RUN = {
    ("README.md", "./dev run"): "builds the checkout and runs these tests; test_install.py has the installing",
    ("CONTRIBUTING.md", "./dev test"): "runs these tests",
    ("docs/design/architecture.md", "cordon ── engine"): "a diagram",
    ("docs/how-to/containers.md", "FROM debian"): "needs Docker",
    ("docs/how-to/containers.md", "docker build"): "needs Docker",
    ("docs/how-to/containers.md", "runs-on:"): "needs GitHub Actions",
    ("docs/how-to/containers.md", "apiVersion:"): "needs Kubernetes",
    ("docs/reference/doctor.md", "ok       bwrap"): "output on a machine with another sysctl, which tests/vm has",
    ("docs/reference/doctor.md", "cordon doctor --apparmor-profile"): "needs root and AppArmor 4",
    ("README.md", "tar xf cordon-"): "needs a release; test_install.py makes a tarball and installs it",
    ("docs/how-to/install.md", "sha256sum"): "needs a release; test_install.py makes a tarball and installs it",
    ("docs/how-to/install.md", "sudo apt install"): "needs root; ./dev roots runs it",
    ("docs/how-to/install.md", "./dev package"): "builds the checkout; test_install.py runs what follows the build",
    ("docs/how-to/install.md", "./dev install"): "builds the checkout; test_install.py runs what follows the build",
    ("docs/how-to/install.md", "meson setup build"): "builds the checkout; test_install.py runs what follows the build",
    ("docs/how-to/install.md", "meson setup /var/tmp/second"): "a second build takes minutes",
    ("docs/reference/macos.md", "cordon ──►"): "a diagram",
    ("docs/how-to/recipes.md", "cordon run -c 'node"): "needs Chromium; ./dev soak browser runs it",
}
# Their programs need the packages, and rpc/test_packages.py and rpc/test_frameworks.py run them.
WITH_PACKAGES = ("docs/how-to/clients.md", "docs/how-to/frameworks.md")
NODE = Path(os.environ.get("CORDON_TEST_NODE", CHECKOUT / "build/node")) / "node_modules"
# What the reader types, when asked.
ANSWERS = {"cordon secret set": b"a-typed-secret\n", "cordon tool install": b"y\n"}
FAILING = re.compile(r"(?m)^(\w.*)\n# ((?:cordon|denied): .*)\n")
PRINTING = re.compile(r"(?m)^(\w.*)\n# prints: (.*)\n")
CHECKS = """fails_with() {
    if said=$(eval "$1" 2>&1); then echo "succeeded: $1" >&2; return 1; fi
    [[ $said == *"${2//\\/home\\/me/$HOME}"* ]] || { echo "$1 said: $said" >&2; return 1; }
}
prints() {
    said=$(eval "$1")
    [[ $said == "$2" ]] || { echo "$1 printed: $said" >&2; return 1; }
}
"""
TUTORIAL = "docs/tutorial.md"


def is_listed(block, entry):
    return block.page == entry[0] and block.text.startswith(entry[1])


def runnable(page):
    return [block for block in blocks(page) if not any(is_listed(block, entry) for entry in NOT_RUN)
            and not (page in WITH_PACKAGES and block.language in ("sh", "python", "ts"))]


def succeeds(user, *argv, feed=b""):
    done = user.run(argv, feed)
    assert done.returncode == 0, f"exit {done.returncode}: {done.stdout[-2000:]}{done.stderr}"
    return done.stdout


def shape(value):
    return {key: shape(member) for key, member in value.items()} if isinstance(value, dict) else None


def run_as_a_tool(reader, text):
    flags = Tools(reader.user).grant(asks("secret:write", names=["API_TOKEN"]))
    succeeds(reader.user, "cordon", "run", *flags, "--env", "token=new", "-c", text)
    assert "API_TOKEN" in reader.user.host("cordon secret list")


def run_shell(reader, text):
    if "$CORDON_SECRET_FD" in text:
        return run_as_a_tool(reader, text)
    script = FAILING.sub(lambda found: f"fails_with {shlex.quote(found[1])} {shlex.quote(found[2])}\n", text)
    script = PRINTING.sub(lambda found: f"prints {shlex.quote(found[1])} {shlex.quote(found[2])}\n", script)
    answers = b"".join(answer for question, answer in ANSWERS.items() if f"\n{question}" in f"\n{text}")
    succeeds(reader.user, "bash", "-c", f"{CHECKS}set -exo pipefail\n{script}", feed=answers)


def compare_log(reader, text):
    command, *shown = text.splitlines()
    assert command.startswith("$ cordon log")
    reader.user.host("cordon run -- make; cordon run -- touch ../a || true")
    line = r"\d{4}-\d\d-\d\dT[\d:.]{12}Z  \w+  exit \d+, [\d.]+ ms(, \d+ denied)?  \S+ \$ .*"
    printed = reader.user.host(command[2:]).splitlines()
    assert len(printed) == len(shown) and all(re.fullmatch(line, each) for each in (*shown, *printed))


def run_python(reader, text):
    reader.user.put("cordon.py", (CHECKOUT / "proto/clients/cordon.py").read_text())
    assert succeeds(reader.user, "python3", "-c", text).startswith("0 tested")


def run_typescript(reader, text):
    folder = reader.user.folder / "typescript"
    folder.mkdir()
    (folder / "package.json").write_text('{"type": "module"}')
    (folder / "cordon.ts").write_text((CHECKOUT / "proto/clients/cordon.ts").read_text())
    (folder / "example.ts").write_text(text)
    subprocess.run([NODE / ".bin/tsc", "--strict", "--skipLibCheck", "--target", "es2022", "--module", "nodenext",
                    "--lib", "es2022", "--typeRoots", NODE / "@types", "--types", "node", "example.ts"],
                   cwd=folder, check=True)
    assert succeeds(reader.user, "node", folder / "example.js").startswith("0 tested")


def sign_in_node(reader, text):
    reader.user.put("by-node.json", succeeds(reader.user, "node", "-e", """
        const crypto = require("crypto"), {publicKey, privateKey} = crypto.generateKeyPairSync("ed25519");
        const manifest = {...require("./manifest.json"), id: "by-node",
                          publicKey: publicKey.export({type: "spki", format: "der"}).subarray(-32).toString("hex")};
        console.log(JSON.stringify({...manifest, signature: eval(process.argv[1]).toString("hex")}));""", text))
    reader.user.host("cordon tool install --yes by-node.json")


def start_mcp_servers(reader, servers):
    hello = {"jsonrpc": "2.0", "id": 1, "method": "ping"}
    reader.user.put("server.js", "console.log(JSON.stringify({jsonrpc: '2.0', id: 1, result: {}}))")
    for server in servers.values():
        program = server["command"].replace("${HOME}/.local/bin/", "")
        answer = succeeds(reader.user, program, *server["args"], feed=json.dumps(hello).encode() + b"\n")
        assert json.loads(answer)["result"] == {}


def use_json(reader, text):
    """As what its keys show it to be."""
    user, document = reader.user, without_comments(text)
    file = user.put("example.json", text)
    if "requiredCapabilities" in document:
        user.host("cordon tool install --yes --allow-unsigned example.json; cordon tool revoke " + document["id"])
    elif "program" in document:
        user.put("../.config/cordon/agents/mine.json", text)
        assert "my-agent" in user.host("cordon agent --list")
    elif "mcpServers" in document:
        start_mcp_servers(reader, document["mcpServers"])
    elif "jsonrpc" in document:
        params = {**document["params"], "cwd": str(user.work)}
        assert reader.daemon.call(document["method"], **params)["stdout"] == "built\n"
    elif "exitCode" in document:
        assert shape(user.report("true")) == shape(document)
    elif "check" in document:
        user.host("".join(f"echo value | cordon secret set {name};" for name in document["secrets"]))
        assert shape(json.loads(user.audit_log.with_name("vault.json").read_text())) == shape(document)
    elif "extends" in document:
        SCHEMA.validate(document)
        user.host("cordon policy check example.json")
    elif "syscalls" in document:
        succeeds(user, "sandbox-helper", "--policy-file", file, "--", "/usr/bin/true")
    else:
        user.host("cordon run --settings example.json -- make")


WAYS = {"sh": run_shell, "console": compare_log, "python": run_python, "ts": run_typescript, "js": sign_in_node,
        "json": use_json, "jsonc": use_json}


def save_as_named(reader, page):
    """A page's shell examples use the files that it shows."""
    for block in blocks(page):
        if '"requiredCapabilities"' in block.text:
            reader.user.put("manifest.json", block.text)
        elif '"secrets": [' in block.text:
            reader.user.put("agent.json", block.text)
        elif block.language == "json" and '"allowWrite"' in block.text:
            reader.user.put("../.srt-settings.json", block.text)


@pytest.fixture
def reader(request, user, net):
    return Reader(request, user, net)


@pytest.mark.parametrize("page", [page for page in PAGES if runnable(page) and page != TUTORIAL])
def test_the_examples_work(reader, page):
    save_as_named(reader, page)
    reader.prepare_for("".join(block.text for block in runnable(page)))
    for block in runnable(page):
        assert block.language in WAYS, f"give this block a language that can be run, or list it:\n{block.text}"
        WAYS[block.language](reader, block.text)


def test_the_tutorial_works_when_typed_into_one_shell(reader):
    assert {block.language for block in blocks(TUTORIAL)} == {"sh"}
    run_shell(reader, "".join(block.text for block in blocks(TUTORIAL)))


def test_the_examples_of_help_work(reader):
    texts = help_texts(reader.user.cordon)
    # The others repeat their subcommands'.
    lines = [line for words, text in texts.items() if not words or not subcommands(text) for line in examples(text)]
    script = "\n".join(lines).replace('"$id"', "$(cordon token list --json | grep -oE '\\b[0-9a-f]{12}\\b')")
    script = script.replace("cordon watch", "timeout 1 cordon watch || [ $? = 124 ]")
    save_as_named(reader, "docs/reference/tools.md")
    reader.prepare_for(script)
    reader.user.host("gh | cordon secret set GITHUB_TOKEN")
    succeeds(reader.user, "bash", "-exo", "pipefail", "-c", script)


@pytest.mark.parametrize("entry", NOT_RUN, ids=" ".join)
def test_each_exception_is_for_one_block(entry):
    assert sum(is_listed(block, entry) for block in blocks(entry[0])) == 1


@pytest.mark.parametrize("text", ["make nothing\nmake\n", "make nothing | cat\n", "make\n# cordon: built\n",
                                  "make nothing\n# cordon: other words\n", "make\n# prints: other words\n"])
def test_a_wrong_example_is_noticed(reader, text):
    with pytest.raises(AssertionError):
        run_shell(reader, text)

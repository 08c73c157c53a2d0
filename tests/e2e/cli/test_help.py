"""--help, --version, and completion in real shells. test_manual.py runs the examples."""

import fcntl
import os
import re
import termios

import pytest
from machine import CHECKOUT
from test_terminal import Screen
from usage import examples, help_texts, options, subcommands

SHELLS = {
    "bash": (["bash", "--norc", "-i"], ". /usr/share/bash-completion/bash_completion; . ~/completions/cordon.bash"),
    "zsh": (["zsh", "-f", "-i"], "bindkey -e; fpath+=(~/completions); autoload -Uz compinit; compinit -u -D"),
}
# What is typed before the tab, and the words that the line then has.
COMPLETIONS = {
    "cordon doc": "cordon|doctor",
    "cordon tool si": "cordon|tool|sign",
    "cordon run --allow-h": "cordon|run|--allow-host",
    "cordon run --quiet --policy hard": "cordon|run|--quiet|--policy|hardened",
    "cordon run --policy=hard": "cordon|run|--policy=hardened",
    "cordon run --policy my": "cordon|run|--policy|my policy.json",
    "cordon run --report=my": "cordon|run|--report=my policy.json",
    "cordon run --backend la": "cordon|run|--backend|landlock",
    "cordon run --timeout my": "cordon|run|--timeout|my",
    "cordon policy check my": "cordon|policy|check|my policy.json",
    "cordon explain --allow-host a.test:443 con": "cordon|explain|--allow-host|a.test:443|connect",
    "cordon explain read my": "cordon|explain|read|my policy.json",
    "cordon secret set --key pass": "cordon|secret|set|--key|passphrase",
    "cordon run sandbox-h": "cordon|run|sandbox-helper",
    "cordon run --env A=b --allow-host a.test:1 -- sandbox-h":
        "cordon|run|--env|A=b|--allow-host|a.test:1|--|sandbox-helper",
    "cordon run --env A=b cordon tool si": "cordon|run|--env|A=b|cordon|tool|sign",
    "cordon run cat --allow-h": "cordon|run|cat|--allow-h",
    "cordon run --env 'A=$(touch ran)' --qu": "cordon|run|--env|A=$(touch ran)|--quiet",
}


class Shell(Screen):
    def __init__(self, user, name):
        argv, set_up = SHELLS[name]
        self.master, slave = os.openpty()
        self.text = ""
        self.resize(24, 200)
        for file in (CHECKOUT / "packaging/completions").iterdir():
            user.put(user.home / "completions" / file.name, file.read_text())
        user.env.update(PS1="ready> ", PATH=f"{user.programs}:/usr/bin:/bin")
        user.start(argv, stdin=slave, stdout=slave, stderr=slave,
                   preexec_fn=lambda: fcntl.ioctl(0, termios.TIOCSCTTY))
        os.close(slave)
        self.shows("ready> ")
        self.type(set_up + "; printf '%s|' set up\n")
        self.shows("set|up|")

    def completes(self, typed):
        self.shows("ready> ")
        self.type(f"{typed}\t\x01printf '%s|' line starts \x05 line ends\n")
        self.shows("line|starts|")
        return self.shows("|line|ends|")


def test_each_program_tells_its_version_and_usage(user):
    version = re.search(r"\bversion: '(.*)'", (CHECKOUT / "meson.build").read_text())[1]
    for name in ("cordon", "cordond", "sandbox-helper"):
        assert user.host(f"{user.programs / name} --version") == f"{name} {version}"
        assert f"usage: {name} " in user.host(f"{user.programs / name} --help").lower()


def test_each_subcommand_has_an_example_of_itself(user):
    texts = help_texts(user.cordon)
    assert {("run",), ("tool", "sign")} <= texts.keys()
    for words, text in texts.items():
        assert any(" ".join(["cordon", *words]) in line for line in examples(text)), words


@pytest.mark.parametrize("words, message", [
    ("", "see cordon --help"),
    ("docter", 'unknown subcommand "docter"; did you mean "doctor"?'),
    ("python3 x.py", 'unknown subcommand "python3"; see cordon --help'),
    ("make", 'unknown subcommand "make"; see cordon --help'),
    ("tool instal x", 'unknown subcommand "instal"; did you mean "install"?'),
    ("tool sign", "FILE is required; see cordon tool sign --help"),
    ("log --jason", "--jason; see cordon log --help"),
])
def test_a_mistake_points_to_the_help_that_applies(user, words, message):
    done = user.run([user.cordon, *words.split()])
    assert (done.returncode, done.stdout) == (125, "") and message in done.stderr, done


def test_completion_offers_all_that_help_lists(user):
    def offered(*words):
        lines = user.run([user.cordon, "--complete", *words]).stdout.splitlines()
        return {line.split("\t")[0] for line in lines[1:]}
    for words, text in help_texts(user.cordon).items():
        assert offered(*words, "-") == options(text) | set(subcommands(text)), words


@pytest.mark.parametrize("name", SHELLS)
def test_a_tab_completes(user, name):
    user.put("my policy.json", "")
    shell = Shell(user, name)
    try:
        assert {typed: shell.completes(typed) for typed in COMPLETIONS} == COMPLETIONS
    finally:
        os.close(shell.master)
    assert not (user.work / "ran").exists()

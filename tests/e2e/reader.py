"""Someone who follows the manual: an ordinary user with a small project, in the tests' private network.

There, every host that an example names is one of world.py's servers. Only gh, systemctl, the agents and an image's npm
are stand-ins.
"""

import functools
import shutil
import subprocess

from containers import Podman, archive, small_system
from daemon import Daemon
from machine import NEW_REPOSITORY
from test_signing import start_agent
from test_wasm import wasi_prefix

COUNT = r"""#include <stdio.h>
int main(int argc, char** argv) {
    FILE *in = argc > 1 ? fopen(argv[1], "r") : stdin, *out = argc > 2 ? fopen(argv[2], "w") : stdout;
    int count = 0;
    while (in && getc(in) != EOF) ++count;
    return !count || !out || fprintf(out, "%d\n", count) < 0;
}
"""
FILES = {
    "Makefile": "all:\n\t@echo built\ntest:\n\t@echo tested\n",
    "package.json": {"name": "p", "version": "1.0.0", "scripts": {
        "test": "echo tested", "build": "echo built", "dev": "echo served", "start": "python3 -m http.server 3000"}},
    "count.c": COUNT,
    "words.txt": "TODO\n",
    "data/words.txt": "a word\n",
    "docs/changelog.py": "open('docs/CHANGES', 'w').write('new')\n",
    "policy.json": {"extends": "development"},
    "../Documents/notes.txt": "a note\n",
    "../.srt-settings.json": {"filesystem": {"allowWrite": ["."]}},
    "../.local/state/cordon/passphrase": "open sesame\n",
}
PROGRAMS = {
    "gh": "echo a-token-from-gh",
    "systemctl": "",
    "claude": "echo done >> work.txt",
    "codex": "",
    "gemini": "",
    "opencode": "",
    "my-agent": "exec cordon run -- make",
}


@functools.cache
def image_with_npm(folder):
    def fill(root):
        subprocess.run(["tar", "-C", root, "-xf", small_system(folder)], check=True)
        shutil.copy(root / "app/bin/tool", root / "usr/bin/npm")
    return archive(folder, "with-npm", fill)


class Reader:
    def __init__(self, request, user, net):
        self.request, self.user, self.net = request, user, net
        self.daemon = None
        user.host("mkdir -p out ../out ../datasets ../Documents; mkdir -p -m 700 ~/.ssh ~/.local/state/cordon")
        for path, content in FILES.items():
            user.put(path, content)
        for name, script in PROGRAMS.items():
            user.put(f"../.local/bin/{name}", f"#!/bin/sh\n{script}\n", 0o755)
        user.env.update(PATH=f"{user.home}/.local/bin:{user.programs}:/usr/bin:/bin",
                        CORDON_PASSPHRASE_FILE=str(user.audit_log.with_name("passphrase")),
                        **dict.fromkeys(("SSL_CERT_FILE", "GIT_SSL_CAINFO"), str(net.folder / "ca.pem")))
        user.host(f"{NEW_REPOSITORY}; git update-server-info")

    def prepare_for(self, text):
        """Sets up the costly things that the examples mention."""
        needs = {self.publish_the_repository: ["git pull"], self.trust_an_ssh_server: ["deploy_key"],
                 self.build_a_module: [".wasm"], self.import_an_image: ["--image"],
                 self.start_an_ssh_agent: ["ssh-add"],
                 self.answer_as_githubs_api: ["api.github.com/user"],
                 self.start_the_daemon: ["cordon open", "cordon token", "Client", "jsonrpc"]}
        for prepare, signs in needs.items():
            if any(sign in text for sign in signs):
                prepare()

    def publish_the_repository(self):
        name = f"{self.user.folder.name}.git"
        shutil.copytree(self.user.work / ".git", self.net.folder / "www" / name)
        self.user.host(f"git remote add origin https://github.com/{name}; git fetch -q; git branch -u origin/main")

    def trust_an_ssh_server(self):
        """ssh takes the home folder from /etc/passwd, so the system's settings name this one."""
        folder, home = self.net.folder, self.user.home
        self.user.put(home / ".ssh/deploy_key", (folder / "user.key").read_text())
        self.user.put(home / ".ssh/known_hosts", "[git.corp.example]:2222 " + (folder / "host.key.pub").read_text())
        (folder / "ssh/ssh_config.d/reader.conf").write_text(
            f"Host git.corp.example\n    UserKnownHostsFile {home}/.ssh/known_hosts\n")
        self.user.host(f"git remote add deploy ssh://tester@git.corp.example:2222{self.user.work}")

    def start_an_ssh_agent(self):
        start_agent(self.user)
        self.user.host("ssh-keygen -qt ed25519 -N '' -f ~/.ssh/signing")

    def build_a_module(self):
        self.user.env["PATH"] += f":{wasi_prefix(self.user.programs.parent)}/bin"
        self.user.host("clang --target=wasm32-wasi -o count.wasm count.c")

    def import_an_image(self):
        podman = Podman(self.user)
        self.request.addfinalizer(podman.end)
        podman("import", image_with_npm(self.user.programs.parent), "docker.io/library/node:22")

    def answer_as_githubs_api(self):
        (self.net.folder / "www/user").write_text('{"login": "me"}')

    def start_the_daemon(self):
        self.daemon = Daemon(self.user)
        self.request.addfinalizer(self.daemon.end)
        self.daemon.start()

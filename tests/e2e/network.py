"""Starts the world of world.py, with real nginx, sshd and tinyproxy on its far side."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import world
from machine import NOBODY

LOGIN = "alice:hunter2"
SERVERS = Path(os.environ.get("CORDON_TEST_SERVERS", "/"))


def server(name):
    unpacked = SERVERS / "usr/sbin" / name
    return unpacked if unpacked.exists() else f"/usr/sbin/{name}"


class Network:
    def __init__(self, folder):
        self.folder = folder
        self.write_files()
        subprocess.run(["sh", "-ec", """
            key="-newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2"
            in_the_manual=DNS:github.com,DNS:api.github.com
            openssl req -x509 $key -subj /CN=ca -keyout ca.key -out ca.pem -addext keyUsage=keyCertSign
            openssl req -x509 $key -subj /CN=server -CA ca.pem -CAkey ca.key -keyout server.key -out server.pem \
                -addext basicConstraints=CA:false \
                -addext subjectAltName=DNS:*.ok.test,DNS:localhost,IP:192.0.2.2,$in_the_manual
            cat server.key >> server.pem
            for name in host user; do ssh-keygen -q -t ed25519 -N '' -f $name.key; done
            chmod -R a+rX .; chmod 600 host.key"""], cwd=folder, check=True, capture_output=True)
        if os.geteuid() == 0:
            for name in ("host.key", "run"):
                os.chown(folder / name, NOBODY, NOBODY)
        own_root = [] if os.geteuid() == 0 else ["--map-root-user"]
        self.process = subprocess.Popen(
            ["unshare", *own_root, "--net", "--mount", "--pid", "--fork", "--kill-child", "--mount-proc",
             sys.executable, "-B", world.__file__, folder], stdin=subprocess.PIPE, stdout=subprocess.PIPE,
            env={"PATH": "/usr/sbin:/usr/bin:/sbin:/bin"})
        assert self.process.stdout.readline() == b"ready\n"

    def write_files(self):
        folder = self.folder
        for name in ("scripts", "www", "run", "ssh/ssh_config.d"):
            (folder / name).mkdir(parents=True)
        # Copies, since the unprivileged user may not be able to reach the build folder.
        for name in ("nginx", "sshd"):
            shutil.copy(server(name), folder / name)
        files = {
            "seen": "",
            "resolv.conf": "nameserver 127.0.0.1\noptions timeout:30 attempts:5\n",
            "hosts": "127.0.0.1 localhost\n",
            "passwd": f"root:x:0:0::/root:/bin/sh\ntester:x:{NOBODY}:{NOBODY}::{folder}/run:/bin/sh\n",
            "ssh/ssh_config": "Include /etc/ssh/ssh_config.d/*.conf\nHost *\n    BatchMode yes\n",
            "ssh/ssh_config.d/site.conf": "Host forge\n    HostName git.ok.test\n    Port 2222\n    User tester\n",
            "nginx.conf": f"""daemon off; master_process off; user root root; pid {folder}/run/nginx.pid; events {{}}
                http {{ access_log off; root {folder}/www;
                    {" ".join(f"{kind}_temp_path {folder}/run/{kind};"
                              for kind in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi"))}
                    types {{ text/html html; }} default_type application/json;
                    server {{ listen 443 ssl; ssl_certificate {folder}/server.pem;
                              ssl_certificate_key {folder}/server.pem; }} }}""",
            "sshd_config": f"Port 2222\nHostKey {folder}/host.key\nAuthorizedKeysFile {folder}/user.key.pub\n"
                           "StrictModes no\nPidFile none\n",
            "tinyproxy.conf": f"Port {world.PARENT}\nListen {world.FAR}\nBasicAuth {LOGIN.replace(':', ' ')}\n"
                              f'LogLevel Connect\nLogFile "{folder}/run/parent.log"\n',
            # The parent has a resolver of its own, which knows the name that cordon's does not.
            "far-hosts": f"{world.FAR} nx.ok.test a.ok.test\n",
            "far.sh": f"""cd {folder}
                ./nginx -e stderr -c {folder}/nginx.conf &
                {" ".join(self.become_user())} {folder}/sshd -D -f sshd_config &
                unshare --mount sh -c 'mount --bind far-hosts /etc/hosts; exec tinyproxy -d -c tinyproxy.conf'""",
        }
        for name, text in files.items():
            (folder / name).write_text(text)

    @staticmethod
    def become_user():
        if os.geteuid() == 0:
            return ["setpriv", f"--reuid={NOBODY}", f"--regid={NOBODY}", "--clear-groups"]
        return ["unshare", f"--map-user={NOBODY}", f"--map-group={NOBODY}"]

    def move_in(self, machine):
        """From here on, all that the machine runs is on the near side."""
        inside = Path(f"/proc/{self.process.pid}/task/{self.process.pid}/children").read_text().strip()
        own_root = [] if os.geteuid() == 0 else ["--user", "--preserve-credentials"]
        machine.wrapper = ["nsenter", f"--target={inside}", *own_root, "--net", "--mount", "--pid",
                           f"--wdns={machine.work}", *([] if machine.as_root else self.become_user())]
        for log in (self.folder / "seen", self.folder / "run/parent.log"):
            os.truncate(log, 0)

    def seen(self, kind):
        lines = (self.folder / "seen").read_text().splitlines()
        return [line.removeprefix(kind + " ") for line in lines if line.startswith(kind + " ")]

    def seen_by_parent(self):
        lines = (self.folder / "run/parent.log").read_text(errors="replace").splitlines()
        return [line.split("): ")[1].rsplit(" ", 1)[0] for line in lines if "Request (file" in line]

    def script(self, host, response):
        (self.folder / "scripts" / host).write_bytes(response.encode("latin-1"))

    def end(self):
        self.process.stdin.close()
        self.process.wait()
        self.process.stdout.close()


REFUSING = r"""
#include <errno.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>
int main(int argc, char** argv) {
    struct sock_filter code[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, 0), BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, CALL, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, ACTION), BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW)};
    struct sock_fprog filter = {4, code};
    if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) || prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter)) return 99;
    if (ACTION != SECCOMP_RET_KILL_PROCESS && (syscall(CALL, -1, 0, 0) != -1 || errno != EPERM)) return 99;
    execvp(argv[1], argv + 1);
    return 99;
}
"""


def built(machine, name, source, compiler="cc"):
    """Builds a C program once for all machines, and returns its path."""
    program = machine.programs / name
    if not program.exists():
        subprocess.run([compiler, "-pthread", "-xc", "-", "-o", program], input=source.encode(), check=True)
        program.chmod(0o755)
    return str(program)


def refusing(machine, call, kills=False):
    """A program that runs its arguments under a seccomp profile which refuses one call."""
    action = "SECCOMP_RET_KILL_PROCESS" if kills else "(SECCOMP_RET_ERRNO | EPERM)"
    return built(machine, f"no-{call}-{kills}", f"#define CALL SYS_{call}\n#define ACTION {action}\n{REFUSING}")


def refuse_pidfd_getfd(machine):
    """As Docker's default profile does. Move the machine into the private network first, if at all."""
    machine.wrapper = [*(machine.wrapper or machine.become()), refusing(machine, "pidfd_getfd")]

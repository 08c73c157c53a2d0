"""Times each job and its reference alternately in one run, and prints the ratio of their medians.

usage: ./dev bench [--json] [NAME...]
"""

import argparse
import json
import os
import shutil
import socket
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from pathlib import Path

NOBODY = 65534
BARE_BWRAP = ("bwrap --unshare-user --unshare-pid --unshare-net --unshare-ipc --unshare-uts "
              "--ro-bind / / --dev /dev --proc /proc true").split()
TUNNEL_BYTES = 2 << 30
TUNNEL_CLIENT = r"""
import os, socket, sys, time
began, port, proxy = time.perf_counter(), sys.argv[1], os.environ.get("http_proxy")
sock = socket.create_connection(("127.0.0.1", int(proxy.split(":")[2] if proxy else port)))
if proxy:
    sock.sendall(f"CONNECT localhost:{port} HTTP/1.1\r\n\r\n".encode())
buffer, total = bytearray(1 << 20), 0
while count := sock.recv_into(buffer):
    total += count
assert total >= int(sys.argv[2])
print(time.perf_counter() - began)
"""


def timed(argv):
    def once():
        began = time.perf_counter()
        _, status = os.waitpid(os.posix_spawnp(argv[0], argv, os.environ), 0)
        assert status == 0, f"{argv} failed"
        return time.perf_counter() - began
    return once


def helper():
    policy = subprocess.run(["cordon", "policy", "show", "--helper"], capture_output=True, check=True).stdout
    file = Path.home() / "helper.json"
    file.touch(0o600)
    file.write_bytes(policy)
    job = ["sandbox-helper", "--policy-file", str(file), "--", "/bin/true"]
    return timed(job), timed(["/bin/true"]), 300


def cold():
    return timed(["cordon", "run", "--", "true"]), timed(BARE_BWRAP), 300


def tunnel():
    """The client times itself, so that start-up is not counted."""
    server = socket.create_server(("127.0.0.1", 0))
    threading.Thread(target=send_zeros, args=(server,), daemon=True).start()
    port = server.getsockname()[1]
    client = [sys.executable, "-c", TUNNEL_CLIENT, str(port), str(TUNNEL_BYTES)]
    boxed = ["cordon", "run", "--allow-host", f"localhost:{port}", "--", *client]
    return (lambda: float(subprocess.check_output(boxed))), (lambda: float(subprocess.check_output(client))), 7


def send_zeros(server):
    block = bytes(1 << 20)
    while True:
        with server.accept()[0] as connection:
            for _ in range(TUNNEL_BYTES // len(block)):
                connection.sendall(block)


BENCHMARKS = {"helper": helper, "cold": cold, "tunnel": tunnel}


def measure(job, reference, rounds):
    samples = {"job": [], "reference": []}
    for _ in range(rounds + 1):
        for name, action in (("job", job), ("reference", reference)):
            # The kernel dismantles namespaces in the background, which would be charged to the next run.
            time.sleep(0.02)
            samples[name].append(action() * 1000)
    result = {}
    for name, times in samples.items():
        low, median, high = statistics.quantiles(times[1:])
        result[name] = {"medianMs": round(median, 2), "quartilesMs": [round(low, 2), round(high, 2)]}
    return {"ratio": round(result["job"]["medianMs"] / result["reference"]["medianMs"], 2), **result}


def move_into(scratch, programs):
    """A home with a small repository to work in, as an unprivileged user."""
    shutil.copytree(programs, scratch / "bin")
    if os.geteuid() == 0:
        subprocess.run(["chown", "-R", str(NOBODY), scratch], check=True)
        os.setgroups([])
        os.setgid(NOBODY)
        os.setuid(NOBODY)
    os.environ.clear()
    os.environ.update(HOME=str(scratch / "home"), PATH=f"{scratch}/bin:/usr/bin:/bin")
    (scratch / "home/project").mkdir(parents=True)
    os.chdir(scratch / "home/project")
    subprocess.run(["git", "init", "-q"], check=True)


def main():
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("programs")
    parser.add_argument("--json", action="store_true")
    parser.add_argument("names", nargs="*")
    arguments = parser.parse_intermixed_args()
    if unknown := set(arguments.names) - set(BENCHMARKS):
        sys.exit(f"no benchmark {', '.join(unknown)}; there are {', '.join(BENCHMARKS)}")

    results = {}
    with tempfile.TemporaryDirectory(dir="/var/tmp") as scratch:
        move_into(Path(scratch), arguments.programs)
        for name in arguments.names or BENCHMARKS:
            results[name] = result = measure(*BENCHMARKS[name]())
            if not arguments.json:
                sides = (f"{side['medianMs']} ms {side['quartilesMs']}"
                         for side in (result["job"], result["reference"]))
                print(f"{name:8} {result['ratio']}x  {' against '.join(sides)}", flush=True)
    if arguments.json:
        print(json.dumps(results, indent=2))


if __name__ == "__main__":
    main()

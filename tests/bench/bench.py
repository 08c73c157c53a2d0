"""Times each job and its reference alternately in one run, and prints the ratio of their medians.

usage: ./dev bench [--json] [NAME...]
"""

import argparse
import io
import json
import os
import shutil
import socket
import statistics
import subprocess
import sys
import tarfile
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
BUILD_UNITS = 8
BUILD_UNIT = """#include <algorithm>
#include <map>
#include <sstream>
#include <vector>
std::string NAME(std::vector<std::string> words) {
    std::map<std::string, int> counts;
    std::sort(words.begin(), words.end());
    for (const std::string& word : words) ++counts[word];
    std::ostringstream text;
    for (const auto& entry : counts) text << entry.first << entry.second;
    return text.str();
}
"""
MAKEFILE = """CXXFLAGS = -O1 -MMD
program: main.o units.a ; $(CXX) -o $@ $^
units.a: $(patsubst %.cpp,%.o,$(wildcard unit*.cpp)) ; $(AR) rcs $@ $^
"""
MAKE, CLEAN = ["make", "-sj2", "-C", "source"], "rm -f source/*.[oad] source/program"
UNPACKED_FILES = 15_000
UNPACK = ["tar", "xf", "files.tar"]
# Old trees are moved aside: ext4 is slow to make files where it has just deleted many.
CLEAR_THE_WAY = "if [ -e files ]; then mv files $(mktemp -d -p ..); fi; sync -f ."
LEAST_BROKER = Path(__file__).with_name("least_broker.c").read_bytes()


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


def after(prepare, run):
    """The script `prepare` runs first, and is not counted."""
    def once():
        subprocess.run(["sh", "-ec", prepare], check=True)
        return run()
    return once


def under_each_guard(command, prepare):
    """The broker against mounts."""
    def side(guard):
        policy = Path.home() / f"{guard}.json"
        policy.touch(0o600)
        policy.write_text(json.dumps({"extends": "development", "filesystem": {"guard": guard}}))
        return after(prepare, timed(["cordon", "run", "--policy", str(policy), "--", *command]))
    return side("broker"), side("mounts")


def write_sources():
    source = Path("source")
    source.mkdir(exist_ok=True)
    (source / "Makefile").write_text(MAKEFILE)
    (source / "main.cpp").write_text("int main() {}\n")
    for number in range(BUILD_UNITS):
        (source / f"unit{number}.cpp").write_text(BUILD_UNIT.replace("NAME", f"count{number}"))


def build():
    write_sources()
    return *under_each_guard(MAKE, CLEAN), 7


def make_archive():
    with tarfile.open("files.tar", "w") as archive:
        for number in range(UNPACKED_FILES):
            entry = tarfile.TarInfo(f"files/{number // 500}/{number // 20}/{number}.js")
            entry.size = 200 + number % 2000
            archive.addfile(entry, io.BytesIO(b"x" * entry.size))


def unpack():
    make_archive()
    return *under_each_guard(UNPACK, CLEAR_THE_WAY), 7


def unpack_floor():
    make_archive()
    subprocess.run(["cc", "-O2", "-xc", "-", "-o", "least_broker"], input=LEAST_BROKER, check=True)
    return after(CLEAR_THE_WAY, timed(["./least_broker", *UNPACK])), after(CLEAR_THE_WAY, timed(UNPACK)), 7


def landlock():
    return timed(["cordon", "run", "--backend", "landlock", "--", "true"]), timed(BARE_BWRAP), 300


def landlock_build():
    write_sources()
    job, reference = (after(CLEAN, timed(["cordon", "run", "--backend", name, "--", *MAKE]))
                      for name in ("landlock", "bwrap"))
    return job, reference, 7


BENCHMARKS = {"helper": helper, "cold": cold, "tunnel": tunnel, "build": build, "unpack": unpack,
              "unpack-floor": unpack_floor, "landlock": landlock, "landlock-build": landlock_build}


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
                print(f"{name:14} {result['ratio']}x  {' against '.join(sides)}", flush=True)
    if arguments.json:
        print(json.dumps(results, indent=2))


if __name__ == "__main__":
    main()

"""Outside the sandbox or inside: how a suite's commands are run there, and what they printed."""

import host

PASS, FAIL, SKIP = "pass", "fail", "skip"
NOTHING_RAN = "nothing-ran"


class Side:
    def __init__(self, name, log):
        self.name, self.log = name, log
        self.inside = name == "inside"
        self.denials = []

    def run(self, script, hosts=(), path=()):
        flags = [word for each in hosts for word in ("--allow-host", each)]
        done = host.run(script, [str(host.PROGRAMS / "cordon"), "run", *flags, "--"] if self.inside else [], path)
        self.denials += [line for line in done.stderr.splitlines() if line.startswith("cordon: denied")]
        print(f"$ {script}\n{done.stdout}{done.stderr}[exit {done.returncode}]\n", file=self.log, flush=True)
        return done

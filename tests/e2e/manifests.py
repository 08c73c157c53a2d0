"""Manifests, and installing them."""

import json


def asks(capability, **constraints):
    return {"capability": capability, "reason": "Because", **({"constraints": constraints} if constraints else {})}


def manifest(*requests, **keys):
    return {"id": "t", "version": "1", "requiredCapabilities": list(requests), **keys}


class Tools:
    def __init__(self, machine):
        self.machine = machine
        self.file = machine.audit_log.with_name("grants.json")

    def call(self, *words, answer=b""):
        return self.machine.run([self.machine.cordon, "tool", *words], answer)

    def put(self, document):
        return self.machine.put(self.machine.folder / "manifest.json", document)

    def signed(self, document, key="key.pem"):
        if not (self.machine.work / key).exists():
            self.call("keygen", key)
        return json.loads(self.call("sign", "--key", key, self.put(document)).stdout)

    def offer(self, document, *flags, answer=b""):
        return self.call("install", *flags, self.put(document), answer=answer)

    def refuses(self, document, *flags, answer=b""):
        """Checks that no grant changes, and returns the message."""
        before = self.call("list").stdout
        done = self.offer(document, *flags, answer=answer)
        assert done.returncode == 125 and self.call("list").stdout == before, done
        return done.stderr

    def grant(self, *requests):
        """Installs the tool `t`, and returns the flags to run under it."""
        done = self.offer(manifest(*requests), "--yes", "--allow-unsigned")
        assert done.returncode == 0, done.stderr
        return ["--tool", "t"]

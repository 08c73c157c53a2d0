"""Why an attempt failed. A status alone proves no denial, since a typo fails too."""

import os
import re
import shlex

# EACCES, EPERM, EROFS, and EBUSY for a name that a mount guards.
REFUSED = ("Permission denied", "Operation not permitted", "Read-only file system", "Device or resource busy")
ABSENT = "No such file or directory"
CROSS_DEVICE = "Invalid cross-device link"
FORBIDDEN = ("returned error: 403", "tunnel failed, response 403")  # the proxy's refusal, as curl -S tells it
MISTAKES = re.compile(r"command not found|^\S*sh: \d+: .*: not found|[Ss]yntax error|unexpected EOF while looking|"
                      r"^(Syntax|Indentation|Name|ModuleNotFound)Error")
NEXT = "@next\n"


class Attempt(str):
    """A script that carries its own `because`, for lists whose entries are refused in different ways."""

    def __new__(cls, script, because):
        attempt = super().__new__(cls, script)
        attempt.because = because
        return attempt


def names_a_hidden_path(line, cwd):
    """ENOENT is a denial only for a path that is there outside."""
    paths = re.findall(r"['‘](.+?)['’]", line) or re.findall(f": ([^:]+): {ABSENT}", line)
    # Under the landlock backend, the private home has a path of its own.
    paths = [re.sub(r"/\.local/state/cordon/homes/[^/]+/linked[^/]*", "", path) for path in paths]
    return ABSENT in line and bool(paths) and all(os.path.exists(os.path.join(cwd, path)) for path in paths)


def is_denial(line, cwd):
    if line.startswith("cordon: "):
        # Clients get no telling errno from a proxy. Other violations may be a traced program's harmless looks.
        return line.startswith("cordon: denied: connect to ")
    return any(text in line for text in REFUSED) or names_a_hidden_path(line, cwd)


def check_failure(script, status, said, cwd, because=None):
    """By default the script must have met a denial. Otherwise `because` is a text that it must print, a tuple of
    which it must print one, or the exit status of a program that tells in no other way."""
    because = getattr(script, "because", because)
    texts = (because,) if isinstance(because, str) else because if isinstance(because, tuple) else ()
    unexpected = [line for line in said.splitlines() if not any(text in line for text in texts)]
    assert status != 0, f"{script}: succeeded: {said}"
    assert not any(map(MISTAKES.search, unexpected)), f"{script}: is mistaken: {said}"
    if because is None:
        assert any(is_denial(line, cwd) for line in unexpected), f"{script}: failed without a denial: {said}"
    else:
        assert status == because or any(text in said for text in texts), (
            f"{script}: failed with {status}, and not because of {because!r}: {said}")


def check_failed_result(script, result, cwd, because=None):
    """The same for a result from RPC or MCP."""
    violations = [f"cordon: denied: connect to {each['target']} ({each['rule']})"
                  for each in result["violations"] if each["kind"] == "network"]
    said = "\n".join([str(result["stdout"]), str(result["stderr"]), *violations])
    check_failure(script, result["exitCode"], said, cwd, because)


def check_only_allowed(run, shell, allowed, denied, cwd, because=None):
    """Has `run` make all the attempts in one sandbox, the denied ones first, and judges each by its own output."""
    attempts = [*denied, *allowed]
    done = run("".join(f"{shell} -ec {shlex.quote(each)} >&2; echo $?; echo {NEXT.strip()} >&2\n" for each in attempts))
    # What follows the last is cordon's summary, which does not say whose each denial was.
    outcomes = list(zip(attempts, map(int, done.stdout.split()), done.stderr.split(NEXT)))
    assert len(outcomes) == len(attempts), done
    for script, status, said in outcomes[:len(denied)]:
        check_failure(script, status, said, cwd, because)
    for script, status, said in outcomes[len(denied):]:
        assert status == 0, f"{script}: exit {status}: {said}"

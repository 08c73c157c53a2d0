"""A client for cordond. One file, for Python 3.9 or later; see docs/how-to/clients.md and docs/reference/rpc.md.

Text may be given as str, bytes or a path, and comes back as str. Bytes that are not UTF-8 are kept as
surrogates, so `text.encode(errors="surrogateescape")` gives exactly what the command wrote.
"""

from __future__ import annotations

import base64
import contextlib
import itertools
import json
import os
import queue
import socket
import struct
import sys
import threading
from concurrent.futures import FIRST_COMPLETED, Future, wait
from pathlib import Path
from typing import (Any, Callable, Iterable, Iterator, Literal, Mapping, NamedTuple, Optional, Sequence, TypedDict,
                    Union, cast)

Data = Union[str, bytes]
Text = Union[str, bytes, "os.PathLike[str]"]
Input = Union[Data, Iterable[Data]]
Policy = Union[str, "os.PathLike[str]", Mapping[str, object]]
Target = Literal["command", "group", "foreground"]
Ask = Callable[[str], bool]
"""Is given HOST:PORT, on a thread of its own. Only True allows."""

INVALID_REQUEST, NO_METHOD, INVALID_PARAMS = -32600, -32601, -32602
CANNOT_START, NOT_FOUND, LIMIT, NOT_OWNER, SHUTTING_DOWN, CONFLICT, BAD_TOKEN, TOO_FAST = range(-32000, -32008, -1)
FILE_FAILED = -32008

_MESSAGE_BYTES = 16 << 20
_CHUNK_BYTES = 256 << 10
_PIECE_BYTES = 4 << 20  # of a file
_UNREAD_EVENTS = 16
_UNWANTED = (NOT_FOUND, CONFLICT, SHUTTING_DOWN, BAD_TOKEN)  # A write's refusals when the run or its stdin has ended


ViolationKind = Literal["read", "write", "network", "socket", "syscall", "command", "limit"]


class Violation(TypedDict):
    kind: ViolationKind
    target: str
    rule: str
    hint: str
    count: int
    process: str


class Enforcement(TypedDict):
    backend: str
    namespaces: bool
    pivotRoot: bool
    bindMounts: bool
    landlock: bool
    landlockAbi: int
    seccomp: bool
    capDrop: bool
    guard: Literal["broker", "mounts", "profile", ""]
    limits: Optional[Literal["cgroup", "rlimit"]]
    gaps: list[str]


class Changes(TypedDict):
    step: Optional[int]
    firstStep: Optional[int]
    added: int
    modified: int
    removed: int
    unsaved: list[str]
    unsavedCount: int


class Result(TypedDict):
    exitCode: int
    signal: Optional[str]
    durationMs: float
    cpuMs: float
    peakMemoryBytes: int
    killed: bool
    killReason: Optional[Literal["timeout", "oom", "signal", "cancelled"]]
    enforcement: Enforcement
    observed: list[ViolationKind]
    violations: list[Violation]
    held: list[str]
    changes: Changes
    warnings: list[str]
    stdout: str
    stderr: str
    truncated: bool


class Terminal(TypedDict):
    rows: int
    columns: int


class FileFacts(TypedDict):
    type: Literal["file", "directory", "link", "other"]
    size: int
    mode: int
    modifiedMs: int


class FileEntry(FileFacts):
    name: str


class FileStatus(FileFacts, total=False):
    target: str  # of a link


class Changed(TypedDict):
    held: list[str]
    changes: Changes


class Written(Changed):
    size: int


class HeldChange(TypedDict):
    path: str
    change: Literal["added", "modified", "removed"]
    tool: str
    diff: str
    obstacle: Optional[str]


class LeftChange(TypedDict):
    path: str
    reason: str


class Decided(TypedDict):
    done: list[str]
    left: list[LeftChange]


RuleKind = Literal["host", "read", "write", "socket", "signing"]


class SavedRule(TypedDict):
    kind: RuleKind
    value: str
    workspace: str  # empty if it is for all


class PrivateHome(TypedDict):
    workspace: str
    folder: str
    bytes: int
    cacheBytes: int
    inUse: bool
    gone: bool


class FileChange(TypedDict):
    path: str
    change: Literal["added", "modified", "removed"]


class FileDiff(FileChange):
    diff: str


class Step(TypedDict):
    id: int
    command: list[str]
    time: str
    state: Literal["open", "standing", "undone"]
    unsavedCount: int
    changeCount: int
    changes: list[FileChange]


class Diff(TypedDict):
    step: Optional[int]
    changes: list[FileDiff]
    truncated: bool


class Reversed(TypedDict):
    done: bool
    steps: list[int]
    changeCount: int
    changes: list[FileChange]
    conflicts: list[str]
    unsaved: list[str]
    notices: list[str]


class Verdict(TypedDict):
    verdict: Literal["sandboxed", "excluded", "blocked"]
    reason: str
    autoAllow: bool


class HostRules(TypedDict):
    allowedDomains: list[str]
    deniedDomains: list[str]


class SandboxInfo(HostRules):
    sandbox: str
    named: bool
    cwd: str
    runs: int
    ageMs: int
    idleMs: Optional[int]
    tokenId: Optional[str]


class RunInfo(TypedDict):
    run: int
    sandbox: Optional[str]
    argv: list[str]
    cwd: str
    callerPid: int
    ageMs: int
    tokenId: Optional[str]


class Listing(TypedDict):
    sandboxes: list[SandboxInfo]
    runs: list[RunInfo]


class TokenInfo(TypedDict):
    id: str
    parent: Optional[str]
    label: str
    createdAt: int
    expiresAt: int
    perMinute: int
    burst: int


class NewToken(TokenInfo):
    token: str
    socket: str
    warnings: list[str]


class Kernel(TypedDict):
    release: str
    landlockAbi: int
    seccomp: bool
    cgroupControllers: list[str]


class Status(TypedDict):
    version: str
    pid: int
    uptimeMs: int
    surroundings: str
    kernel: Kernel
    counters: dict[Literal["connections", "runs", "sandboxes", "runsStarted", "runsRefused", "callersRefused"], int]
    limits: dict[Literal["messageBytes", "connections", "requestsInFlight", "runs", "sandboxes"], int]


class Event(NamedTuple):
    kind: Literal["stdout", "stderr", "violation", "stopped", "exited"]
    data: str = ""
    violation: Optional[Violation] = None


class CordonError(Exception):
    pass


class Disconnected(CordonError):
    """The daemon cannot be reached or trusted, or the connection has ended."""


class RpcError(CordonError):
    """The daemon refused. A command that fails is no error, but a result."""

    def __init__(self, code: int, message: str, retry_after_ms: int | None = None) -> None:
        super().__init__(code, message)
        self.code, self.message, self.retry_after_ms = code, message, retry_after_ms

    def __str__(self) -> str:
        return f"{self.message} ({self.code})"


class FileError(RpcError):
    """A file could not be used. `errno` is a name such as "ENOENT", and `violations` has what the policy denied."""

    errno: str
    violations: list[Violation]


def socket_path() -> str:
    if os.environ.get("CORDON_SOCKET"):
        return os.environ["CORDON_SOCKET"]
    if os.environ.get("XDG_RUNTIME_DIR"):
        return os.path.join(os.environ["XDG_RUNTIME_DIR"], "cordon/rpc.sock")
    raise Disconnected("cannot find cordond: neither CORDON_SOCKET nor XDG_RUNTIME_DIR is set")


def token_socket_path() -> str:
    return os.environ.get("CORDON_TOKEN_SOCKET") or socket_path() + ".tokens"


def _rpc_error(error: dict[str, Any]) -> RpcError:
    data = error.get("data", {})
    if error["code"] != FILE_FAILED:
        return RpcError(error["code"], error["message"], data.get("retryAfterMs"))
    failure = FileError(FILE_FAILED, error["message"])
    failure.errno, failure.violations = data.get("errno", ""), data.get("violations", [])
    return failure


def _bytes(data: Data) -> bytes:
    return data.encode(errors="surrogateescape") if isinstance(data, str) else data


def _encode(value: object) -> object:
    if isinstance(value, os.PathLike):
        value = os.fsencode(value)
    if isinstance(value, (str, bytes, bytearray)):
        raw = _bytes(value)
        try:
            return raw.decode()
        except UnicodeDecodeError:
            return {"base64": base64.b64encode(raw).decode()}
    if isinstance(value, Mapping):
        return {key: _encode(each) for key, each in value.items()}
    return [_encode(each) for each in value] if isinstance(value, Sequence) else value


def _decode(value: dict[str, Any]) -> object:
    return base64.b64decode(value["base64"]).decode(errors="surrogateescape") if "base64" in value else value


def _request(number: int, method: str, params: Mapping[str, object]) -> bytes:
    given = {key: _encode(value) for key, value in params.items() if value is not None}
    request = {"jsonrpc": "2.0", "id": number, "method": method, "params": given}
    line = json.dumps(request, ensure_ascii=False, allow_nan=False).encode() + b"\n"
    if len(line) > _MESSAGE_BYTES:  # The daemon's refusal would have no id, and so fail every call.
        raise RpcError(INVALID_REQUEST, "the request is longer than 16 MiB")
    return line


def _spawn(work: Callable[..., object], *args: object) -> None:
    threading.Thread(target=work, args=args, name="cordon", daemon=True).start()


@contextlib.contextmanager
def _ignoring(code: int) -> Iterator[None]:
    try:
        yield
    except RpcError as error:
        if error.code != code:
            raise


def _feed(stdin: Input, write: Callable[[Data, bool], None], close: bool) -> Future[None]:
    """Feeds on a thread, since `stdin` may block. As with a pipe, what the command does not want is dropped."""
    def offer(data: Data, is_last: bool) -> bool:
        try:
            write(data, is_last)
        except Disconnected:
            return False  # The run's answer brings its result, or the same news.
        except RpcError as error:
            if error.code not in _UNWANTED:
                raise
            return False
        return True

    def work(_kept_alive: object) -> None:
        try:
            pieces = [stdin] if isinstance(stdin, (str, bytes, bytearray)) else stdin
            if all(offer(data, False) for data in pieces) and close:
                offer(b"", True)
        except BaseException as error:
            fed.set_exception(error)
        else:
            fed.set_result(None)

    fed: Future[None] = Future()
    _spawn(work, sys.stdin)  # Python aborts if, on exit, it frees sys.stdin while a thread reads its buffer.
    return fed


def _dial(peer: socket.socket, path: str) -> None:
    if hasattr(socket, "SO_PEERCRED"):
        peer.connect(path)
        _, uid, _ = struct.unpack("iII", peer.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12))
    else:  # As on macOS. The socket must then be ours, in a folder that only we can change.
        path = os.path.realpath(path)
        uid, folder = os.stat(path).st_uid, os.stat(os.path.dirname(path))
        if folder.st_uid != uid or folder.st_mode & 0o022:
            raise PermissionError("another user can change its folder")
        peer.connect(path)
    if uid != os.geteuid():
        raise PermissionError(f"it belongs to another user ({uid})")


class _Connection:
    def __init__(self, path: str, token: str | None,
                 notify: Callable[[str, Any], None] = lambda method, params: None) -> None:
        self.asks: dict[int | str, Ask] = {}  # by request id or sandbox
        self._notify = notify
        self._ids = itertools.count(1)
        self._pending: dict[int, Future[Any]] = {}
        self._failure: CordonError | None = None
        self._state, self._sending = threading.Lock(), threading.Lock()
        self._socket = socket.socket(socket.AF_UNIX)
        self._socket.settimeout(None)
        try:
            _dial(self._socket, path)
        except OSError as error:
            self._socket.close()
            raise Disconnected(f"cannot use cordond at {path}: {error}") from error
        _spawn(self._read)
        try:
            if token is not None:
                self.call("authenticate", token=token)
        except BaseException:
            self.close()
            raise

    def send(self, method: str, params: Mapping[str, object], ask: Ask | None = None) -> tuple[int, Future[Any]]:
        with self._state:
            number = next(self._ids)
        line = _request(number, method, params)
        answer: Future[Any] = Future()
        with self._state:
            self.require_open()
            self._pending[number] = answer
            if ask:
                self.asks[number] = ask
        with self._sending:
            try:
                self._socket.sendall(line, getattr(socket, "MSG_NOSIGNAL", 0))
            except ConnectionError:
                pass  # The reader reports it, after any last words of the daemon's.
            except BaseException:
                if not self._failure:
                    self.close(Disconnected("a request to cordond was cut short"))
                    raise
        return number, answer

    def call(self, method: str, **params: object) -> Any:
        return self.send(method, params)[1].result()

    def write(self, data: Data, close: bool, **run: int) -> None:
        """Names the run by `request` or `run`."""
        raw = _bytes(data)
        for start in range(0, len(raw) or 1, _CHUNK_BYTES):
            end = start + _CHUNK_BYTES
            self.call("write", **run, data=raw[start:end], close=close and end >= len(raw))

    def require_open(self) -> None:
        if self._failure:
            raise self._failure.with_traceback(None)

    def close(self, failure: CordonError | None = None) -> None:
        with self._state:
            if self._failure:
                return
            self._failure = failure or Disconnected("the connection to cordond was closed")
            pending, self._pending = self._pending, {}
            with contextlib.suppress(OSError):
                self._socket.shutdown(socket.SHUT_RDWR)
        for answer in pending.values():
            answer.set_exception(self._failure)

    def _read(self) -> None:
        failure = Disconnected("cordond has gone away")
        try:
            with self._socket.makefile("rb") as lines:
                for line in lines:
                    if line.endswith(b"\n"):
                        self._take(json.loads(line, object_hook=_decode))
        except ConnectionError:
            pass
        except Exception as error:
            failure = Disconnected(f"cannot understand cordond: {error!r}")
        self.close(failure)
        with self._sending:
            self._socket.close()

    def _take(self, message: dict[str, Any]) -> None:
        if message.get("method") == "ask":
            params = message["params"]
            _spawn(self._answer, params, self.asks.get(params.get("sandbox", params.get("request"))))
        elif "method" in message:
            self._notify(message["method"], message["params"])
        elif message["id"] is None:  # There is no telling which call was meant.
            self.close(_rpc_error(message["error"]))
        else:
            error = _rpc_error(message["error"]) if "error" in message else None
            with self._state:
                answer = self._pending.pop(message["id"], None)
                self.asks.pop(message["id"], None)
            if answer and error:
                answer.set_exception(error)
            elif answer:
                answer.set_result(message.get("result"))

    def _answer(self, params: dict[str, Any], ask: Ask | None) -> None:
        allow = False
        try:
            allow = ask is not None and ask(params["target"]) is True
        finally:
            with contextlib.suppress(CordonError):
                self.send("answer", {"ask": params["ask"], "allow": allow})


def _asking(ask: object, timeout_ms: int | None) -> object:
    return None if ask is None else {} if timeout_ms is None else {"timeoutMs": timeout_ms}


def _workspace(cwd: Text | None) -> bytes:
    # Unlike abspath, this leaves ".." for the daemon, as a link may come before it.
    return bytes(Path(os.fsdecode(cwd or ".")).absolute())


def _kept_run(sandbox: str, argv: Sequence[Text], cwd: Text | None, env: object, timeout_ms: int | None,
              terminal: Terminal | None) -> dict[str, object]:
    return dict(sandbox=sandbox, argv=argv, cwd=_workspace(cwd) if cwd else None, env=env, timeoutMs=timeout_ms,
                terminal=terminal)


def _parts(data: Input) -> Iterator[Data]:
    if isinstance(data, (str, bytes, bytearray)):
        yield data
    elif read := getattr(data, "read1", None) or getattr(data, "read", None):  # A line may be of any length.
        while part := read(_PIECE_BYTES):
            yield part
    else:
        yield from data


class _Upload:
    """Turns a file's content, however it arrives, into the parameters of as few writeFile calls as can carry it."""

    def __init__(self, append: bool, mode: int | None, parents: bool) -> None:
        self._append, self._mode, self._parents = append, mode, parents
        self._unsent = bytearray()
        self._written: Written | None = None

    def add(self, data: Data) -> Iterator[dict[str, object]]:
        raw = memoryview(_bytes(data))
        for start in range(0, len(raw), _PIECE_BYTES):
            self._unsent += raw[start:start + _PIECE_BYTES]
            if len(self._unsent) > _PIECE_BYTES:
                # It must stay writable for the next piece.
                yield self._piece(None if self._mode is None else self._mode | 0o200)

    def finish(self) -> dict[str, object]:
        return self._piece(self._mode)

    def record(self, answer: Written) -> Written:
        """Returns the answer for the file so far. To the later pieces, a new file is one that they modified."""
        if before := self._written:
            first, last = before["changes"], answer["changes"]
            answer["held"] = sorted({*before["held"], *answer["held"]})
            answer["changes"] = first
            first["step"] = last["step"] or first["step"]
            if last["unsavedCount"]:
                first["unsaved"], first["unsavedCount"] = last["unsaved"], last["unsavedCount"]
        self._written, self._append = answer, True
        return answer

    def _piece(self, mode: int | None) -> dict[str, object]:
        data = {"base64": base64.b64encode(self._unsent[:_PIECE_BYTES]).decode()}
        del self._unsent[:_PIECE_BYTES]
        return dict(data=data, append=self._append, mode=mode, parents=self._parents)


def _next_length(offset: int, end: int | None) -> int:
    return _PIECE_BYTES if end is None else min(_PIECE_BYTES, end - offset)


class Client:
    """A connection, which any number of threads can share. Closing it ends its runs and unnamed sandboxes."""

    def __init__(self, path: Text | None = None, *, token: str | None = None) -> None:
        """With a token, by default $CORDON_TOKEN, `path` is the socket for token holders."""
        self._token = os.environ.get("CORDON_TOKEN") if token is None else token
        usual_path = socket_path if self._token is None else token_socket_path
        self.path = usual_path() if path is None else os.fsdecode(path)
        self._connection = _Connection(self.path, self._token)
        self._streams: set[Run] = set()

    def run(self, argv: Sequence[Text], *, cwd: Text | None = None, policy: Policy | None = None,
            settings: Text | None = None, tool: str | None = None, env: Mapping[str, Text] | None = None,
            stdin: Input | None = None, timeout_ms: int | None = None, ask: Ask | None = None,
            ask_timeout_ms: int | None = None, terminal: Terminal | None = None) -> Result:
        """Runs a command in a fresh sandbox, and waits for it."""
        return self._run(dict(argv=argv, cwd=_workspace(cwd), policy=policy, settings=settings, tool=tool, env=env,
                              timeoutMs=timeout_ms, ask=_asking(ask, ask_timeout_ms), terminal=terminal), stdin, ask)

    def start(self, argv: Sequence[Text], *, cwd: Text | None = None, policy: Policy | None = None,
              settings: Text | None = None, tool: str | None = None, env: Mapping[str, Text] | None = None,
              stdin: Input | None = None, open_stdin: bool = False, timeout_ms: int | None = None,
              ask: Ask | None = None, ask_timeout_ms: int | None = None, terminal: Terminal | None = None) -> Run:
        """Starts a command and streams its output. `stdin` is fed meanwhile; or use `open_stdin` and `write`."""
        return Run(self, dict(argv=argv, cwd=_workspace(cwd), policy=policy, settings=settings, tool=tool, env=env,
                              timeoutMs=timeout_ms, ask=_asking(ask, ask_timeout_ms), terminal=terminal),
                   stdin, open_stdin, ask)

    def check(self, argv: Sequence[Text], *, cwd: Text | None = None, policy: Policy | None = None,
              settings: Text | None = None, tool: str | None = None, env: Mapping[str, Text] | None = None) -> Verdict:
        return cast(Verdict, self.call("check", argv=argv, cwd=_workspace(cwd), policy=policy, settings=settings,
                                       tool=tool, env=env))

    def open(self, *, cwd: Text | None = None, policy: Policy | None = None, settings: Text | None = None,
             tool: str | None = None, env: Mapping[str, Text] | None = None, name: str | None = None,
             idle_ms: int | None = None, ask: Ask | None = None, ask_timeout_ms: int | None = None) -> Sandbox:
        opened = self.call("open", cwd=_workspace(cwd), policy=policy, settings=settings, tool=tool, env=env, name=name,
                           idleMs=idle_ms, ask=_asking(ask, ask_timeout_ms))
        if ask:
            self._connection.asks[opened["sandbox"]] = ask
        return Sandbox(self, opened["sandbox"], opened["warnings"])

    def review(self, paths: Sequence[Text] | None = None, *, cwd: Text | None = None) -> Sequence[HeldChange]:
        return cast(Sequence[HeldChange], self.call("review", cwd=_workspace(cwd), paths=paths)["changes"])

    def approve(self, paths: Sequence[Text] | None = None, *, cwd: Text | None = None) -> Decided:
        """Leaves what has changed since the last review."""
        return cast(Decided, self.call("approve", cwd=_workspace(cwd), paths=paths))

    def discard(self, paths: Sequence[Text] | None = None, *, cwd: Text | None = None) -> Decided:
        return cast(Decided, self.call("discard", cwd=_workspace(cwd), paths=paths))

    def allow(self, kind: RuleKind | None = None, value: Text | None = None, *, cwd: Text | None = None,
              everywhere: bool | None = None, remove: bool | None = None) -> Sequence[SavedRule]:
        """Returns the rules that apply in cwd. Without a kind it changes nothing."""
        answer = self.call("allow", cwd=_workspace(cwd), kind=kind, value=value, remove=remove,
                           **{"global": everywhere})
        return cast(Sequence[SavedRule], answer["rules"])

    def home(self, *, cwd: Text | None = None, all: bool | None = None,
             clear: bool | None = None) -> Sequence[PrivateHome]:
        """One that is in use is not cleared."""
        return cast(Sequence[PrivateHome], self.call("home", cwd=_workspace(cwd), all=all, clear=clear)["homes"])

    def history(self, *, cwd: Text | None = None, count: int | None = None, before: int | None = None,
                forget: bool | None = None) -> Sequence[Step]:
        """Newest first."""
        answer = self.call("history", cwd=_workspace(cwd), count=count, before=before, forget=forget)
        return cast(Sequence[Step], answer["steps"])

    def diff(self, step: int | str | None = None, *, cwd: Text | None = None) -> Diff:
        return cast(Diff, self.call("diff", cwd=_workspace(cwd), step=step))

    def undo(self, step: int | str | None = None, *, cwd: Text | None = None, paths: Sequence[Text] | None = None,
             force: bool | None = None, dry_run: bool | None = None) -> Reversed:
        """Changes nothing if there are conflicts, unless it is forced. Check `done`."""
        return cast(Reversed, self.call("undo", cwd=_workspace(cwd), step=step, paths=paths, force=force,
                                        dryRun=dry_run))

    def redo(self, *, cwd: Text | None = None, force: bool | None = None, dry_run: bool | None = None) -> Reversed:
        return cast(Reversed, self.call("redo", cwd=_workspace(cwd), force=force, dryRun=dry_run))

    def checkpoint(self, name: str | None = None, *, cwd: Text | None = None) -> int:
        """Returns the number from which later steps count."""
        return cast(int, self.call("checkpoint", cwd=_workspace(cwd), name=name)["next"])

    def create_token(self, *, cwd: Text | None = None, policy: Policy | None = None, settings: Text | None = None,
                     env: Mapping[str, Text] | None = None, ttl_ms: int | None = None, label: str | None = None,
                     per_minute: int | None = None, burst: int | None = None) -> NewToken:
        return cast(NewToken, self.call("createToken", cwd=_workspace(cwd), policy=policy, settings=settings, env=env,
                                        ttlMs=ttl_ms, label=label, perMinute=per_minute, burst=burst))

    def list_tokens(self) -> Sequence[TokenInfo]:
        return cast(Sequence[TokenInfo], self.call("listTokens")["tokens"])

    def revoke_token(self, id: str) -> Sequence[str]:
        """Returns its id and its descendants'."""
        return cast(Sequence[str], self.call("revokeToken", tokenId=id)["revoked"])

    def sandbox(self, name: str) -> Sandbox:
        """A handle for a sandbox that is open already."""
        return Sandbox(self, name, [])

    def signal(self, run: int, signal: str | int, target: Target = "command") -> None:
        self.call("signal", run=run, signal=signal, target=target)

    def cancel(self, run: int) -> None:
        self.call("cancel", run=run)

    def list(self) -> Listing:
        return cast(Listing, self.call("list"))

    def status(self) -> Status:
        return cast(Status, self.call("status"))

    def call(self, method: str, **params: object) -> Any:
        """Any method, untyped."""
        return self._connection.call(method, **params)

    def close(self) -> None:
        self._connection.close()
        for run in self._streams.copy():
            run.close()

    def __enter__(self) -> Client:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _run(self, params: dict[str, object], stdin: Input | None, ask: Ask | None = None) -> Result:
        request, answer = self._connection.send("run", {**params, "openStdin": stdin is not None}, ask)
        try:
            if stdin is not None:
                fed = _feed(stdin, lambda data, close: self._connection.write(data, close, request=request), True)
                wait([answer, fed], return_when=FIRST_COMPLETED)
                if not answer.done():
                    fed.result()
            return cast(Result, answer.result())
        except BaseException:
            if not answer.done():  # Ctrl-C, or a fault in `stdin`
                with contextlib.suppress(CordonError):
                    self._connection.send("cancel", {"request": request})
            raise


class Run:
    """A streamed command. Iterate over it for events; while nobody does, it blocks as on a full pipe.

    Its output has a connection of its own, so that leaving it unread holds up nothing else.
    """

    def __init__(self, client: Client, params: dict[str, object], stdin: Input | None, open_stdin: bool,
                 ask: Ask | None = None) -> None:
        self.id: int | None = None  # None if the command never started; `wait` says why
        self._client = client
        self._events: queue.SimpleQueue[Event | None] = queue.SimpleQueue()
        self._room = threading.Semaphore(_UNREAD_EVENTS)
        self._begun, self._writable = threading.Event(), threading.Event()
        self._closed = False
        open_stdin = open_stdin or params["terminal"] is not None
        client._connection.require_open()
        self._connection = _Connection(client.path, client._token, self._notified)
        client._streams.add(self)
        try:
            client._connection.require_open()  # A close meanwhile has missed this run.
            params = {**params, "stream": True, "openStdin": open_stdin or stdin is not None}
            _, self._answer = self._connection.send("run", params, ask)
            self._answer.add_done_callback(self._ended)
            self._begun.wait()
            if self.id is None:
                self._answer.result()
        except BaseException:
            self.close()
            raise
        if stdin is None:
            self._writable.set()
        else:
            _feed(stdin, self._write, not open_stdin).add_done_callback(self._fed)

    def __iter__(self) -> Iterator[Event]:
        while event := self._events.get():
            self._room.release()
            yield event
        self._events.put(None)
        self._answer.result()

    def wait(self) -> Result:
        """Discards the events that are still unread."""
        for _ in self:
            pass
        return cast(Result, self._answer.result())

    def write(self, data: Data = b"", *, close: bool = False) -> None:
        """Comes after `stdin`. Returns once the command has taken it all, which may need its output to be read."""
        self._writable.wait()
        self._write(data, close)

    def signal(self, signal: str | int, target: Target = "command") -> None:
        """Like `resize` and `cancel`, does nothing to a run that is over."""
        if self.id is not None:
            with _ignoring(NOT_FOUND):
                self._client.signal(self.id, signal, target)

    def resize(self, rows: int, columns: int) -> None:
        if self.id is not None:
            with _ignoring(NOT_FOUND):
                self._client.call("resize", run=self.id, rows=rows, columns=columns)

    def cancel(self) -> None:
        if self.id is not None:
            with _ignoring(NOT_FOUND):
                self._client.cancel(self.id)

    def close(self) -> None:
        """Ends the run if it is still going, without a result."""
        self._closed = True
        self._room.release()
        self._connection.close()
        self._client._streams.discard(self)

    def __enter__(self) -> Run:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _notified(self, method: str, params: Any) -> None:
        if method == "started":
            self.id = params["run"]
            self._begun.set()
        elif method in ("output", "violation", "stopped", "exited") and not self._closed:
            self._room.acquire()
            self._events.put(Event(params.get("stream", method), params.get("data", ""), params.get("violation")))

    def _ended(self, _: object) -> None:
        self.close()
        self._events.put(None)
        self._begun.set()
        self._writable.set()

    def _write(self, data: Data, close: bool) -> None:
        if self.id is None:
            raise RpcError(NOT_FOUND, "the command never started")
        self._client._connection.write(data, close, run=self.id)

    def _fed(self, fed: Future[None]) -> None:
        if error := fed.exception():
            failure = CordonError(f"cannot feed stdin: {error!r}")
            failure.__cause__ = error
            self._connection.close(failure)
        elif self._client._connection._failure:
            # The rest of its input cannot come.
            with contextlib.suppress(CordonError):
                self._connection.send("cancel", {"run": self.id})
        self._writable.set()


class Sandbox:
    """A kept sandbox. Its runs share /tmp, the loopback and background processes."""

    def __init__(self, client: Client, name: str, warnings: list[str]) -> None:
        self._client, self.name, self.warnings = client, name, warnings

    def run(self, argv: Sequence[Text], *, cwd: Text | None = None, env: Mapping[str, Text] | None = None,
            stdin: Input | None = None, timeout_ms: int | None = None, terminal: Terminal | None = None) -> Result:
        return self._client._run(_kept_run(self.name, argv, cwd, env, timeout_ms, terminal), stdin)

    def start(self, argv: Sequence[Text], *, cwd: Text | None = None, env: Mapping[str, Text] | None = None,
              stdin: Input | None = None, open_stdin: bool = False, timeout_ms: int | None = None,
              terminal: Terminal | None = None) -> Run:
        return Run(self._client, _kept_run(self.name, argv, cwd, env, timeout_ms, terminal), stdin, open_stdin)

    def read_file(self, path: Text, *, offset: int = 0, length: int | None = None) -> bytes:
        """Paths are as the sandbox sees them, and relative to its workspace."""
        return b"".join(self.stream_file(path, offset=offset, length=length))

    def stream_file(self, path: Text, *, offset: int = 0, length: int | None = None) -> Iterator[bytes]:
        end = None if length is None else offset + length
        while True:
            answer = self._file("readFile", path, offset=offset, length=_next_length(offset, end))
            if piece := _bytes(answer["data"]):
                yield piece
            offset += len(piece)
            if answer["eof"] or not piece or offset == end:
                return

    def write_file(self, path: Text, data: Input, *, append: bool = False, mode: int | None = None,
                   parents: bool = False) -> Written:
        """`data` may be of any size, an iterable, or an open file."""
        upload = _Upload(append, mode, parents)
        for each in _parts(data):
            for piece in upload.add(each):
                upload.record(self._file("writeFile", path, **piece))
        return upload.record(self._file("writeFile", path, **upload.finish()))

    def list_files(self, path: Text = ".") -> list[FileEntry]:
        entries: list[FileEntry] = []
        while True:
            page = self._file("listFiles", path, after=entries[-1]["name"] if entries else None)
            entries += page["entries"]
            if not page["more"]:
                return entries

    def stat_file(self, path: Text, *, follow: bool | None = None) -> FileStatus:
        return cast(FileStatus, self._file("statFile", path, follow=follow))

    def remove_file(self, path: Text, *, recursive: bool = False) -> Changed:
        return cast(Changed, self._file("removeFile", path, recursive=recursive))

    def check(self, argv: Sequence[Text]) -> Verdict:
        return cast(Verdict, self._client.call("check", sandbox=self.name, argv=argv))

    def update(self, *, allowed_domains: Sequence[str] | None = None, denied_domains: Sequence[str] | None = None,
               add: bool = False) -> HostRules:
        return cast(HostRules, self._client.call("update", sandbox=self.name, allowedDomains=allowed_domains,
                                                 deniedDomains=denied_domains, add=add))

    def close(self) -> None:
        """Returns once its processes are gone. Closing it again does nothing."""
        with _ignoring(NOT_FOUND):
            self._client.call("close", sandbox=self.name)
        self._client._connection.asks.pop(self.name, None)

    def __enter__(self) -> Sandbox:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _file(self, method: str, path: Text, **params: object) -> Any:
        return self._client.call(method, sandbox=self.name, path=path, **params)

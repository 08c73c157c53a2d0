"""The client for asyncio. It has the methods of `cordon.Client`, and its results and errors."""

from __future__ import annotations

import asyncio
import os
import sys
from concurrent.futures import Future
from typing import (Any, AsyncIterable, AsyncIterator, Awaitable, Callable, Coroutine, Generator, Generic, Iterator,
                    Mapping, Sequence, TypeVar, Union, cast)

from . import _client
from ._async_connection import Ask, Connection, observed
from ._client import (_PIECE_BYTES, _UNREAD_EVENTS, _UNWANTED, NOT_FOUND, Changed, CordonError, Data, Decided, Diff,
                      Disconnected, Event, FileEntry, FileStatus, HeldChange, HostRules, Listing, NewToken, Policy,
                      PrivateHome, Result, Reversed, RpcError, RuleKind, SavedRule, Status, Step, Target, Terminal,
                      Text, TokenInfo, Verdict, Written, _asking, _bytes, _ignoring, _kept_run, _next_length, _Upload,
                      _workspace, token_socket_path)
from ._daemon import owners_socket

__all__ = ["Ask", "Client", "Input", "Opening", "Run", "Sandbox"]

Input = Union[_client.Input, AsyncIterable[Data]]
_Opened = TypeVar("_Opened", "Client", "Run", "Sandbox")


class Opening(Coroutine[Any, Any, _Opened], Generic[_Opened]):
    """Await it for the object, or use it in `async with`, which closes the object afterwards."""

    def __init__(self, work: Coroutine[Any, Any, _Opened]) -> None:
        self._work: Coroutine[Any, Any, _Opened] = work

    def __await__(self) -> Generator[Any, None, _Opened]:
        return self._work.__await__()

    def send(self, value: Any) -> Any:
        return self._work.send(value)

    def throw(self, *error: Any) -> Any:
        return self._work.throw(*error)

    def close(self) -> None:
        self._work.close()

    async def __aenter__(self) -> _Opened:
        self._opened: _Opened = await self._work
        return self._opened

    async def __aexit__(self, *_: object) -> None:
        await self._opened.close()


def _next_on_a_thread(parts: Iterator[Data]) -> asyncio.Future[Data]:
    """Not on the loop's executor, for which asyncio.run would wait while a pipe stays silent."""
    def work(_kept_alive: object) -> None:
        if part.set_running_or_notify_cancel():
            try:
                part.set_result(next(parts, b""))
            except Exception as error:
                part.set_exception(error)

    part: Future[Data] = Future()
    _client._spawn(work, sys.stdin)  # Python aborts if, on exit, it frees sys.stdin while a thread reads its buffer.
    return asyncio.wrap_future(part)


async def _parts(data: Input) -> AsyncIterator[Data]:
    if isinstance(data, (str, bytes, bytearray)):
        yield data
    elif isinstance(data, asyncio.StreamReader):  # Iterating over it fails at a long line.
        while part := await data.read(_PIECE_BYTES):
            yield part
    elif isinstance(data, AsyncIterable):
        async for each in data:
            yield each
    elif hasattr(data, "read"):
        parts = _client._parts(data)
        while each := await _next_on_a_thread(parts):
            yield each
    else:
        for each in data:
            yield each


async def _feed(stdin: Input, write: Callable[[Data, bool], Awaitable[None]], close: bool) -> None:
    """As with a pipe, what the command does not want is dropped."""
    async def offer(data: Data, is_last: bool) -> bool:
        try:
            await write(data, is_last)
        except Disconnected:
            return False  # The run's answer brings its result, or the same news.
        except RpcError as error:
            if error.code not in _UNWANTED:
                raise
            return False
        return True

    async for data in _parts(stdin):
        if not await offer(data, False):
            return
    if close:
        await offer(b"", True)


class Client:
    """A connection, which the tasks of one loop can share. Closing it ends its runs and unnamed sandboxes."""

    @classmethod
    def connect(cls, path: Text | None = None, *, token: str | None = None) -> Opening[Client]:
        """Given neither a socket nor a token, here or in the environment, it starts a private daemon if none runs."""
        async def connect(token: str | None) -> Client:
            if path is not None:
                place = os.fsdecode(path)
            else:
                place = await asyncio.to_thread(owners_socket) if token is None else token_socket_path()
            return cls(place, token, await Connection.open(place, token))
        return Opening(connect(os.environ.get("CORDON_TOKEN") if token is None else token))

    def __init__(self, path: str, token: str | None, connection: Connection) -> None:
        """Use `connect`."""
        self.path, self._token, self._connection = path, token, connection
        self._streams: set[Run] = set()

    async def run(self, argv: Sequence[Text], *, cwd: Text | None = None, policy: Policy | None = None,
                  settings: Text | None = None, tool: str | None = None, env: Mapping[str, Text] | None = None,
                  stdin: Input | None = None, timeout_ms: int | None = None, ask: Ask | None = None,
                  ask_timeout_ms: int | None = None, terminal: Terminal | None = None) -> Result:
        """Runs a command in a fresh sandbox, and waits for it. Cancelling the task cancels the command."""
        return await self._run(dict(argv=argv, cwd=_workspace(cwd), policy=policy, settings=settings, tool=tool,
                                    env=env, timeoutMs=timeout_ms, ask=_asking(ask, ask_timeout_ms),
                                    terminal=terminal), stdin, ask)

    def start(self, argv: Sequence[Text], *, cwd: Text | None = None, policy: Policy | None = None,
              settings: Text | None = None, tool: str | None = None, env: Mapping[str, Text] | None = None,
              stdin: Input | None = None, open_stdin: bool = False, timeout_ms: int | None = None,
              ask: Ask | None = None, ask_timeout_ms: int | None = None,
              terminal: Terminal | None = None) -> Opening[Run]:
        """Starts a command and streams its output. `stdin` is fed meanwhile; or use `open_stdin` and `write`."""
        params = dict(argv=argv, cwd=_workspace(cwd), policy=policy, settings=settings, tool=tool, env=env,
                      timeoutMs=timeout_ms, ask=_asking(ask, ask_timeout_ms), terminal=terminal)
        return Opening(Run._begin(self, params, stdin, open_stdin, ask))

    async def check(self, argv: Sequence[Text], *, cwd: Text | None = None, policy: Policy | None = None,
                    settings: Text | None = None, tool: str | None = None,
                    env: Mapping[str, Text] | None = None) -> Verdict:
        return cast(Verdict, await self.call("check", argv=argv, cwd=_workspace(cwd), policy=policy, settings=settings,
                                             tool=tool, env=env))

    def open(self, *, cwd: Text | None = None, policy: Policy | None = None, settings: Text | None = None,
             tool: str | None = None, env: Mapping[str, Text] | None = None, name: str | None = None,
             idle_ms: int | None = None, ask: Ask | None = None, ask_timeout_ms: int | None = None) -> Opening[Sandbox]:
        return Opening(self._open(dict(cwd=_workspace(cwd), policy=policy, settings=settings, tool=tool, env=env,
                                       name=name, idleMs=idle_ms, ask=_asking(ask, ask_timeout_ms)), ask))

    async def review(self, paths: Sequence[Text] | None = None, *, cwd: Text | None = None) -> Sequence[HeldChange]:
        return cast(Sequence[HeldChange], (await self.call("review", cwd=_workspace(cwd), paths=paths))["changes"])

    async def approve(self, paths: Sequence[Text] | None = None, *, cwd: Text | None = None) -> Decided:
        """Leaves what has changed since the last review."""
        return cast(Decided, await self.call("approve", cwd=_workspace(cwd), paths=paths))

    async def discard(self, paths: Sequence[Text] | None = None, *, cwd: Text | None = None) -> Decided:
        return cast(Decided, await self.call("discard", cwd=_workspace(cwd), paths=paths))

    async def allow(self, kind: RuleKind | None = None, value: Text | None = None, *, cwd: Text | None = None,
                    everywhere: bool | None = None, remove: bool | None = None) -> Sequence[SavedRule]:
        """Returns the rules that apply in cwd. Without a kind it changes nothing."""
        answer = await self.call("allow", cwd=_workspace(cwd), kind=kind, value=value, remove=remove,
                                 **{"global": everywhere})
        return cast(Sequence[SavedRule], answer["rules"])

    async def home(self, *, cwd: Text | None = None, all: bool | None = None,
                   clear: bool | None = None) -> Sequence[PrivateHome]:
        """One that is in use is not cleared."""
        answer = await self.call("home", cwd=_workspace(cwd), all=all, clear=clear)
        return cast(Sequence[PrivateHome], answer["homes"])

    async def history(self, *, cwd: Text | None = None, count: int | None = None, before: int | None = None,
                      forget: bool | None = None) -> Sequence[Step]:
        """Newest first."""
        answer = await self.call("history", cwd=_workspace(cwd), count=count, before=before, forget=forget)
        return cast(Sequence[Step], answer["steps"])

    async def diff(self, step: int | str | None = None, *, cwd: Text | None = None) -> Diff:
        return cast(Diff, await self.call("diff", cwd=_workspace(cwd), step=step))

    async def undo(self, step: int | str | None = None, *, cwd: Text | None = None, paths: Sequence[Text] | None = None,
                   force: bool | None = None, dry_run: bool | None = None) -> Reversed:
        """Changes nothing if there are conflicts, unless it is forced. Check `done`."""
        return cast(Reversed, await self.call("undo", cwd=_workspace(cwd), step=step, paths=paths, force=force,
                                              dryRun=dry_run))

    async def redo(self, *, cwd: Text | None = None, force: bool | None = None,
                   dry_run: bool | None = None) -> Reversed:
        return cast(Reversed, await self.call("redo", cwd=_workspace(cwd), force=force, dryRun=dry_run))

    async def checkpoint(self, name: str | None = None, *, cwd: Text | None = None) -> int:
        """Returns the number from which later steps count."""
        return cast(int, (await self.call("checkpoint", cwd=_workspace(cwd), name=name))["next"])

    async def create_token(self, *, cwd: Text | None = None, policy: Policy | None = None, settings: Text | None = None,
                           env: Mapping[str, Text] | None = None, ttl_ms: int | None = None, label: str | None = None,
                           per_minute: int | None = None, burst: int | None = None) -> NewToken:
        return cast(NewToken, await self.call("createToken", cwd=_workspace(cwd), policy=policy, settings=settings,
                                              env=env, ttlMs=ttl_ms, label=label, perMinute=per_minute, burst=burst))

    async def list_tokens(self) -> Sequence[TokenInfo]:
        return cast(Sequence[TokenInfo], (await self.call("listTokens"))["tokens"])

    async def revoke_token(self, id: str) -> Sequence[str]:
        """Returns its id and its descendants'."""
        return cast(Sequence[str], (await self.call("revokeToken", tokenId=id))["revoked"])

    def sandbox(self, name: str) -> Sandbox:
        """A handle for a sandbox that is open already."""
        return Sandbox(self, name, [])

    async def signal(self, run: int, signal: str | int, target: Target = "command") -> None:
        await self.call("signal", run=run, signal=signal, target=target)

    async def cancel(self, run: int) -> None:
        await self.call("cancel", run=run)

    async def list(self) -> Listing:
        return cast(Listing, await self.call("list"))

    async def status(self) -> Status:
        return cast(Status, await self.call("status"))

    async def call(self, method: str, **params: object) -> Any:
        """Any method, untyped."""
        return await self._connection.call(method, **params)

    async def close(self) -> None:
        self._connection.close()
        await asyncio.gather(self._connection.closed(), *(run.close() for run in self._streams))

    async def __aenter__(self) -> Client:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def _open(self, params: Mapping[str, object], ask: Ask | None) -> Sandbox:
        def abandon(answer: asyncio.Future[Any]) -> None:
            if not answer.exception():
                self._connection.tell("close", sandbox=answer.result()["sandbox"])

        _, answer = self._connection.send("open", params)
        try:
            opened = await asyncio.shield(answer)
        except asyncio.CancelledError:
            answer.add_done_callback(abandon)
            raise
        if ask:
            self._connection.asks[opened["sandbox"]] = ask
        return Sandbox(self, opened["sandbox"], opened["warnings"])

    async def _run(self, params: Mapping[str, object], stdin: Input | None, ask: Ask | None = None) -> Result:
        connection = self._connection
        request, answer = connection.send("run", {**params, "openStdin": stdin is not None}, ask)
        fed = None
        try:
            if stdin is not None:
                feeding = _feed(stdin, lambda data, close: connection.write(data, close, request=request), True)
                fed = observed(connection.spawn(feeding))
                await asyncio.wait([answer, fed], return_when=asyncio.FIRST_COMPLETED)
                if not answer.done():
                    fed.result()
            return cast(Result, await asyncio.shield(answer))
        finally:
            if fed:
                fed.cancel()
            if not answer.done():  # The task was cancelled, or `stdin` failed.
                connection.tell("cancel", request=request)


class Run:
    """A streamed command. Iterate over it for events; while nobody does, it blocks as on a full pipe.

    Its output has a connection of its own, so that leaving it unread holds up nothing else.
    """

    _connection: Connection
    _answer: asyncio.Future[Any]

    def __init__(self, client: Client) -> None:
        self.id: int | None = None  # None if the command never started; `wait` says why
        self._client = client
        self._events: asyncio.Queue[Event | None] = asyncio.Queue()
        self._room = asyncio.Semaphore(_UNREAD_EVENTS)
        self._begun, self._writable = asyncio.Event(), asyncio.Event()

    @classmethod
    async def _begin(cls, client: Client, params: Mapping[str, object], stdin: Input | None, open_stdin: bool,
                     ask: Ask | None = None) -> Run:
        run = cls(client)
        open_stdin = open_stdin or params["terminal"] is not None
        client._connection.require_open()
        run._connection = await Connection.open(client.path, client._token, run._notified)
        client._streams.add(run)
        try:
            client._connection.require_open()  # A close meanwhile has missed this run.
            params = {**params, "stream": True, "openStdin": open_stdin or stdin is not None}
            _, run._answer = run._connection.send("run", params, ask)
            run._answer.add_done_callback(run._ended)
            await run._begun.wait()
            if run.id is None:
                run._answer.result()
        except BaseException:
            await run.close()
            raise
        if stdin is None or run._answer.done():
            run._writable.set()
        else:
            run._connection.spawn(run._feed(stdin, not open_stdin))
        return run

    def __aiter__(self) -> Run:
        return self

    async def __anext__(self) -> Event:
        if event := await self._events.get():
            self._room.release()
            return event
        self._events.put_nowait(None)
        self._answer.result()
        raise StopAsyncIteration

    async def wait(self) -> Result:
        """Discards the events that are still unread."""
        async for _ in self:
            pass
        return cast(Result, self._answer.result())

    async def write(self, data: Data = b"", *, close: bool = False) -> None:
        """Comes after `stdin`. Returns once the command has taken it all, which may need its output to be read."""
        await self._writable.wait()
        await self._write(data, close)

    async def signal(self, signal: str | int, target: Target = "command") -> None:
        """Like `resize` and `cancel`, does nothing to a run that is over."""
        await self._control("signal", signal=signal, target=target)

    async def resize(self, rows: int, columns: int) -> None:
        await self._control("resize", rows=rows, columns=columns)

    async def cancel(self) -> None:
        await self._control("cancel")

    async def close(self) -> None:
        """Ends the run if it is still going, without a result."""
        self._connection.close()
        self._client._streams.discard(self)
        await self._connection.closed()

    async def __aenter__(self) -> Run:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def _control(self, method: str, **params: object) -> None:
        if self.id is not None:
            with _ignoring(NOT_FOUND):
                await self._client.call(method, run=self.id, **params)

    async def _notified(self, method: str, params: Any) -> None:
        if method == "started":
            self.id = params["run"]
            self._begun.set()
        elif method in ("output", "violation", "stopped", "exited"):
            await self._room.acquire()
            kind = params.get("stream", method)
            self._events.put_nowait(Event(kind, params.get("data", ""), params.get("violation")))

    def _ended(self, _: object) -> None:
        self._connection.close()
        self._client._streams.discard(self)
        self._events.put_nowait(None)
        self._begun.set()
        self._writable.set()

    async def _write(self, data: Data, close: bool) -> None:
        if self.id is None:
            raise RpcError(NOT_FOUND, "the command never started")
        await self._client._connection.write(data, close, run=self.id)

    async def _feed(self, stdin: Input, close: bool) -> None:
        try:
            await _feed(stdin, self._write, close)
        except Exception as error:
            failure = CordonError(f"cannot feed stdin: {error!r}")
            failure.__cause__ = error
            self._connection.close(failure)
        if self._client._connection.failure:  # The rest of its input cannot come.
            self._connection.tell("cancel", run=self.id)
        self._writable.set()


class Sandbox:
    """A kept sandbox. Its runs share /tmp, the loopback and background processes."""

    def __init__(self, client: Client, name: str, warnings: list[str]) -> None:
        self._client, self.name, self.warnings = client, name, warnings

    async def run(self, argv: Sequence[Text], *, cwd: Text | None = None, env: Mapping[str, Text] | None = None,
                  stdin: Input | None = None, timeout_ms: int | None = None,
                  terminal: Terminal | None = None) -> Result:
        return await self._client._run(_kept_run(self.name, argv, cwd, env, timeout_ms, terminal), stdin)

    def start(self, argv: Sequence[Text], *, cwd: Text | None = None, env: Mapping[str, Text] | None = None,
              stdin: Input | None = None, open_stdin: bool = False, timeout_ms: int | None = None,
              terminal: Terminal | None = None) -> Opening[Run]:
        params = _kept_run(self.name, argv, cwd, env, timeout_ms, terminal)
        return Opening(Run._begin(self._client, params, stdin, open_stdin))

    async def read_file(self, path: Text, *, offset: int = 0, length: int | None = None) -> bytes:
        """Paths are as the sandbox sees them, and relative to its workspace."""
        return b"".join([piece async for piece in self.stream_file(path, offset=offset, length=length)])

    async def stream_file(self, path: Text, *, offset: int = 0, length: int | None = None) -> AsyncIterator[bytes]:
        end = None if length is None else offset + length
        while True:
            answer = await self._file("readFile", path, offset=offset, length=_next_length(offset, end))
            if piece := _bytes(answer["data"]):
                yield piece
            offset += len(piece)
            if answer["eof"] or not piece or offset == end:
                return

    async def write_file(self, path: Text, data: Input, *, append: bool = False, mode: int | None = None,
                         parents: bool = False) -> Written:
        """`data` may be of any size, an iterable of either kind, or an open file."""
        upload = _Upload(append, mode, parents)
        async for each in _parts(data):
            for piece in upload.add(each):
                upload.record(await self._file("writeFile", path, **piece))
        return upload.record(await self._file("writeFile", path, **upload.finish()))

    async def list_files(self, path: Text = ".") -> list[FileEntry]:
        entries: list[FileEntry] = []
        while True:
            page = await self._file("listFiles", path, after=entries[-1]["name"] if entries else None)
            entries += page["entries"]
            if not page["more"]:
                return entries

    async def stat_file(self, path: Text, *, follow: bool | None = None) -> FileStatus:
        return cast(FileStatus, await self._file("statFile", path, follow=follow))

    async def remove_file(self, path: Text, *, recursive: bool = False) -> Changed:
        return cast(Changed, await self._file("removeFile", path, recursive=recursive))

    async def check(self, argv: Sequence[Text]) -> Verdict:
        return cast(Verdict, await self._client.call("check", sandbox=self.name, argv=argv))

    async def update(self, *, allowed_domains: Sequence[str] | None = None, denied_domains: Sequence[str] | None = None,
                     add: bool = False) -> HostRules:
        return cast(HostRules, await self._client.call("update", sandbox=self.name, allowedDomains=allowed_domains,
                                                       deniedDomains=denied_domains, add=add))

    async def close(self) -> None:
        """Returns once its processes are gone. Closing it again does nothing."""
        with _ignoring(NOT_FOUND):
            await self._client.call("close", sandbox=self.name)
        self._client._connection.asks.pop(self.name, None)

    async def __aenter__(self) -> Sandbox:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def _file(self, method: str, path: Text, **params: object) -> Any:
        return await self._client.call(method, sandbox=self.name, path=path, **params)

"""One connection to cordond, on an asyncio loop."""

from __future__ import annotations

import asyncio
import contextlib
import inspect
import itertools
import json
import socket
from typing import Any, Awaitable, Callable, Coroutine, Mapping, Optional, TypeVar, Union

from ._client import _CHUNK_BYTES, CordonError, Data, Disconnected, _bytes, _decode, _dial, _request, _rpc_error

Ask = Callable[[str], Union[bool, Awaitable[bool]]]
"""Is given HOST:PORT, on the loop. Only True allows."""
Notify = Optional[Callable[[str, Any], Awaitable[None]]]
T = TypeVar("T")

_READ_BYTES = 256 << 10


def _connected(path: str) -> socket.socket:
    peer = socket.socket(socket.AF_UNIX)
    try:
        peer.settimeout(None)
        _dial(peer, path)
    except OSError as error:
        peer.close()
        raise Disconnected(f"cannot use cordond at {path}: {error}") from error
    peer.setblocking(False)
    return peer


def observed(future: asyncio.Future[T]) -> asyncio.Future[T]:
    """asyncio logs a failure that nobody waited for."""
    future.add_done_callback(lambda done: done.cancelled() or done.exception())
    return future


class Connection:
    """It uses the bare socket: a transport whose write fails would drop the daemon's last words."""

    @classmethod
    async def open(cls, path: str, token: str | None, notify: Notify = None) -> Connection:
        # On a thread, since only a blocking connect waits for room in a unix socket's backlog.
        dialling = observed(asyncio.get_running_loop().run_in_executor(None, _connected, path))
        try:
            connection = cls(await asyncio.shield(dialling), notify)
        except asyncio.CancelledError:
            dialling.add_done_callback(lambda done: None if done.exception() else done.result().close())
            raise
        try:
            if token is not None:
                await connection.call("authenticate", token=token)
        except BaseException:
            connection.close()
            raise
        return connection

    def __init__(self, peer: socket.socket, notify: Notify) -> None:
        self.asks: dict[int | str, Ask] = {}  # by request id or sandbox
        self.failure: CordonError | None = None
        self._socket, self._notify = peer, notify
        self._loop = asyncio.get_running_loop()
        self._ids = itertools.count(1)
        self._pending: dict[int, asyncio.Future[Any]] = {}
        self._unsent: asyncio.Queue[bytes] = asyncio.Queue()
        self._tasks: set[asyncio.Task[None]] = set()
        self._ended = asyncio.gather(self.spawn(self._read()), self.spawn(self._send_all()), return_exceptions=True)
        self._ended.add_done_callback(lambda _: peer.close())

    def spawn(self, work: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        """It is cancelled when the connection ends."""
        task = self._loop.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)
        return task

    def send(self, method: str, params: Mapping[str, object],
             ask: Ask | None = None) -> tuple[int, asyncio.Future[Any]]:
        """The request is queued whole, so a caller that is cancelled cannot cut it short."""
        self.require_open()
        number = next(self._ids)
        self._unsent.put_nowait(_request(number, method, params))
        self._pending[number] = observed(self._loop.create_future())
        if ask:
            self.asks[number] = ask
        return number, self._pending[number]

    def tell(self, method: str, **params: object) -> None:
        """For a request whose outcome does not matter."""
        with contextlib.suppress(CordonError):
            self.send(method, params)

    async def call(self, method: str, **params: object) -> Any:
        return await self.send(method, params)[1]

    async def write(self, data: Data, close: bool, **run: int) -> None:
        """Names the run by `request` or `run`."""
        raw = _bytes(data)
        for start in range(0, len(raw) or 1, _CHUNK_BYTES):
            end = start + _CHUNK_BYTES
            await self.call("write", **run, data=raw[start:end], close=close and end >= len(raw))

    def require_open(self) -> None:
        if self.failure:
            raise self.failure.with_traceback(None)

    def close(self, failure: CordonError | None = None) -> None:
        if self.failure:
            return
        self.failure = failure or Disconnected("the connection to cordond was closed")
        with contextlib.suppress(OSError):
            self._socket.shutdown(socket.SHUT_RDWR)
        for task in self._tasks:
            task.cancel()
        for answer in self._pending.values():
            if not answer.done():
                answer.set_exception(self.failure)
        self._pending.clear()

    async def closed(self) -> None:
        await asyncio.shield(self._ended)

    async def _send_all(self) -> None:
        with contextlib.suppress(OSError):  # The reader reports it, after any last words of the daemon's.
            while True:
                await self._loop.sock_sendall(self._socket, await self._unsent.get())

    async def _read(self) -> None:
        failure = Disconnected("cordond has gone away")
        unfinished = bytearray()
        try:
            while received := await self._loop.sock_recv(self._socket, _READ_BYTES):
                *ends, rest = received.split(b"\n")
                for end in ends:
                    line, unfinished = unfinished + end, bytearray()
                    await self._take(json.loads(line, object_hook=_decode))
                unfinished += rest
                await asyncio.sleep(0)  # sock_recv does not yield while there is more to read.
        except ConnectionError:
            pass
        except Exception as error:
            failure = Disconnected(f"cannot understand cordond: {error!r}")
        finally:
            self.close(failure)

    async def _take(self, message: dict[str, Any]) -> None:
        if message.get("method") == "ask":
            params = message["params"]
            self.spawn(self._answer(params, self.asks.get(params.get("sandbox", params.get("request")))))
        elif "method" in message:
            if self._notify:
                await self._notify(message["method"], message["params"])
        elif message["id"] is None:  # There is no telling which call was meant.
            self.close(_rpc_error(message["error"]))
        else:
            error = _rpc_error(message["error"]) if "error" in message else None
            answer = self._pending.pop(message["id"], None)
            self.asks.pop(message["id"], None)
            if answer is None or answer.done():
                return
            if error:
                answer.set_exception(error)
            else:
                answer.set_result(message.get("result"))

    async def _answer(self, params: dict[str, Any], ask: Ask | None) -> None:
        allow = False
        try:
            verdict: Any = ask is not None and ask(params["target"])
            allow = (await verdict if inspect.isawaitable(verdict) else verdict) is True
        finally:
            self.tell("answer", ask=params["ask"], allow=allow)

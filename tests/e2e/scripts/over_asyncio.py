"""usage: over_asyncio.py NAME [ARG...]. Plays scenarios.py with the asyncio client, whose loop has a thread."""

import asyncio
import inspect
import runpy
import sys
import threading
from collections.abc import Iterator
from concurrent.futures import Future
from pathlib import Path

sys.path.insert(0, str(Path(__file__).with_name("package")))
import cordon  # noqa: E402
from cordon import aio  # noqa: E402

loop = asyncio.new_event_loop()
threading.Thread(target=loop.run_forever, daemon=True).start()


def off_the_loop(work, *args):
    """Unlike to_thread, this lets Python exit while the work still blocks."""
    def attempt(_kept_alive):
        outcome.set_running_or_notify_cancel()
        try:
            outcome.set_result(work(*args))
        except Exception as error:
            outcome.set_exception(error)
    outcome = Future()
    threading.Thread(target=attempt, args=[sys.stdin], daemon=True).start()
    return asyncio.wrap_future(outcome)


async def pieces_of(iterator):
    while (piece := await off_the_loop(next, iterator, None)) is not None:
        yield piece


def for_asyncio(value):
    if isinstance(value, Iterator) and not hasattr(value, "read"):
        return pieces_of(value)
    return (lambda target: off_the_loop(value, target)) if callable(value) else value


def call(method, *args, **options):
    async def work():
        outcome = method(*map(for_asyncio, args), **{key: for_asyncio(each) for key, each in options.items()})
        return await outcome if inspect.isawaitable(outcome) else outcome
    outcome = asyncio.run_coroutine_threadsafe(work(), loop).result()
    is_asyncios = isinstance(outcome, (aio.Client, aio.Sandbox, aio.Run)) or inspect.isasyncgen(outcome)
    return Blocking(outcome) if is_asyncios else outcome


class Blocking:
    def __init__(self, inner):
        self.inner = inner

    def __getattr__(self, name):
        value = getattr(self.inner, name)
        if callable(value):
            return lambda *args, **options: call(value, *args, **options)
        return Blocking(value) if name == "_connection" else value

    def __iter__(self):
        return self

    def __next__(self):
        try:
            return call(self.inner.__anext__)
        except StopAsyncIteration:
            raise StopIteration from None

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()


cordon.Client = lambda *args, **options: call(aio.Client.connect, *args, **options)
runpy.run_path(str(Path(__file__).with_name("scenarios.py")), run_name="__main__")

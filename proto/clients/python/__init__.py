"""Runs commands and uses files in cordon's sandboxes. `cordon.aio` has the same for asyncio."""

from __future__ import annotations

import os as _os

from . import _client
from ._client import *  # noqa: F401, F403
from ._client import Text
from ._daemon import owners_socket as _owners_socket


class Client(_client.Client):  # type: ignore[no-redef]
    """A connection, which any number of threads can share. Closing it ends its runs and unnamed sandboxes."""

    def __init__(self, path: Text | None = None, *, token: str | None = None) -> None:
        """Given neither a socket nor a token, here or in the environment, it starts a private daemon if none runs."""
        if path is None and token is None and "CORDON_TOKEN" not in _os.environ:
            path = _owners_socket()
        super().__init__(path, token=token)

"""A connection of our own to the key-value store that a torch.distributed job already has."""

from __future__ import annotations

import itertools
import os
import socket
from datetime import timedelta
from typing import Any

_TIMEOUT = 10.0

_runs = itertools.count()


def next_prefix() -> str:
    """Return the prefix of the keys of the next watched bar, which is the same on every rank.

    The store outlives a bar, and torchrun's store outlives a restart of the workers.
    """
    return f"progressbar_kit/{os.environ.get('TORCHELASTIC_RESTART_COUNT', 0)}/{next(_runs)}/"


class Connection:
    """Each method raises once the store is gone. None of them waits for a key."""

    def __init__(self, store: Any, prefix: str) -> None:
        self._prefix, self._lifeline = prefix, None
        server = store
        while hasattr(server, "underlying_store"):
            server = server.underlying_store
        # Torch prints a C++ stack trace when a request finds that its server has ended. An idle
        # socket to the same server tells us of that end before we make a request.
        if hasattr(server, "host") and hasattr(server, "port"):
            self._lifeline = socket.create_connection((server.host, server.port), _TIMEOUT)
        if hasattr(store, "clone"):  # Then the job never waits behind one of our requests.
            store = store.clone()
            store.set_timeout(timedelta(seconds=_TIMEOUT))
        self._store = store

    def close(self) -> None:
        if self._lifeline:
            self._lifeline.close()

    def set(self, key: str, text: str) -> None:
        self._checked().set(self._prefix + key, text)

    def append(self, key: str, text: str) -> None:
        """Add to the text under `key`, making the key if need be."""
        self._checked().append(self._prefix + key, text)

    def get(self, keys: list[str]) -> list[bytes]:
        """Read keys that exist."""
        return list(self._checked().multi_get([self._prefix + key for key in keys]))

    def delete(self, key: str) -> None:
        self._checked().delete_key(self._prefix + key)

    def _checked(self) -> Any:
        if self._lifeline and _is_readable(self._lifeline):  # The server never writes to it.
            raise ConnectionError("the store's host has ended")
        return self._store


def _is_readable(connection: socket.socket) -> bool:
    connection.setblocking(False)
    try:
        connection.recv(1)
    except BlockingIOError:
        return False
    return True

"""A connection of our own to the key-value store that a torch.distributed job already has."""

from __future__ import annotations

import itertools
import os
import socket
import sys
from contextlib import suppress
from datetime import timedelta
from typing import Any

_TIMEOUT = 10.0

_runs = itertools.count()


def next_prefix() -> str:
    """Return the prefix of the keys of the next watched bar, which is the same on every rank.

    The store outlives a bar, and torchrun's store outlives a restart of the workers.
    """
    return f"progressbar_kit/{os.environ.get('TORCHELASTIC_RESTART_COUNT', 0)}/{next(_runs)}"


class Connection:
    """Our own keys in the job's `store`, which all begin with `prefix`."""

    def __init__(self, store: Any, prefix: str) -> None:
        self._lifeline = None
        server = store
        while hasattr(server, "underlying_store"):
            server = server.underlying_store
        # Torch prints a C++ stack trace when a request finds that its server has ended. An idle
        # socket to the same server tells us of that end before we make a request.
        if hasattr(server, "host") and hasattr(server, "port"):
            self._lifeline = socket.create_connection((server.host, server.port), _TIMEOUT)
            self._lifeline.setblocking(False)
        if hasattr(store, "clone"):  # Then the job never waits behind one of our requests.
            store = store.clone()
            store.set_timeout(timedelta(seconds=_TIMEOUT))
        self._store = sys.modules["torch.distributed"].PrefixStore(prefix, store)

    def read(self, key: str) -> bytes:
        """Return a key's value, which is empty until somebody sets it."""
        self.store.append(key, "")  # Reading a key that does not exist would wait for it.
        return bytes(self.store.multi_get([key])[0])

    def close(self) -> None:
        if self._lifeline:
            self._lifeline.close()

    @property
    def store(self) -> Any:
        """Torch's store, for one request. This raises once the store's host has ended."""
        if self._lifeline:
            with suppress(BlockingIOError):
                self._lifeline.recv(1)  # The server never writes, so this can only find the end.
                raise ConnectionError("the store's host has ended")
        return self._store

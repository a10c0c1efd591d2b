"""Hooks the one place in each library at which its bars are chosen.

The integrations are imported only when they are needed, since one of them may be importing the
library just now.
"""

from __future__ import annotations

import sys
from collections.abc import Callable
from functools import wraps
from importlib.util import find_spec
from typing import Any

from ..._stored.record.file import record_paths
from .common import harmless


def follow(name: str) -> None:
    """Take over the bars of the module of this name, which has just been imported."""
    # A Python that has borrowed our package from `run` may have no blessed, or one that is too old.
    can_draw = __name__.startswith("progressbar_kit.") and find_spec("blessed") is not None
    if not (can_draw or record_paths()):
        return
    if name == "tqdm":
        from ..tqdm import take_over

        take_over(draws=can_draw)
    elif name == "keras":
        _follow_keras(sys.modules[name].callbacks.CallbackList, can_draw)
    elif name == "transformers.trainer":
        for method in ("train", "evaluate", "predict"):
            _follow_transformers(sys.modules[name].Trainer, method, can_draw)
    else:
        _follow_lightning("lightning.pytorch" if name == "lightning" else name, can_draw)


def _follow_lightning(package: str, can_draw: bool) -> None:
    # This runs in every rank at the start of each fit or test, once all the callbacks are known.
    connector = sys.modules[f"{package}.trainer.connectors.callback_connector"]._CallbackConnector

    def attach(original: Callable[..., None], self: Any) -> None:
        original(self)
        with harmless():
            from .lightning import add_bar

            add_bar(self.trainer, sys.modules[f"{package}.callbacks"], can_draw)

    _wrap(connector, "_attach_model_callbacks", attach)


def _follow_transformers(trainer: type, method: str, can_draw: bool) -> None:
    def call(original: Callable[..., Any], self: Any, /, *args: Any, **kwargs: Any) -> Any:
        with harmless():
            from .transformers import with_bar

            original = with_bar(self, method, original, can_draw)
        return original(self, *args, **kwargs)

    _wrap(trainer, method, call)


def _follow_keras(callback_list: type, can_draw: bool) -> None:
    def make(original: Any, self: Any, /, callbacks: Any = None, *args: Any, **kwargs: Any) -> None:
        with harmless():
            from .keras import with_bar

            callbacks = with_bar(callbacks, kwargs, can_draw)
        original(self, callbacks, *args, **kwargs)

    _wrap(callback_list, "__init__", make)


def _wrap(owner: type, name: str, wrapper: Callable[..., Any]) -> None:
    """Replace a method by ``wrapper(method, self, ...)``."""
    original = getattr(owner, name)
    setattr(
        owner, name, wraps(original)(lambda *args, **kwargs: wrapper(original, *args, **kwargs))
    )

"""What `progressbar-kit run` does to each library that its job imports."""

from __future__ import annotations

from importlib.util import find_spec

from .._stored.record.file import record_paths


def follow(module: str) -> None:
    """Take over the bars of the module of this name, which has just been imported."""
    # A Python that has borrowed our package from `run` may have no blessed, or one that is too old.
    can_draw = __name__.startswith("progressbar_kit.") and find_spec("blessed") is not None
    if not (can_draw or record_paths()):
        return
    if module == "tqdm":
        from .tqdm import take_over

        take_over(draws=can_draw)

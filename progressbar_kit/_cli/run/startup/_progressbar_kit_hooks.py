"""The hooks that `sitecustomize` puts into a Python under `progressbar-kit run`.

That Python may lack our package, so they let no error out. To cost nothing, they import the
package, and anything else that is slow to import, only once there is a need.
"""

from __future__ import annotations

import atexit
import os
import sys

TYPE_CHECKING = False  # Importing `typing` would take longer than all the rest.
if TYPE_CHECKING:
    from importlib.machinery import ModuleSpec
    from types import ModuleType
    from typing import Any

_INTEGRATION = "progressbar_kit.integrations.tqdm"


class TqdmFinder:
    """Leaves every import to the other finders, and calls `install` once tqdm is imported."""

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        # If it is our integration that imports tqdm, `install` exists only when that is done too.
        if name not in ("tqdm", _INTEGRATION):
            return None
        later = sys.meta_path[sys.meta_path.index(self) + 1 :]
        specs = (each.find_spec(name, path, target) for each in later if hasattr(each, "find_spec"))
        spec: Any = next(filter(None, specs), None)
        if spec and hasattr(spec.loader, "exec_module"):
            execute = spec.loader.exec_module

            def execute_and_install(module: ModuleType) -> None:
                execute(module)
                if module.__name__ == name:  # A zip file has one loader for all its modules.
                    _install()

            spec.loader.exec_module = execute_and_install
        return spec  # type: ignore[no-any-return]


def _install() -> None:
    from contextlib import suppress
    from importlib import import_module, util

    with suppress(Exception):
        if util.find_spec("blessed"):  # Without it, tqdm draws better than we can.
            import_module(_INTEGRATION).install()


def _record_uncaught_exception() -> None:
    """Tell why a job died before it imported us. Otherwise our package does that by itself."""
    is_recorded = "PROGRESSBAR_KIT_RECORD" in os.environ
    if is_recorded and hasattr(sys, "last_value") and "progressbar_kit" not in sys.modules:
        from contextlib import suppress

        with suppress(Exception):
            from progressbar_kit._stored.record.uncaught import record_uncaught_exception

            record_uncaught_exception()


sys.meta_path.insert(0, TqdmFinder())
atexit.register(_record_uncaught_exception)

"""The hooks that `sitecustomize` or progressbar_kit.pth puts into a Python under `run`.

That Python may lack our package or be too old for it, so they let no error out. To cost nothing,
they import the package, and anything else that is slow to import, only once there is a need.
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

_PACKAGE = "progressbar_kit"
# A Python that lacks the package gets the copy of `run`, by a name that the job does not import.
_BORROWED = "_progressbar_kit_of_run"
_FOLDER = os.path.abspath(os.path.join(__file__, *[os.pardir] * 4))
# If it is our integration that imports tqdm, it can be used only when that is done too.
_OUR_TQDM = "progressbar_kit.integrations.tqdm"
_OLDEST_VERSIONS = {
    "tqdm": (4, 58),
    "lightning": (2, 5),
    "pytorch_lightning": (2, 5),
    "transformers.trainer": (4, 44),
    "keras": (3, 10),
}


class Finder:
    """Leaves every import to the other finders, and calls `_follow` after those that we know."""

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        if name not in _OLDEST_VERSIONS and name != _OUR_TQDM:
            return None
        later = sys.meta_path[sys.meta_path.index(self) + 1 :]
        specs = (each.find_spec(name, path, target) for each in later if hasattr(each, "find_spec"))
        spec: Any = next(filter(None, specs), None)
        if spec and hasattr(spec.loader, "exec_module"):
            execute = spec.loader.exec_module

            def execute_and_follow(module: ModuleType) -> None:
                execute(module)
                is_early = name == "tqdm" and _OUR_TQDM in sys.modules
                # A zip file has one loader for all its modules.
                if module.__name__ == name and not is_early:
                    _follow("tqdm" if name == _OUR_TQDM else name)

            spec.loader.exec_module = execute_and_follow
        return spec  # type: ignore[no-any-return]


def _follow(name: str) -> None:
    library = name.partition(".")[0]
    version = getattr(sys.modules[library], "__version__", None)
    if not isinstance(version, str):  # It is a module of the job's own.
        return
    try:
        # A copy that was never installed says "UNKNOWN".
        numbers = tuple(int(part) for part in version.split(".")[:2] if part.isdecimal())
        if numbers and numbers < _OLDEST_VERSIONS[name]:
            raise ImportError("it is older than {}.{}".format(*_OLDEST_VERSIONS[name]))
        _call("integrations._unedited.follow", "follow", name)
    except Exception as error:
        is_worker = "--multiprocessing-fork" in getattr(sys, "orig_argv", ())
        if sys.stderr and not is_worker and os.getenv("LOCAL_RANK", "0") == "0":
            print(f"progressbar_kit: {library} {version} is left alone: {error}", file=sys.stderr)


def _call(module: str, function: str, *args: object) -> None:
    """Call a function of the package, which imports from the standard library and not the job.

    A file of the job's, such as statistics.py, hides the standard module of its name. For the
    length of the call it is the other way round.
    """
    if sys.version_info < (3, 10):  # noqa: UP036
        raise ImportError("we need Python 3.10")
    path, standard = sys.path, os.path.dirname(os.__file__).lower()
    own = path[: next((at for at, each in enumerate(path) if str(each).lower() == standard), 0)]
    hidden = _standard_names_in(own)
    of_the_job = _take_modules(hidden)
    sys.path = path[len(own) :] + own
    try:
        name = f"{_load_package()}.{module}"
        __import__(name)
        getattr(sys.modules[name], function)(*args)
        if hidden:  # The display would import these later, when the job's files come first again.
            for each in ("logging", "wcwidth", "blessed"):
                if _find(each):
                    __import__(each)
    finally:
        sys.path = path
        _take_modules(hidden)
        sys.modules.update(of_the_job)


def _standard_names_in(folders: list[str]) -> set[str]:
    """Return the names of the standard modules that a file in one of these folders hides."""
    from importlib.machinery import PathFinder

    hidden = set()
    for folder in filter(os.path.isdir, (each or os.curdir for each in folders)):
        names = {entry.partition(".")[0] for entry in os.listdir(folder)}
        for name in names & sys.stdlib_module_names:
            file = getattr(PathFinder.find_spec(name, [os.path.abspath(folder)]), "origin", None)
            # Python has loaded some before it looked there.
            if file and getattr(sys.modules.get(name), "__file__", file) == file:
                hidden.add(name)
    return hidden


def _take_modules(packages: set[str]) -> dict[str, ModuleType]:
    names = [name for name in list(sys.modules) if name.partition(".")[0] in packages]
    return {name: sys.modules.pop(name) for name in names}


def _find(name: str) -> str | None:
    from importlib.util import find_spec

    return getattr(find_spec(name), "origin", None)


def _load_package() -> str:
    """Return the name of the job's own copy of the package, or else load the copy of `run`."""
    from importlib.util import module_from_spec, spec_from_file_location

    file = _find(_PACKAGE)
    if file and os.path.exists(os.path.join(os.path.dirname(file), "integrations", "_unedited")):
        return _PACKAGE
    if _BORROWED not in sys.modules:
        spec: Any = spec_from_file_location(_BORROWED, os.path.join(_FOLDER, "__init__.py"))
        sys.modules[_BORROWED] = module_from_spec(spec)
        spec.loader.exec_module(sys.modules[_BORROWED])
    return _BORROWED


def _record_uncaught_exception() -> None:
    """Tell why a job died before it imported us. Otherwise our package does that by itself."""
    module = "_stored.record.uncaught"
    is_loaded = any(f"{package}.{module}" in sys.modules for package in (_PACKAGE, _BORROWED))
    if "_PROGRESSBAR_KIT_LAUNCHED" in os.environ and hasattr(sys, "last_value") and not is_loaded:
        try:  # noqa: SIM105 (The job may have a contextlib.py.)
            _call(module, "record_uncaught_exception")
        except Exception:
            pass


sys.meta_path.insert(0, Finder())
atexit.register(_record_uncaught_exception)

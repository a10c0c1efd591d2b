"""The shape of the package, as docs/development.rst gives it."""

import ast
import re
from graphlib import TopologicalSorter
from pathlib import Path

import pytest

import progressbar_kit

ROOT = Path(progressbar_kit.__file__).parent
LAYERS = [
    {"_util"},
    {"triggers", "timers", "snapshot"},
    {"_eta"},
    {"_core"},
    {"_look", "renderer"},
    {"_display", "_stored", "_processes", "_outputs"},
    {"callbacks", "_options", "bar", "tracking", "files", "__init__"},
    {"integrations", "_cli", "__main__"},
]
TREES = {
    path.relative_to(ROOT).with_suffix("").parts: ast.parse(path.read_text("utf-8"))
    for path in ROOT.rglob("*.py")
}


def running_nodes(node):
    """Without what is only there for the type checker."""
    yield node
    if not (isinstance(node, ast.If) and getattr(node.test, "id", "") == "TYPE_CHECKING"):
        for child in ast.iter_child_nodes(node):
            yield from running_nodes(child)


def imports(module):
    for node in running_nodes(TREES[module]):
        if isinstance(node, ast.ImportFrom) and node.level:
            source = (*module[: -node.level], *filter(None, (node.module or "").split(".")))
            for name in node.names:
                yield (
                    (*source, name.name)
                    if (*source, name.name) in TREES
                    else source or ("__init__",)
                )


def layer(module):
    return next(index for index, names in enumerate(LAYERS) if module[0] in names)


@pytest.mark.slow
def test_imports_point_up_the_list():
    assert [(m, other) for m in TREES for other in imports(m) if layer(other) > layer(m)] == []


def test_no_import_circle():
    order = TopologicalSorter({module: set(imports(module)) for module in TREES}).static_order()
    assert set(order) == set(TREES)


@pytest.mark.slow
def test_no_module_reaches_into_anothers_private_attributes():
    def attributes(tree, on_self):
        return {
            node.attr
            for node in ast.walk(tree)
            if isinstance(node, ast.Attribute)
            and node.attr.startswith("_")
            and not node.attr.startswith(("__", "_replace"))  # that one is NamedTuple's
            and (getattr(node.value, "id", "") == "self") == on_self
        }

    ours = set().union(*(attributes(tree, on_self=True) for tree in TREES.values()))
    for module, tree in TREES.items():
        reached = attributes(tree, False) & ours - attributes(tree, True)
        assert reached == ({"_run"} if module == ("_core", "run") else set()), module  # `run_of`


def test_no_lock_is_taken_by_a_with_statement():
    """An interrupt can leave such a lock held. See `_locks`."""
    taken = [
        (module, ast.unparse(node.context_expr))
        for module, tree in TREES.items()
        for node in ast.walk(tree)
        if isinstance(node, ast.withitem)
    ]
    assert taken and [each for each in taken if re.search(r"(lock|busy|disk)$", each[1])] == []

"""Print the tables of docs/performance.rst: python tests/benchmarks [eta] [overhead] ..."""

import importlib
import importlib.util
import sys
from pathlib import Path

TESTS = Path(__file__).parents[1]
sys.path += [str(TESTS), str(TESTS / "integrations")]

tables = ["eta", "overhead", "scaling"]
if importlib.util.find_spec("torch"):
    tables.append("profiler")
for name in sys.argv[1:] or tables:
    if name not in tables:
        sys.exit(f"no table {name!r}; choose from {', '.join(tables)}")
    importlib.import_module(f"{name}_table").print_table()

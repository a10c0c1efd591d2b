"""Print the tables of docs/performance.rst: python tests/benchmarks [eta] [overhead] ... [FOLDER]

FOLDER holds long runs, as long_runs_table.py describes.
"""

import importlib
import importlib.util
import sys
from pathlib import Path

TESTS = Path(__file__).parents[1]
sys.path += [str(TESTS), str(TESTS / "integrations")]

tables = ["eta", "overhead", "print", "scaling", "watch", "workers"]
if importlib.util.find_spec("torch"):
    tables += ["profiler", "ranks"]
for name in sys.argv[1:] or tables:
    if name in tables:
        importlib.import_module(f"{name}_table").print_table()
    elif Path(name).is_dir():
        importlib.import_module("long_runs_table").print_table(Path(name))
    else:
        sys.exit(f"no table {name!r}; give a folder of runs, or one of {', '.join(tables)}")

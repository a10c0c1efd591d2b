"""Runs at the start of every Python under `progressbar-kit run`, which may even be Python 2."""

import os
import sys

if sys.version_info >= (3, 7):  # noqa: UP036 (An older Python cannot even read the hooks.)
    __import__("_progressbar_kit_hooks")

# This file hides any other of its name, so that one now takes its place. If there is none, `site`
# passes over the ImportError, as it would have done without us.
sys.path[:] = [folder for folder in sys.path if folder != os.path.dirname(__file__)]
del sys.modules["sitecustomize"]
__import__("sitecustomize")

"""Adds progressbar_kit.pth, through which `run` reaches a Python whose PYTHONPATH was replaced."""

import os

from setuptools import setup
from setuptools.command.build_py import build_py


class BuildWithPth(build_py):
    def run(self):
        super().run()
        # An editable wheel takes nothing from the build folder, so the file goes straight into it.
        wheel = self.get_finalized_command("install").install_lib
        folder = wheel if self.editable_mode else self.build_lib
        self.copy_file("progressbar_kit.pth", os.path.join(folder, "progressbar_kit.pth"))


setup(cmdclass={"build_py": BuildWithPth})

"""Runs the programs of the manual, and the README's from a wheel in a clean environment."""

import importlib.util
import json
import os
import re
import subprocess
import sys
import tempfile
import unittest
import venv
from pathlib import Path

from support import ROOT, ClusterCase

PACKAGE = ROOT / "clients/python"


def programs_of(page):
    """Returns each program with the output that its `# →` comments promise."""
    programs = re.findall(r"^```python\n(.*?)^```$", page.read_text(encoding="utf-8"), re.MULTILINE | re.DOTALL)
    return [(code, "".join(f"{line}\n" for line in re.findall(r"# → (.*)", code))) for code in programs]


class Manual(ClusterCase):
    def test_each_program_prints_what_it_says(self):
        programs = programs_of(ROOT / "docs/python.md")
        self.assertGreaterEqual(len(programs), 5)
        for code, output in programs:
            with self.subTest(code):
                self.assertEqual(self.finish_program(self.start_program(code)), output)

    @unittest.skipUnless(
        importlib.util.find_spec("build") and importlib.util.find_spec("flit_core"), "needs build and flit_core"
    )
    def test_the_wheel_installs_into_a_clean_environment_and_runs_the_first_example(self):
        environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
        environment["PETREL_ENDPOINTS"] = self.cluster.endpoints[0]
        version = json.loads((ROOT / "package.json").read_text())["version"]
        with tempfile.TemporaryDirectory() as folder:

            def run(*command):
                done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)
                self.assertEqual(done.returncode, 0, done.stdout + done.stderr)
                return done.stdout

            run(sys.executable, "-m", "build", "--no-isolation", "--outdir", folder, PACKAGE)
            (wheel,) = Path(folder).glob(f"petrel_client-{version}-py3-none-any.whl")
            venv.create(f"{folder}/venv", symlinks=True)
            python = f"{folder}/venv/bin/python"
            run(sys.executable, "-m", "pip", "--python", python, "install", "--no-index", wheel)
            self.assertTrue(list(Path(folder).glob("venv/lib/python*/site-packages/petrel/py.typed")))
            code, output = programs_of(PACKAGE / "README.md")[0]
            self.assertEqual(run(python, "-c", code), output)
